<script setup lang="ts" generic="T">
/** The wait, the failure, the empty list, or else the slot. A paged list gets its buttons. */
import { BackstayError } from "@backstay/client";
import { computed } from "vue";
import { describe } from "@/lib/api";
import type { Loaded, Paged } from "@/lib/loading";
import t from "./messages";
import UiButton from "./UiButton.vue";
import UiEmpty from "./UiEmpty.vue";

const props = defineProps<{ of: Loaded<T> }>();
defineSlots<{ default(given: { data: T }): unknown; empty?(): unknown }>();

const paged = computed(() => ("page" in props.of ? (props.of as Paged<unknown>) : undefined));
const isEmpty = computed(() => Array.isArray(props.of.data) && !props.of.data.length);
const requestId = computed(
  () => props.of.error instanceof BackstayError && props.of.error.requestId,
);
</script>

<template>
  <template v-if="of.data !== undefined">
    <p v-if="of.error" class="notice tone-bad" role="alert">{{ describe(of.error) }}</p>
    <slot v-if="isEmpty && $slots.empty" name="empty" />
    <slot v-else :data="of.data" />
    <div v-if="paged && (paged.page > 1 || paged.hasNext)" class="row pager">
      <UiButton
        small
        icon="left"
        :label="t.previous"
        :disabled="paged.page === 1"
        @click="paged.previous"
      />
      <span class="small muted" role="status">{{ t.page(paged.page) }}</span>
      <UiButton small icon="right" :label="t.next" :disabled="!paged.hasNext" @click="paged.next" />
    </div>
  </template>
  <UiEmpty
    v-else-if="of.error"
    role="alert"
    icon="alert"
    :title="t.failed"
    :text="describe(of.error)"
  >
    <p v-if="requestId" class="small muted">
      {{ t.requestId }} <code>{{ requestId }}</code>
    </p>
    <UiButton icon="refresh" :busy="of.loading" @click="of.reload">{{ t.retry }}</UiButton>
  </UiEmpty>
  <div v-else class="stack tight waiting" role="status" aria-busy="true" :aria-label="t.loading">
    <span v-for="line in 3" :key="line" />
  </div>
</template>

<style scoped>
.pager {
  justify-content: end;
  gap: 0.75rem;
}
.waiting span {
  height: 2.5rem;
  border-radius: var(--radius);
  background: var(--sunken);
  animation: pulse 1.4s infinite;
}
</style>
