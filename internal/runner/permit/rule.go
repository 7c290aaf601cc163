package permit

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
)

// Rule names tool calls: Tool, or Tool(pattern).
type Rule struct{ tool, pattern string }

func (r Rule) String() string {
	if r.pattern == "" {
		return r.tool
	}
	return r.tool + "(" + r.pattern + ")"
}

// MarshalText writes the rule as people do.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads one rule.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = parseRule(string(text))
	return err
}

// ParseRules reads lists of rules, which commas or blanks separate outside brackets. It accepts
// the names of tools that do not exist.
func ParseRules(lists ...string) ([]Rule, error) {
	var rules []Rule
	for _, list := range lists {
		depth := 0
		separates := func(r rune) bool {
			switch r {
			case '(':
				depth++
			case ')':
				depth--
			}
			return depth == 0 && (r == ',' || unicode.IsSpace(r))
		}
		for text := range strings.FieldsFuncSeq(list, separates) {
			rule, err := parseRule(text)
			if err != nil {
				return nil, err
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parseRule(text string) (Rule, error) {
	tool, rest, bracketed := strings.Cut(text, "(")
	pattern, closed := strings.CutSuffix(rest, ")")
	rule := Rule{tool: tool, pattern: strings.TrimSpace(pattern)}
	if tool == "" || bracketed != closed || strings.ContainsAny(tool, `)"'[]`) ||
		strings.Count(text, "(") != strings.Count(text, ")") {
		return rule, fmt.Errorf("%q is not a rule: write a tool's name, or one with a pattern, "+
			"such as Bash(git status:*)", text)
	}
	if rule.pattern == "*" || rule.pattern == ":*" {
		rule.pattern = ""
	}
	if err := glob.Check(rule.pattern); err != nil && rule.isForFiles() {
		return rule, fmt.Errorf("the path in %.200q: %w", text, err)
	}
	return rule, nil
}

// LooksLikeRule reports whether text is one rule about a built-in or an MCP tool.
func LooksLikeRule(text string) bool {
	rules, err := ParseRules(text)
	if err != nil || len(rules) != 1 {
		return false
	}
	spec, _ := abi.LookupTool(rules[0].tool)
	return spec.Name == rules[0].tool || strings.HasPrefix(rules[0].tool, "mcp__")
}

// names reports whether the rule is about tool.
func (r Rule) names(tool string) bool {
	name, tool := strings.ToLower(r.tool), strings.ToLower(tool)
	if strings.HasPrefix(name, "mcp__") {
		name, tool = strings.Map(asInToolName, name), strings.Map(asInToolName, tool)
	}
	switch {
	case wildcard(name, tool):
		return true
	case strings.HasPrefix(name, "mcp__") && strings.Count(name, "__") == 1:
		return strings.HasPrefix(tool, name+"__")
	case r.pattern == "":
		return false
	}
	// A rule about some files holds for every tool that touches them in the same way.
	ruled, _ := abi.LookupTool(name)
	called, _ := abi.LookupTool(tool)
	return ruled.Effect == abi.ReadsFile && called.Effect == abi.SearchesFolder ||
		ruled.Effect == abi.ChangesFile && called.Effect == abi.ChangesFile
}

// asInToolName spells a rule as an MCP server's tools are named, so that my.db matches my_db.
func asInToolName(r rune) rune {
	if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '*' {
		return r
	}
	return '_'
}

func (r Rule) isForFiles() bool {
	spec, standard := abi.LookupTool(r.tool)
	return standard && spec.Effect != abi.RunsCommand
}

// wildcard matches the whole of text, with * for any run of characters.
func wildcard(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	rest, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < len(parts)-1; i++ {
		_, rest, ok = strings.Cut(rest, parts[i])
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}
