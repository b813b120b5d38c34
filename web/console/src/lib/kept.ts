import { effectScope, type Ref, ref, watch } from "vue";
import { authority } from "./actor";

/** A value of this actor's that outlives a reload of the tab, though not signing out. */
export function kept<T>(name: string, usual: T): Ref<T> {
  const key = `backstay.${name}.${authority.value?.actor?.id}`;
  const value = ref(JSON.parse(sessionStorage.getItem(key) ?? "null") ?? usual) as Ref<T>;
  const blank = JSON.stringify(usual);

  // Not a watcher of the component's, since a send may finish after its page has been left.
  effectScope(true).run(() =>
    watch(
      () => JSON.stringify(value.value),
      (next) =>
        next === blank ? sessionStorage.removeItem(key) : sessionStorage.setItem(key, next),
      { flush: "sync" },
    ),
  );
  return value;
}
