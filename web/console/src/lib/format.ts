import { stringifyJson } from "@backstay/client";
import { computed } from "vue";
import { language } from "./preferences";

const locale = computed(() =>
  navigator.language.startsWith(language.value) ? navigator.language : language.value,
);
const numbers = computed(() => new Intl.NumberFormat(locale.value));
const times = computed(
  () => new Intl.DateTimeFormat(locale.value, { dateStyle: "medium", timeStyle: "short" }),
);

export function formatNumber(value?: number | null, options?: Intl.NumberFormatOptions): string {
  if (value == null) return "–";
  return options ? value.toLocaleString(locale.value, options) : numbers.value.format(value);
}

export function formatTime(time?: string | null): string {
  return time ? times.value.format(new Date(time)) : "–";
}

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

export function formatDuration(from?: string | null, to?: string | null): string {
  if (!from || !to) return "–";
  const span = Date.parse(to) - Date.parse(from);
  const [unit, size] = UNITS.find(([, each]) => span >= each) ?? ["millisecond", 1];
  return formatNumber(span / size, { style: "unit", unit, maximumFractionDigits: 1 });
}

export function formatJson(value: unknown): string {
  return stringifyJson(value, 2);
}

/** Its end, since ids that were made close in time may begin alike. */
export function shortId(id: string): string {
  return id.slice(-8);
}
