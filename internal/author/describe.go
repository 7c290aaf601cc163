package author

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
)

// grantMeanings explains the grants that take no argument.
var grantMeanings = map[string]string{
	"state":   "remember values between events",
	"model":   "send prompts to your model",
	"approve": "let tool calls run without your approval, and declare a goal done",
	"rewrite": "change what tools are given and what they return",
}

// DescribeGranted lists what a grant gives, for someone who has to decide on it.
func DescribeGranted(grant engine.Grant) []string {
	phrases := config.DescribeGrant(grant)
	for i, phrase := range phrases {
		if meaning := grantMeanings[phrase]; meaning != "" {
			phrases[i] += ": " + meaning
		}
	}
	return phrases
}

// DescribeWanted lists what a manifest asks for.
func DescribeWanted(want abi.Grants) []string {
	phrases := DescribeGranted(plainGrant(want))
	for _, name := range want.Run {
		phrases = append(phrases, fmt.Sprintf("run %s: a command that you name, with agent add --run", name))
	}
	for _, name := range want.Secrets {
		phrases = append(phrases, fmt.Sprintf("secret %s: a variable that you name, with agent add --secret", name))
	}
	return phrases
}

// DescribeSettings lists the top-level keys of a manifest's config schema.
func DescribeSettings(manifest abi.Manifest) []string {
	var schema jsonschema.Schema
	if json.Unmarshal(manifest.ConfigSchema, &schema) != nil {
		return nil
	}
	var lines []string
	for _, key := range sortedKeys(schema.Properties) {
		line, property := key, schema.Properties[key]
		if property == nil {
			continue
		}
		traits := append(slices.Clone(property.Types), property.Type)
		traits = slices.DeleteFunc(traits, func(t string) bool { return t == "" || t == "null" })
		if slices.Contains(schema.Required, key) {
			traits = append(traits, "required")
		}
		if len(traits) > 0 {
			line += " (" + strings.Join(traits, ", ") + ")"
		}
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s: %.300s", line, property.Description), ": "))
	}
	return lines
}
