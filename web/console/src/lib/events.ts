import { BackstayError, type RunEvent } from "@backstay/client";
import { onWatcherCleanup, ref, watch } from "vue";
import { api } from "./api";

const BATCH_MS = 40;

const visible = ref(!document.hidden);
document.addEventListener("visibilitychange", () => (visible.value = !document.hidden));

/** An outage, a busy gateway, or a proxy's own error. */
function mayPass(failure: unknown): boolean {
  if (!(failure instanceof BackstayError)) return false;
  return failure.retryable || failure.status === 429 || (failure.status ?? 0) >= 500;
}

/**
 * Gives `take` each event of a run once, in batches, so that a burst is drawn once.
 * A hidden tab lets its stream go, because a browser has only six connections to a server.
 */
export function useRunEvents(
  runId: () => string | null | undefined,
  take: (events: RunEvent[]) => void,
) {
  const connected = ref(true);
  const error = ref<unknown>();
  let after = 0;

  async function follow(id: string, signal: AbortSignal) {
    const batch: RunEvent[] = [];
    const flush = () => {
      if (signal.aborted) return;
      after = batch.at(-1)?.sequence ?? after;
      take(batch.splice(0));
    };
    const onConnection = (is: boolean) => (connected.value = is);
    for (;;) {
      try {
        const from = batch.at(-1)?.sequence ?? after;
        for await (const event of api.run(id).watch({ after: from, signal, onConnection })) {
          if (batch.push(event) === 1) setTimeout(flush, BATCH_MS);
        }
        return;
      } catch (failure) {
        if (signal.aborted) return;
        if (!mayPass(failure)) return void (error.value = failure);
        connected.value = false;
        await new Promise((resume) => setTimeout(resume, 1000));
      }
    }
  }

  watch(
    [runId, visible],
    ([id, isVisible], [before]) => {
      if (id !== before) after = 0;
      connected.value = true;
      error.value = undefined;
      if (!id || !isVisible) return;
      const stop = new AbortController();
      onWatcherCleanup(() => stop.abort());
      void follow(id, stop.signal);
    },
    { immediate: true },
  );
  return { connected, error };
}
