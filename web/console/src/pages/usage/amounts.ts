/** A sum covers only the requests for which it is known, so each says whether it is whole. */

import type { Schemas } from "@backstay/client";
import { formatNumber } from "@/lib/format";
import { formatCost } from "@/lib/quantities";
import t from "./messages";

export type Total = Schemas["UsageTotal"];
export type Measure = "tokens" | "input" | "output" | "cost" | "attempts";

export interface Amount {
  known: number;
  whole: boolean;
}

/** No total means that nothing was requested, which is a known zero. */
export function amountOf(total: Total | undefined, measure: Measure): Amount {
  if (!total) return { known: 0, whole: true };
  const [input, output] = [total.inputTokens ?? 0, total.outputTokens ?? 0];
  const known = {
    input,
    output,
    tokens: input + output,
    cost: Number(total.cost ?? 0),
    attempts: total.attempts,
  };
  const missing = total.unknownAttempts + (measure === "cost" ? total.unpricedAttempts : 0);
  return { known: known[measure], whole: measure === "attempts" || !missing };
}

export function inWords(total: Total | undefined, measure: Measure): string {
  const { known, whole } = amountOf(total, measure);
  const figure = measure === "cost" ? formatCost(known) : formatNumber(known);
  if (whole) return figure;
  return known ? t.atLeast(figure) : t.unknown;
}

/** As YYYY-MM-DD in UTC, ending today. */
export function lastDays(count: number): string[] {
  const day = (ago: number) => new Date(Date.now() - ago * 86_400_000).toISOString().slice(0, 10);
  return Array.from({ length: count }, (_, place) => day(count - 1 - place));
}
