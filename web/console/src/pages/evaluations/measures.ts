import { formatNumber } from "@/lib/format";
import { formatCost, formatSeconds, formatShare } from "@/lib/quantities";
import t from "./messages";
import type { Metrics } from "./reports";

export interface Cell {
  words: string;
  share?: number;
  /** Higher is better. Absent where it is unknown, or where neither way is better. */
  merit?: number;
}

export type Measure = [label: string, cellOf: (metrics: Metrics) => Cell | undefined];

function share(count: number, { cases }: Metrics, ...notes: unknown[]): Cell {
  const words = [`${formatShare(count / cases)} (${count}/${cases})`, ...notes]
    .filter(Boolean)
    .join(" · ");
  return { words, share: count / cases, merit: count / cases };
}

function spent(amount: string | number | null, format: (amount: number) => string): Cell {
  return amount === null
    ? { words: t.unknown }
    : { words: format(Number(amount)), merit: -Number(amount) };
}

const counted = (count: number): Cell => ({ words: formatNumber(count) });

function scored(name: string, metrics: Metrics): Cell | undefined {
  if (!metrics.scorers[name]) return undefined;
  const { passed, meanValue, errors } = metrics.scorers[name];
  const mean = meanValue !== null && `${t.mean}\u00a0${formatNumber(meanValue)}`;
  return share(passed, metrics, mean, errors && `${t.errors} ${errors}`);
}

export function measuresWith(scorers: string[]): Measure[] {
  return [
    [t.passed, (m) => share(m.passed, m)],
    ...scorers.map((name): Measure => [`↳\u00a0${name}`, (m) => scored(name, m)]),
    [t.completed, (m) => share(m.completed, m)],
    [t.undecided, (m) => counted(m.undecided)],
    [t.median, (m) => spent(m.medianSeconds, formatSeconds)],
    [t.p95, (m) => spent(m.p95Seconds, formatSeconds)],
    [t.input, (m) => spent(m.usage.inputTokens, formatNumber)],
    [t.output, (m) => spent(m.usage.outputTokens, formatNumber)],
    [t.cost, (m) => spent(m.usage.cost, formatCost)],
    [t.takeovers, (m) => counted(m.takeovers)],
    [t.refusals, (m) => counted(m.refusals)],
    [t.recoveries, (m) => ({ words: `${m.recoveries} / ${m.setbacks}` })],
    [t.grounded, (m) => share(m.grounded, m)],
    [t.invented, (m) => counted(m.evidence.invented)],
  ];
}

/** No arm is best while another's figure is unknown, or looks the same. */
export function isBest(cell: Cell, row: (Cell | undefined)[]): boolean {
  const beats = (other?: Cell) =>
    other?.merit !== undefined &&
    other.words !== cell.words &&
    other.merit < (cell.merit ?? -Infinity);
  return row.length > 1 && row.every((other) => other === cell || beats(other));
}
