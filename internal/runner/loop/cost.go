package loop

import "github.com/wasmhooks/wasmhooks/abi"

// CostLimit bounds what a session spends. The zero value is no bound.
type CostLimit struct {
	Dollars float64
	// Input and Output are dollars for a million tokens.
	Input, Output float64
}

// cost weighs cached input as Anthropic's five-minute cache does.
func (l CostLimit) cost(u abi.Usage) float64 {
	const read, written = 0.1, 1.25
	input := float64(u.InputTokens) + (read-1)*float64(u.CacheReadTokens) + (written-1)*float64(u.CacheWriteTokens)
	return (input*l.Input + float64(u.OutputTokens)*l.Output) / 1e6
}
