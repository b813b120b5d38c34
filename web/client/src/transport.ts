import { refusalOf, unavailable } from "./errors.js";
import { parseJson, stringifyJson } from "./json.js";
import { Outage } from "./outage.js";
import type { CallOptions, Verb } from "./types.js";

export interface ClientOptions {
  /** The gateway's. In a page it is by default the page's own origin. */
  url?: string;
  /** A function is asked before each request, so that a token can be renewed. */
  token?: string | (() => string | Promise<string>);
  /** Sent with every request, such as `Accept-Language`. */
  headers?: Record<string, string> | (() => Record<string, string>);
  /** How long an answer may take, and a stream stay silent. Keep it above the heartbeat of 10. */
  timeoutSeconds?: number;
  /** For how long to keep trying once Backstay is found unavailable. */
  retryForSeconds?: number;
  fetch?: typeof fetch;
}

export interface Call extends CallOptions {
  idempotencyKey?: string;
  path?: Record<string, string>;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
}

export class Transport {
  readonly timeoutMs: number;

  constructor(private readonly options: ClientOptions) {
    this.timeoutMs = 1000 * (options.timeoutSeconds ?? 30);
  }

  newOutage(signal?: AbortSignal): Outage {
    return new Outage(this.options.retryForSeconds ?? 30, signal);
  }

  json<T>(verb: Verb, route: string, call: Call = {}, repeatable = false): Promise<T> {
    const attempt = async () => {
      const deadline = AbortSignal.timeout(this.timeoutMs);
      const signal = call.signal ? AbortSignal.any([call.signal, deadline]) : deadline;
      const response = await this.send(verb, route, { ...call, signal });
      return (await orUnavailable(response.text().then(parseJson))) as T;
    };
    return this.perform(
      attempt,
      call.signal,
      repeatable || verb === "get" || !!call.idempotencyKey,
    );
  }

  async perform<T>(
    attempt: () => Promise<T>,
    signal: AbortSignal | undefined,
    repeatable: boolean,
  ) {
    const outage = this.newOutage(signal);
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        signal?.throwIfAborted();
        if (!repeatable) throw error;
        await outage.waitOut(error);
      }
    }
  }

  /** One attempt. A Blob is sent as it is, and any other body as JSON. */
  async send(verb: Verb, route: string, call: Call): Promise<Response> {
    const { token, headers: given, url = "", fetch: send = fetch } = this.options;
    const headers = new Headers(typeof given === "function" ? given() : given);
    const bearer = typeof token === "function" ? await token() : token;
    if (bearer) headers.set("Authorization", `Bearer ${bearer}`);
    if (call.idempotencyKey) headers.set("Idempotency-Key", call.idempotencyKey);
    const body =
      call.body === undefined || call.body instanceof Blob
        ? call.body
        : new Blob([stringifyJson(call.body)], { type: "application/json" });

    // Made apart, so that a bad address is not taken for an outage.
    const request = new Request(url.replace(/\/$/, "") + address(route, call), {
      method: verb.toUpperCase(),
      headers,
      body,
    });
    const response = await orUnavailable(send(request, { signal: call.signal }));
    if (!response.ok) throw await refusalOf(response);
    return response;
  }
}

export async function orUnavailable<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    throw unavailable("Backstay did not answer.", undefined, cause);
  }
}

function address(route: string, { path = {}, query = {} }: Call): string {
  const filled = route.replace(/{(\w+)}/g, (_, name: string) => {
    const value = path[name] ?? "";
    // No escape keeps a URL from reading these as another route.
    if (/^\.{0,2}$/.test(value)) throw new TypeError(`${name} cannot be "${value}".`);
    return encodeURIComponent(value);
  });
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) search.set(name, String(value));
  }
  return search.size ? `${filled}?${search.toString()}` : filled;
}
