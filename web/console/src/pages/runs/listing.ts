import type { Options } from "@backstay/client";
import type { Ref } from "vue";
import { api } from "@/lib/api";
import { usePaged, usePolling } from "@/lib/loading";

export function useRuns(filters: Ref<Options<"get", "/api/agent/runs">["query"]>) {
  const runs = usePaged(async (cursor, signal) => {
    const page = await api.get("/api/agent/runs", { query: { ...filters.value, cursor }, signal });
    return { items: page.runs, nextCursor: page.nextCursor };
  }, filters);
  usePolling(runs, 5, () => Boolean(runs.data?.some((run) => !run.endedAt)));
  return runs;
}
