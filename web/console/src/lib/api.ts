import { BackstayError, Client } from "@backstay/client";
import { watch } from "vue";
import { language, remembered } from "./preferences";

/** The page's half of the sign-in's token. The other is a cookie, and neither works alone. */
export const pageToken = remembered<string>("sign-in", "");

/**
 * A page serves one sign-in. For the next, from this tab or another, it is loaded afresh, so that
 * nothing of one actor's is shown to another, or carried on in their name.
 */
export let ownToken = pageToken.value;
watch(
  pageToken,
  (token) => {
    ownToken ||= token;
    if (token && token !== ownToken) location.reload();
  },
  { flush: "sync" },
);

export const languageHeader = () => ({ "Accept-Language": language.value });

/** The public API, as the signed-in actor. */
export const api = new Client({
  token: () => ownToken,
  headers: languageHeader,
  retryForSeconds: 8,
  async fetch(request, options) {
    const response = await fetch(request, options);
    if (response.status === 401 && pageToken.value === ownToken) pageToken.value = "";
    return response;
  },
});

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof BackstayError && error.code === code;
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Every item of a list that is known to be short. */
export async function everything<Page, Item>(
  pages: AsyncIterable<Page>,
  itemsOf: (page: Page) => Item[],
): Promise<Item[]> {
  const items: Item[] = [];
  for await (const page of pages) items.push(...itemsOf(page));
  return items;
}
