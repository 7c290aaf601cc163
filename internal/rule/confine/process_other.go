//go:build !linux

package confine

import "io"

// Running reports whether a process of any command that this process has confined is known to be left.
func Running() bool { return false }

// Inside reports whether this process is known to be a confined command's.
func Inside() bool { return false }

// Exposes reports whether a confined command could change path, in which links are resolved.
func (p *Plan) Exposes(path string) bool { return !p.bounds.Off && p.Writes(path) }

// IsPeerConfined is false, since sandbox-exec keeps a command from the socket.
func IsPeerConfined(io.Reader) bool { return false }
