package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	envWindow    = "AGENT_CONTEXT_WINDOW"
	envMaxOutput = "AGENT_MAX_OUTPUT_TOKENS"
	envThinking  = "AGENT_THINKING_TOKENS"
	envAttempts  = "AGENT_MODEL_ATTEMPTS"
	envSilence   = "AGENT_MODEL_SILENCE"

	// defaultSilence is long because a small machine can take minutes to load a model and read
	// a prompt.
	defaultSilence = 5 * time.Minute
)

// settings is what the environment says about every kind of model. Zero is the model's default.
type settings struct {
	window, maxOutput, thinking int64
	attempts                    int
	// silence is how long a server may send nothing.
	silence time.Duration
}

func readSettings(getenv func(string) string) (settings, error) {
	var problem error
	count := func(name string) int64 {
		text := strings.TrimSpace(getenv(name))
		n, err := strconv.ParseInt(text, 10, 32)
		if text != "" && (err != nil || n < 1) {
			problem = fmt.Errorf("%s is %q: set it to a whole number above zero", name, text)
		}
		return n
	}
	s := settings{
		window: count(envWindow), maxOutput: count(envMaxOutput), thinking: count(envThinking),
		attempts: cmp.Or(int(count(envAttempts)), defaultAttempts), silence: defaultSilence,
	}
	if text := strings.TrimSpace(getenv(envSilence)); text != "" {
		var err error
		s.silence, err = time.ParseDuration(text)
		if err != nil || s.silence <= 0 {
			problem = errors.New(envSilence + " is " + strconv.Quote(text) + ": set it to a duration, such as 90s")
		}
	}
	return s, problem
}

func (s settings) windowOr(usual int64) int64 { return cmp.Or(s.window, usual) }

// thinkingFor returns the request's budget for reasoning. The environment's is for turns alone.
func (s settings) thinkingFor(request Request) int64 {
	if request.Purpose != ForTurn {
		return request.ThinkingBudget
	}
	return max(cmp.Or(request.ThinkingBudget, s.thinking), 0)
}
