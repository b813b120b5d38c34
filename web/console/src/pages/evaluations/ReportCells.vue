<script setup lang="ts">
import { describe } from "@/lib/api";
import { formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad } from "@/lib/loading";
import { formatShare } from "@/lib/quantities";
import { UiBadge } from "@/ui";
import ui from "@/ui/messages";
import t from "./messages";
import { readReport, toneOf } from "./reports";

const { artifactId } = defineProps<{ artifactId: string }>();
const summary = useLoad(async (signal) => {
  const { arms, verdict, startedAt } = await readReport(artifactId, signal);
  const shares = arms.map(({ metrics }) =>
    metrics ? formatShare(metrics.passed / metrics.cases) : "–",
  );
  return { verdict, startedAt, shares, operations: arms.map((arm) => arm.operation) };
});
</script>

<template>
  <template v-if="summary.data">
    <td>
      <RouterLink :to="`/evaluations/${artifactId}`">{{
        summary.data.operations.join(" · ")
      }}</RouterLink>
    </td>
    <td>
      <UiBadge :tone="toneOf(summary.data.verdict)">{{
        wordFor(t.verdicts, summary.data.verdict)
      }}</UiBadge>
    </td>
    <td class="wide">{{ summary.data.shares.join(" · ") }}</td>
    <td class="wide muted">{{ formatTime(summary.data.startedAt) }}</td>
  </template>
  <template v-else>
    <td colspan="2" class="muted" :aria-busy="summary.loading">
      {{ summary.error ? describe(summary.error) : ui.loading }}
    </td>
    <td colspan="2" class="wide" />
  </template>
</template>
