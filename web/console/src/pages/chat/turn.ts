import type { RunEvent, Schemas } from "@backstay/client";
import { trackWorkItems } from "../inbox/open";

/** The answer that is being given, folded from its run's events. */
export class Turn {
  readonly workItems = new Map<string, string>();
  readonly openChildren = new Set<string>();
  readonly #texts = new Map<string, string>();
  readonly #calls = new Map<string, Schemas["ChatToolCall"]>();

  take(event: RunEvent): void {
    trackWorkItems(this.workItems, event);
    switch (event.type) {
      case "output.delta":
        this.#texts.set(event.stepId, (this.#texts.get(event.stepId) ?? "") + event.text);
        break;
      case "output.reset":
        this.#texts.delete(event.stepId);
        break;
      case "child.started":
        this.openChildren.add(event.childRunId);
        break;
      case "child.ended":
        this.openChildren.delete(event.childRunId);
        break;
      case "tool.requested":
      case "tool.completed":
        this.#calls.set(event.toolCallId, { ...event, finished: event.type === "tool.completed" });
    }
  }

  asMessage(runId: string, isWaiting = false): Schemas["ChatMessage"] {
    return {
      runId,
      sequence: 0,
      role: "assistant",
      status: isWaiting ? "waiting" : "running",
      text: [...this.#texts.values()].join("\n\n"),
      toolCalls: [...this.#calls.values()],
      imageIds: [],
      citations: [],
      restsOnForgotten: false,
    };
  }
}
