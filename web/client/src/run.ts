import { BackstayError, unavailable } from "./errors.js";
import { eventsIn } from "./frames.js";
import type { Transport } from "./transport.js";
import type { RunEvent, Schemas } from "./types.js";

export interface WatchOptions {
  /** The sequence of the last event that you have. */
  after?: number;
  /** Ends the stream, and not the run. */
  signal?: AbortSignal;
  /** Told `false` when the stream is lost and being resumed, and `true` when it is open. */
  onConnection?: (connected: boolean) => void;
}

export type Runtime = "agent" | "document" | "speech";

const ENDINGS = new Set(["run.completed", "run.failed", "run.cancelled"]);

/** A handle on one run. The run goes on without it. */
export class Run<Output = { text: string }> {
  readonly #transport: Transport;
  readonly #route: string;
  readonly #path: { runId: string };

  constructor(
    transport: Transport,
    runtime: Runtime,
    readonly runId: string,
  ) {
    this.#transport = transport;
    this.#route = `/api/${runtime}/runs/{runId}`;
    this.#path = { runId };
  }

  /** Every event from the first, once and in order, until the run ends. */
  get events(): AsyncGenerator<RunEvent> {
    return this.watch();
  }

  /** Like `events`. A broken or silent stream is resumed from its cursor. */
  watch(options: WatchOptions = {}): AsyncGenerator<RunEvent> {
    return this.#follow(options, false);
  }

  /** Waits for the end. Gives the output, or throws the run's error. */
  async result(options: { signal?: AbortSignal } = {}): Promise<Output> {
    const ending = await this.ending(options);
    if (ending.error) throw new BackstayError(ending.error);
    return ending.output as Output;
  }

  /** Waits for the end. Gives the status, the output or the error, and the citations. */
  async ending({ signal }: { signal?: AbortSignal } = {}): Promise<
    Schemas["GetRunResultResponse"]
  > {
    const events = this.#follow({ signal }, true);
    while (!(await events.next()).done);
    return this.#transport.json("get", `${this.#route}/result`, { path: this.#path, signal });
  }

  info(): Promise<Schemas["Run"]> {
    return this.#transport.json("get", this.#route, { path: this.#path });
  }

  /** Ends the run, unless it has ended. A command that has started is left to finish. */
  cancel(reason?: string): Promise<Schemas["Run"]> {
    const call = { path: this.#path, body: { reason } };
    return this.#transport.json("post", `${this.#route}/cancel`, call, true);
  }

  /** Adds a message to the turn, or else queues it as the session's next run. */
  steer(message: string, idempotencyKey = newKey()): Promise<Schemas["SteerRunResponse"]> {
    const call = { path: this.#path, body: { message }, idempotencyKey };
    return this.#transport.json("post", `${this.#route}/steer`, call);
  }

  async *#follow(options: WatchOptions, endingOnly: boolean): AsyncGenerator<RunEvent> {
    const outage = this.#transport.newOutage(options.signal);
    let after = options.after ?? 0;
    for (;;) {
      try {
        let heard = false;
        for await (const events of this.#stream(after, endingOnly, options.signal)) {
          if (!heard) options.onConnection?.((heard = true));
          outage.end();
          for (const event of events) {
            outage.noteProgress();
            after = event.sequence;
            yield event;
            if (ENDINGS.has(event.type)) return;
          }
        }
        // An open run's stream has at least a heartbeat, so the cursor was the last event's.
        if (!heard && (await this.info()).endedAt && after === options.after) return;
        throw unavailable("The stream closed before the run's end.");
      } catch (error) {
        await outage.waitOut(error);
        options.onConnection?.(false);
      }
    }
  }

  async *#stream(after: number, endingOnly: boolean, given?: AbortSignal) {
    const own = new AbortController();
    const signal = given ? AbortSignal.any([given, own.signal]) : own.signal;
    // Only waiting counts as silence, and not the time that the caller spends on an event.
    const unlessSilent = <T>(waiting: Promise<T>): Promise<T> => {
      const timer = setTimeout(own.abort.bind(own), this.#transport.timeoutMs);
      return waiting.finally(() => {
        clearTimeout(timer);
      });
    };
    const call = { path: this.#path, query: { after, endingOnly }, signal };
    try {
      const { body } = await unlessSilent(
        this.#transport.send("get", `${this.#route}/events`, call),
      );
      if (body) yield* eventsIn(body, unlessSilent);
    } finally {
      own.abort();
    }
  }
}

/** `randomUUID` is missing from pages that are served over plain HTTP. */
export function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
