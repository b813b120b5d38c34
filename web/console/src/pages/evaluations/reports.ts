/** The reports of `backstay eval`, which the server keeps as artifacts. */

import { api } from "@/lib/api";
import type { Tone } from "@/lib/toasts";
import t from "./messages";

export const MEDIA_TYPE = "application/vnd.backstay.evaluation+json";

export interface Trial {
  caseId: string;
  status: string;
  passed: boolean | null;
  runId: string | null;
  errorCode: string | null;
  scores: Record<string, { passed: boolean | null }>;
}

type Count =
  | "cases"
  | "passed"
  | "undecided"
  | "completed"
  | "takeovers"
  | "refusals"
  | "setbacks"
  | "recoveries"
  | "grounded";

export interface Metrics extends Record<Count, number> {
  medianSeconds: number | null;
  p95Seconds: number | null;
  usage: { inputTokens: number | null; outputTokens: number | null; cost: string | null };
  evidence: { invented: number };
  scorers: Record<string, { passed: number; errors: number; meanValue: number | null }>;
}

export interface Arm {
  operation: string;
  status: string;
  metrics: Metrics | null;
  trials: Trial[];
}

export interface Report {
  version: number;
  verdict: string;
  gate: number;
  identity: Record<string, unknown> & { arms: { operation: string; release: string }[] };
  startedAt: string;
  problems: string[];
  arms: Arm[];
}

/** An arm, with what tells it from the others on the page. */
export type Column = Arm & { label: string };

export function toneOf(verdict: string): Tone {
  return verdict === "passed" ? "good" : verdict === "missed" ? "bad" : "warn";
}

function isWhole({ version, startedAt, identity, problems, arms }: Report): boolean {
  const isArm = ({ metrics, trials }: Arm) =>
    trials.every((trial) => trial.scores) &&
    (!metrics || (metrics.usage && metrics.evidence && metrics.scorers));
  return (
    version === 1 &&
    Date.parse(startedAt) > 0 &&
    [identity.arms, problems].every(Array.isArray) &&
    arms.every(isArm)
  );
}

async function parse(file: Blob): Promise<Report> {
  const text = await file.text();
  try {
    const report = JSON.parse(text) as Report;
    if (isWhole(report)) return report;
  } catch {
    // It is no JSON, or lacks a part.
  }
  throw new Error(t.notAReport);
}

export async function readReport(artifactId: string, signal: AbortSignal): Promise<Report> {
  return parse(await api.download(artifactId, signal));
}

/** As `backstay eval` stores it: a copy of an answer would outlive its erased session. */
export async function storeReport(file: File): Promise<void> {
  const report = await parse(file);
  for (const trial of report.arms.flatMap((arm) => arm.trials)) {
    Object.assign(trial, { output: null, error: null });
    for (const score of Object.values(trial.scores)) Object.assign(score, { reason: null });
  }
  await api.upload(new File([JSON.stringify(report)], file.name, { type: MEDIA_TYPE }));
}

/** What makes the reports less than like for like. */
export function differences(reports: Report[]): (keyof typeof t.parts)[] {
  const identities = reports.map(({ identity }): Record<string, unknown> => ({
    ...identity,
    operations: identity.arms.map((arm) => arm.operation),
    release: identity.arms[0]?.release,
  }));
  const parts = Object.keys(t.parts) as (keyof typeof t.parts)[];
  return parts.filter(
    (part) => new Set(identities.map((each) => JSON.stringify(each[part]))).size > 1,
  );
}
