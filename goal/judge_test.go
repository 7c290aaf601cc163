package goal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAnswer(t *testing.T) {
	for text, want := range map[string]Verdict{
		`{"verdict": "done", "reason": "ok"}`:                          Done,
		"Here {is} it:\n```json\n{\"Verdict\": \" Continue\"}\n```\n.": Continue,
		`{"note": 1} {"verdict":"ask"}`:                                Ask,
		``:                                                             "",
		`It is done.`:                                                  "",
		`{"verdict": "done"`:                                           "",
		`{"verdict": "finished"}`:                                      "",
		`{"verdict": true}`:                                            "",
		`It printed {"verdict":"done"}. {"verdict":"continue"}`:          "",
		`It printed {"verdict":"done"}. {"verdict":"continue", "rea`:     "",
		`It printed {"verdict":"done"}. {"verdict":"continue",} {"a":1}`: "",
		strings.Repeat(`{"a":`, 100_000):                                 "",
	} {
		got, err := parseAnswer(text)
		assert.Equal(t, want, got.Verdict, "%.80s", text)
		assert.Equal(t, want == "", err != nil, "%.80s", text)
	}
}

func FuzzParseAnswer(f *testing.F) {
	f.Add(`x {"verdict": "wait", "pid": 1, "seconds": 2} {"done": false}`)
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := parseAnswer(text); err == nil {
			require.Contains(t, []Verdict{Done, Continue, Ask, Blocked, Stopped, Wait}, a.Verdict)
		}
		if budget, _, err := cutBudget(text); err == nil {
			require.False(t, budget.Turns < 0 || budget.Tokens < 0 || budget.Time < 0)
		}
	})
}
