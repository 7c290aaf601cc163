package server

import "time"

// confine leaves the compiler to its server's deadline and to the collector's soft limit.
func confine(int64, time.Duration) error { return nil }
