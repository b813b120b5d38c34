<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed, ref, useTemplateRef } from "vue";
import { authority, may } from "@/lib/actor";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { formatJson, formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useAction } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { UiBadge, UiButton, UiDialog, UiField } from "@/ui";
import UiSchemaFields from "@/ui/UiSchemaFields.vue";
import t from "./messages";
import { changes } from "./waiting";

type Decision = Schemas["DecideWorkItemRequest"];

const TONES = { approval: "warn", question: "info", "unknown-outcome": "bad" } as const;
// What is not seen, or reorders what is, could make arguments look like others.
const UNSEEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

const { item } = defineProps<{ item: Schemas["WorkItem"] }>();
const dialog = ref<"reject" | "happened">();
const reason = ref("");
const answer = useTemplateRef("answer");
const result = useTemplateRef("result");
const name = computed(() => item.toolKey || item.nodeId || "");
const readsRun = computed(
  () => item.actorId === authority.value?.actor?.id || may("system.runs.read"),
);

function exactly(text: string): string {
  return text.replace(UNSEEN, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

/** After the first click of two, the next item's button may have moved under the pointer. */
function ignoreRepeat(click: MouseEvent) {
  if (click.detail > 1) click.preventDefault();
}

const decide = useAction(async (outcome: Decision["outcome"]) => {
  if (outcome === "retry" || outcome === "fail") {
    const question = { title: name.value, text: t[`${outcome}Text`], action: t[outcome] };
    if (!(await confirm(question))) return;
  }
  const body: Decision = { outcome };
  if (outcome === "answered") body.value = answer.value?.read();
  if (outcome === "happened") body.result = result.value?.read();
  if (outcome === "rejected") body.reason = reason.value || undefined;
  const path = { workItemId: item.workItemId };
  await api
    .post("/api/agent/work-items/{workItemId}/decision", { path, body })
    .finally(() => changes.value++);
  dialog.value = undefined;
  toast(t.decided);
});
</script>

<template>
  <article class="card stack" :aria-label="name">
    <div class="stack tight">
      <div class="row">
        <UiBadge :tone="TONES[item.kind]">{{ wordFor(t.kinds, item.kind) }}</UiBadge>
        <h2 class="text">{{ name }}</h2>
      </div>
      <p class="row small muted origin">
        <span
          >{{ t.from(item.actorId, item.operationKey) }} · {{ formatTime(item.createdAt) }}</span
        >
        <RouterLink v-if="readsRun" :to="`/runs/${item.runId}`">{{ t.openRun }}</RouterLink>
      </p>
    </div>
    <template v-if="item.kind === 'unknown-outcome'">
      <p class="text">{{ item.whyUnknown ? exactly(item.whyUnknown) : t.hostLost }}</p>
      <p class="notice tone-warn">
        {{ t.unknown }} {{ t.key }} <code>{{ item.toolCallId }}</code>
      </p>
    </template>
    <p v-if="item.prompt" class="text">{{ exactly(item.prompt) }}</p>
    <dl v-if="Object.keys(item.arguments ?? {}).length" class="arguments mono">
      <template v-for="(value, key) in item.arguments as object" :key>
        <dt class="muted text">{{ exactly(formatJson(key).slice(1, -1)) }}</dt>
        <dd class="text">{{ exactly(formatJson(value)) }}</dd>
      </template>
    </dl>
    <form
      class="stack"
      @submit.prevent="decide.run(item.kind === 'question' ? 'answered' : 'approved')"
    >
      <UiSchemaFields
        v-if="item.kind === 'question'"
        ref="answer"
        :schema="item.schema"
        :label="t.answer"
      />
      <div v-if="item.kind === 'unknown-outcome'" class="row">
        <UiButton kind="primary" @click="dialog = 'happened'">{{ t.happened }}</UiButton>
        <UiButton :busy="decide.busy" @click="decide.run('retry')">{{ t.retry }}</UiButton>
        <UiButton kind="danger" :busy="decide.busy" @click="decide.run('fail')">{{
          t.fail
        }}</UiButton>
      </div>
      <div v-else class="row">
        <UiButton
          kind="primary"
          type="submit"
          icon="check"
          :busy="decide.busy"
          @click="ignoreRepeat"
          >{{ item.kind === "question" ? t.answer : t.approve }}</UiButton
        >
        <UiButton kind="danger" @click="dialog = 'reject'">{{
          item.kind === "question" ? t.decline : t.reject
        }}</UiButton>
        <span v-if="item.expiresAt" class="small muted expiry">{{
          t.expires(formatTime(item.expiresAt))
        }}</span>
      </div>
    </form>
    <UiDialog
      v-if="dialog"
      :title="name"
      @close="dialog = undefined"
      @submit="decide.run(dialog === 'reject' ? 'rejected' : 'happened')"
    >
      <UiField v-if="dialog === 'reject'" :label="t.reason" :hint="t.reasonHint"
        ><input v-model="reason" maxlength="1000"
      /></UiField>
      <UiSchemaFields v-else ref="result" :label="t.result" />
      <template #actions
        ><UiButton kind="primary" type="submit" :busy="decide.busy">{{
          t[dialog]
        }}</UiButton></template
      >
    </UiDialog>
  </article>
</template>

<style scoped>
.arguments {
  display: grid;
  grid-template-columns: fit-content(40%) minmax(0, 1fr);
  gap: 0.3rem 1.25rem;
  padding: 0.75rem 0.9rem;
  border-radius: var(--radius);
  background: var(--sunken);
}
.origin {
  row-gap: 0;
  overflow-wrap: anywhere;
}
.expiry {
  margin-left: auto;
}
</style>
