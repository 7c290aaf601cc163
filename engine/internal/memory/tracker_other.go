//go:build !linux

package memory

import "errors"

// Tracker lists written pages, on Linux only.
type Tracker struct{}

// SharedTracker returns nil: this system cannot track written pages.
func SharedTracker() *Tracker { return nil }

func (*Tracker) register([]byte) error                        { return errors.ErrUnsupported }
func (*Tracker) protect([]byte) error                         { return errors.ErrUnsupported }
func (*Tracker) written([]byte, []span, func(int, int)) error { return errors.ErrUnsupported }
