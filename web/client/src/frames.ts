import { orUnavailable } from "./transport.js";
import type { RunEvent } from "./types.js";

const DATA = "data:";

/** The events of each chunk that arrives, which for a heartbeat are none. */
export async function* eventsIn(
  body: ReadableStream<Uint8Array>,
  read: <T>(reading: Promise<T>) => Promise<T>,
): AsyncGenerator<RunEvent[]> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (;;) {
    const { done, value } = await orUnavailable(read(reader.read()));
    if (done) return;
    // Backstay puts each event's JSON on one line.
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = unfinished + (lines[0] ?? "");
    unfinished = lines.pop() ?? "";
    yield lines
      .filter((line) => line.startsWith(DATA))
      .map((line) => JSON.parse(line.slice(DATA.length)) as RunEvent);
  }
}
