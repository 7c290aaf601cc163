package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/internal/testkit/manual"
)

func TestTheManualNamesEveryRule(t *testing.T) {
	page := manual.Page(t, "standard-hooks.md")
	for _, r := range standardRules() {
		assert.Contains(t, page, manual.Code(r.ID))
	}
}
