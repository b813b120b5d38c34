// Each line in is an order. Its replies are a line each, and then null.
import { createInterface } from "node:readline";
import { Client } from "../../../web/client/dist/index.js";

const client = new Client({ url: process.env.BACKSTAY_URL, token: process.env.BACKSTAY_TOKEN });

async function* watch(run) {
  for await (const event of run.events) if (event.type === "output.delta") yield event.text;
}

const orders = {
  async *ask(operation, message) {
    let answer = "";
    for await (const piece of watch(await client.start(operation, { message }))) answer += piece;
    yield answer;
  },
  async *watchTogether(runId, count) {
    const streams = Array.from({ length: count }, () => watch(client.run(runId)));
    for (;;) {
      const next = await Promise.all(streams.map((stream) => stream.next()));
      if (next.every(({ done }) => done)) return;
      yield next.map(({ value }) => value);
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  for await (const reply of orders[name](...given)) console.log(JSON.stringify(reply));
  console.log("null");
}
