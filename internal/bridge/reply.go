package bridge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
)

// Reply is what a command hook prints and exits with. For a host's HTTP hook, Stdout is the body.
type Reply struct {
	Stdout, Stderr string
	Exit           int
}

// The exit statuses that hosts tell apart.
const (
	exitWarn  = 1
	exitBlock = claudehook.BlockStatus
)

// ruling is what the hooks, or a fault, made of a request.
type ruling struct {
	decision        abi.Decision
	reason, context string
	// input is a rewritten tool input, and output a rewritten result.
	input  json.RawMessage
	output *string
	// notice is for the person, and changes nothing.
	notice string
	// hints go with a block. lifted says that a person's answer has let the call through.
	hints  hints
	lifted bool
	// halt, if set, ends the turn, and tells the person why.
	halt string
	// getenv is set with input.
	getenv func(string) string
}

const prefix = "wasmhooks: "

func rulingOf(outcome abi.Outcome) ruling {
	v := ruling{
		decision: cmp.Or(outcome.Decision, abi.Pass), reason: strings.TrimSpace(cmp.Or(outcome.Reason, outcome.Error)),
		context: outcome.Context, input: outcome.UpdatedInput, output: outcome.UpdatedOutput,
	}
	if !v.decision.Known() {
		v.decision = abi.Block
	}
	// Codex ignores a refusal that has no reason.
	if v.reason == "" && v.decision.Stricter(abi.Allow) {
		v.reason = "A hook objects to this, and gave no reason."
	}
	for _, hook := range outcome.Hooks {
		if hook.Failure != "" && v.decision != abi.Block {
			v.notice = lines(v.notice, prefix+hook.Reason)
		}
	}
	return v
}

// noting tells the person about a fault that does not bear on the decision.
func (v ruling) noting(fault error) ruling {
	if fault != nil {
		v.notice = lines(v.notice, prefix+fault.Error())
	}
	return v
}

// withoutAsk turns ask into a block, for where the host cannot ask.
func (v ruling) withoutAsk() ruling {
	if v.decision == abi.Ask {
		v.decision, v.input = abi.Block, nil
		v.reason = lines(v.reason, "This needs a person's approval, which hooks cannot ask for here. Tell the user.")
	}
	return v
}

// refusal is what the model is told about a block.
func (v ruling) refusal() string { return lines(v.reason, v.context, v.hints.Model) }

// replacement returns what the model should get in place of a tool's result.
func (v ruling) replacement() (text string, replaced bool) {
	switch {
	case v.decision == abi.Block:
		return v.refusal(), true
	case v.output != nil && strings.TrimSpace(*v.output) == "":
		return "(a hook removed this output)", true
	case v.output != nil:
		return *v.output, true
	}
	return "", false
}

func (r *Request) cannotRewrite(input json.RawMessage) ruling {
	return ruling{decision: abi.Block, reason: fmt.Sprintf(
		"A hook changed this call's input, which %s cannot apply here. Make the call again so that it does this: %s", r.host.title, input)}
}

// changedArguments lists the keys of the host's input that a rewrite drops, and those that it sets.
func (r *Request) changedArguments(rewritten json.RawMessage) (dropped, set []string) {
	before, after := r.get("tool_input").Map(), gjson.ParseBytes(rewritten).Map()
	for key := range before {
		if _, kept := after[key]; !kept && key != "description" {
			dropped = append(dropped, key)
		}
	}
	for key, value := range after {
		if !reflect.DeepEqual(before[key].Value(), value.Value()) {
			set = append(set, key)
		}
	}
	return dropped, set
}

// afterTheFact is for a host that shows the model a result whatever hooks say. All that is left is
// to tell the model, as context.
func (v ruling) afterTheFact() ruling {
	v = v.withoutAsk()
	switch {
	case v.decision == abi.Block:
		return ruling{context: lines("A hook objects to this result. Use none of it.", v.refusal()), notice: v.notice}
	case v.output != nil:
		return ruling{context: lines(useOnlyTheMask, *v.output, v.context), notice: v.notice}
	}
	return v
}

const useOnlyTheMask = "A hook masked this result. Use only the masked text, and repeat nothing else of it:"

// noticeLine is the notice for a host's log.
func (v ruling) noticeLine() string {
	if v.message() == "" {
		return ""
	}
	return v.message() + "\n"
}

// lines joins the parts that are not empty.
func lines(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

// Refuse answers for a fault of our own. It blocks what can be blocked, and otherwise only says
// why: on Stop, a block would force another turn.
func (r *Request) Refuse(fault error) Reply {
	why := prefix + fault.Error()
	switch {
	case r.kind.blocking():
		return r.host.reply(r, ruling{decision: abi.Block, reason: why})
	case r.kind.event == "" && r.err != nil && !stops(r.payload):
		return refuseAny(why)
	}
	return r.host.reply(r, ruling{notice: why})
}

// Refuse is [Request.Refuse] for when not even the host is known.
func Refuse(payload []byte, fault error) Reply {
	why := prefix + fault.Error()
	if stops(payload) {
		return Reply{Stderr: why + "\n", Exit: exitWarn}
	}
	return refuseAny(why)
}

// refuseAny is the one form that every host takes for a block, whatever the event.
func refuseAny(why string) Reply {
	reply := output{Decision: "block", Reason: why}.reply()
	reply.Stderr, reply.Exit = why+"\n", exitBlock
	return reply
}

// stops reports whether any host would have sent payload at the end of a turn.
func stops(payload []byte) bool {
	for _, host := range Hosts() {
		if host.Read(payload).kind.stops() {
			return true
		}
	}
	return false
}

// output is the JSON answer of Claude Code, Codex, Gemini CLI and Copilot.
type output struct {
	Decision      string   `json:"decision,omitempty"`
	Reason        string   `json:"reason,omitempty"`
	SystemMessage string   `json:"systemMessage,omitempty"`
	Continue      *bool    `json:"continue,omitempty"`
	StopReason    string   `json:"stopReason,omitempty"`
	Specific      specific `json:"hookSpecificOutput,omitzero"`
	copilotOutput
}

type specific struct {
	Event              string          `json:"hookEventName"`
	PermissionDecision string          `json:"permissionDecision,omitempty"`
	PermissionReason   string          `json:"permissionDecisionReason,omitempty"`
	Decision           any             `json:"decision,omitempty"` // a permission, or VS Code's "block"
	Reason             string          `json:"reason,omitempty"`
	Context            string          `json:"additionalContext,omitempty"`
	UpdatedInput       json.RawMessage `json:"updatedInput,omitempty"`
	ToolInput          json.RawMessage `json:"tool_input,omitempty"`
	UpdatedToolOutput  json.RawMessage `json:"updatedToolOutput,omitempty"`
}

type permission struct {
	Behavior     string          `json:"behavior"`
	Message      string          `json:"message,omitempty"`
	UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
}

// IsZero leaves out a section that would say nothing but the event's name.
func (s specific) IsZero() bool {
	return s.PermissionDecision+s.Context == "" && s.Decision == nil &&
		len(s.UpdatedInput)+len(s.ToolInput)+len(s.UpdatedToolOutput) == 0
}

func (o output) reply() Reply { return jsonReply(o) }

func jsonReply(value any) Reply { return Reply{Stdout: string(encode(value)) + "\n"} }

// plainOutput is the answer that those hosts share: a block or a replaced result as a reason,
// and otherwise the context.
func (r *Request) plainOutput(v ruling) output {
	v = v.withoutAsk()
	out := output{SystemMessage: v.message(), Specific: specific{Event: r.kind.name}}
	switch text, replaced := v.replacement(); {
	case v.decision == abi.Block:
		out.Decision, out.Reason = "block", text
	case replaced:
		out.Decision, out.Reason = "block", lines(text, v.context)
	default:
		out.Specific.Context = v.context
	}
	return out
}

// permissionOutput answers a host that is about to ask the person. Saying nothing lets it ask.
func (r *Request) permissionOutput(v ruling) output {
	if v.input != nil {
		v = r.cannotRewrite(v.input)
	}
	out := output{SystemMessage: v.message(), Specific: specific{Event: r.kind.name}}
	switch v.decision {
	case abi.Block:
		out.Specific.Decision = permission{Behavior: "deny", Message: v.refusal()}
	case abi.Allow:
		out.Specific.Decision = permission{Behavior: "allow"}
	default:
	}
	return out
}

// preToolOutput is Claude Code's answer before a tool, of which Codex takes a part.
func (r *Request) preToolOutput(v ruling) output {
	s := specific{Event: r.kind.name, Context: v.context, UpdatedInput: v.input}
	switch v.decision {
	case abi.Block:
		s = specific{Event: r.kind.name, PermissionDecision: "deny", PermissionReason: v.refusal()}
	case abi.Ask, abi.Allow:
		s.PermissionDecision, s.PermissionReason = string(v.decision), v.reason
	default:
	}
	return output{SystemMessage: v.message(), Specific: s}
}
