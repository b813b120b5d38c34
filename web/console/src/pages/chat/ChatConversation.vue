<script setup lang="ts">
import { computed, ref, useTemplateRef, watch } from "vue";
import { useRouter } from "vue-router";
import { api } from "@/lib/api";
import { formatJson } from "@/lib/format";
import { kept } from "@/lib/kept";
import { useAction } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { UiButton, UiState } from "@/ui";
import ui from "@/ui/messages";
import WorkItemPrompt from "../inbox/WorkItemPrompt.vue";
import ChatAnswer from "./ChatAnswer.vue";
import ChatComposer from "./ChatComposer.vue";
import ChatSaid from "./ChatSaid.vue";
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

/** Messages whose run has not started. The server shows none until then. */
const queued = kept<{ runId: string; message: string }[]>(`queued.${sessionId}`, []);
watch(
  () => loaded.data,
  (data) => {
    if (!data) return;
    const started = new Set(data.messages.map((message) => message.runId));
    queued.value = queued.value.filter(
      (each) => data.session.activeRunId && !started.has(each.runId),
    );
    emit("changed", data.session.title);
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
  const waits = "outcome" in made ? made.outcome === "deferred" : made.blockedBy;
  if (waits) queued.value.push({ runId: made.runId, message: draft.message });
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
          <ChatSaid
            v-if="message.role === 'user'"
            :message="message.data == null ? message.text : formatJson(message.data)"
            :image-ids="message.imageIds"
          />
          <ChatAnswer v-else :message @fork="fork.run(message.sequence)" />
        </template>
        <ChatAnswer v-if="answer" :message="answer" live />
        <WorkItemPrompt v-for="id in workItemIds.slice(0, 5)" :key="id" :work-item-id="id" />
        <ChatSaid v-for="each in queued" :key="each.runId" :message="each.message">
          <p class="small muted">{{ t.queued }}</p>
        </ChatSaid>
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
</style>
