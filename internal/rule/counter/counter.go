// Package counter is the arithmetic of the add host call, for every keeper of hooks' state.
package counter

import (
	"fmt"
	"strconv"
)

// Add returns the sum of delta and the JSON that is stored under key, which is nil for a new key.
func Add(key string, stored []byte, delta int64) (int64, error) {
	if stored == nil {
		return delta, nil
	}
	before, err := strconv.ParseInt(string(stored), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the value of %.64q is not a whole number", key)
	}
	sum := before + delta
	if wrapped := (sum < before) != (delta < 0); wrapped {
		return 0, fmt.Errorf("adding to %.64q would overflow 64 bits", key)
	}
	return sum, nil
}
