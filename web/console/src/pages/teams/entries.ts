/** A team's tasks, messages and notes, each in the one shape that the page shows. */

import { api } from "@/lib/api";
import t from "./messages";

export type View = keyof typeof t.views;

export interface Entry {
  heading: () => string;
  at?: string | null;
  member?: string;
  text?: string | null;
  status?: string;
  errorCode?: string | null;
  runId?: string;
}

export async function readEntries(
  view: View,
  runId: string,
  cursor: string | undefined,
  signal: AbortSignal,
): Promise<{ items: Entry[]; nextCursor?: string | null }> {
  const call = { path: { runId }, query: { cursor }, signal };
  if (view === "messages") {
    const { messages, nextCursor } = await api.get("/api/agent/runs/{runId}/team/messages", call);
    const items = messages.map(({ sender, recipient, text, sentAt }) => ({
      heading: () => `${sender} → ${recipient === "all" ? t.everyone : recipient}`,
      at: sentAt,
      text,
    }));
    return { items, nextCursor };
  }
  if (view === "notes") {
    const { notes, nextCursor } = await api.get("/api/agent/runs/{runId}/team/notes", call);
    const items = notes.map(({ name, author, text, writtenAt }) => ({
      heading: () => name,
      at: writtenAt,
      member: author,
      text,
    }));
    return { items, nextCursor };
  }
  const { tasks, nextCursor } = await api.get("/api/agent/runs/{runId}/team/tasks", call);
  const items = tasks.map((task) => ({
    ...task,
    heading: () => [t.task(task.number), task.title].filter(Boolean).join(" · "),
    at: task.assignedAt,
    text: task.result ?? task.progress,
  }));
  return { items, nextCursor };
}
