import { BackstayError } from "@backstay/client";
import { api } from "./api";

export function deleteArtifact(artifactId: string): Promise<unknown> {
  return api.delete("/api/artifacts/{artifactId}", { path: { artifactId } });
}

export async function saveArtifact(artifactId: string): Promise<void> {
  const { url } = await api.post("/api/artifacts/{artifactId}/links", { path: { artifactId } });
  Object.assign(document.createElement("a"), { href: url, download: "" }).click();
}

/** Uploads a file for one call. It is erased if that is refused, but not after an outage. */
export async function withUpload<T>(file: File, use: (artifactId: string) => Promise<T>) {
  const { artifactId } = await api.upload(file);
  try {
    return { artifactId, answer: await use(artifactId) };
  } catch (error) {
    if (error instanceof BackstayError && (error.status ?? 500) < 500)
      await deleteArtifact(artifactId);
    throw error;
  }
}
