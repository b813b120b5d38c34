/** What a document's run gives. docs/documents.md describes each part. */

import { api } from "@/lib/api";

export interface Output {
  source?: { artifactId: string };
  text: string;
  pages: number;
  results: Partial<Record<string, { artifactId: string }>>;
}

export interface Block {
  kind: "title" | "heading" | "paragraph" | "table";
  text?: string;
  rows?: string[][];
  polygon: [number, number][] | null;
}

export interface ReadPage {
  page: number;
  width: number;
  height: number;
  reader: string;
  blocks: Block[];
  /** In base64. */
  jpeg?: string;
}

/** None, if the run was not asked for boxes. */
export async function pagesOf({ results }: Output, signal: AbortSignal): Promise<ReadPage[]> {
  async function read(name: string): Promise<ReadPage[]> {
    const file = results[name] && (await api.download(results[name].artifactId, signal));
    return file ? JSON.parse(await file.text()).pages : [];
  }
  const [pages, previews] = await Promise.all([read("boxes"), read("previews")]);
  return pages.map((page, place) => ({ ...page, ...previews[place] }));
}
