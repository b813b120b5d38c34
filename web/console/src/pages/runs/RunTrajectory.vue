<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed, watch } from "vue";
import { api } from "@/lib/api";
import { formatDuration, formatNumber } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { usePaged } from "@/lib/loading";
import { UiBadge, UiEmpty, UiIcon, UiState } from "@/ui";
import type { IconName } from "@/ui/icons";
import t from "./messages";

type Step = Schemas["TrajectoryStep"];

const LOOKS: Partial<Record<Step["kind"], [IconName, string]>> = {
  "run-started": ["play", "neutral"],
  "model-attempt": ["chat", "info"],
  "tool-call": ["tool", "good"],
  approval: ["shield", "warn"],
  question: ["inbox", "warn"],
  "unknown-outcome": ["alert", "bad"],
  node: ["workflow", "info"],
  child: ["fork", "info"],
  "run-completed": ["check", "good"],
  "run-failed": ["alert", "bad"],
  "run-cancelled": ["stop", "neutral"],
};

const { runId, progress } = defineProps<{ runId: string; progress: string }>();
const steps = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/runs/{runId}/trajectory", {
    path: { runId },
    query: { cursor },
    signal,
  });
  return { items: page.steps, nextCursor: page.nextCursor };
});
watch(() => progress, steps.reload);

const rows = computed(() => {
  const now = new Date().toISOString();
  const spans = (steps.data ?? []).map((step) => ({
    step,
    from: Date.parse(step.startedAt ?? now),
    to: Date.parse(step.endedAt ?? now),
  }));
  const first = spans[0]?.from ?? 0;
  const length = Math.max(1, ...spans.map(({ to }) => to - first));
  return spans.map(({ step, from, to }) => {
    const [icon, tone] = LOOKS[step.kind] ?? (["clock", "neutral"] as const);
    const bar = {
      left: `${(99 * (from - first)) / length}%`,
      width: `${(99 * (to - from)) / length}%`,
    };
    return { step, icon, bar, tone: step.errorCode ? "bad" : tone };
  });
});
</script>

<template>
  <UiState :of="steps">
    <ol class="card plain steps">
      <li
        v-for="{ step, icon, tone, bar } in rows"
        :key="`${step.sequence} ${step.kind}`"
        :class="`tone-${tone}`"
      >
        <span class="mark"><UiIcon :name="icon" :size="15" /></span>
        <div class="row words">
          <strong>{{ wordFor(t.kinds, step.kind) }}</strong>
          <RouterLink v-if="step.childRunId" :to="`/runs/${step.childRunId}`">{{
            step.operationKey
          }}</RouterLink>
          <span v-else>{{ step.toolKey ?? step.nodeId ?? step.deployment ?? step.engine }}</span>
          <span v-if="step.outcome" class="muted">{{ wordFor(t.outcomes, step.outcome) }}</span>
          <span v-if="step.usage" class="small muted">{{
            t.usage(formatNumber(step.usage.inputTokens), formatNumber(step.usage.outputTokens))
          }}</span>
          <UiBadge v-if="step.errorCode" tone="bad">{{ step.errorCode }}</UiBadge>
        </div>
        <span class="track"><span :style="bar" /></span>
        <span class="small muted took">{{
          step.endedAt === step.startedAt ? "" : formatDuration(step.startedAt, step.endedAt)
        }}</span>
      </li>
    </ol>
    <template #empty><UiEmpty icon="clock" :title="t.noSteps" /></template>
  </UiState>
</template>

<style scoped>
.steps {
  padding: 0.6rem 1rem;
}
li {
  position: relative;
  display: grid;
  grid-template-columns: auto minmax(0, 1fr) 38% 4.5rem;
  align-items: center;
  gap: 0 0.75rem;
  padding: 0.45rem 0;
}
li::before {
  content: "";
  position: absolute;
  inset: 0 auto 0 0.875rem;
  border-left: 1px solid var(--line);
}
li:first-child::before {
  top: 50%;
}
li:last-child::before {
  bottom: 50%;
}
.mark {
  position: relative;
  display: grid;
  place-items: center;
  width: 1.8rem;
  height: 1.8rem;
  border-radius: 50%;
  background: var(--tone-soft);
  color: var(--tone);
}
.words {
  gap: 0 0.5rem;
  overflow-wrap: anywhere;
}
strong {
  font-weight: 600;
}
.track {
  position: relative;
  height: 0.5rem;
  border-radius: 1rem;
  background: var(--page);
}
.track span {
  position: absolute;
  min-width: 4px;
  height: 100%;
  border-radius: inherit;
  background: var(--tone);
}
.took {
  text-align: end;
  font-variant-numeric: tabular-nums;
}
@media (width < 48rem) {
  li {
    grid-template-columns: auto minmax(0, 1fr) auto;
  }
  .track {
    display: none;
  }
}
</style>
