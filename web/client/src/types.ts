/** What each route takes and gives, worked out from the OpenAPI document. */

import type { components, paths } from "./openapi.js";

export type Schemas = components["schemas"];
export type RunEvent = Schemas["RunEvent"];

export type Verb = "get" | "post" | "put" | "patch" | "delete";

/** The routes that have this verb. */
export type Path<V extends Verb> = {
  [P in keyof paths]: paths[P] extends Record<V, object> ? P : never;
}[keyof paths];

type Operation<V extends Verb, P extends Path<V>> = paths[P] extends Record<V, infer O> ? O : never;
type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : never;

type Body<O> = O extends { requestBody: infer Given }
  ? { body: Json<Given> }
  : O extends { requestBody?: infer Given }
    ? { body?: Json<Given> }
    : never;

export type Options<V extends Verb, P extends Path<V>> =
  Operation<V, P> extends { parameters: infer Parameters }
    ? Omit<Parameters, "header" | "cookie"> &
        Body<Operation<V, P>> &
        Keyed<Parameters> &
        CallOptions
    : never;

export interface CallOptions {
  signal?: AbortSignal;
}

/** With a key a call is tried again through an outage, so only routes that heed one take it. */
type Keyed<Parameters> = Parameters extends { header?: infer Header }
  ? "Idempotency-Key" extends keyof Header
    ? [Header] extends [undefined]
      ? unknown
      : { idempotencyKey?: string }
    : unknown
  : unknown;

/** The options may be left out where a route needs none. */
export type Arguments<V extends Verb, P extends Path<V>> =
  object extends Options<V, P> ? [options?: Options<V, P>] : [options: Options<V, P>];

export type Answer<V extends Verb, P extends Path<V>> =
  Operation<V, P> extends { responses: infer Responses }
    ? Json<Responses[keyof Responses & (200 | 201 | 202)]>
    : never;
