<script setup lang="ts">
import { watch } from "vue";
import { api } from "@/lib/api";
import { usePaged } from "@/lib/loading";
import { UiEmpty, UiState } from "@/ui";
import t from "./messages";
import RunTable from "./RunTable.vue";

const { runId, progress } = defineProps<{ runId: string; progress: string }>();
const children = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/runs/{runId}/children", {
    path: { runId },
    query: { cursor },
    signal,
  });
  return { items: page.runs, nextCursor: page.nextCursor };
});
watch(() => progress, children.reload);
</script>

<template>
  <UiState :of="children">
    <template #default="{ data }"><RunTable :runs="data" /></template>
    <template #empty><UiEmpty icon="fork" :title="t.noChildren" /></template>
  </UiState>
</template>
