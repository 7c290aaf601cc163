// Write a wasmhooks hook in AssemblyScript:
//
//   import { Event, Verdict, handle } from "./wasmhooks";
//   export { wasmhooks_v1 } from "./wasmhooks";
//
//   handle((event: Event): Verdict => {
//     return event.command.startsWith("sudo ") ? Verdict.block("Run it without sudo.") : Verdict.pass();
//   });
//
// Top-level code runs once, when the module loads. Every call starts from the memory that it
// left, so nothing that a call changes reaches the next. Use host.set to remember something.

import { answer, hookSeed, receive } from "./runtime";
import { Event } from "./types";
import { Verdict } from "./verdict";

export { host, Request, Result } from "./host";
export { Json, Kind } from "./json";
export * from "./types";
export { Decision, Verdict } from "./verdict";

let handler = (_: Event): Verdict => {
  throw new Error("the module never called handle()");
};

/** Names the function that judges events. An error that it throws is a failure of the hook. */
export function handle(judge: (event: Event) => Verdict): void {
  handler = judge;
}

/** The engine's way in. The hook's entry file must export it again. */
export function wasmhooks_v1(eventLength: i32): void {
  Math.seedRandom(reinterpret<i64>(hookSeed())); // or every call would go on from the snapshot's seed
  answer(handler(Event.fromJson(receive(eventLength))).toJson());
}
