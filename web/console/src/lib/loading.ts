/** Reading and writing, with their waits and failures. */

import { onScopeDispose, reactive, ref, shallowReactive, watch, type WatchSource } from "vue";
import { describe } from "./api";
import { toast } from "./toasts";

export interface Loaded<T> {
  data?: T;
  error?: unknown;
  loading: boolean;
  /** What is shown stays until the answer comes. */
  reload: () => Promise<void>;
}

/** Reads now, and afresh whenever `source` changes. An answer that comes too late is dropped. */
export function useLoad<T>(
  read: (signal: AbortSignal) => Promise<T>,
  source: WatchSource = () => null,
): Loaded<T> {
  let current: AbortController | undefined;
  const state = shallowReactive<Loaded<T>>({ loading: true, reload });

  async function reload() {
    current?.abort();
    const { signal } = (current = new AbortController());
    state.loading = true;
    const outcome = await read(signal).then(
      (data) => ({ data, error: undefined }),
      (error: unknown) => ({ error }),
    );
    if (!signal.aborted) Object.assign(state, outcome, { loading: false });
  }

  function restart() {
    state.data = state.error = undefined;
    void reload();
  }

  watch(source, restart, { immediate: true, deep: 1 });
  onScopeDispose(() => current?.abort());
  return state;
}

export interface Paged<T> extends Loaded<T[]> {
  /** From 1. */
  page: number;
  hasNext: boolean;
  next: () => Promise<void>;
  previous: () => Promise<void>;
}

/** One page of a list at a time, so that a list of any length costs the same. */
export function usePaged<T>(
  read: (
    cursor: string | undefined,
    signal: AbortSignal,
  ) => Promise<{ items: T[]; nextCursor?: string | null }>,
  source: WatchSource = () => null,
): Paged<T> {
  const cursors = ref<string[]>([]);
  watch(source, () => (cursors.value = []), { deep: 1, flush: "sync" });
  const loaded = useLoad(async (signal) => {
    let page = await read(cursors.value.at(-1), signal);
    // A filter may leave a page empty that is not the last.
    while (!page.items.length && page.nextCursor) page = await read(page.nextCursor, signal);
    return page;
  }, source);

  async function turnTo(next: string[]) {
    if (loaded.loading) return;
    cursors.value = next;
    await loaded.reload();
  }

  return {
    get data() {
      return loaded.data?.items;
    },
    get error() {
      return loaded.error;
    },
    get loading() {
      return loaded.loading;
    },
    get page() {
      return cursors.value.length + 1;
    },
    get hasNext() {
      return Boolean(loaded.data?.nextCursor);
    },
    reload: loaded.reload,
    next: () => turnTo([...cursors.value, loaded.data?.nextCursor ?? ""]),
    previous: () => turnTo(cursors.value.slice(0, -1)),
  };
}

/** Reads again every so often, while the tab is visible and `wanted` holds. */
export function usePolling(loaded: Loaded<unknown>, seconds: number, wanted = () => true): void {
  const timer = setInterval(() => {
    if (!document.hidden && !loaded.loading && wanted()) void loaded.reload();
  }, 1000 * seconds);
  onScopeDispose(() => clearInterval(timer));
}

/** Something that the user does. It runs once at a time, and a failure becomes a toast. */
export function useAction<Given extends unknown[]>(act: (...given: Given) => Promise<unknown>) {
  const action = reactive({
    busy: false,
    async run(...given: Given): Promise<void> {
      if (action.busy) return;
      action.busy = true;
      try {
        await act(...given);
      } catch (error) {
        toast(describe(error), "bad");
      } finally {
        action.busy = false;
      }
    },
  });
  return action;
}
