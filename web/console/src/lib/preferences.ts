import { type Ref, ref, watch } from "vue";

/** A string that this browser remembers, and that the console's tabs share. */
export function remembered<T extends string>(name: string, usual: T) {
  const key = `backstay.${name}`;
  const read = () => (localStorage.getItem(key) ?? usual) as T;
  const value = ref(read()) as Ref<T>;
  watch(value, (next: T) => localStorage.setItem(key, next), { flush: "sync" });
  addEventListener("storage", () => (value.value = read()));
  return value;
}

export type Language = "en" | "zh";

export const theme = remembered<"system" | "light" | "dark">("theme", "system");
export const language = remembered<Language>(
  "language",
  navigator.language.startsWith("zh") ? "zh" : "en",
);
