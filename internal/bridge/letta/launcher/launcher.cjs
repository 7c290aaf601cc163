// Written by `agent install letta-sdk`. The Letta Code SDK can start only `node FILE`, so this
// file starts the agent in its place. Point LETTA_CLI_PATH here.
"use strict";
const { program, args, wrapped } = {/*settings*/};

const script = /\.[cm]?js$/.test(wrapped[0] ?? "");
const argv = [...args, ...(script ? [process.execPath] : []), ...wrapped, ...process.argv.slice(2)];

function fail(error) {
  console.error(`agent: cannot start ${program} (${error.code}): run \`agent install letta-sdk\` again`);
  process.exit(127);
}

try {
  const fs = require("node:fs");
  fs.accessSync(program, fs.constants.X_OK);
} catch (error) {
  fail(error);
}

// Where Node can replace itself, no copy of it stays in memory.
if (process.execve && process.platform !== "win32") {
  process.execve(program, [program, ...argv], process.env);
}

// The SDK sends SIGTERM without waiting, so stay until the agent has ended its session.
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
  process.on(signal, () => child.kill(signal));
}
const child = require("node:child_process").spawn(program, argv, { stdio: "inherit" });
child.on("error", fail);
child.on("exit", (code, signal) => process.exit(code ?? 128 + require("node:os").constants.signals[signal]));
