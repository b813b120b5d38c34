import { computed, type Ref, watch } from "vue";
import { authority } from "@/lib/actor";
import { api, hasCode } from "@/lib/api";
import { useLoad, usePolling } from "@/lib/loading";
import { changes } from "./waiting";

/**
 * The ids of what the actor may decide for the descendants of a run of their own.
 * The inbox is asked, because a stream for each child would use up the browser's connections.
 */
export function useDelegatedWorkItems(runId: Readonly<Ref<string | undefined>>) {
  const parents = new Map<string, string | null | undefined>();

  async function parentOf(id: string) {
    try {
      return (await api.run(id).info()).parentRunId;
    } catch (error) {
      // An unknown outcome stays in the inbox after its session is deleted.
      if (hasCode(error, "NOT_FOUND")) return null;
      throw error;
    }
  }

  async function descends(id: string, ancestor: string): Promise<boolean> {
    if (!parents.has(id)) parents.set(id, await parentOf(id));
    const parent = parents.get(id);
    return parent ? parent === ancestor || descends(parent, ancestor) : false;
  }

  const found = useLoad(async (signal) => {
    const ancestor = runId.value;
    if (!ancestor) return [];
    const inbox = await api.get("/api/agent/work-items", { query: { limit: 100 }, signal });
    const ids = [];
    for (const item of inbox.workItems.toReversed()) {
      const isOwn = item.actorId === authority.value?.actor?.id;
      if (isOwn && (await descends(item.runId, ancestor))) ids.push(item.workItemId);
    }
    return ids;
  }, runId);
  usePolling(found, 2, () => Boolean(runId.value));
  watch(changes, found.reload);
  return computed(() => found.data ?? []);
}
