export { Client, type StartOptions } from "./client.js";
export { BackstayError } from "./errors.js";
export { parseJson, stringifyJson } from "./json.js";
export { newKey, Run, type WatchOptions } from "./run.js";
export type { ClientOptions } from "./transport.js";
export type { Answer, Options, Path, RunEvent, Schemas } from "./types.js";
