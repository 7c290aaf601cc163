// A chat bot on the Letta Code SDK: `node bot.mjs NAME` answers each line of its input.
// It knows nothing of hooks or analytics.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createAgent, resumeSession } from "@letta-ai/letta-code-sdk";

const name = process.argv[2] ?? "bot";

// Letta Code keeps files in its working directory that two processes must not write at once.
const cwd = `${name}.work`;
mkdirSync(cwd, { recursive: true });

// The bot keeps one agent across restarts.
const idFile = `${name}.agent`;
if (!existsSync(idFile)) writeFileSync(idFile, await createAgent({ cwd }));
const session = resumeSession(readFileSync(idFile, "utf8"), { cwd });
await session.initialize();

for await (const line of createInterface({ input: process.stdin })) {
  const turn = await session.runTurn(line);
  console.log(`${name}: ${turn.success ? turn.result : `(${turn.errorDetail ?? turn.error})`}`);
}
session.close();
