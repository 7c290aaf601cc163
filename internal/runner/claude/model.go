package claude

import (
	"cmp"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

// ModelName returns the API's name for one of the SDK's aliases, and any other name as it is.
func ModelName(name string, getenv func(string) string) string {
	latest, isAlias := map[string]anthropic.Model{
		"opus": anthropic.ModelClaudeOpus5_6, "sonnet": anthropic.ModelClaudeSonnet5_6, "haiku": anthropic.ModelClaudeHaiku5_5,
	}[name]
	if !isAlias {
		return name
	}
	return cmp.Or(getenv("ANTHROPIC_DEFAULT_"+strings.ToUpper(name)+"_MODEL"), latest)
}
