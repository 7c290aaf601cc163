//go:build linux && !cgo

package compiler

import "golang.org/x/sys/unix"

func limitMemory(bytes int64) error { return lower(unix.RLIMIT_DATA, uint64(bytes)) }
