package tools

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/provider"
)

// minSecret keeps stand-in keys such as "ollama" from being hunted in ordinary text.
const minSecret = 12

// secrets is what tools must not see.
type secrets struct {
	names []string
	// masks alternates each value that is long enough with what stands in for it.
	masks []string
}

func (s *Set) secrets() secrets {
	found := secrets{names: provider.KeyVariables()}
	if s.options.SecretEnv != nil {
		found.names = append(found.names, s.options.SecretEnv()...)
	}
	getenv := environ.Getenv(s.options.Environ)
	var values []string
	for _, name := range found.names {
		if value := strings.TrimSpace(getenv(name)); len(value) >= minSecret {
			values = append(values, value)
			found.masks = append(found.masks, value, "[hidden: "+name+"]")
		}
	}
	// A copy under another name is the same secret.
	for _, entry := range s.options.Environ {
		name, value, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(values, func(secret string) bool { return strings.Contains(value, secret) }) {
			found.names = append(found.names, name)
		}
	}
	return found
}

// mask keeps a secret that a tool came by elsewhere, such as in a file, from the model.
func (s secrets) mask(text string) string {
	if len(s.masks) == 0 {
		return text
	}
	return strings.NewReplacer(s.masks...).Replace(text)
}
