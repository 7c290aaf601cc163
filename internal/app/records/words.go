package records

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// OutcomeWord tells a hook's failure from its refusal, and a pass from nobody having looked.
func OutcomeWord(o *abi.Outcome) string {
	shown := Shown(o)
	switch {
	case IsDelivery(o) && shown.Failed:
		return "undelivered"
	case IsDelivery(o) && shown.Decision == abi.Pass:
		return "observed"
	case IsDelivery(o):
		return "would " + string(shown.Decision)
	case IsAnswer(o) && o.Answer.Decision == abi.Allow:
		return "allowed"
	case IsAnswer(o):
		return "refused"
	case o.Answer != nil:
		return "let through"
	case shown.Failed:
		return "hook failed"
	case o.Error != "":
		return "error"
	case len(o.Hooks) == 0 && o.Decision == abi.Block:
		return "denied"
	case len(o.Hooks) == 0:
		return "no match"
	case o.UpdatedInput != nil || o.UpdatedOutput != nil:
		return string(o.Decision) + "+rewrite"
	}
	return string(o.Decision)
}

// Excerpt masks text and fits it on one line.
func Excerpt(text string, most int) string {
	const lookAhead = 16 << 10 // so that a secret which starts in the excerpt is seen whole
	return termtext.Line(clip.Line(mask.Masker{}.Text(clip.Line(text, most+lookAhead)), most))
}

// About says what an event was about: its command, path or prompt, for instance.
func About(event []byte) string {
	for _, path := range []string{
		"tool_input.command", "tool_input.file_path", "tool_input", "prompt", "goal_text",
		"assistant_message", "message", "user_message", "source", "reason",
	} {
		if about := gjson.GetBytes(event, path).String(); about != "" {
			return about
		}
	}
	return ""
}

// Cause is a hook's reason without the part that its name and HookWord have said.
func Cause(hook abi.HookResult) string {
	return strings.TrimPrefix(hook.Reason, fmt.Sprintf("hook %q failed (%s): ", hook.Name, hook.Failure))
}

// HookWord is a hook's decision, with its failure.
func HookWord(hook abi.HookResult) string {
	if hook.Failure != "" {
		return fmt.Sprintf("failed (%s), counted as %s", hook.Failure, hook.Decision)
	}
	return string(hook.Decision)
}

// AnswerWords says who allowed or denied a call, and how.
func AnswerWords(answer *abi.Answer) string {
	switch {
	case answer.By == "":
		return fmt.Sprintf("nobody answered (%s)", answer.Via)
	case answer.Decision == abi.Allow:
		return fmt.Sprintf("allowed once by %s (%s)", answer.By, answer.Via)
	}
	return fmt.Sprintf("denied by %s (%s)", answer.By, answer.Via)
}
