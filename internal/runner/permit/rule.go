package permit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// Rule names tool calls: Tool, or Tool(pattern).
type Rule struct{ tool, pattern string }

func (r Rule) String() string {
	if r.pattern == "" {
		return r.tool
	}
	return r.tool + "(" + r.pattern + ")"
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
	if tool == "" || bracketed != closed || strings.ContainsAny(tool, `)"'[]`) || strings.Count(text, "(") != strings.Count(text, ")") {
		return rule, fmt.Errorf("%q is not a rule: write a tool's name, or one with a pattern, such as Bash(git status:*)", text)
	}
	if rule.pattern == "*" || rule.pattern == ":*" {
		rule.pattern = ""
	}
	if rule.isForFiles() && !doublestar.ValidatePattern(rule.pattern) {
		return rule, fmt.Errorf("the path in %q is not a valid glob", text)
	}
	return rule, nil
}

// LooksLikeRule reports whether text is one rule about a built-in or an MCP tool.
func LooksLikeRule(text string) bool {
	rules, err := ParseRules(text)
	if err != nil || len(rules) != 1 {
		return false
	}
	tool := rules[0].tool
	return slices.Contains([]string{"Bash", "Read", "Write", "Edit", "Glob", "Grep"}, tool) || strings.HasPrefix(tool, "mcp__")
}

// names reports whether the rule is about tool.
func (r Rule) names(tool string) bool {
	name, tool := strings.ToLower(r.tool), strings.ToLower(tool)
	switch {
	case wildcard(name, tool):
		return true
	case strings.HasPrefix(name, "mcp__") && strings.Count(name, "__") == 1:
		return strings.HasPrefix(tool, name+"__")
	case r.pattern == "":
		return false
	}
	// A rule about some files holds for every tool that touches them in the same way.
	return name == "read" && (tool == "grep" || tool == "glob") || name == "edit" && tool == "write" || name == "write" && tool == "edit"
}

func (r Rule) isForFiles() bool {
	switch strings.ToLower(r.tool) {
	case "read", "write", "edit", "glob", "grep":
		return true
	}
	return false
}

// wildcard matches the whole of text, with * for any run of characters.
func wildcard(pattern, text string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == text
	}
	matched, _ := regexp.MatchString("(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", text)
	return matched
}
