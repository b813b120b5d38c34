import { api } from "@/lib/api";

export interface Draft {
  operationKey: string;
  message: string;
  images: { artifactId: string }[];
  /** It stays the same until the draft changes, so sending twice starts one run. */
  idempotencyKey: string;
}

export function startRun(
  { operationKey, message, images, idempotencyKey }: Draft,
  sessionId?: string,
) {
  const input = images.length ? { message, images } : { message };
  return api.post("/api/agent/runs", { body: { operationKey, input, sessionId }, idempotencyKey });
}
