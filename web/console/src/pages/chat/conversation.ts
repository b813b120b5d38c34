/** One session as the server has it. Nothing is kept here that a reload could lose. */

import type { Schemas } from "@backstay/client";
import { computed, onScopeDispose, shallowRef, triggerRef, watch } from "vue";
import { api } from "@/lib/api";
import { useRunEvents } from "@/lib/events";
import { useLoad, usePolling } from "@/lib/loading";
import { useDelegatedWorkItems } from "../inbox/delegated";
import { Turn } from "./turn";

type Message = Schemas["ChatMessage"];

// After these, the session's messages have changed.
const NEWS = new Set([
  "run.started",
  "steer.received",
  "run.completed",
  "run.failed",
  "run.cancelled",
]);

/** A session keeps only whole steps, so the text that a stop cut short is in the events alone. */
async function textAtStop(runId: string, sessionId: string): Promise<string> {
  const run = api.run(runId);
  const turn = new Turn();
  try {
    if ((await run.info()).sessionId !== sessionId) return ""; // A fork's parent may have gone on.
    for await (const event of run.events) turn.take(event);
  } catch {
    return ""; // Retention has removed them.
  }
  return turn.asMessage(runId).text;
}

export function useConversation(sessionId: string) {
  const path = { sessionId };
  // Full pages never change, so only the last is read again.
  let settled: { messages: Message[]; cursor?: string } = { messages: [] };
  const stopped = new Map<string, Promise<string>>();

  const loaded = useLoad(async (signal) => {
    const session = await api.get("/api/agent/sessions/{sessionId}", { path, signal });
    const query = { limit: 100, cursor: settled.cursor };
    let { messages } = settled;
    for await (const page of api.pages("/api/agent/sessions/{sessionId}/messages", {
      path,
      query,
      signal,
    })) {
      messages = messages.concat(page.messages.filter((each) => each.status !== "running"));
      if (page.nextCursor) settled = { messages, cursor: page.nextCursor };
    }
    for (const message of messages.filter((each) => each.status === "cancelled").slice(-5)) {
      const id = message.runId ?? "";
      if (!stopped.has(id)) stopped.set(id, textAtStop(id, sessionId));
      message.text = (await stopped.get(id)) || message.text;
    }
    return { session, messages };
  });

  const runId = computed(() => loaded.data?.session.activeRunId ?? undefined);
  const turn = shallowRef(new Turn());
  watch(runId, () => (turn.value = new Turn()));
  const stream = useRunEvents(
    () => runId.value,
    (events) => {
      for (const event of events) turn.value.take(event);
      triggerRef(turn);
      if (events.some((event) => NEWS.has(event.type))) void loaded.reload();
    },
  );
  usePolling(loaded, 2, () => Boolean(loaded.data && (loaded.error || stream.error.value)));
  // Another tab, or a terminal, may have gone on with it.
  addEventListener("focus", loaded.reload);
  onScopeDispose(() => removeEventListener("focus", loaded.reload));

  const delegated = useDelegatedWorkItems(
    computed(() => (turn.value.openChildren.size ? runId.value : undefined)),
  );
  const workItemIds = computed(() => [...turn.value.workItems.values(), ...delegated.value]);

  const answer = computed(() => {
    const isOver = (each: Message) => each.runId === runId.value && each.role === "assistant";
    if (!runId.value || loaded.data?.messages.some(isOver)) return undefined;
    return turn.value.asMessage(runId.value, workItemIds.value.length > 0);
  });
  return { loaded, runId, answer, workItemIds, connected: stream.connected };
}
