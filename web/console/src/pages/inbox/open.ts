import type { RunEvent } from "@backstay/client";

/** Keeps the ids of a run's undecided work items, by the call or step that waits for each. */
export function trackWorkItems(open: Map<string, string>, event: RunEvent): void {
  switch (event.type) {
    case "approval.required":
    case "tool.outcome-unknown":
      open.set(event.toolCallId, event.workItemId);
      break;
    case "question.asked":
      open.set(event.stepId, event.workItemId);
      break;
    case "approval.resolved":
    case "tool.completed":
      open.delete(event.toolCallId);
      break;
    case "node.ended":
      open.delete(event.stepId);
  }
}
