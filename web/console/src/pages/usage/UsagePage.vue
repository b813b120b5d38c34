<script setup lang="ts">
import { computed } from "vue";
import { may } from "@/lib/actor";
import { api, everything } from "@/lib/api";
import { formatNumber } from "@/lib/format";
import { useLoad, usePaged } from "@/lib/loading";
import { formatSeconds } from "@/lib/quantities";
import { useQuery } from "@/lib/query";
import { UiEmpty, UiField, UiPage, UiState, UiTabs } from "@/ui";
import { inWords, lastDays, type Total } from "./amounts";
import DayChart from "./DayChart.vue";
import LimitList from "./LimitList.vue";
import t from "./messages";
import TotalTable from "./TotalTable.vue";

const PERIODS = [7, 30, 90];

const period = useQuery("days", "30");
const actor = useQuery("actor");
const by = useQuery<keyof typeof t.groups>("by", "operation");

const days = computed(() => lastDays(PERIODS.find((each) => each === Number(period.value)) ?? 30));
const filters = computed(() => ({
  since: days.value[0],
  until: days.value.at(-1),
  actorId: actor.value || undefined,
}));

const usage = useLoad(async (signal) => {
  const read = (by?: string) =>
    everything(
      api.pages("/api/agent/usage", { query: { ...filters.value, by }, signal }),
      (page) => page.totals,
    );
  const [[total], byDay] = await Promise.all([read(), read("day")]);
  return { total, byDay };
}, filters);

const groups = usePaged(
  async (cursor, signal) => {
    const query = { ...filters.value, by: by.value, cursor, limit: 25 };
    const page = await api.get("/api/agent/usage", { query, signal });
    return { items: page.totals, nextCursor: page.nextCursor };
  },
  () => [by.value, filters.value],
);

function figures(total: Total): [string, string | undefined][] {
  const ifAny = (value: number | null | undefined, format: (value: number) => string) =>
    value ? format(value) : undefined;
  return [
    [t.measures.attempts, inWords(total, "attempts")],
    [t.input, inWords(total, "input")],
    [t.output, inWords(total, "output")],
    [t.measures.cost, inWords(total, "cost")],
    [t.firstToken, ifAny(total.meanFirstTokenSeconds, formatSeconds)],
    [t.pages, ifAny(total.pages, formatNumber)],
    [t.audio, ifAny(total.audioSeconds, formatSeconds)],
    [t.characters, ifAny(total.characters, formatNumber)],
  ];
}
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <div class="row fields">
      <UiField :label="t.period">
        <select v-model="period">
          <option v-for="count in PERIODS" :key="count" :value="String(count)">
            {{ t.last(count) }}
          </option>
        </select>
      </UiField>
      <UiField v-if="may('system.usage.read')" :label="t.groups.actor">
        <input v-model.lazy.trim="actor" size="14" :placeholder="t.everyone" />
      </UiField>
    </div>
    <UiState v-slot="{ data: { total, byDay } }" :of="usage">
      <template v-if="total?.attempts">
        <dl class="figures">
          <template v-for="[name, figure] in figures(total)" :key="name">
            <div v-if="figure" class="card">
              <dt class="small muted">{{ name }}</dt>
              <dd>{{ figure }}</dd>
            </div>
          </template>
        </dl>
        <p v-if="total.unknownAttempts || total.unpricedAttempts" class="notice tone-warn small">
          {{ t.gaps(total.unknownAttempts, total.unpricedAttempts) }}
        </p>
        <DayChart :days :totals="byDay" />
        <UiTabs v-model="by" :label="t.groupBy" :tabs="t.groups" />
        <UiState v-slot="{ data }" :of="groups">
          <TotalTable :heading="t.groups[by]" :totals="data" />
        </UiState>
      </template>
      <UiEmpty v-else icon="chart" :title="t.none" :text="t.noneText" />
    </UiState>
    <LimitList />
  </UiPage>
</template>

<style scoped>
.figures {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr));
  gap: 0.75rem;
}
.figures .card {
  padding: 0.8rem 1rem;
}
dd {
  font: 550 1.3rem / 1.4 var(--display);
  overflow-wrap: anywhere;
}
</style>
