<script setup lang="ts">
import { computed, ref } from "vue";
import { formatNumber } from "@/lib/format";
import { language } from "@/lib/preferences";
import { useQuery } from "@/lib/query";
import { UiTabs } from "@/ui";
import { amountOf, inWords, type Total } from "./amounts";
import t from "./messages";
import TotalTable from "./TotalTable.vue";

const { days, totals } = defineProps<{ days: string[]; totals: Total[] }>();
const measure = useQuery<keyof typeof t.measures>("measure", "tokens");
const pointedAt = ref<string>();

const totalOf = (day: string) => totals.find((each) => each.period === day);
const bars = computed(() => days.map((day) => ({ day, ...amountOf(totalOf(day), measure.value) })));

/** Twice a round number, so that the middle line is round too. */
const top = computed(() => {
  const half =
    Math.max(...bars.value.map((bar) => bar.known), measure.value === "cost" ? 0 : 2) / 2 || 1;
  const unit = 10 ** Math.floor(Math.log10(half));
  return 2 * unit * Math.ceil(half / unit);
});

function dayInWords(day = ""): string {
  return new Date(day).toLocaleDateString(language.value, {
    month: "short",
    day: "numeric",
    timeZone: "UTC",
  });
}
</script>

<template>
  <section class="card stack">
    <div class="row">
      <h2 class="grow">{{ t.byDay }}</h2>
      <UiTabs v-model="measure" :label="t.measure" :tabs="t.measures" />
    </div>
    <div class="chart small muted" aria-hidden="true">
      <p class="row legend">
        <strong v-if="pointedAt"
          >{{ dayInWords(pointedAt) }} · {{ inWords(totalOf(pointedAt), measure) }}</strong
        >
        <span class="grow" />
        <template v-if="bars.some((bar) => !bar.whole)"
          ><span class="unknown" />{{ t.hatched }}</template
        >
      </p>
      <div class="scale">
        <span v-for="mark in [top, top / 2, 0]" :key="mark">{{
          formatNumber(mark, { notation: "compact", maximumSignificantDigits: 3 })
        }}</span>
      </div>
      <div class="bars" @pointerleave="pointedAt = undefined">
        <div v-for="bar in bars" :key="bar.day" @pointerenter="pointedAt = bar.day">
          <span v-if="!bar.whole" class="unknown" />
          <span v-if="bar.known" class="known" :style="{ height: `${(100 * bar.known) / top}%` }" />
        </div>
      </div>
      <div class="days">
        <span v-for="place in [0, days.length >> 1, -1]" :key="place">{{
          dayInWords(days.at(place))
        }}</span>
      </div>
    </div>
    <details>
      <summary class="small muted">{{ t.asTable }}</summary>
      <TotalTable :heading="t.day" :totals />
    </details>
  </section>
</template>

<style scoped>
.chart {
  display: grid;
  grid-template: auto 13rem auto / auto minmax(0, 1fr);
  gap: 0.5rem 0.6rem;
}
.legend,
.days {
  grid-column: 2;
}
.legend {
  min-height: 1.75rem;
  align-items: start;
}
.legend strong {
  color: var(--text);
}
.legend .unknown {
  width: 1rem;
}
.scale,
.days {
  display: flex;
  justify-content: space-between;
}
.scale {
  flex-direction: column;
  margin-block: -0.75em;
  text-align: end;
}
.bars {
  display: flex;
  border-block: 1px solid var(--line);
  background: linear-gradient(var(--line) 0 0) center / 100% 1px no-repeat;
}
.bars > div {
  display: flex;
  flex: 1;
  flex-direction: column;
  align-items: center;
  justify-content: end;
}
.bars > div:hover {
  background: var(--sunken);
}
.bars span {
  flex: none;
  width: min(70%, 3rem);
}
.bars span:first-child {
  border-radius: 3px 3px 0 0;
}
.known {
  min-height: 2px;
  background: var(--info);
}
.unknown {
  height: 1rem;
  background: repeating-linear-gradient(135deg, var(--warn) 0 1.5px, var(--warn-soft) 0 4px);
}
details[open] summary {
  margin-bottom: 0.75rem;
}
</style>
