// Sends each line of its input through the Letta Code SDK, and prints that turn's messages as one line.
import { createInterface } from "node:readline";
import { createSession } from "@letta-ai/letta-code-sdk";

const session = createSession(undefined, { permissionMode: "bypassPermissions", includePartialMessages: true });
console.log(JSON.stringify(await session.initialize()));
for await (const line of createInterface({ input: process.stdin })) {
  await session.send(line);
  const messages = [];
  for await (const message of session.stream()) messages.push(message);
  console.log(JSON.stringify(messages));
}
console.log(JSON.stringify(await session.listMessages({ order: "asc" })));
session.close();
