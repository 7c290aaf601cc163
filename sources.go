// Package wasmhooks holds no logic. Hosts start at package engine, and hooks at package
// abi/guest.
package wasmhooks

import "embed"

// GuestSources holds the Go guest SDK, for "agent new" to copy beside a hook. It stands here
// because a package can embed only what lies below it, and package abi must stay small.
//
//go:embed abi/*.go abi/guest LICENSE
var GuestSources embed.FS
