import { ref, watch } from "vue";
import { api } from "@/lib/api";
import { useLoad, usePolling } from "@/lib/loading";

/** Rises whenever this tab learns that the inbox has changed. */
export const changes = ref(0);

export function useWaitingCount(): () => string {
  const first = useLoad((signal) =>
    api.get("/api/agent/work-items", { query: { limit: 20 }, signal }),
  );
  usePolling(first, 15);
  watch(changes, first.reload);
  return () => {
    const count = first.data?.workItems.length;
    return count ? `${count}${first.data?.nextCursor ? "+" : ""}` : "";
  };
}
