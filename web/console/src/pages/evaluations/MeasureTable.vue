<script setup lang="ts">
import { computed } from "vue";
import { UiBadge, UiMeter, UiTable } from "@/ui";
import { isBest, measuresWith } from "./measures";
import t from "./messages";
import type { Column } from "./reports";

const { columns } = defineProps<{ columns: Column[] }>();
// An arm that ran fewer cases has spent less, and is none the better for it.
const isFair = computed(() =>
  columns.every(
    ({ status, trials }) => status === "complete" && trials.length === columns[0]?.trials.length,
  ),
);
const rows = computed(() => {
  const scorers = new Set(columns.flatMap(({ metrics }) => Object.keys(metrics?.scorers ?? {})));
  return measuresWith([...scorers]).map(([label, cellOf]) => ({
    label,
    cells: columns.map(({ metrics }) => (metrics ? cellOf(metrics) : undefined)),
  }));
});
</script>

<template>
  <UiTable :label="t.measures" :columns="[t.measure, ...columns.map((each) => each.label)]">
    <tr v-for="{ label, cells } in rows" :key="label">
      <td class="muted">{{ label }}</td>
      <td v-for="(cell, place) in cells" :key="place">
        <div v-if="cell" class="stack tight figure">
          <span class="row"
            >{{ cell.words
            }}<UiBadge v-if="isFair && isBest(cell, cells)" tone="good">{{ t.best }}</UiBadge></span
          >
          <UiMeter v-if="cell.share !== undefined" :share="cell.share" />
        </div>
        <template v-else>–</template>
      </td>
    </tr>
  </UiTable>
</template>

<style scoped>
.figure {
  width: clamp(6rem, 18vw, 14rem);
}
</style>
