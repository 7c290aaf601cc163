//go:build wasip1

// Native is the rule as a native guest, without the SDK.
package main

import (
	"unsafe"

	"github.com/wasmhooks/wasmhooks/bench/engine/guests/rule"
)

//go:wasmimport wasmhooks read
func read(to unsafe.Pointer)

//go:wasmimport wasmhooks write
func write(from unsafe.Pointer, n uint32)

//go:wasmexport wasmhooks_v1
func hook(n uint32) {
	event := make([]byte, n)
	read(unsafe.Pointer(&event[0]))
	if verdict := rule.Judge(event); verdict != nil {
		write(unsafe.Pointer(&verdict[0]), uint32(len(verdict)))
	}
}

func main() {}
