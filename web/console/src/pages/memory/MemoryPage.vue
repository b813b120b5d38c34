<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { ref } from "vue";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useAction, usePaged } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { UiBadge, UiButton, UiDialog, UiEmpty, UiField, UiPage, UiSearch, UiState } from "@/ui";
import MemoryDialog from "./MemoryDialog.vue";
import t from "./messages";

/** A search gives only the id and the text. */
type Listed = Pick<Schemas["Memory"], "memoryId" | "text"> & Partial<Schemas["Memory"]>;

const query = ref("");
const inspected = ref<string>();
const draft = ref<string>();

const memories = usePaged<Listed>(async (cursor, signal) => {
  if (query.value) {
    const body = { query: query.value, limit: 20 };
    return { items: (await api.post("/api/agent/memories/search", { body, signal })).results };
  }
  const page = await api.get("/api/agent/memories", { query: { cursor, limit: 20 }, signal });
  return { items: page.memories, nextCursor: page.nextCursor };
}, query);

const add = useAction(async () => {
  await api.post("/api/agent/memories", {
    body: { kind: "user-preference", text: draft.value ?? "" },
  });
  draft.value = undefined;
  toast(t.saved);
  await memories.reload();
});

const remove = useAction(async ({ memoryId, text }: Listed) => {
  const start = [...text].length > 120 ? `${[...text].slice(0, 120).join("")}…` : text;
  if (!(await confirm({ title: t.deleteTitle, text: t.deleteText(start), action: t.delete })))
    return;
  await api.delete("/api/agent/memories/{memoryId}", { path: { memoryId } });
  toast(t.deleted);
  await memories.reload();
});
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <template #actions>
      <UiButton kind="primary" icon="plus" @click="draft = ''">{{ t.add }}</UiButton>
    </template>
    <UiSearch v-model="query" :label="t.search" />
    <UiState :of="memories">
      <template #default="{ data }">
        <ul class="plain stack tight" :aria-label="t.title">
          <li v-for="memory in data" :key="memory.memoryId" class="card row">
            <div class="stack tight words">
              <p class="text start">{{ memory.text }}</p>
              <p v-if="memory.kind" class="row small muted">
                <UiBadge>{{ wordFor(t.kinds, memory.kind) }}</UiBadge>
                <UiBadge v-if="memory.sensitive" tone="warn">{{ t.sensitive }}</UiBadge>
                <UiBadge v-if="memory.review === 'rejected'" tone="bad">{{ t.rejected }}</UiBadge>
                {{ formatTime(memory.createdAt) }}
              </p>
            </div>
            <UiButton small kind="quiet" @click="inspected = memory.memoryId">{{
              t.details
            }}</UiButton>
            <UiButton
              small
              kind="quiet"
              icon="trash"
              :label="t.delete"
              @click="remove.run(memory)"
            />
          </li>
        </ul>
      </template>
      <template #empty>
        <UiEmpty v-if="query" icon="search" :title="t.noMatch" />
        <UiEmpty v-else icon="memory" :title="t.none" :text="t.noneText" />
      </template>
    </UiState>

    <MemoryDialog v-if="inspected" :memory-id="inspected" @close="inspected = undefined" />
    <UiDialog
      v-if="draft !== undefined"
      :title="t.add"
      @close="draft = undefined"
      @submit="add.run"
    >
      <UiField :label="t.preference" :hint="t.preferenceHint">
        <textarea v-model="draft" rows="4" required />
      </UiField>
      <template #actions>
        <UiButton type="submit" kind="primary" :busy="add.busy">{{ t.save }}</UiButton>
      </template>
    </UiDialog>
  </UiPage>
</template>

<style scoped>
li.card {
  padding-block: 0.85rem;
}
.words {
  flex: 1;
}
.start {
  display: -webkit-box;
  overflow: hidden;
  -webkit-box-orient: vertical;
  -webkit-line-clamp: 4;
}
</style>
