<script setup lang="ts">
import { formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad } from "@/lib/loading";
import { formatShare } from "@/lib/quantities";
import { UiBadge, UiPage, UiState } from "@/ui";
import CaseTable from "./CaseTable.vue";
import MeasureTable from "./MeasureTable.vue";
import t from "./messages";
import { differences, readReport, toneOf } from "./reports";

const { ids } = defineProps<{ ids: string }>();
const comparison = useLoad(
  async (signal) => {
    const reports = await Promise.all(ids.split(",").map((id) => readReport(id, signal)));
    reports.sort((one, other) => Date.parse(one.startedAt) - Date.parse(other.startedAt));
    const mark = (place: number) => (reports.length > 1 ? `#${place + 1} · ` : "");
    const columns = reports.flatMap(({ arms }, place) =>
      arms.map((arm) => ({ ...arm, label: mark(place) + arm.operation })),
    );
    return { reports, columns, mark, differing: differences(reports) };
  },
  () => ids,
);
</script>

<template>
  <UiPage
    :title="ids.includes(',') ? t.comparison : t.report"
    :back="{ to: '/evaluations', label: t.title }"
  >
    <UiState v-slot="{ data: { reports, columns, mark, differing } }" :of="comparison">
      <ul class="plain grid">
        <li v-for="(report, place) in reports" :key="place" class="card stack tight">
          <div class="row">
            <h2 class="grow">{{ mark(place) }}{{ formatTime(report.startedAt) }}</h2>
            <UiBadge :tone="toneOf(report.verdict)">{{
              wordFor(t.verdicts, report.verdict)
            }}</UiBadge>
          </div>
          <p class="small muted">
            {{ t.gate(formatShare(report.gate)) }} · {{ report.arms[0]?.operation }}
          </p>
          <p v-for="problem in report.problems" :key="problem" class="notice tone-warn small">
            {{ problem }}
          </p>
        </li>
      </ul>
      <p v-if="differing.length" class="notice tone-warn">
        {{ t.differ(differing.map((part) => t.parts[part])) }}
      </p>
      <p v-else-if="reports.length > 1" class="notice tone-good">{{ t.same }}</p>
      <MeasureTable :columns />
      <CaseTable :columns />
    </UiState>
  </UiPage>
</template>
