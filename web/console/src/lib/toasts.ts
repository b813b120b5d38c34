import { shallowReactive } from "vue";

export type Tone = "neutral" | "good" | "warn" | "bad" | "info";

export interface Toast {
  id: symbol;
  text: string;
  tone: Tone;
}

export const toasts = shallowReactive(new Set<Toast>());

export function toast(text: string, tone: Tone = "good"): void {
  const made = { id: Symbol(), text, tone };
  toasts.add(made);
  setTimeout(() => toasts.delete(made), tone === "bad" ? 12_000 : 4000);
}
