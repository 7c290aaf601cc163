package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Report says what loaded, from where, and with which limits and grants.
type Report struct {
	OK            bool         `json:"ok"`
	ProjectDir    string       `json:"project_dir"`
	MaxStopBlocks int          `json:"max_stop_blocks"`
	Model         string       `json:"model,omitempty"`
	Files         []FileReport `json:"files"`
	Hooks         []HookReport `json:"hooks"`
	// Reporting lists the servers that are sent each decision.
	Reporting []ServerReport `json:"reporting,omitempty"`
	// PolicyVersion is the one that decisions carry.
	PolicyVersion string `json:"policy_version"`
	// Sandbox is [App.DescribeSandbox].
	Sandbox  []string `json:"sandbox"`
	Problems []string `json:"problems"`
	// Warnings do not stop a start.
	Warnings []string `json:"warnings"`
}

// FileReport is a file that was found.
type FileReport struct {
	Path     string       `json:"path"`
	Scope    config.Scope `json:"scope"`
	SetAside bool         `json:"set_aside,omitempty"`
}

// ServerReport is a [report] that is in force.
type ServerReport struct {
	Server string       `json:"server"`
	Scope  config.Scope `json:"scope"`
	// Token is the file or the variable that holds it.
	Token string `json:"token"`
}

// HookReport is a hook as it runs, with every default filled in.
type HookReport struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Scope is that of File.
	Scope  config.Scope `json:"scope,omitempty"`
	Line   int          `json:"line,omitempty"`
	Module string       `json:"module,omitempty"`
	// Source is where the module was fetched from.
	Source string `json:"source,omitempty"`
	// Command is the program of a hook that has no module, and Scripts the digests of its files by path.
	Command []string          `json:"command,omitempty"`
	Scripts map[string]string `json:"scripts,omitempty"`
	// Unsandboxed describes a hook from Letta Code's settings.
	Unsandboxed string            `json:"unsandboxed,omitempty"`
	Kind        string            `json:"kind,omitempty"`
	Version     string            `json:"version,omitempty"`
	SHA256      string            `json:"sha256,omitempty"`
	Events      []abi.EventName   `json:"events"`
	Matcher     string            `json:"matcher,omitempty"`
	When        map[string]string `json:"when,omitempty"`
	Mode        abi.Mode          `json:"mode"`
	OnFailure   abi.Decision      `json:"on_failure,omitempty"`
	config.Limits
	RunTimeout   config.Duration `json:"run_timeout,omitempty"`
	ModelTimeout config.Duration `json:"model_timeout,omitempty"`
	Grant        engine.Grant    `json:"grant"`
	// Wants lists the kinds of grant that the manifest asks for and the entry does not give.
	Wants   []string `json:"wants,omitempty"`
	Trusted bool     `json:"trusted"`
	// Overridable says that a person may let through a call that the hook stops.
	Overridable bool `json:"overridable"`
	// Config is not masked, so it is left out of the JSON.
	Config map[string]any `json:"-"`
	// Error says why the hook refuses its events and does not run.
	Error string `json:"error,omitempty"`
}

// Report describes the configuration as it now stands.
func (a *App) Report() Report {
	current := a.latest()
	loaded := current.config
	report := Report{
		OK: len(current.problems) == 0, ProjectDir: loaded.ProjectDir,
		MaxStopBlocks: loaded.MaxStopBlocks, Model: loaded.Model, Sandbox: a.DescribeSandbox(),
		Files: []FileReport{}, Hooks: []HookReport{}, Problems: []string{}, Warnings: append([]string{}, loaded.Warnings...),
	}
	for _, change := range hold.Pending(a.dataDir, loaded.ProjectDir, loaded.Inputs()) {
		report.Warnings = append(report.Warnings, change+hold.Remedy)
	}
	for _, problem := range current.problems {
		report.Problems = append(report.Problems, problem.Error())
	}
	for _, file := range loaded.Files {
		report.Files = append(report.Files, FileReport{Path: file.Name(), Scope: file.Scope, SetAside: file.SetAside})
		report.Warnings = append(report.Warnings, closedToUsers(file)...)
	}
	report.PolicyVersion = loaded.Version()
	for _, to := range current.recorder.destinations {
		report.Reporting = append(report.Reporting, ServerReport{to.Server, to.Scope, cmp.Or(to.Token.File, to.Token.Env)})
		if _, err := current.recorder.client(to); err != nil {
			report.Warnings = append(report.Warnings, "decisions wait in the outbox, since "+err.Error())
		}
	}
	for i, info := range current.engine.Hooks() {
		hook := ReportHook(&info)
		if i < len(loaded.Entries) {
			entry := loaded.Entries[i]
			hook.Line, hook.Module, hook.Trusted = entry.Line(), entry.Module, entry.Trusted
			hook.Scope, hook.Source, hook.Unsandboxed = entry.File.Scope, entry.Source, entry.Command
			if entry.File.Included != nil {
				hook.File = entry.File.Name()
			}
			if entry.Command != "" {
				hook.Kind = "letta"
			}
			report.Warnings = append(report.Warnings, a.unsetSecrets(entry)...)
			report.Warnings = append(report.Warnings, a.missingProgram(entry)...)
		}
		report.Hooks = append(report.Hooks, hook)
	}
	return report
}

// closedToUsers is for root, who can read what would refuse everybody else's calls.
func closedToUsers(file *config.File) []string {
	if file.Scope != config.OrganisationScope || file.Included != nil && file.Included.Bundle != "" {
		return nil
	}
	if closed, ok := errors.AsType[*rootonly.Error](rootonly.CheckPublic(file.Path)); ok {
		return []string{"the calls of users who cannot read the organisation's policy are refused, and " + closed.Error()}
	}
	return nil
}

func (a *App) unsetSecrets(entry *config.Entry) (warnings []string) {
	secrets := entry.Hook.Grant.Secrets
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if _, err := secrets[name].Read(a.getenv, ""); err != nil {
			err = fmt.Errorf("requests with the secret %s will fail: %w", name, err)
			warnings = append(warnings, entry.Problem(err).Error())
		}
	}
	return warnings
}

// missingProgram is only a warning, since the agent may be started with another PATH.
func (a *App) missingProgram(entry *config.Entry) []string {
	if entry.Hook.Command == nil {
		return nil
	}
	path, err := proc.LookPath(entry.Hook.Command[0], a.getenv("PATH"))
	if err == nil {
		_, err = exec.LookPath(path)
	}
	err = cmp.Or(entry.Hook.Launch.Scripts.Fault, err)
	if err == nil {
		return nil
	}
	return []string{entry.Problem(fmt.Errorf("its command will fail: %w", err)).Error()}
}

// ReportHook describes a hook, without what only its entry says.
func ReportHook(info *engine.HookInfo) HookReport {
	hook := HookReport{
		Name: info.Name, File: info.Source, Kind: info.Kind, Version: info.Manifest.Version, SHA256: info.Digest,
		Events: info.Events, Matcher: info.Matcher, When: info.When, Mode: info.Mode, OnFailure: info.OnFailure,
		Grant: info.Grant, Trusted: true, Command: info.Command, Scripts: info.Launch.Scripts.Present(),
		Overridable: info.Overridable, Config: info.Config,
	}
	if info.Broken != nil {
		hook.Error = info.Broken.Error()
		return hook
	}
	hook.Timeout = config.Duration(info.Timeout)
	if info.Func == nil && info.Command == nil {
		hook.Memory, hook.Fuel = config.Size(info.Memory), config.Fuel(info.Fuel)
	}
	if len(info.Grant.Run) > 0 {
		hook.RunTimeout = config.Duration(info.RunTimeout)
	}
	if info.Grant.Model {
		hook.ModelTimeout = config.Duration(info.ModelTimeout)
	}
	has := config.GrantKinds(info.Grant.Names())
	hook.Wants = slices.DeleteFunc(config.GrantKinds(info.Manifest.Grants), func(kind string) bool {
		return slices.Contains(has, kind)
	})
	return hook
}
