// Package secrets is builtin:secrets, which keeps keys and tokens away from the model, and out
// of commands and files.
package secrets

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

type secrets struct {
	strict, masks bool
	allowed       []*regexp.Regexp
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	var config struct {
		Allow  []string `json:"allow"`
		Strict bool     `json:"strict"`
	}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	s := &secrets{strict: config.Strict, masks: self.Grant.Rewrite}
	for i, pattern := range config.Allow {
		allowed, err := regexp.Compile("^(?:" + pattern + ")$")
		if err != nil {
			return nil, fmt.Errorf("config.allow[%d]: %w", i+1, err)
		}
		s.allowed = append(s.allowed, allowed)
	}
	return s.handle, nil
}

func (s *secrets) handle(e *guest.Event) (guest.Verdict, error) {
	switch e.Name() {
	case abi.UserPromptSubmit:
		if found := s.first(e.Prompt()); found != "" {
			return guest.Block("The prompt holds " + found + ", so it was not sent. Put the value in an environment variable, and name the variable instead."), nil
		}
	case abi.PreToolUse, abi.PermissionRequest:
		return s.input(e), nil
	case abi.PostToolUse:
		return s.result(e.ToolResponse()), nil
	case abi.PostToolUseFailure:
		return s.result(e.ErrorText()), nil
	}
	return guest.Pass(), nil
}

// longestKey bounds the arguments that may be one key as a whole.
const longestKey = 256

func (s *secrets) input(e *guest.Event) guest.Verdict {
	patch := e.ToolName() == "apply_patch"
	var visit func(key string, value guest.Value) string
	visit = func(key string, value guest.Value) string {
		switch {
		case key == "old_string": // taking a secret out of a file is welcome
			return ""
		case value.IsString() && patch:
			return s.first(addedLines(value.String()))
		case value.IsString():
			text := value.String()
			if len(text) <= longestKey && strings.IndexByte(text, ' ') < 0 && looksRandom(text) {
				text = key + `: "` + text + `"` // the argument's name may say what it is
			}
			return s.first(text)
		}
		for name, member := range value.Members() {
			if found := visit(name, member); found != "" {
				return found
			}
		}
		for item := range value.Items() {
			if found := visit(key, item); found != "" {
				return found
			}
		}
		return ""
	}
	found := visit("", e.ToolInput())
	if found == "" {
		return guest.Pass()
	}
	return guest.Block("This " + e.ToolName() + " call holds " + found + ". Never write a secret into a command or a file: read it from an environment variable, or leave a placeholder for the user to fill in.")
}

func addedLines(patch string) string {
	var added strings.Builder
	for line := range strings.Lines(patch) {
		if text, ok := strings.CutPrefix(line, "+"); ok {
			added.WriteString(text)
		} else {
			added.WriteByte('\n')
		}
	}
	return added.String()
}

func (s *secrets) result(text string) guest.Verdict {
	if !s.masks {
		if found := s.first(text); found != "" {
			return guest.Block("The tool ran, but its result holds " + found + " and is withheld. Ask for the part that you need without that line.")
		}
		return guest.Pass()
	}
	// A mask costs less than a block, so it covers guesses too. It still makes the model's next
	// edit of that line fail, which a value that says it is made up is not worth.
	matches := slices.DeleteFunc(s.find(text, true), func(m redact.Match) bool {
		return !m.Certain && !s.strict && isStandIn(text[m.Start:m.End])
	})
	if len(matches) == 0 {
		return guest.Pass()
	}
	verdict := guest.RewriteOutput(redact.Cover(text, matches))
	verdict.Context = "Secrets in this result were replaced by " + redact.Mask + ". The real values are unchanged: do not write the mask back over them."
	return verdict
}

// first describes the first secret that is sure enough to block for, without showing it.
func (s *secrets) first(text string) string {
	matches := s.find(text, s.strict)
	if len(matches) == 0 {
		return ""
	}
	return fmt.Sprintf("a secret (%s, line %d)", matches[0].Kind, 1+strings.Count(text[:matches[0].Start], "\n"))
}

func (s *secrets) find(text string, guesses bool) []redact.Match {
	return slices.DeleteFunc(redact.Find(text), func(m redact.Match) bool {
		value := text[m.Start:m.End]
		return !m.Certain && !guesses && !looksRandom(value) ||
			slices.ContainsFunc(s.allowed, func(allowed *regexp.Regexp) bool { return allowed.MatchString(value) })
	})
}

// isStandIn knows the values of tests and manuals, such as "test-key" and "your_token_here".
func isStandIn(value string) bool {
	lower := strings.ToLower(value)
	return slices.Contains([]string{"secret", "password", "pass", "token", "changeme"}, lower) || !looksRandom(value) &&
		slices.ContainsFunc(strings.FieldsFunc(lower, func(r rune) bool { return r == '-' || r == '_' || r == ' ' }), func(word string) bool {
			return slices.Contains([]string{"test", "fake", "dummy", "mock", "example", "sample", "placeholder", "your"}, word)
		})
}

// looksRandom tells a generated value from a word such as "postgres" or "test-password-1" by how
// often it changes between lower case, upper case and digits.
func looksRandom(value string) bool {
	changes, last := 0, 0
	for _, c := range []byte(value) {
		class := 0
		switch {
		case c-'a' < 26:
			class = 1
		case c-'A' < 26:
			class = 2
		case c-'0' < 10:
			class = 3
		}
		// A capital that starts a word is no sign of chance.
		if class != 0 && last != 0 && class != last && (last != 2 || class != 1) {
			changes++
		}
		last = class
	}
	return len(value) >= 16 && changes >= 5 && strings.ContainsAny(value, "0123456789")
}
