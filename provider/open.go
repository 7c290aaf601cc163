package provider

import (
	"errors"
	"fmt"
	"strings"
)

const specForms = "anthropic/NAME, openai/NAME or script:FILE"

// KeyVariables names the environment variables that hold providers' credentials.
func KeyVariables() []string {
	return []string{envAnthropicKey, envAnthropicToken, envOpenAIKey}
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
	if strings.HasPrefix(spec, "claude-") { // as the Claude Agent SDK names a model
		spec = "anthropic/" + spec
	}
	if path, ok := strings.CutPrefix(spec, "script:"); ok {
		return openScript(spec, path, settings)
	}
	switch family, name, _ := strings.Cut(spec, "/"); {
	case family == "anthropic" && name != "":
		return openAnthropic(spec, name, settings, getenv)
	case family == "openai" && name != "":
		return openOpenAI(spec, name, settings, getenv)
	}
	return nil, fmt.Errorf("unknown model %q: write %s", spec, specForms)
}
