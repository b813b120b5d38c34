<script setup lang="ts">
import { computed } from "vue";
import { UiTable } from "@/ui";
import { inWords, type Total } from "./amounts";
import t from "./messages";

const { heading } = defineProps<{ heading: string; totals: Total[] }>();
const MEASURES = ["attempts", "input", "output", "cost"] as const;
const columns = computed(() => [
  heading,
  ...[t.measures.attempts, t.input, t.output, t.measures.cost].map((label) => ({
    label,
    class: "number",
  })),
]);
</script>

<template>
  <UiTable :label="heading" :columns>
    <tr v-for="(total, place) in totals" :key="place">
      <td>{{ total.period ?? total.operationKey ?? total.deployment ?? total.actorId }}</td>
      <td v-for="measure in MEASURES" :key="measure" class="number">
        {{ inWords(total, measure) }}
      </td>
    </tr>
  </UiTable>
</template>
