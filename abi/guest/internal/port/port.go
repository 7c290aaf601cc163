// Package port joins package guest to package guesttest outside WebAssembly.
package port

import "github.com/wasmhooks/wasmhooks/abi"

var (
	// Host answers host calls while guesttest runs a hook.
	Host func(call []byte) (reply []byte)
	// EncodeVerdict writes a verdict as the engine would receive it.
	EncodeVerdict func(*abi.Verdict) []byte
)
