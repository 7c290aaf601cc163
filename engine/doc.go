// Package engine runs hooks on an agent's events and combines their verdicts.
//
// A hook is a WebAssembly module, or a [Func]. A module starts every call from the same clean
// state, reaches only what its [Grant] names, and cannot outlast its limits. A hook that fails
// blocks the action that it guards. Make an [Engine] with [New], and give it each event through
// [Engine.Dispatch].
package engine
