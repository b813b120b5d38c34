<script setup lang="ts">
import { watch } from "vue";
import { api } from "@/lib/api";
import { formatNumber } from "@/lib/format";
import { usePaged } from "@/lib/loading";
import { UiBadge, UiEmpty, UiState, UiTable } from "@/ui";
import t from "./messages";

const { runId, progress } = defineProps<{ runId: string; progress: string }>();
const contexts = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/runs/{runId}/contexts", {
    path: { runId },
    query: { cursor, limit: 10 },
    signal,
  });
  return { items: page.contexts, nextCursor: page.nextCursor };
});
watch(() => progress, contexts.reload);
</script>

<template>
  <UiState :of="contexts">
    <template #default="{ data }">
      <section v-for="context in data" :key="context.contextId" class="stack tight">
        <div class="row">
          <h2>{{ context.deployment }} · {{ context.model }}</h2>
          <UiBadge v-if="context.summarizing">{{ t.summarizing }}</UiBadge>
          <span class="small muted">{{
            t.request(formatNumber(context.requestBytes), context.redactions)
          }}</span>
        </div>
        <UiTable :label="t.sources" :columns="[t.kind, t.source, t.reason]">
          <tr v-for="(part, place) in [...context.sources, ...context.leftOut]" :key="place">
            <td>{{ part.kind }}</td>
            <td>
              <div class="row">
                <span v-if="part.id === runId" class="muted">{{ t.thisRun }}</span>
                <code v-else>{{ part.id }}</code>
                <UiBadge v-if="place >= context.sources.length" tone="warn">{{
                  t.leftOut
                }}</UiBadge>
                <UiBadge v-if="part.cutShort" tone="warn">{{ t.cutShort }}</UiBadge>
                <UiBadge v-if="part.forgotten" tone="bad">{{ t.forgotten }}</UiBadge>
              </div>
            </td>
            <td class="muted">{{ part.reason }}</td>
          </tr>
        </UiTable>
      </section>
    </template>
    <template #empty><UiEmpty icon="book" :title="t.noContext" /></template>
  </UiState>
</template>

<style scoped>
/* So that the requests' tables line up. */
td:is(:first-child, :last-child) {
  width: 25%;
}
</style>
