import { newKey, Run, type Runtime } from "./run.js";
import { type Call, type ClientOptions, orUnavailable, Transport } from "./transport.js";
import type { Answer, Arguments, CallOptions, Path, Schemas, Verb } from "./types.js";

export interface StartOptions extends CallOptions {
  idempotencyKey?: string;
  sessionId?: string;
  ifBusy?: "queue" | "reject" | "interrupt";
}

/** Calls Backstay's REST API. A failed call throws a `BackstayError`. */
export class Client {
  readonly #transport: Transport;

  /** Each takes a route as the OpenAPI document spells it, and is typed by it. */
  readonly get = this.#method("get");
  readonly post = this.#method("post");
  readonly put = this.#method("put");
  readonly patch = this.#method("patch");
  readonly delete = this.#method("delete");

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** Starts a run, once however often the request has to be sent, and does not wait for it. */
  async start<Output = { text: string }>(
    operationKey: string,
    input: unknown,
    { sessionId, ifBusy, signal, idempotencyKey = newKey() }: StartOptions = {},
  ): Promise<Run<Output>> {
    const runtime = runtimeOf(operationKey);
    const call = { body: { operationKey, input, sessionId, ifBusy }, signal, idempotencyKey };
    const run = await this.#transport.json<Schemas["Run"]>("post", `/api/${runtime}/runs`, call);
    return new Run(this.#transport, runtime, run.runId);
  }

  /** A handle on an existing run. This makes no call. */
  run<Output = { text: string }>(runId: string, operationKey = ""): Run<Output> {
    return new Run(this.#transport, runtimeOf(operationKey), runId);
  }

  /** Each page of a list, fetched when it is asked for. */
  async *pages<P extends Path<"get">>(
    route: P,
    ...[options]: Arguments<"get", P>
  ): AsyncGenerator<Answer<"get", P>> {
    let call = { ...options } as Call;
    for (;;) {
      const page = await this.#transport.json<{ nextCursor?: string }>("get", route, call);
      yield page as Answer<"get", P>;
      if (!page.nextCursor) return;
      call = { ...call, query: { ...call.query, cursor: page.nextCursor } };
    }
  }

  /** Stores a Blob or a File under its own type. An attachment goes with its last session. */
  upload(
    content: Blob,
    { signal, attachment }: { signal?: AbortSignal; attachment?: boolean } = {},
  ): Promise<Schemas["Artifact"]> {
    const query = { fileName: content instanceof File ? content.name : undefined, attachment };
    const call = { query, body: content, signal };
    const attempt = async () => {
      const response = await this.#transport.send("post", "/api/artifacts", call);
      return (await orUnavailable(response.json())) as Schemas["Artifact"];
    };
    return this.#transport.perform(attempt, signal, false);
  }

  download(artifactId: string, signal?: AbortSignal): Promise<Blob> {
    const call = { path: { artifactId }, signal };
    const attempt = async () => {
      const response = await this.#transport.send(
        "get",
        "/api/artifacts/{artifactId}/content",
        call,
      );
      return orUnavailable(response.blob());
    };
    return this.#transport.perform(attempt, signal, true);
  }

  #method<V extends Verb>(verb: V) {
    return <P extends Path<V>>(route: P, ...[options]: Arguments<V, P>): Promise<Answer<V, P>> =>
      this.#transport.json(verb, route, options as Call | undefined);
  }
}

function runtimeOf(operationKey: string): Runtime {
  const [module] = operationKey.split(".");
  return module === "document" || module === "speech" ? module : "agent";
}
