package config

import (
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Module is what an entry's module key names.
type Module struct {
	// Digest is the SHA-256 of the module, in hex.
	Digest string
	// Entry picks one hook of a module that holds several.
	Entry    string
	Manifest abi.Manifest
	Load     func(context.Context) ([]byte, error)
}
