package mask_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

func TestOutputLeavesNoPartOfASecretAtACut(t *testing.T) {
	held := strings.Repeat("Z", 37)
	for _, lines := range []int{1, 50, 5000, 50_000} {
		for shift := range len(held) {
			output := mask.Output{Limit: 200}
			_, err := io.WriteString(&output, "start"+strings.Repeat(".", shift)+strings.Repeat(held+"\n", lines)+"end")
			require.NoError(t, err)
			text := output.Text(mask.New(held).Held)
			require.NotContains(t, text, "Z")
			require.Less(t, len(text), 250)
		}
	}
}

func TestOutputCountsWhatItLeavesOut(t *testing.T) {
	output := mask.Output{Limit: 10}
	for _, part := range []string{"start", strings.Repeat(".", 1<<20), ".", "..end"} {
		_, err := io.WriteString(&output, part)
		require.NoError(t, err)
	}
	assert.Equal(t, "start\n[... 1048577 bytes left out ...]\n..end", output.Text(mask.Masker{}.Held))
}
