// Runs the hook: a handler, a script written for Claude Code, or either of them to describe it.

import { explain, fail } from "./failure.js";
import { host } from "./host.js";
import { clearTimers, rejected, runJobs, runTimer, settle, timerFunctions } from "./loop.js";
import { builtin, call, homeDir, modules, partial, projectDir, require } from "./modules.js";
import { about, entries, eventText, fillRandom, finish, load } from "./natives.js";

const { now } = performance;

Object.assign(globalThis, timerFunctions, { global: globalThis, self: globalThis, Atomics: partial("Atomics", {}) });
Object.defineProperty(globalThis, "performance", {
  value: {
    now,
    get timeOrigin() {
      return Date.now() - now();
    },
  },
});

// A generator's state would be in the snapshot, and give every call the same numbers.
const randomWords = new Uint32Array(2);
const randomBytes = new Uint8Array(randomWords.buffer);
Math.random = () => {
  fillRandom(randomBytes);
  return ((randomWords[0] >>> 11) * 2 ** 32 + randomWords[1]) / 2 ** 53;
};

/** @type {{exports: any}} */
const module = { exports: {} };
Object.assign(require, { main: module });

/** Gives import.meta, __filename and __dirname of one of the hook's files. */
function placeOf(path) {
  const filename = path.replace(/^~(?=\/)/, homeDir).replace(/^\.(?=\/)/, projectDir);
  const dirname = filename.slice(0, filename.lastIndexOf("/"));
  return { filename, dirname, url: `file://${encodeURI(filename)}`, main: path === about.main };
}

/** Starts the hook's top-level code. */
function evaluate() {
  modules.get("process")?.argv.splice(1, 1, placeOf(about.main).filename);
  return load(module, module.exports, require, builtin, (file) => placeOf(about.places[file]))();
}

function defaultExport() {
  return typeof module.exports === "function" ? module.exports : module.exports?.default;
}

function begin(event) {
  call.event = event;
  for (const start of call.starts) start();
}

let handler;

function loadHandler() {
  try {
    settle(evaluate());
    clearTimers();
    handler = defaultExport();
    if (typeof handler !== "function") throw new TypeError("the default export must be a function");
  } catch (error) {
    fail(error);
  }
}

function judge(event) {
  try {
    if (event.tool_response && typeof event.tool_response === "object") {
      event.tool_response = JSON.stringify(event.tool_response);
    }
    call.refused = undefined; // top-level code and warm-ups have run in this memory
    begin(event);
    let verdict = handler(event);
    if (typeof verdict?.then === "function") verdict = settle(verdict);
    else runJobs();
    clearTimers();
    if (call.refused && !["ask", "block", "deny"].includes(verdict?.decision)) throw call.refused;
    if (verdict !== undefined && verdict !== null) finish(encodeVerdict(verdict));
    const status = modules.get("process")?.exitCode;
    if (status) call.exit(status);
  } catch (error) {
    fail(error);
  }
}

function encodeVerdict(verdict) {
  if (Object.getPrototypeOf(verdict) !== Object.prototype) {
    throw new TypeError(`the hook returned ${String(verdict)}: return a verdict, such as block("why"), or nothing`);
  }
  if (verdict.reason && !verdict.decision) throw new TypeError("the hook returned a reason without a decision");
  return JSON.stringify(verdict, verdict.updated_input ? numbersAsWritten() : undefined);
}

/** Returns a replacer that spells the event's numbers as it did, so that a rewrite rounds no long integer. */
function numbersAsWritten() {
  const spellings = new Map();
  JSON.parse(eventText(), (key, value, context = undefined) => {
    if (typeof value === "number" && context.source !== String(value)) spellings.set(`${key} ${value}`, context.source);
  });
  return (key, value) => {
    const spelling = typeof value === "number" && spellings.get(`${key} ${value}`);
    return spelling ? JSON["rawJSON"](spelling) : value;
  };
}

/** Runs the hook as Node would run a program. The engine reads its status and output as Claude Code would. */
function runProgram(event) {
  const process = modules.get("process");
  const output = { stdout: "", stderr: "" };
  let exiting = false;
  call.print = (stream, text) => void (output[stream] += text);
  call.exit = (status) => {
    process.exitCode = status;
    if (!exiting) {
      exiting = true;
      process.emit("exit", status);
    }
    if (!Number.isInteger(Number(process.exitCode ?? 0))) fail(new TypeError("the exit status must be an integer"));
    const lacked = call.lacked && explain(call.lacked);
    const answer = { status: process.exitCode & 255, ...output };
    finish(JSON.stringify(lacked ? { ...answer, lacked: `${lacked.place}: ${lacked.message}` } : answer));
  };
  begin(event);
  let evaluated = false;
  const uncaught = (error) => {
    if (!process.emit("uncaughtException", error)) fail(error);
  };
  const excused = (reason, promise) => process.emit("unhandledRejection", reason, promise);
  const runLoop = () => {
    for (let alive = true; alive; ) {
      try {
        runJobs(excused);
        alive = runTimer();
      } catch (error) {
        uncaught(error);
      }
    }
  };
  evaluate().catch(uncaught).then(() => (evaluated = true), fail);
  runLoop();
  if (process.emit("beforeExit", process.exitCode ?? 0)) runLoop();
  if (!evaluated) throw new Error("the hook waits for a promise that never settles");
  process.exit();
}

function runScript(event) {
  try {
    runProgram(event);
  } catch (error) {
    fail(error);
  }
}

/** Tells the build what the top-level code exports and does. See description in build.go. */
function describe(event) {
  const { config } = host;
  const found = { absent: about.members.filter(([name, key]) => !(key in builtin(name))).map((use) => use.join(".")) };
  const report = () => {
    const exported = Object(module.exports);
    const hasDefault = "default" in exported || typeof exported === "function";
    found.handler = hasDefault && (!call.usedStdin || "manifest" in exported);
    found.callable = typeof defaultExport() === "function";
    found.takesEvent = found.callable && defaultExport().length > 0;
    found.exports = Object.keys(exported);
    found.acts ||= call.usedStdin;
    finish(JSON.stringify({ context: JSON.stringify({ ...found, manifest: exported.manifest }) }));
  };
  host.config = () => {
    found.configured = true;
    return config();
  };
  call.print = () => void (found.acts = true);
  call.exit = () => {
    found.acts = true;
    report();
  };
  try {
    begin(event);
    settle(evaluate());
    settle(new Promise((resolve) => setImmediate(resolve))); // by then, stdin has had its first read
  } catch (error) {
    const { place, message } = explain(error);
    found.error = `${place}: ${message}`;
  }
  report();
}

const modes = { handler: judge, script: runScript, describe };

entries.push(modes[about.mode], rejected, about.mode === "handler" ? loadHandler : () => {});
