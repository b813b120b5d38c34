<script setup lang="ts">
import { computed, ref, useTemplateRef, watch } from "vue";
import { useRouter } from "vue-router";
import { api } from "@/lib/api";
import { formatJson } from "@/lib/format";
import { useAction } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { UiButton, UiState } from "@/ui";
import ui from "@/ui/messages";
import WorkItemPrompt from "../inbox/WorkItemPrompt.vue";
import AttachedImage from "./AttachedImage.vue";
import ChatAnswer from "./ChatAnswer.vue";
import ChatComposer from "./ChatComposer.vue";
import { useConversation } from "./conversation";
import t from "./messages";
import { type Draft, startRun } from "./sending";

const MESSAGES_AT_A_TIME = 40;

const { sessionId } = defineProps<{ sessionId: string }>();
const emit = defineEmits<{ changed: [title: string] }>();
const router = useRouter();
const { loaded, runId, answer, workItemIds, connected } = useConversation(sessionId);
const shown = ref(MESSAGES_AT_A_TIME);
const scroller = useTemplateRef("scroller");

/** Messages whose run has not started, by that run. */
const queued = ref(new Map<string, string>());
watch(
  () => loaded.data,
  (data) => {
    for (const message of data?.messages ?? []) queued.value.delete(message.runId ?? "");
    if (data && !data.session.activeRunId) queued.value.clear();
    if (data) emit("changed", data.session.title);
  },
);

// A chat carries on with the agent that it last had, if that run is still there.
const operation = ref("");
const lastRunId = computed(() => loaded.data?.messages.at(-1)?.runId);
watch(lastRunId, async (id) => {
  if (!id || operation.value) return;
  const run = await api
    .run(id)
    .info()
    .catch(() => undefined);
  operation.value ||= run?.operationKey ?? "";
});

async function deliver(draft: Draft) {
  const active = runId.value;
  const made = await (active
    ? api.run(active).steer(draft.message, draft.idempotencyKey)
    : startRun(draft, sessionId));
  if (active && made.runId !== active) queued.value.set(made.runId, draft.message);
  await loaded.reload();
  scroller.value?.scrollTo(0, 0);
}

const fork = useAction(async (atSequence: number) => {
  const made = await api.post("/api/agent/sessions/{sessionId}/fork", {
    path: { sessionId },
    body: { atSequence },
  });
  await router.push(`/chat/${made.sessionId}`);
  toast(t.forked);
});
</script>

<template>
  <div ref="scroller" class="scroller" role="region" :aria-label="t.conversation" tabindex="0">
    <div class="column thread">
      <UiState v-slot="{ data }" :of="loaded">
        <UiButton v-if="data.messages.length > shown" small @click="shown += MESSAGES_AT_A_TIME">{{
          t.earlier
        }}</UiButton>
        <template v-for="message in data.messages.slice(-shown)" :key="message.sequence">
          <article v-if="message.role === 'user'" class="said stack tight" :aria-label="t.you">
            <div v-if="message.imageIds.length" class="row">
              <AttachedImage v-for="id in message.imageIds" :key="id" :artifact-id="id" />
            </div>
            <p class="text">{{ message.data == null ? message.text : formatJson(message.data) }}</p>
          </article>
          <ChatAnswer v-else :message @fork="fork.run(message.sequence)" />
        </template>
        <ChatAnswer v-if="answer" :message="answer" live />
        <WorkItemPrompt v-for="id in workItemIds.slice(0, 5)" :key="id" :work-item-id="id" />
        <article v-for="[id, text] in queued" :key="id" class="said" :aria-label="t.you">
          <p class="text">{{ text }}</p>
          <p class="small muted">{{ t.queued }}</p>
        </article>
      </UiState>
    </div>
  </div>
  <div v-if="loaded.data" class="column stack tight">
    <p class="visually-hidden" role="status">{{ runId ? t.answering : t.answered }}</p>
    <p v-if="!connected" class="notice small tone-warn" role="status">{{ ui.reconnecting }}</p>
    <p v-if="loaded.data.session.readOnly" class="notice tone-neutral">{{ t.readOnly }}</p>
    <ChatComposer v-else v-model:operation="operation" :session-id :run-id :deliver />
  </div>
</template>

<style scoped>
/* Reversed, it stays at its end as that grows, and stays put once the reader scrolls up. */
.scroller {
  position: relative;
  display: flex;
  flex: 1;
  flex-direction: column-reverse;
  overflow-y: auto;
  outline-offset: -2px;
}
.column {
  width: min(48rem, 100%);
  margin-inline: auto;
  padding: 0 1rem 1rem;
}
.thread {
  display: flex;
  flex: 1 0 auto;
  flex-direction: column;
  gap: 1.25rem;
  padding-top: 1.5rem;
}
.said {
  align-self: end;
  max-width: 85%;
  padding: 0.55rem 0.95rem;
  border-radius: var(--radius-large) var(--radius-large) 4px;
  background: var(--info-soft);
}
</style>
