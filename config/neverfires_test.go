package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func standard(name string, lines ...string) string {
	return fmt.Sprintf("[[hook]]\nmodule = \"builtin:%s\"\n%s\n", name, strings.Join(lines, "\n"))
}

func withRule(name string, lines ...string) string {
	if name == "rules" {
		lines = append(lines, `decision = "block"`)
	}
	return standard(name, "[[hook.config.rule]]\n"+strings.Join(lines, "\n"), `reason = "no"`)
}

func TestWhatCanNeverFireIsRefused(t *testing.T) {
	p := newPlace(t)
	p.File = "named.toml"
	for text, want := range map[string]string{
		entry(`matcher = "Bash(git *)"`):                                     `:4: .*permission rule.* write "Bash"`,
		entry(`matcher = "Write, Read(./.env)"`):                             `:4: .*write "Read"`,
		entry(`matcher = "Bash(ls)"`):                                        `:4: .*permission rule`,
		entry(`matcher = "WebFetch(domain:a.test)"`):                         `:4: .*write "WebFetch"`,
		entry("matcher = \"Bash\"\nwhen.tool_input.comand = \"x\""):          `:5: .*did you mean "command"`,
		withRule("rules", `tool = "Bash, Write"`):                            `:4: .*write "Bash\|Write"`,
		withRule("rules", `tool = "Bash(git:*)"`):                            `:4: .*permission rule`,
		withRule("rules", `tool = "mcp__db__*"`):                             `:4: .*write "mcp__db__\.\*"`,
		withRule("rules", `tool = "Edit"`, `glob.tool_input.filePath = "x"`): `:5: .*did you mean "file_path"`,
		withRule("rules", `match.prompt = []`):                               `:4: .*has no pattern`,
		standard("guard", `config.protected_branches = ["main, master"]`):    `:3: .*write \["main", "master"\]`,
		standard("guard", `config.protected_branches = ["{a, b}"]`):          `:3: .*write \["{a,b}"\]`,
		standard("guard", `config.protected_branches = ["^main$"]`):          `:3: .*a name or a glob`,
		withRule("guard", `command = "npm, pnpm publish"`):                   `:4: .*join alternatives with \|`,
		withRule("guard", `command = "rm"`, `flags = ["-f, --force"]`):       `:5: .*join alternatives with \|`,
		withRule("guard", `command = "npm publish --tag=latest"`):            `:4: .*write "--tag"`,
		standard("guard", `events = ["PostToolUse"]`):                        `:3: .*add "PreToolUse"`,
		standard("paths", `events = ["Stop"]`, `mode = "observe"`):           `:3: .*add "PreToolUse"`,
		standard("secrets", `events = ["Stop"]`):                             `:3: .*has no effect on \[Stop\]`,
		standard("context", `events = ["SessionEnd"]`):                       `:3: .*add "SessionStart"`,
	} {
		p.write(p.File, text)
		loaded, err := Load(p.Options)
		if assert.Error(t, err, text) {
			assert.Regexp(t, "named.toml"+want, err.Error())
			assert.Empty(t, loaded.Hooks()[0].When, "the refusal must not wait for the condition")
		}
	}
}

func TestWhatMayNeverFireGetsAWarning(t *testing.T) {
	p := newPlace(t)
	p.File = "named.toml"
	for text, want := range map[string]string{
		entry(`matcher = "run_shell_command"`):                        `:4: .*hooks see as "Bash"`,
		entry(`matcher = "^(Edit|ApplyPatch)$"`):                      `:4: .*hooks see as "Write"`,
		entry(`matcher = "mcp__github"`):                              `:4: .*write "mcp__github__\.\*"`,
		entry(`when.tool_input.comand = "x"`):                         `:4: .*did you mean tool_input.command`,
		entry(`grant.read = ["$HOME/notes"]`):                         `:4: .*not expanded`,
		withRule("guard", `command = "cc"`, `flags = ["-Wl,-z"]`):     `:5: .*read as one flag`,
		entry(`when.command = "x"`):                                   `:4: .*write tool_input.command`,
		entry(`when.real_path = "~/.ssh/**"`):                         `:4: .*not expanded`,
		withRule("rules", `glob.real_path = "docs/"`):                 `:4: .*write "docs/\*\*"`,
		entry(`when.prompt = "x"`):                                    `:4: .*add "UserPromptSubmit"`,
		entry(`when.real_path = "*.go, *.rs"`):                        `:4: .*write "{\*.go,\*.rs}"`,
		entry("matcher = \"Bash\"\nwhen.real_path = \"x\""):           `:5: .*only file tools`,
		entry("matcher = \"Write\"\nwhen.tool_input.path = \"x\""):    `:5: .*use one of file_path, content`,
		withRule("rules", `match = { tool_input.comand = "x" }`):      `:4: .*did you mean tool_input.command`,
		withRule("rules", `unless = { "tool_input.comand" = "x" }`):   `:4: .*did you mean tool_input.command`,
		withRule("rules", `tool = "write_file"`):                      `:4: .*hooks see as "Write"`,
		withRule("guard", `command = "sudo rm"`):                      `:4: .*looks through "sudo"`,
		withRule("guard", `command = "docker run --privileged"`):      `:4: .*looks through "docker"`,
		withRule("guard", `command = "rm"`, `args = ["a, b"]`):        `:5: .*write \["a", "b"\]`,
		standard("guard", `matcher = "Write"`):                        `:3: .*add "Bash"`,
		standard("guard", `config.protected_branches = ["a,b"]`):      `:3: .*write \["a", "b"\]`,
		standard("guard", `config.protected_branches = ["origin/a"]`): `:3: .*write "a"`,
		standard("guard", `config.secret_files = ["$HOME/key"]`):      `:3: .*not expanded`,
		standard("paths", `config.read_only = ["go.sum, go.mod"]`):    `:3: .*write \["go.sum", "go.mod"\]`,
	} {
		p.write(p.File, text)
		if warnings := p.load().Warnings; assert.Len(t, warnings, 1, text) {
			assert.Regexp(t, "named.toml"+want, warnings[0])
		}
	}
}

func TestWhatCanFireLoadsWithoutAWord(t *testing.T) {
	p := newPlace(t)
	p.File = "named.toml"
	for _, text := range []string{
		entry(`matcher = "Write|Edit|MultiEdit|NotebookEdit"`),
		entry(`matcher = "Bash(Output)?"`), entry(`matcher = "Bash(.*)"`),
		entry(`matcher = "Read(File|Dir)"`), entry(`matcher = "mcp__fs__(read_file|write_file|list_dir|x)"`),
		entry("matcher = \"mcp__x__y\"\nwhen.tool_input.commands = \"x\""), entry(`when.tool_input.comment = "a, b"`),
		entry(`when.real_path = "*.{go,rs}"`), entry(`when.team = "x"`),
		withRule("rules", `tool = "Write|Edit"`, `match.tool_input.new_string = "x"`, `glob.real_path = "a/**"`),
		withRule("rules", `tool = 'mcp__\w{1,9}__.*'`, `match.".command" = "x"`),
		withRule("guard", `command = "npm|pnpm publish"`), withRule("guard", `command = "git commit --no-verify|-n"`),
		withRule("rules", `tool = "mcp__.*__(read|write)_*.*"`),
		withRule("guard", `command = "find -delete"`), withRule("guard", `command = "docker system prune"`),
		withRule("guard", `command = "gcloud ... delete"`), withRule("guard", `command = "python3 manage.py migrate"`),
		standard("guard", `config.protected_branches = ["{main,master}", "release/*"]`),
		standard("guard", `events = ["PermissionRequest"]`),
		standard("guard", `events = ["PostToolUse"]`, `mode = "observe"`),
		standard("paths", `config.allow = ["~/My Notes", 'a\, b']`), standard("secrets", `events = ["PostToolUse"]`),
	} {
		p.write(p.File, text)
		assert.Empty(t, p.load().Warnings, text)
	}
}
