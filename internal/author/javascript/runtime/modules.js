// The modules that a hook can import, and what happens when it needs one that it cannot have.

import { fail } from "./failure.js";
import { host } from "./host.js";
import { about, eventText } from "./natives.js";

/** What the parts of the runtime share about the call. */
export const call = {
  /** @type {Partial<import("wasmhooks").Event>} It is empty while a handler loads. */
  event: {},
  /** @type {Error | undefined} The first thing that the hook needed and could not have. */
  lacked: undefined,
  /** @type {Error | undefined} Where a handler first called block or ask. */
  refused: undefined,
  usedStdin: false,
  /** @type {(() => void)[]} These run when the event is known. */
  starts: [],
  /** Takes the text for stdout or stderr. */
  print: (_stream, text) => host.log(text.replace(/\n$/, "")),
  /** @type {(status: number) => void} */
  exit: (status) => {
    fail(new Error(`the exit status ${status} is no verdict in a hook with a default export: return one`));
  },
};

/**
 * Throws, and remembers it, since a script may catch the error and go on to pass.
 * @returns {never}
 */
export function lack(message) {
  const error = new Error(message);
  call.lacked ??= error;
  throw error;
}

export function stdinText() {
  if (about.mode === "handler") fail(new Error("a hook with a default export has no stdin: the event is its argument"));
  call.usedStdin = true;
  return eventText();
}

/** Stands for something that is not here. It fails when it is used, and not when it is only named. */
export function absent(name) {
  const refuse = () => lack(`${name} is not available in a hook`);
  return new Proxy(function () {}, {
    apply: refuse,
    construct: refuse,
    get: (target, key) => (key === Symbol.toPrimitive ? refuse : member(name, target, key)),
  });
}

function member(name, target, key) {
  const probed = typeof key === "symbol" || ["then", "toJSON", "default", "__esModule"].includes(key);
  return probed || key in target ? target[key] : absent(`${name}.${key}`);
}

/** Makes every member that an object does not have an absent one. */
export function partial(name, object) {
  const inherited = Object.getPrototypeOf(object);
  return Object.setPrototypeOf(object, new Proxy(inherited, { get: (target, key) => member(name, target, key) }));
}

/** @param {"ask" | "block"} decision */
function refusal(decision, reason, more) {
  call.refused ??= new TypeError(`${decision}() was called, but the hook did not return it: write return ${decision}(...)`);
  return { ...more, decision, reason };
}

/** @type {Omit<typeof import("wasmhooks"), "default">} */
const wasmhooks = {
  host,
  pass: (more) => ({ ...more, decision: "pass" }),
  allow: (reason, more) => ({ ...more, decision: "allow", reason }),
  ask: (reason, more) => refusal("ask", reason, more),
  block: (reason, more) => refusal("block", reason, more),
};

/** @type {Map<string, any>} */
export const modules = new Map([["wasmhooks", wasmhooks]]);

export function provide(name, members) {
  modules.set(name, partial(name, members));
}

/** Returns one of Node's modules. */
export function builtin(name) {
  return modules.get(name) ?? partial(name, {});
}

/** Gets what the build could not bundle. */
export function require(name) {
  // Node would not find it either, so a script may do without it.
  if (about.notInstalled?.includes(name)) {
    throw Object.assign(new Error(`Cannot find module '${name}'`), { code: "MODULE_NOT_FOUND" });
  }
  const message = `${name} was not bundled: import it by a name that is plain text`;
  return modules.get(String(name).replace(/^node:/, "")) ?? lack(message);
}

require.resolve = absent("require.resolve");

/** Stands in for the project's folder until an event names it. */
export const unknownProject = "/wasmhooks-project";

export const projectDir = () => call.event.project_dir || call.event.cwd || unknownProject;
export const workingDir = () => call.event.cwd || projectDir();
export const homeDir = () => call.event.home_dir || "/wasmhooks-home";
