//go:build !linux || cgo

package compiler

// limitMemory sets nothing here. With cgo, Linux would count every thread's whole stack.
func limitMemory(int64) error { return nil }
