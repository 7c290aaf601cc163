package provider

import (
	"errors"
	"fmt"
	"strings"
)

const specForms = "anthropic/NAME, openai/NAME or script:FILE"

// KeyVariables names the environment variables that hold providers' credentials.
func KeyVariables() []string {
	return []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"}
}

// Open returns the model that spec names: anthropic/NAME, openai/NAME or script:FILE. An empty
// spec means AGENT_MODEL. It reads all its settings now, and makes no request. Every error is a
// mistake in usage or configuration.
func Open(spec string, getenv func(string) string) (Model, error) {
	if spec == "" {
		spec = getenv("AGENT_MODEL")
	}
	if spec == "" {
		return nil, errors.New("no model is chosen: pass --model or set AGENT_MODEL to " + specForms)
	}
	settings, err := readSettings(getenv)
	if err != nil {
		return nil, err
	}
	if path, ok := strings.CutPrefix(spec, "script:"); ok {
		return openScript(spec, path, settings)
	}
	return nil, fmt.Errorf("unknown model %q: write %s", spec, specForms)
}
