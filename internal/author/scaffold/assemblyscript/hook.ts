// This hook blocks shell commands that hold a forbidden phrase.

import { Event, Verdict, handle, host } from "./wasmhooks";
export { wasmhooks_v1 } from "./wasmhooks";

// Top-level code runs once, when the module loads.
const configured = host.config().get("phrases");
const phrases = configured.isNull ? ["git push --force"] : configured.strings;

// This runs for each event, always from the memory that the top-level code left.
handle((event: Event): Verdict => {
  const command = event.command;
  for (let i = 0; i < phrases.length; i++) {
    if (command.includes(phrases[i])) {
      return Verdict.block(`${phrases[i]} is not allowed here. Ask the user to run it.`);
    }
  }
  return Verdict.pass();
});
