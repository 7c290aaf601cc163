package claude

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
)

// hookInput returns what a callback or a command is given for event.
func (p *Peer) hookInput(event []byte) ([]byte, error) {
	input, err := sjson.SetBytes(claudehook.Input(event), "permission_mode", string(p.Agent.Settings().Policy.Mode))
	if err != nil || p.Output == nil {
		return input, err
	}
	return sjson.SetBytes(input, "session_id", p.Output.SessionID)
}

// matchedFields names what a matcher applies to on the events that have no tool.
var matchedFields = map[abi.EventName]string{
	abi.SessionStart: "source", abi.SessionEnd: "reason", abi.Notification: "notification_type",
	abi.PreCompact: "trigger",
}

// fieldMatcher applies a matcher to an event that has no tool. The engine matches tools.
type fieldMatcher struct {
	field   string
	pattern *regexp.Regexp
}

func newFieldMatcher(event abi.EventName, matcher string) (m fieldMatcher, err error) {
	m.field = matchedFields[event]
	if pattern := matcherPattern(matcher); pattern != "" {
		m.pattern, err = regexp.Compile("^(?:" + pattern + ")$")
	}
	return m, err
}

func (m fieldMatcher) matches(event []byte) bool {
	return m.field == "" || m.pattern == nil || m.pattern.MatchString(gjson.GetBytes(event, m.field).Str)
}

// matcherPattern returns an expression for a whole name. To Claude Code a matcher is a list of whole
// names, or else an expression for any part of one.
func matcherPattern(matcher string) string {
	switch {
	case matcher == "*":
		return ""
	case strings.ContainsAny(matcher, `.*+?^$[](){}\`):
		return ".*(?:" + matcher + ").*"
	}
	return strings.Join(strings.FieldsFunc(matcher, func(r rune) bool { return strings.ContainsRune("|, ", r) }), "|")
}
