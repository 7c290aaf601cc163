// Package rules is builtin:rules, a policy written in TOML alone.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
)

type entry struct {
	Tool     string          `json:"tool"`
	Match    json.RawMessage `json:"match"`
	Glob     json.RawMessage `json:"glob"`
	Unless   json.RawMessage `json:"unless"`
	Decision abi.Decision    `json:"decision"`
	Reason   string          `json:"reason"`
	Context  string          `json:"context"`
}

type rule struct {
	all, none []condition
	verdict   guest.Verdict
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	var config struct {
		Rule []entry `json:"rule"`
	}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	if len(config.Rule) == 0 {
		return nil, errors.New("there are no rules: add a [[hook.config.rule]] with match, decision and reason")
	}
	rules := make([]rule, len(config.Rule))
	for i, e := range config.Rule {
		var err error
		rules[i], err = e.compile(self)
		if err != nil {
			return nil, fmt.Errorf("config.rule[%d]: %w", i+1, err)
		}
	}
	return func(e *guest.Event) (guest.Verdict, error) { return judge(rules, e), nil }, nil
}

func (e entry) compile(self abi.Self) (rule, error) {
	if e.Decision == "deny" {
		e.Decision = abi.Block
	}
	r := rule{verdict: guest.Verdict{Decision: e.Decision, Reason: e.Reason, Context: e.Context}}
	switch {
	case e.Decision == "" && e.Context == "":
		return r, errors.New(`it does nothing: add decision = "block", "ask" or "allow", or context = "..."`)
	case !slices.Contains([]abi.Decision{"", abi.Block, abi.Ask, abi.Allow}, e.Decision):
		return r, fmt.Errorf("decision: want block, ask or allow, got %q", e.Decision)
	case e.Decision == abi.Allow && !self.Grant.Approve:
		return r, kit.MissingGrant("allow skips the approval", "approve = true")
	case e.Decision.Stricter(abi.Allow) && e.Reason == "":
		return r, errors.New(`reason is missing: add one that tells the model what to do instead`)
	}
	if e.Tool != "" {
		tool, err := regexp.Compile("(?i)^(?:" + e.Tool + ")$")
		if err != nil {
			return r, fmt.Errorf("tool: %w", err)
		}
		r.all = append(r.all, condition{"tool_name", []test{matcher(tool)}})
	}
	globs, globErr := conditions("glob", e.Glob, globTest)
	matches, matchErr := conditions("match", e.Match, regexpTest)
	r.all = slices.Concat(r.all, globs, matches)
	var unlessErr error
	r.none, unlessErr = conditions("unless", e.Unless, regexpTest)
	if err := errors.Join(globErr, matchErr, unlessErr); err != nil {
		return r, err
	}
	for _, c := range r.all {
		if err := c.reachable(self.Events); err != nil {
			return r, err
		}
	}
	return r, nil
}

func judge(rules []rule, e *guest.Event) guest.Verdict {
	var verdict guest.Verdict
	for _, r := range rules {
		if !r.applies(e) {
			continue
		}
		if r.verdict.Decision.Stricter(verdict.Decision) {
			verdict.Decision, verdict.Reason = r.verdict.Decision, r.verdict.Reason
		}
		if verdict.Context != "" && r.verdict.Context != "" {
			verdict.Context += "\n"
		}
		verdict.Context += r.verdict.Context
	}
	return verdict
}

func (r rule) applies(e *guest.Event) bool {
	holds := func(c condition) bool { return c.holds(e) }
	fails := func(c condition) bool { return !c.holds(e) }
	if slices.ContainsFunc(r.all, fails) || slices.ContainsFunc(r.none, holds) {
		return false
	}
	// A pattern that allows "go test" must not allow whatever is chained to it.
	return r.verdict.Decision != abi.Allow || !strings.ContainsAny(e.Command(), ";&|<>`$(\n")
}
