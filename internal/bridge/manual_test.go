package bridge

import (
	"slices"
	"strings"
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit/manual"
)

func fires(h *Host, event abi.EventName) bool {
	if event == abi.PostToolUseFailure && h.failuresAsResults {
		return true
	}
	return slices.ContainsFunc(h.events, func(e hostEvent) bool { return e.event == event })
}

func TestTheManualsTables(t *testing.T) {
	rows := [][]string{{"event", "is not fired by"}}
	for _, spec := range abi.Events() {
		var lacking []string
		for _, h := range Hosts() {
			if !fires(h, spec.Name) {
				lacking = append(lacking, h.title)
			}
		}
		if len(lacking) > 0 && len(lacking) < len(Hosts()) {
			rows = append(rows, []string{string(spec.Name), strings.Join(lacking, ", ")})
		}
	}
	manual.Table(t, "hosts.md", "lacks", rows)
}
