import { BackstayError, Client } from "@backstay/client";
import { language, remembered } from "./preferences";

/** The page's half of the sign-in's token. The other is a cookie, and neither works alone. */
export const pageToken = remembered<string>("sign-in", "");

export const languageHeader = () => ({ "Accept-Language": language.value });

/** The public API, as the signed-in actor. */
export const api = new Client({
  token: () => pageToken.value,
  headers: languageHeader,
  retryForSeconds: 8,
  async fetch(request, options) {
    const sentWith = pageToken.value;
    const response = await fetch(request, options);
    if (response.status === 401 && pageToken.value === sentWith) pageToken.value = "";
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
