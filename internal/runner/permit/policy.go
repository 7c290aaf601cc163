// Package permit decides which tool calls need approval, from the permission mode and rules that
// the operator chose. Hooks have their say first, and nothing here overrides their block.
package permit

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
)

// Mode says what happens to a call that no rule names.
type Mode string

// The modes. In all of them, reading inside the project needs no approval.
const (
	Default     Mode = "default"           // all else needs approval
	AcceptEdits Mode = "acceptEdits"       // nor does changing a file inside the project
	Bypass      Mode = "bypassPermissions" // nothing needs approval
	Plan        Mode = "plan"              // nothing but reading is allowed, whoever approves
	DontAsk     Mode = "dontAsk"           // as Default, and nobody is asked
)

// ParseMode reads a mode's name. The Claude Agent SDK's "auto", in which a model approves, is
// taken as [Default].
func ParseMode(name string) (Mode, error) {
	if name == "" || name == "auto" {
		return Default, nil
	}
	for _, mode := range []Mode{Default, AcceptEdits, Bypass, Plan, DontAsk} {
		if strings.EqualFold(name, string(mode)) {
			return mode, nil
		}
	}
	return "", fmt.Errorf("%q is not a permission mode: use default, acceptEdits, bypassPermissions, plan or dontAsk",
		name)
}

// Policy is a mode and its rules. It is a value: to change one, change a copy and replace its
// slices.
type Policy struct {
	Mode Mode
	// Deny outranks Ask, which outranks Allow and the mode.
	Deny, Ask, Allow []Rule
	// Only lists sets of tools, and a tool must be in every one of them.
	Only [][]Rule
	// Dirs are further folders that count as the project.
	Dirs []string
	// Sandbox is what an SDK has added to the bounds of commands. Its paths are absolute.
	Sandbox confine.Bounds
	// Cwd and Home are where the paths in rules start.
	Cwd, Home string
}

// Call is a tool call, as it will run.
type Call struct {
	Tool   string
	Input  []byte
	Access tools.Access
	// Dir is where a relative path in Input starts, if not at [Policy.Cwd].
	Dir string
	// External marks a tool that an SDK runs. Its name and input mean nothing here.
	External bool
}

// effect is zero for a tool that is not built in.
func (c Call) effect() abi.ToolEffect {
	if c.External {
		return 0
	}
	spec, _ := abi.LookupTool(c.Tool)
	return spec.Effect
}

// subject returns the command, file or folder as the call gives it.
func (c Call) subject() string { return derive.Subject(c.Tool, c.Input) }

// Ruling is what a policy makes of a call.
type Ruling int

// The rulings.
const (
	Denied        Ruling = iota
	NeedsPerson          // by an Ask rule, or the sandbox: a hook's approval is not enough
	NeedsApproval        // by a person or a hook
	Approved
)

// Check rules on call. The reason is for [Denied].
func (p *Policy) Check(call Call) (ruling Ruling, reason string) {
	if rule, ok := p.catches(p.Deny, call); ok {
		return Denied, "the rule " + rule.String() + " forbids it"
	}
	if !p.Offers(call.Tool) {
		return Denied, "it is not among this session's tools"
	}
	effect := call.effect()
	reads, edits := effect == abi.ReadsFile || effect == abi.SearchesFolder, effect == abi.ChangesFile
	if p.Mode == Plan && !reads {
		return Denied, "plan mode allows only Read, Glob and Grep"
	}
	if _, ok := p.catches(p.Ask, call); ok || call.Access == tools.OutOfBounds {
		return NeedsPerson, ""
	}
	switch {
	case p.Mode == Bypass,
		reads && (call.Access == tools.ReadsProject || p.inDirs(call)),
		edits && p.Mode == AcceptEdits && (call.Access == tools.EditsProject || p.inDirs(call)),
		p.approves(call):
		return Approved, ""
	}
	return NeedsApproval, ""
}

// Offers reports whether the model should be told of tool.
func (p *Policy) Offers(tool string) bool {
	whole := func(rule Rule) bool { return rule.pattern == "" && rule.names(tool) }
	return !slices.ContainsFunc(p.Deny, whole) &&
		!slices.ContainsFunc(p.Only, func(set []Rule) bool { return !slices.ContainsFunc(set, whole) })
}

// MayApproveCommands reports whether the mode or a rule could approve some command.
func (p *Policy) MayApproveCommands() bool {
	forBash := func(rule Rule) bool { return rule.names("Bash") }
	return p.Offers("Bash") && p.Mode != Plan && (p.Mode == Bypass || slices.ContainsFunc(p.Allow, forBash))
}

// Hides reports whether a search must leave out the file at path, because a rule guards it.
func (p *Policy) Hides(path string) bool {
	guards := func(rule Rule) bool {
		return rule.pattern != "" && rule.names("Grep") && p.mayCover(rule.pattern, path)
	}
	return slices.ContainsFunc(p.Deny, guards) || slices.ContainsFunc(p.Ask, guards)
}

// catches finds a rule that may apply to call. In doubt, it does.
func (p *Policy) catches(rules []Rule, call Call) (Rule, bool) {
	for _, rule := range rules {
		switch {
		case !rule.names(call.Tool):
			continue
		case rule.pattern == "" || call.External:
		case call.effect() == abi.RunsCommand:
			if !mayRun(rule.pattern, call.subject()) {
				continue
			}
		default:
			written := p.absolute(call)
			if !p.mayCover(rule.pattern, p.target(call)) && !p.mayCover(rule.pattern, written) {
				continue
			}
		}
		return rule, true
	}
	return Rule{}, false
}

func (p *Policy) approves(call Call) bool {
	var patterns []string
	for _, rule := range p.Allow {
		if rule.names(call.Tool) {
			patterns = append(patterns, rule.pattern)
		}
	}
	switch {
	case slices.Contains(patterns, ""):
		return true
	case call.External || len(patterns) == 0:
		return false
	case call.effect() == abi.RunsCommand:
		return approvesLine(patterns, call.subject())
	}
	target := p.target(call)
	return slices.ContainsFunc(patterns, func(pattern string) bool { return p.covers(pattern, target, false) })
}

func (p *Policy) target(call Call) string {
	return derive.RealPath(cmp.Or(call.Dir, p.Cwd), call.Tool, call.Input)
}

func (p *Policy) absolute(call Call) string {
	path := call.subject()
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(cmp.Or(call.Dir, p.Cwd), path)
}

func (p *Policy) inDirs(call Call) bool {
	target := p.target(call)
	return target != "" && slices.ContainsFunc(p.Dirs, func(dir string) bool {
		_, inside := project.Within(project.Resolve(p.Cwd, dir), target)
		return inside
	})
}

// mayCover is covers under every reading of pattern: a bare name at any depth, "/x" from the
// working directory too, and in any letter case, as some file systems have it.
func (p *Policy) mayCover(pattern, path string) bool {
	readings := []string{pattern, "./" + strings.TrimLeft(pattern, "/")}
	if bare := strings.TrimSuffix(pattern, "/"); !strings.Contains(bare, "/") || strings.HasPrefix(bare, "**/") {
		readings = append(readings, "/**/"+bare)
	}
	return slices.ContainsFunc(readings, func(reading string) bool { return p.covers(reading, path, true) })
}

// covers reports whether path matches pattern or lies in a folder that does.
func (p *Policy) covers(pattern, path string, anyCase bool) bool {
	start := p.Cwd
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		start, pattern = p.Home, rest
	} else if strings.HasPrefix(pattern, "//") {
		pattern = pattern[1:]
	}
	base, rest := doublestar.SplitPattern(strings.TrimSuffix(pattern, "/"))
	root := project.Resolve(start, filepath.FromSlash(base))
	if anyCase {
		root, rest, path = strings.ToLower(root), strings.ToLower(rest), strings.ToLower(path)
	}
	relative, inside := project.Within(root, path)
	if path == "" || !inside {
		return false
	}
	for relative = filepath.ToSlash(relative); !doublestar.MatchUnvalidated(rest, relative); {
		i := strings.LastIndexByte(relative, '/')
		// "*.md" must not approve what lies in a folder that happens to match.
		if i < 0 || !anyCase && strings.ContainsAny(rest, "*?[{") {
			return rest == "."
		}
		relative = relative[:i]
	}
	return true
}
