package engine

import (
	"encoding/json"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Record is one event and everything that its hooks did with it.
type Record struct {
	Time      time.Time     `json:"time"`
	Tenant    string        `json:"tenant,omitempty"`
	EventID   string        `json:"event_id"`
	EventName abi.EventName `json:"event_name"`
	SessionID string        `json:"session_id,omitempty"`
	ToolName  string        `json:"tool_name,omitempty"`
	// User, Machine, Repository and PolicyVersion say who made the decision, where, and under which
	// policy. The engine leaves them to its Recorder.
	User          string `json:"user,omitempty"`
	Machine       string `json:"machine,omitempty"`
	Repository    string `json:"repository,omitempty"`
	PolicyVersion string `json:"policy_version,omitempty"`
	// ReportedBy, on a server, names the token that sent a decision which was made elsewhere. All
	// else in such a record is the sender's word.
	ReportedBy string `json:"reported_by,omitempty"`
	// Event is what the first hook saw, before any rewrite.
	Event   json.RawMessage `json:"event"`
	Outcome abi.Outcome     `json:"outcome"`
	// Runs has the detail behind each of Outcome.Hooks, in the same order.
	Runs []Run `json:"runs"`
	// Masked and Clipped say that the record differs from what the hooks saw, so that a replay
	// of it proves nothing.
	Masked  bool `json:"masked,omitempty"`
	Clipped bool `json:"clipped,omitempty"`
	// Diverged, on the result of [Engine.Replay], says what the old record could not answer.
	Diverged string `json:"diverged,omitempty"`
	// Call and Objections are set by [Options.Lift]. They are digests of the call, and of what a person
	// who allows it lifts. Masking and clipping leave them as they are.
	Call       string   `json:"call,omitempty"`
	Objections []string `json:"objections,omitempty"`
	// AlsoLifts has the objections to earlier parts of the call, such as a patch's other files, in words.
	AlsoLifts []string `json:"also_lifts,omitempty"`

	secrets []string
}

// Run is one call of one hook, with all that is needed to run it again.
type Run struct {
	Hook    HookID      `json:"hook"`
	Digest  string      `json:"digest,omitempty"`
	Verdict abi.Verdict `json:"verdict,omitzero"`
	// Logs has the hook's log calls, then its stdout and stderr.
	Logs  []string   `json:"logs,omitempty"`
	Calls []Exchange `json:"calls,omitempty"`
	// Clock and Monotonic have the guest's first 1,024 readings of each clock, in order.
	Clock     []int64 `json:"clock,omitempty"`
	Monotonic []int64 `json:"monotonic,omitempty"`
	// Seed and InitSeed determine the randomness that the guest got in this call, and while it
	// initialised.
	Seed     []byte `json:"seed,omitempty"`
	InitSeed []byte `json:"init_seed,omitempty"`
}

// Exchange is a host call and its reply. Secrets appear only as placeholders.
type Exchange struct {
	Call  abi.Call  `json:"call"`
	Reply abi.Reply `json:"reply"`
}
