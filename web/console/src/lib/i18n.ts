import { language } from "./preferences";

/**
 * A page's words. Each is read in the current language, and is reactive: `t.title`, `t.count(3)`.
 * The type checker holds the Chinese to the English one's shape.
 */
export function defineMessages<T extends object>(en: T, zh: NoInfer<T>): T {
  return new Proxy(en, { get: (_, key) => (language.value === "zh" ? zh : en)[key as keyof T] });
}

/** The words for a value of the API's. One that a later version adds is shown as it is. */
export function wordFor(words: Record<string, string>, value = ""): string {
  return Object.hasOwn(words, value) ? (words[value] ?? value) : value;
}
