//go:build !wasip1

package guest

import "github.com/wasmhooks/wasmhooks/abi/guest/internal/port"

func install(func() (Hook, error)) {}

func exchange(call []byte) []byte {
	if port.Host == nil {
		return []byte(`{"error":"no host: outside the engine, run the hook through package guesttest"}`)
	}
	return port.Host(call)
}

func init() { port.EncodeVerdict = encodeVerdict }
