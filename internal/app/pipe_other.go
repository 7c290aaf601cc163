//go:build !linux

package app

import "io"

func widenPipe(io.Reader, int) {}
