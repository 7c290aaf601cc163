package engine

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
)

const (
	maxReasonBytes  = 64 << 10
	maxRuleBytes    = 128
	maxContextBytes = 1 << 20
	// baseValues is how many values a verdict may hold beyond those that the event has room for.
	// Each costs the engine a hundred bytes, outside the guest's limits.
	baseValues = 20_000
)

func badVerdict(format string, args ...any) error {
	return &sandbox.Error{Kind: abi.FailVerdict, Message: fmt.Sprintf(format, args...)}
}

func failureKind(err error) abi.Failure {
	if failure, ok := errors.AsType[*sandbox.Error](err); ok {
		return failure.Kind
	}
	return abi.FailError
}

// parseVerdict is strict, so that a typo cannot let an action through.
func parseVerdict(raw []byte, eventBytes int) (verdict abi.Verdict, err error) {
	raw = bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\ufeff")))
	if len(raw) == 0 {
		return verdict, nil
	}
	var room [6]jsonscan.Member
	members, err := jsonscan.SmallObject(raw, "updated_input", room[:0], baseValues+eventBytes/2)
	if err != nil {
		return verdict, badVerdict("its answer is not a verdict: %v", err)
	}
	for _, member := range members {
		text, isText := jsonscan.Text(member.Value)
		given := string(member.Value) != "null"
		switch string(member.Key) {
		case "decision":
			verdict.Decision = abi.Decision(text)
		case "reason":
			verdict.Reason = string(text)
		case "rule":
			verdict.Rule = string(text)
		case "context":
			verdict.Context = string(text)
		case "updated_output":
			if given {
				verdict.UpdatedOutput = new(string(text))
			}
		case "updated_input":
			if given {
				verdict.UpdatedInput = bytes.Clone(member.Value)
			}
			continue
		default:
			return abi.Verdict{}, badVerdict("unknown key %.64q in its verdict: "+
				"use decision, reason, rule, context, updated_input or updated_output", member.Key)
		}
		if given && !isText {
			return abi.Verdict{}, badVerdict("%s in its verdict must be a string", member.Key)
		}
	}
	return checkVerdict(verdict)
}

func checkVerdict(verdict abi.Verdict) (abi.Verdict, error) {
	if verdict.Decision == "deny" {
		verdict.Decision = abi.Block
	}
	if verdict.Decision != "" && !verdict.Decision.Known() {
		return abi.Verdict{}, badVerdict("unknown decision %.64q: use pass, allow, ask or block", verdict.Decision)
	}
	if verdict.UpdatedInput != nil {
		if _, err := jsonscan.Object(verdict.UpdatedInput, "", nil); err != nil {
			return abi.Verdict{}, badVerdict("updated_input: %v", err)
		}
	}
	if len(verdict.Context) > maxContextBytes {
		return abi.Verdict{}, &sandbox.Error{Kind: abi.FailOutput, Message: "its context is over the limit of 1 MiB"}
	}
	verdict.Reason, verdict.Rule = clip.Start(verdict.Reason, maxReasonBytes), clip.Head(verdict.Rule, maxRuleBytes)
	return verdict, nil
}
