<script setup lang="ts">
import { api } from "@/lib/api";
import { useLoad } from "@/lib/loading";
import { UiEmpty, UiState } from "@/ui";
import t from "./messages";

const { base, query } = defineProps<{ base: string; query: string }>();
const found = useLoad(
  async (signal) => {
    const call = { path: { knowledgeBase: base }, body: { query }, signal };
    return (await api.post("/api/agent/knowledge-bases/{knowledgeBase}/search", call)).results;
  },
  () => [base, query],
);
</script>

<template>
  <UiState :of="found">
    <template #default="{ data }">
      <ol class="plain stack" :aria-label="t.passages">
        <li v-for="passage in data" :key="passage.citationId" class="card stack tight">
          <div class="row">
            <h2 class="text">{{ passage.name }}</h2>
            <span class="small muted text">{{ passage.locator }}</span>
          </div>
          <p class="text">{{ passage.text }}</p>
        </li>
      </ol>
    </template>
    <template #empty><UiEmpty icon="search" :title="t.noMatch" /></template>
  </UiState>
</template>
