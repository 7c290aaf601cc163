// Package paths is builtin:paths, which keeps file tools, and the shell where it can tell, inside
// the project and away from secrets files and from hook and agent settings.
package paths

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/hooks/internal/shell"
)

type config struct {
	Decision  abi.Decision `json:"decision"`
	Allow     places.Globs `json:"allow"`
	AllowRead places.Globs `json:"allow_read"`
	ReadOnly  places.Globs `json:"read_only"`
	places.Secrets
}

type paths struct {
	config
	analyzer *shell.Analyzer
	// source is the file that defines this hook, whatever its name.
	source string
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	p := &paths{config: config{Decision: abi.Block}, analyzer: shell.NewAnalyzer(), source: kit.Slashed(self.Source)}
	if err := guest.Config(&p.config); err != nil {
		return nil, err
	}
	return p.handle, errors.Join(kit.CheckDecision("config.decision", p.Decision), p.Check(),
		p.Allow.Check("allow"), p.AllowRead.Check("allow_read"), p.ReadOnly.Check("read_only"))
}

func (p *paths) handle(e *guest.Event) (guest.Verdict, error) {
	m := places.Of(e)
	var reason string
	if script := kit.Script(e); script != "" {
		reason = p.judgeScript(m, script)
	} else {
		reason = p.judgeTool(m, e)
	}
	if reason == "" {
		return guest.Pass(), nil
	}
	return guest.Verdict{Decision: p.Decision, Reason: reason}, nil
}

func (p *paths) judgeScript(m *places.Map, script string) (reason string) {
	err := p.analyzer.Walk(script, m.Start, func(c *shell.Command) {
		if reason != "" || c.Machine != shell.Local {
			return
		}
		if changesSettings(c) {
			reason = "This command changes hook or agent settings, which only the user may do. Tell them what you need."
		}
		for _, file := range c.Files {
			if file.Path = m.Real(file.Path); reason == "" {
				reason = cmp.Or(p.forbidden(m, file), p.outside(m, file, true))
			}
		}
	})
	if reason == "" && err != nil {
		return kit.Unreadable(err)
	}
	return reason
}

func (p *paths) judgeTool(m *places.Map, e *guest.Event) string {
	realPath := kit.Slashed(e.RealPath())
	for i, file := range toolAccesses(e) {
		written := kit.Slashed(file.Written)
		if shell.Within(written, "~") {
			written = m.Home + written[1:]
		}
		file.Path = m.Real(shell.Resolve(m.Dir, written))
		// A link is judged by its own name too, but it is the target that must be in bounds.
		reason := p.forbidden(m, file)
		if i == 0 && realPath != "" && file.Written[0] != '~' {
			file.Path = realPath
			reason = cmp.Or(reason, p.forbidden(m, file))
		}
		if reason = cmp.Or(reason, p.outside(m, file, false)); reason != "" {
			return reason
		}
	}
	return ""
}

// toolAccesses starts with the file that real_path describes, if there is one.
func toolAccesses(e *guest.Event) []shell.Access {
	input, tool := e.ToolInput(), strings.ToLower(e.ToolName())
	text := func(key string) string { return input.Get(key).String() }
	switch tool {
	case "apply_patch":
		return shell.PatchAccesses(text("command"))
	case "glob", "grep":
		folder := cmp.Or(text("path"), ".")
		files := []shell.Access{{Written: folder, Tree: true}}
		glob := text("glob")
		if tool == "glob" {
			// It lists names, which are no secret, so only the folder counts.
			glob = text("pattern")
			glob = glob[:strings.LastIndexByte(glob[:strings.IndexAny(glob+"*", "*?[{")], '/')+1]
		}
		if glob != "" && glob[0] != '/' && glob[0] != '~' {
			glob = folder + "/" + glob
		}
		if glob != "" && !strings.Contains(glob, "!") {
			files = append(files, shell.Access{Written: glob})
		}
		return files
	}
	file := shell.Access{Written: cmp.Or(text("file_path"), text("notebook_path"), e.RealPath()), Use: shell.Overwrites}
	if strings.Contains(tool, "read") {
		file.Use = shell.Shows
	}
	if file.Written == "" {
		return nil
	}
	return []shell.Access{file}
}

// forbidden gives the reason why a file is out of reach wherever it is, or "".
func (p *paths) forbidden(m *places.Map, file shell.Access) string {
	changes := file.Use >= shell.Alters
	switch {
	case p.Exposes(m, file) || file.Use >= shell.Overwrites && p.Has(m, file.Path, file.Tree):
		return places.Show(file.Path) + " holds secrets. Use an example file instead, or ask the user for what you need to know or change."
	case changes && (p.isSettings(m, file) || isModule(m, file) && !p.Allow.Has(m, file.Path)):
		return places.Show(file.Path) + " holds hook or agent settings, which only the user may change. Tell them what you need."
	case changes && p.ReadOnly.Has(m, file.Path):
		return places.Show(file.Path) + " is read-only for you. Leave it as it is, or ask the user to change it."
	}
	return ""
}

// outside gives the reason why a file is out of bounds, or "". The shell also has temporary
// folders, caches and devices, without which ordinary commands do not work.
func (p *paths) outside(m *places.Map, file shell.Access, inShell bool) string {
	name := file.Path
	switch {
	case !strings.HasPrefix(name, "/") || shell.Within(name, m.Project):
	case inShell && (m.Scratch(file) || m.Cache(name) || name == "/tmp" || strings.HasPrefix(name, "/dev/")):
	case p.Allow.Has(m, name) || agentNotes.Has(m, name):
	case file.Use < shell.Alters && (p.AllowRead.Has(m, name) || isReference(m, name) || inShell && describesSystem(m, name)):
	default:
		return places.Show(name) + " is outside the project, " + places.Show(m.Project) + ". Work inside it, or ask the user to allow that path."
	}
	return ""
}

// agentNotes are where agents keep their plans, memory and long results, through their file tools.
var agentNotes = places.Globs{"~/.claude/plans", "~/.claude/projects/*/memory", "~/.claude/projects/**/tool-results", "~/.gemini/tmp"}

// isReference knows where toolchains keep the sources and manuals of dependencies.
func isReference(m *places.Map, name string) bool {
	return slices.ContainsFunc([]string{
		"/usr/include", "/usr/lib", "/usr/share", "/usr/local/include", "/usr/local/lib", "/usr/local/share", "/usr/local/go",
		"/opt/homebrew/Cellar", "/nix/store", m.Home + "/go/pkg/mod", m.Home + "/.cargo/registry", m.Home + "/.rustup", m.Home + "/.m2/repository",
	}, func(folder string) bool { return shell.Within(name, folder) })
}

func describesSystem(m *places.Map, name string) bool {
	return shell.OneOf(name, "/etc/os-release /etc/issue /etc/debian_version /proc/cpuinfo /proc/meminfo /proc/version /proc/loadavg /proc/uptime /proc/mounts") ||
		shell.Within(name, "/sys") || shell.Within(name, m.Home+"/.ssh") // its private keys are refused as secrets
}
