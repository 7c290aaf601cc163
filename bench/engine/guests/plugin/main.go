//go:build wasip1

// Plugin is the rule as an Extism plug-in. It moves words and then the odd bytes, as Extism's own
// PDKs do.
package main

import (
	"encoding/binary"

	"github.com/wasmhooks/wasmhooks/bench/engine/guests/rule"
)

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env input_load_u64
func inputWord(at uint64) uint64

//go:wasmimport extism:host/env input_load_u8
func inputByte(at uint64) uint32

//go:wasmimport extism:host/env alloc
func alloc(n uint64) uint64

//go:wasmimport extism:host/env store_u64
func storeWord(at, word uint64)

//go:wasmimport extism:host/env store_u8
func storeByte(at uint64, b uint32)

//go:wasmimport extism:host/env output_set
func outputSet(at, n uint64)

//go:wasmexport hook
func hook() int32 {
	n, at := inputLength(), uint64(0)
	event := make([]byte, n)
	for ; at+8 <= n; at += 8 {
		binary.LittleEndian.PutUint64(event[at:], inputWord(at))
	}
	for ; at < n; at++ {
		event[at] = byte(inputByte(at))
	}
	verdict := rule.Judge(event)
	n = uint64(len(verdict))
	if n == 0 {
		return 0
	}
	block := alloc(n)
	for at = 0; at+8 <= n; at += 8 {
		storeWord(block+at, binary.LittleEndian.Uint64(verdict[at:]))
	}
	for ; at < n; at++ {
		storeByte(block+at, uint32(verdict[at]))
	}
	outputSet(block, n)
	return 0
}

func main() {}
