<script setup lang="ts">
import { ref, watch } from "vue";
import { useRouter } from "vue-router";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { formatTime } from "@/lib/format";
import { useAction, usePaged, usePolling } from "@/lib/loading";
import { remembered } from "@/lib/preferences";
import { UiButton, UiEmpty, UiIcon, UiState } from "@/ui";
import ChatComposer from "./ChatComposer.vue";
import ChatConversation from "./ChatConversation.vue";
import t from "./messages";
import { type Draft, startRun } from "./sending";

const props = defineProps<{ sessionId?: string }>();
const router = useRouter();
const operation = remembered<string>("agent", "");
const listOpen = ref(false);
const title = ref("");
watch(
  () => props.sessionId,
  () => (title.value = ""),
);

const sessions = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/sessions", { query: { cursor, limit: 30 }, signal });
  return { items: page.sessions, nextCursor: page.nextCursor };
});
usePolling(sessions, 3, () => Boolean(sessions.data?.some((each) => each.activeRunId)));

function noteChange(newTitle: string) {
  title.value = newTitle;
  void sessions.reload();
}

async function begin(draft: Draft) {
  await router.push(`/chat/${(await startRun(draft)).sessionId}`);
}

const remove = useAction(async (sessionId: string) => {
  if (!(await confirm({ title: t.deleteTitle, text: t.deleteText, action: t.delete }))) return;
  await router.replace("/chat"); // First, or its stream would be told that it is gone.
  await api.delete("/api/agent/sessions/{sessionId}", { path: { sessionId } });
  await sessions.reload();
});
</script>

<template>
  <div class="chat" :class="{ listOpen }">
    <nav class="stack" :aria-label="t.chats">
      <UiButton icon="plus" to="/chat" @click="listOpen = false">{{ t.newChat }}</UiButton>
      <UiState :of="sessions">
        <template #default="{ data }">
          <ul class="plain" @click="listOpen = false">
            <li v-for="session in data" :key="session.sessionId">
              <RouterLink :to="`/chat/${session.sessionId}`">
                <span class="clip">{{ session.title || t.untitled }}</span>
                <span class="row small muted">
                  <span v-if="session.activeRunId" class="active">{{ t.underWay }}</span>
                  <template v-else>{{ formatTime(session.updatedAt) }}</template>
                  <span v-if="session.forkedFrom" role="img" :aria-label="t.isFork"
                    ><UiIcon name="fork" :size="12"
                  /></span>
                </span>
              </RouterLink>
            </li>
          </ul>
        </template>
        <template #empty
          ><p class="small muted">{{ t.noChats }}</p></template
        >
      </UiState>
    </nav>
    <section>
      <header>
        <UiButton
          class="to-list"
          kind="quiet"
          icon="left"
          :label="t.chats"
          @click="listOpen = true"
        />
        <h1 class="grow clip">{{ sessionId ? title || t.untitled : t.newChat }}</h1>
        <UiButton
          v-if="sessionId"
          kind="quiet"
          icon="trash"
          :label="t.delete"
          @click="remove.run(sessionId)"
        />
      </header>
      <ChatConversation v-if="sessionId" :key="sessionId" :session-id @changed="noteChange" />
      <div v-else class="start">
        <UiEmpty icon="chat" :title="t.welcome" :text="t.welcomeText" />
        <ChatComposer v-model:operation="operation" :deliver="begin" />
      </div>
    </section>
  </div>
</template>

<style scoped>
.chat {
  display: grid;
  grid-template: minmax(0, 1fr) / 16rem minmax(0, 1fr);
  height: 100%;
}
nav {
  padding: 0.65rem 0.75rem;
  overflow-y: auto;
  border-right: 1px solid var(--line);
}
li a {
  display: flex;
  flex-direction: column;
  padding: 0.45rem 0.65rem;
  border-radius: var(--radius);
  color: inherit;
  text-decoration: none;
}
li a:is(:hover, [aria-current]) {
  background: var(--sunken);
}
li [aria-current] .clip {
  font-weight: 600;
}
.active {
  color: var(--accent);
}
section {
  display: flex;
  flex-direction: column;
}
header {
  display: flex;
  flex: none;
  align-items: center;
  gap: 0.25rem;
  height: 3.7rem;
  padding: 0 0.75rem 0 1.25rem;
  border-bottom: 1px solid var(--line);
}
h1 {
  font-size: 1.1rem;
}
.start {
  width: min(42rem, 100%);
  margin: auto;
  padding: 0 1rem 12vh;
}
@media (width >= 64rem) {
  header .to-list {
    display: none;
  }
}
@media (width < 64rem) {
  .chat {
    grid-template-columns: minmax(0, 1fr);
  }
  .chat:not(.listOpen) nav,
  .listOpen section {
    display: none;
  }
  header {
    height: 3rem;
    padding-inline: 0.4rem;
  }
}
</style>
