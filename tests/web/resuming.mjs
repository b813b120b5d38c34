// Its fetch loses the first answer to a start, and cuts each stream within its second event.
// One stream says nothing at all.
import assert from "node:assert/strict";
import { BackstayError, Client } from "@backstay/client";

const { BACKSTAY_URL: url, BACKSTAY_TOKEN: token, SPOKEN, HELD } = process.env;
const operation = "probe.chat";
const started = new Set();
let streams = 0;

async function unreliable(request, options) {
  const response = await fetch(request, options);
  if (request.method === "POST" && request.url.endsWith("/runs")) {
    const isFirst = !started.size;
    started.add((await response.clone().json()).runId);
    if (isFirst) throw new TypeError("fetch failed");
  }
  if (!request.url.includes("/events")) return response;
  if (++streams === 2) return new Response(silence(options.signal));
  let [last, ends] = [0, 0];
  const byteByByte = new TransformStream({
    transform(chunk, output) {
      for (const byte of chunk) {
        if (ends && byte === "}".charCodeAt()) return output.terminate();
        output.enqueue(Uint8Array.of(byte));
        [last, ends] = [byte, ends + (byte === 10 && last === 10)];
      }
    },
  });
  return new Response(response.body.pipeThrough(byteByByte));
}

function silence(signal) {
  return new ReadableStream({
    start: (output) => signal.addEventListener("abort", () => output.error(signal.reason)),
  });
}

async function all(events) {
  const found = [];
  for await (const event of events) found.push(event);
  return found;
}

function failsWith(code, status) {
  return (error) => error instanceof BackstayError && error.code === code && error.status === status;
}

const steady = new Client({ url, token: async () => token });
const shaky = new Client({ url, token, fetch: unreliable, timeoutSeconds: 1.5 });

const run = await shaky.start(operation, { message: SPOKEN });
assert.deepEqual([...started], [run.runId]);
assert.deepEqual(await steady.run(run.runId).result(), { text: "茶 \u2028 🍵" });
const events = await all(steady.run(run.runId).events);
assert.deepEqual(await all(run.events), events);
assert.equal(streams, events.length + 1);
assert.deepEqual(await all(steady.run(run.runId).watch({ after: events.at(-1).sequence })), []);

const held = await steady.start(operation, { message: HELD });
await assert.rejects(held.result({ signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
assert.equal((await held.cancel()).status, "cancelled");
await assert.rejects(held.result(), failsWith("RUN_CANCELLED", undefined));

await assert.rejects(steady.start("shop.none", {}), failsWith("OPERATION_NOT_FOUND", 404));
await assert.rejects(steady.run("a?b#c").info(), failsWith("NOT_FOUND", 404));
await assert.rejects(steady.run("..").cancel(), TypeError);
const away = new Client({ url, fetch: () => Promise.reject(new TypeError()), retryForSeconds: 0.2 });
await assert.rejects(all(away.run(run.runId).events), failsWith("RUNTIME_UNAVAILABLE", undefined));

const { artifactId } = await steady.upload(new Blob(["Hello."]));
let downloads = 0;
const broken = () => new Response(new ReadableStream({ start: (output) => output.error() }));
const cutOnce = (...call) => (downloads++ ? fetch(...call) : Promise.resolve(broken()));
const file = await new Client({ url, token, fetch: cutOnce }).download(artifactId);
assert.equal(await file.text(), "Hello.");
const signal = AbortSignal.abort();
await assert.rejects(steady.download(artifactId, signal), { name: "AbortError" });

const echoing = new Client({ url, fetch: async (request) => new Response(await request.text()) });
const body = { id: 2n ** 53n + 1n, small: 7, share: 0.1234567890123456, text: "9007199254740993" };
assert.deepEqual(await echoing.post("/api/agent/runs", { body }), body);
