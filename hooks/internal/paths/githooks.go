package paths

import (
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const (
	// runHooks are the subcommands whose hooks can refuse them.
	runHooks = "commit push merge pull rebase am cherry-pick revert"
	// hookManagers keep their hooks in hookFiles, at the project's root.
	hookManagers = "pre-commit pre_commit prek lefthook husky hk overcommit simple-git-hooks"
	hookFiles    = ".husky .githooks .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml .overcommit.yml"
)

// turnsGitHooksOff knows the usual ways past git's hooks. Their files in .git are settings.
func turnsGitHooksOff(m *places.Map, c *shell.Command, script string) bool {
	switch {
	case c.Name == "git" && len(c.Args) > 0:
		// A repository in a temporary folder is the agent's own.
		isScratch := m.Scratch(shell.Access{Path: c.Dir}) && !m.InAdded(c.Dir) && !slices.Contains(c.Args, "--global")
		if skipsHooks(c) && !isScratch {
			return true
		}
	case shell.OneOf(c.Name, hookManagers):
		return (slices.Contains(c.Args, "uninstall") || slices.Contains(c.Args, "--uninstall")) &&
			!slices.Contains(c.Args, "--help")
	case strings.HasPrefix(c.Name, "python"):
		return slices.Contains(c.Args, "pre_commit") && slices.Contains(c.Args, "uninstall")
	}
	return slices.ContainsFunc(c.Files, func(file shell.Access) bool {
		disables := c.Name == "chmod" && slices.ContainsFunc(c.Args, takesExecuteAway) || file.Use >= shell.Alters &&
			(strings.Contains(script, `exit 0'`) || strings.Contains(script, `exit 0"`))
		if file.Use < shell.Moves && !disables {
			return false
		}
		rest, inside := strings.CutPrefix(m.Real(file.Path), m.Project+"/")
		first, _, _ := strings.Cut(rest, "/")
		return inside && shell.OneOf(strings.ToLower(first), hookFiles)
	})
}

func takesExecuteAway(mode string) bool {
	if len(mode) >= 3 && strings.Trim(mode, "01234567") == "" {
		return mode[len(mode)-3]%2 == 0
	}
	return shell.OneOf(strings.TrimLeft(mode, "ugoa"), "-x -rx -wx -rwx")
}

func skipsHooks(c *shell.Command) bool {
	subcommand := c.Args[0]
	if subcommand == "config" {
		return configuresHooksOff(shell.ParseOptions(c.Args[1:], "-f --file --type --default"))
	}
	if !shell.OneOf(subcommand, runHooks) {
		return false
	}
	// The letters after -u and -S are their values, as in -uno.
	args := slices.DeleteFunc(slices.Clone(c.Args[1:]), func(arg string) bool {
		return len(arg) > 2 && (strings.HasPrefix(arg, "-u") || strings.HasPrefix(arg, "-S"))
	})
	o := shell.ParseOptions(args, "-m --message -F --file -C -c -t --author --date --trailer -o --push-option")
	if o.Has("--dry-run -h --help") || subcommand == "push" && o.Has("-n") {
		return false
	}
	return o.Has("--no-verify --no-verif --no-veri") || shell.OneOf(subcommand, "commit am") && o.Has("-n") ||
		slices.ContainsFunc(c.Env, variableSkipsHooks) || slices.ContainsFunc(c.Settings, func(setting string) bool {
		key, value, _ := strings.Cut(setting, "=")
		return settingSkipsHooks(key, value)
	})
}

func variableSkipsHooks(assignment string) bool {
	name, value, _ := strings.Cut(assignment, "=")
	isOff := value == "0" || strings.EqualFold(value, "false")
	switch name {
	case "HUSKY", "LEFTHOOK", "HK":
		return isOff
	case "SKIP", "PREK_SKIP", "HUSKY_SKIP_HOOKS", "LEFTHOOK_EXCLUDE", "OVERCOMMIT_DISABLE", "SKIP_SIMPLE_GIT_HOOKS",
		"HK_SKIP_HOOK", "HK_SKIP_HOOKS", "HK_SKIP_STEPS", "PRE_COMMIT_ALLOW_NO_CONFIG", "GITHOOKS_DISABLE":
		return value != "" && !isOff
	}
	return strings.HasPrefix(name, "GIT_CONFIG_") && strings.Contains(strings.ToLower(value), "core.hookspath")
}

func configuresHooksOff(o *shell.Options) bool {
	words := o.Operands
	unsets := o.Has("--unset --unset-all") || len(words) > 0 && words[0] == "unset"
	if len(words) > 0 && shell.OneOf(words[0], "set unset") {
		words = words[1:]
	}
	if unsets {
		return len(words) > 0 && strings.EqualFold(words[0], "core.hooksPath")
	}
	return len(words) > 1 && !o.Has("--get --get-all --get-regexp") && settingSkipsHooks(words[0], words[1])
}

func settingSkipsHooks(key, value string) bool {
	key = strings.ToLower(key)
	switch {
	case key == "core.hookspath": // the project's own folder of hooks turns them on
		const usual = ".githooks githooks .git-hooks git-hooks .hooks hooks .husky _"
		return strings.HasPrefix(value, "/") || !shell.OneOf(path.Base(value), usual)
	case strings.HasPrefix(key, "alias."):
		return strings.Contains(value, "--no-verify") || strings.Contains(value+" ", "commit -n ")
	}
	return strings.HasPrefix(key, "hook.") && strings.HasSuffix(key, ".enabled") && value == "false"
}
