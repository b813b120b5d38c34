/** A run takes only text and images, so any other file goes in the message, as its text. */

import { services } from "@/lib/actor";
import { api } from "@/lib/api";
import { deleteArtifact } from "@/lib/uploads";
import type { Output } from "../documents/results";
import t from "./messages";

export interface TextFile {
  name: string;
  text: string;
}

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/webp"];
/** Of all of a message's files. A run's whole input may be 1 MiB. */
export const MOST_BYTES = 500_000;

const READER = "document.parse.long";
const SCAN_TYPES = [...IMAGE_TYPES, "application/pdf", "image/tiff"];
const ENCLOSED = /\n\nFile: (.*)\n(`{3,})\n([^]*?)\n\2(?=\n\nFile: |$)/g;

export async function readFile(file: File): Promise<TextFile> {
  const content = SCAN_TYPES.includes(file.type) ? await recognised(file) : file;
  if (content.size > MOST_BYTES) throw new Error(t.tooLong(file.name));
  const bytes = await content.arrayBuffer();
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(t.notText(file.name));
  }
  if (!text.trim()) throw new Error(t.noText(file.name));
  return { name: file.name, text };
}

async function recognised(file: File): Promise<Blob> {
  if (!("document-service" in services.value)) throw new Error(t.noReader(file.name));
  const { artifactId } = await api.upload(file);
  let sessionId;
  try {
    // Nothing says yet which agent will get it, so its pages go to no public server.
    const input = { source: { artifactId }, results: ["text"], sensitive: true };
    const run = await api.start<Output>(READER, input);
    ({ sessionId } = await run.info());
    const { results } = await run.result();
    return await api.download(results.text?.artifactId ?? "");
  } finally {
    await deleteArtifact(artifactId);
    if (sessionId) await api.delete("/api/agent/sessions/{sessionId}", { path: { sessionId } });
  }
}

/** Each file is fenced by more backticks than it holds in a row, so that it cannot end early. */
export function enclose(message: string, files: TextFile[]): string {
  const blocks = files.map(({ name, text }) => {
    const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    return `File: ${name.replace(/\s/g, " ")}\n${fence}\n${text}\n${fence}`;
  });
  return [message, ...blocks].join("\n\n");
}

export function takeApart(message: string): { text: string; files: TextFile[] } {
  const files: TextFile[] = [];
  const text = message.replace(ENCLOSED, (_, name: string, _fence, text: string) => {
    files.push({ name, text });
    return "";
  });
  return { text, files };
}
