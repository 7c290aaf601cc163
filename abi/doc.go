// Package abi defines what crosses the boundary between the engine and a hook: events,
// verdicts, host calls and manifests. It builds for wasip1, so guests share it with the host.
package abi
