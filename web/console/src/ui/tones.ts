import type { Tone } from "@/lib/toasts";

const TONES: Record<string, Tone> = {
  running: "info",
  "awaiting-approval": "warn",
  waiting: "warn",
  completed: "good",
  failed: "bad",
};

/** Of a run's status or a node's state. */
export function toneOf(status: string): Tone {
  return TONES[status] ?? "neutral";
}
