// AG-UI's own client, driven over standard input: one command a line, and one report a line back.
const { createInterface } = require("node:readline");
const { HttpAgent } = require("@ag-ui/client");

const report = (value) => process.stdout.write(`${JSON.stringify(value)}\n`);
let agent;

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { connect, abort, say, ...parameters } = JSON.parse(line);
  if (connect) return void (agent = new HttpAgent(connect));
  if (abort) return agent.abortRun();
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  let error;
  try {
    await agent.runAgent(parameters, { onEvent: ({ event }) => void report({ event }) });
  } catch (failure) {
    error = String(failure);
  }
  report({ messages: agent.messages, error });
});
