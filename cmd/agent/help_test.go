package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func visibleCommands(parent *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{parent}
	for _, child := range parent.Commands() {
		if !child.Hidden {
			commands = append(commands, visibleCommands(child)...)
		}
	}
	return commands
}

func printedBy(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(testkit.Agent(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "AGENT_HOME=" + cmd.Dir}
	out, err := cmd.Output()
	require.NoError(t, err, "agent %s", args)
	return string(out)
}

// agentCalls returns the arguments of each call of agent in a piece of shell.
func agentCalls(t *testing.T, script string) (calls [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	require.NoError(t, err, script)
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "agent" {
			var args []string
			for _, word := range call.Args[1:] {
				text, _ := expand.Literal(nil, word) // a substitution is as good as an empty word here
				args = append(args, text)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}

// parsedCommand checks args as the binary would, and returns the command that they call.
func parsedCommand(t *testing.T, args []string) *cobra.Command {
	t.Helper()
	found, rest, err := newRoot().Find(args)
	require.NoError(t, err, args)
	if !found.DisableFlagParsing && !slices.Contains(rest, "--help") {
		found.InitDefaultVersionFlag()
		require.NoError(t, found.ParseFlags(rest), args)
		assert.NoError(t, found.ValidateArgs(found.Flags().Args()), args)
	}
	return found
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	for _, command := range visibleCommands(newRoot()) {
		path := command.CommandPath()
		t.Run(path, func(t *testing.T) {
			help := printedBy(t, append(strings.Fields(path)[1:], "--help")...)
			assert.NotEmpty(t, command.Short)
			assert.Contains(t, help, "Examples:\n"+command.Example)

			shown := false
			for _, args := range agentCalls(t, command.Example) {
				found := parsedCommand(t, args)
				shown = shown || strings.HasPrefix(found.CommandPath(), path)
			}
			assert.True(t, shown, "no example calls the command")
		})
	}
}

func TestVersionIsOneLine(t *testing.T) {
	assert.Regexp(t, `^agent version \d+\.\d+\.\d+\S*\n$`, printedBy(t, "--version"))
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, printedBy(t, "completion", shell), "__complete", shell)
	}
	for line, want := range map[string]string{
		"ins":              "inspect",
		"new x --lang ":    "assemblyscript",
		"test --wa":        "--watch",
		"schema PreT":      "PreToolUse",
		"add builtin:":     "builtin:rules",
		"inspect builtin:": "builtin:rules",
	} {
		offers := printedBy(t, append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
		assert.Contains(t, strings.Split(offers, "\n"), want, line)
	}
}

func TestBashCompletesThroughItsScript(t *testing.T) {
	// The function stands in for the bash-completion package, which a machine may not have.
	const script = `
		_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}"); cword=$COMP_CWORD; cur=${words[cword]}; prev=${words[cword-1]}; }
		source <(agent completion bash)
		COMP_WORDS=(agent sche) COMP_CWORD=1
		__start_agent 2>/dev/null
		echo "${COMPREPLY[@]}"`
	cmd := exec.Command("bash", "-c", script)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + filepath.Dir(testkit.Agent(t)) + string(os.PathListSeparator) + os.Getenv("PATH")}
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "schema\n", string(out))
}

func TestHelpListsEveryCommandInAGroup(t *testing.T) {
	overview := printedBy(t, "--help")
	for _, command := range newRoot().Commands() {
		if !command.Hidden && command.Name() != "help" && command.Name() != "completion" {
			assert.Regexp(t, `(?m)^  `+command.Name()+` +\S`, overview, "root.go must add it with addGroup")
		}
	}
	assert.Equal(t, overview, printedBy(t))
	assert.Equal(t, overview, printedBy(t, "help"))

	const explained = "--model MODEL"
	assert.NotContains(t, overview, explained)
	assert.Contains(t, printedBy(t, "-p", "--help"), explained)
}
