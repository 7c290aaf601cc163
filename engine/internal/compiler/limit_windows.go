package compiler

import "time"

// limitProcess leaves time to the parent's timeout.
func limitProcess(time.Duration, bool) error { return nil }
