// The analytics server: `node analytics.mjs [PORT]` appends each exchange to exchanges.jsonl.
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const log = "exchanges.jsonl";

// Delivery is at least once, so an event may come again under the same id.
const lines = readFileSync(log, { encoding: "utf8", flag: "a+" }).split("\n").filter(Boolean);
const seen = new Set(lines.map((line) => JSON.parse(line).id));

function botOf(agentId) {
  const file = readdirSync(".").find((name) => name.endsWith(".agent") && readFileSync(name, "utf8") === agentId);
  return file?.replace(/\.agent$/, "") ?? agentId;
}

const server = createServer(async (request, response) => {
  try {
    const event = await json(request);
    if (!seen.has(event.event_id)) {
      const exchange = {
        id: event.event_id,
        time: event.timestamp,
        bot: botOf(event.agent_id),
        user: event.user_message,
        assistant: event.assistant_message,
        reasoning: event.preceding_reasoning,
      };
      appendFileSync(log, `${JSON.stringify(exchange)}\n`, { flush: true });
      seen.add(event.event_id);
    }
    response.writeHead(204).end();
  } catch (error) {
    // Anything but 2xx makes the agent keep the event and send it again.
    response.writeHead(error instanceof SyntaxError ? 400 : 500).end(error.message);
  }
});
server.listen(Number(process.argv[2] ?? 8080), "127.0.0.1", () => console.log(`listening on port ${server.address().port}`));
