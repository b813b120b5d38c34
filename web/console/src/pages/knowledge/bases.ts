import type { Schemas } from "@backstay/client";
import { api, everything } from "@/lib/api";
import { deleteArtifact, withUpload } from "@/lib/uploads";

export type Document = Schemas["Document"];

export const DOCUMENTS = "/api/agent/knowledge-bases/{knowledgeBase}/documents";
export const DOCUMENT = `${DOCUMENTS}/{documentId}`;

export function readBases(signal: AbortSignal) {
  return everything(
    api.pages("/api/agent/knowledge-bases", { signal }),
    (page) => page.knowledgeBases,
  );
}

export function isSettled({ status }: Document): boolean {
  return status === "ready" || status === "failed";
}

/** Adds a file, or makes it a document's next version. */
export async function addFile(file: File, knowledgeBase: string, documentId?: string) {
  const { artifactId, answer } = await withUpload(file, (artifactId) => {
    const body = { artifactId, ownsArtifact: true };
    return documentId
      ? api.put(DOCUMENT, { path: { knowledgeBase, documentId }, body })
      : api.post(DOCUMENTS, { path: { knowledgeBase }, body });
  });
  if (answer.artifactId !== artifactId) await deleteArtifact(artifactId); // It was there already.
}
