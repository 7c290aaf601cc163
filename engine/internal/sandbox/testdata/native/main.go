package main

import (
	"unsafe"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox/testdata/probe"
)

//go:wasmimport wasmhooks write
func write(from unsafe.Pointer, n uint32)

//go:wasmexport wasmhooks_v1
func handle(n uint32) {
	verdict := probe.Act(probe.Receive(n))
	write(unsafe.Pointer(unsafe.SliceData(verdict)), uint32(len(verdict)))
}

func main() {}
