import type { Schemas } from "./types.js";

/** A refusal, a failed run, or an outage that outlasted `retryForSeconds`. */
export class BackstayError extends Error {
  override readonly name = "BackstayError";
  /** Stable, and so the thing to branch on. */
  readonly code: string;
  readonly retryable: boolean;
  readonly requestId: string;

  constructor(
    error: Schemas["Error"],
    /** That of the HTTP response, if one refused the call. */
    readonly status?: number,
    options?: ErrorOptions,
  ) {
    super(error.message, options);
    this.code = error.code;
    this.retryable = error.retryable;
    this.requestId = error.requestId;
  }
}

export function unavailable(message: string, status?: number, cause?: unknown): BackstayError {
  const error = { code: "RUNTIME_UNAVAILABLE", message, retryable: true, requestId: "" };
  return new BackstayError(error, status, { cause });
}

export function isOutage(error: unknown): error is BackstayError {
  return error instanceof BackstayError && error.code === "RUNTIME_UNAVAILABLE" && error.retryable;
}

export async function refusalOf(response: Response): Promise<BackstayError> {
  const body = (await response.json().catch(() => null)) as { error?: Schemas["Error"] } | null;
  if (typeof body?.error?.code === "string") return new BackstayError(body.error, response.status);

  const message = `Something other than Backstay answered with status ${response.status}.`;
  if (response.status >= 502) return unavailable(message, response.status);
  const error = { code: "INTERNAL", message, retryable: false, requestId: "" };
  return new BackstayError(error, response.status);
}
