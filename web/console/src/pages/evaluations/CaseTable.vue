<script setup lang="ts">
import { computed } from "vue";
import { wordFor } from "@/lib/i18n";
import { usePaged } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { UiBadge, UiEmpty, UiState, UiTable, UiTabs } from "@/ui";
import t from "./messages";
import type { Column, Trial } from "./reports";

const PAGE_SIZE = 50;

const { columns } = defineProps<{ columns: Column[] }>();
const view = useQuery<keyof typeof t.views>("cases", "all");

const matching = computed(() => {
  const arms = columns.map(({ trials }) => new Map(trials.map((trial) => [trial.caseId, trial])));
  const ids = new Set(arms.flatMap((arm) => [...arm.keys()]));
  const rows = [...ids].map((id) => ({ id, trials: arms.map((arm) => arm.get(id)) }));
  return rows.filter(({ trials }) => {
    if (view.value === "differing") return new Set(trials.map((each) => each?.passed)).size > 1;
    return view.value !== "short" || trials.some((each) => each && !each.passed);
  });
});
const cases = usePaged(async (cursor) => {
  const start = Number(cursor ?? 0);
  const end = start + PAGE_SIZE;
  return {
    items: matching.value.slice(start, end),
    nextCursor: end < matching.value.length ? String(end) : undefined,
  };
}, view);

function outcome({ passed, status }: Trial): string {
  if (passed) return t.passed;
  return passed === null && status === "completed" ? t.undecided : wordFor(t.statuses, status);
}

function why({ errorCode, scores }: Trial): string {
  return (
    errorCode ??
    Object.keys(scores)
      .filter((name) => !scores[name]?.passed)
      .join(", ")
  );
}
</script>

<template>
  <h2>{{ t.cases }}</h2>
  <UiTabs v-model="view" :label="t.cases" :tabs="t.views" />
  <UiState :of="cases">
    <template #default="{ data }">
      <UiTable :label="t.cases" :columns="[t.case, ...columns.map((each) => each.label)]">
        <tr v-for="{ id, trials } in data" :key="id">
          <td>{{ id }}</td>
          <td v-for="(trial, place) in trials" :key="place">
            <div v-if="trial" class="row">
              <component
                :is="trial.runId ? 'RouterLink' : 'span'"
                :to="trial.runId && `/runs/${encodeURIComponent(trial.runId)}`"
              >
                <UiBadge :tone="trial.passed ? 'good' : trial.passed === null ? 'warn' : 'bad'">{{
                  outcome(trial)
                }}</UiBadge>
              </component>
              <span class="small muted">{{ why(trial) }}</span>
            </div>
            <template v-else>–</template>
          </td>
        </tr>
      </UiTable>
    </template>
    <template #empty><UiEmpty icon="check" :title="t.noCases" /></template>
  </UiState>
</template>
