// Package budget is builtin:budget, which caps tool calls, repeats of one call, and tokens.
package budget

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
)

type limits struct {
	MaxToolCalls int64 `json:"max_tool_calls"`
	MaxRepeats   int64 `json:"max_repeats"`
	MaxTokens    int64 `json:"max_tokens"`
}

type config struct {
	limits
	Per string `json:"per"`
}

const (
	sessionLife = 30 * 24 * time.Hour
	turnLife    = 24 * time.Hour
	repeatLife  = time.Hour
	// recentCalls is the longest cycle of calls that counts as repeating.
	recentCalls = 16
)

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	c := &config{Per: "session"}
	if err := guest.Config(c); err != nil {
		return nil, err
	}
	if c.limits == (limits{}) {
		c.limits = limits{MaxToolCalls: 1000, MaxRepeats: 5}
	}
	counts := c.MaxToolCalls > 0 || c.MaxRepeats > 0
	lacks := func(name abi.EventName) bool { return len(self.Events) > 0 && !slices.Contains(self.Events, name) }
	switch {
	case min(c.MaxToolCalls, c.MaxRepeats, c.MaxTokens) < 0:
		return nil, errors.New("config: a cap cannot be negative; leave it out for none")
	case c.Per != "session" && c.Per != "turn":
		return nil, fmt.Errorf("config.per: want session or turn, got %q", c.Per)
	case counts && !self.Grant.State:
		return nil, kit.MissingGrant("counting tool calls needs state", "state = true")
	case counts && lacks(abi.PreToolUse):
		return nil, errors.New(`tool calls would never be counted: add "PreToolUse" to the hook's events`)
	case c.MaxTokens > 0 && lacks(abi.PreLLMCall):
		return nil, errors.New(`config.max_tokens would never apply: add "PreLLMCall" to the hook's events`)
	}
	return c.handle, nil
}

func (c *config) handle(e *guest.Event) (guest.Verdict, error) {
	switch e.Name() {
	case abi.PreLLMCall:
		usage := e.Usage()
		if used := max(usage.TotalTokens, usage.InputTokens+usage.OutputTokens); c.MaxTokens > 0 &&
			used >= c.MaxTokens {
			return guest.Block(fmt.Sprintf("This session has used %d tokens of its budget of %d. "+
				"Start a new session, or raise max_tokens.", used, c.MaxTokens)), nil
		}
	case abi.PreToolUse:
		if verdict, err := c.countCall(e); err != nil || verdict.Decision != "" {
			return verdict, err
		}
		return c.countRepeat(e)
	}
	return guest.Pass(), nil
}

func (c *config) countCall(e *guest.Event) (guest.Verdict, error) {
	if c.MaxToolCalls == 0 {
		return guest.Pass(), nil
	}
	key, life := "calls/"+e.SessionID(), sessionLife
	if c.Per == "turn" {
		key, life = key+"/"+e.TurnID(), turnLife
	}
	calls, err := guest.Add(key, 1, life)
	if calls <= c.MaxToolCalls {
		return guest.Pass(), err
	}
	return guest.Block(fmt.Sprintf("This %s has used its budget of %d tool calls. Make no more: "+
		"tell the user what is done and what is left.", c.Per, c.MaxToolCalls)), nil
}

// countRepeat counts how often a call has been made since the agent last did something new, so
// that running the tests after each edit is no repeat, and going round in a circle is.
func (c *config) countRepeat(e *guest.Event) (guest.Verdict, error) {
	if c.MaxRepeats == 0 {
		return guest.Pass(), nil
	}
	call, key := fingerprint(e), "recent/"+e.SessionID()
	stored, err := guest.Get(key)
	if err != nil {
		return guest.Pass(), err
	}
	recent := strings.Fields(stored.String())
	if !slices.Contains(recent, call) {
		recent = append(recent[max(0, len(recent)+1-recentCalls):], call)
		if err := guest.Set(key, strings.Join(recent, " "), turnLife); err != nil {
			return guest.Pass(), err
		}
	}
	// The run of calls that led here names the counter, so that a new call starts every count again.
	since := checksum(strings.Join(recent, " "))
	repeats, err := guest.Add("repeats/"+e.SessionID()+"/"+since+"/"+call, 1, repeatLife)
	if repeats <= c.MaxRepeats {
		return guest.Pass(), err
	}
	return guest.Block(fmt.Sprintf("You have made this same %s call %d times with nothing new in between. "+
		"Try another way, or tell the user what is in the way.", e.ToolName(), c.MaxRepeats)), nil
}

// fingerprint ignores the order of arguments and the description, which models reword.
func fingerprint(e *guest.Event) string {
	parts := []string{e.TurnID() + "/" + e.ToolName()}
	for key, value := range e.ToolInput().Members() {
		if key != "description" || e.Command() == "" {
			parts = append(parts, key+"="+checksum(value.String()))
		}
	}
	slices.Sort(parts)
	return checksum(strings.Join(parts, "\n"))
}

func checksum(text string) string {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return strconv.FormatUint(hash.Sum64(), 36)
}
