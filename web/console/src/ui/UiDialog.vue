<script setup lang="ts">
/** Open for as long as it is rendered: use it with `v-if`. It is a form, so Enter submits it. */
import { onBeforeUnmount, onMounted, useId, useTemplateRef } from "vue";
import t from "./messages";
import UiButton from "./UiButton.vue";
import UiToasts from "./UiToasts.vue";

defineProps<{ title: string; wide?: boolean }>();
const emit = defineEmits<{ close: []; submit: [] }>();
const dialog = useTemplateRef("dialog");
const heading = useId();

onMounted(() => dialog.value?.showModal());
onBeforeUnmount(() => dialog.value?.close()); // This gives the focus back.
</script>

<template>
  <dialog
    ref="dialog"
    :class="{ wide }"
    :aria-labelledby="heading"
    @cancel.self.prevent="emit('close')"
  >
    <form class="stack" @submit.prevent.stop="emit('submit')">
      <h2 :id="heading">{{ title }}</h2>
      <slot />
      <div class="row actions">
        <UiButton @click="emit('close')">{{ $slots.actions ? t.cancel : t.close }}</UiButton>
        <slot name="actions" />
      </div>
    </form>
    <!-- All that is outside a modal dialog is behind it. -->
    <UiToasts />
  </dialog>
</template>

<style scoped>
dialog {
  width: min(30rem, 100vw - 2rem);
  padding: 1.5rem;
  border: 1px solid var(--line);
  border-radius: var(--radius-large);
  background: var(--surface);
  color: inherit;
  box-shadow: var(--shadow);
}
.wide {
  width: min(52rem, 100vw - 2rem);
}
dialog::backdrop {
  background: #08111b99;
}
h2 {
  font: 550 1.3rem / 1.25 var(--display);
  overflow-wrap: anywhere;
}
.actions {
  justify-content: end;
}
</style>
