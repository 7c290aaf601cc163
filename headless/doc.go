// Package headless runs a turn's lifecycle around an agent and fires the hooks that belong to it.
//
// A [Session] judges each prompt, lets its [Agent] work, asks the Stop hooks whether the turn may
// end, and gives one [Result]. [Session.Serve] does so for a [Queue] of prompts, whatever wire
// format they came in. Slash commands ([Command]) and turns that nobody prompts ([Continuer]) are
// handed in.
//
// An agent loop that keeps its own lifecycle needs only [StopRule].
package headless
