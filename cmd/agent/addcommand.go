package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

// addArgs takes one SOURCE, or a command after "--".
func addArgs(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() == 0 {
		return cobra.MinimumNArgs(1)(cmd, args)
	}
	return cobra.ExactArgs(1)(cmd, args)
}

// commandOf returns the program that the arguments of agent add name, or nil for a module's source.
func commandOf(cmd *cobra.Command, args []string) []string {
	interpreters := map[string]string{".py": "python3", ".sh": "bash", ".bash": "bash", ".rb": "ruby", ".pl": "perl"}
	if cmd.ArgsLenAtDash() == 0 && (len(args) > 1 || filepath.Ext(args[0]) != ".wasm") {
		return args
	}
	extension := filepath.Ext(args[0])
	interpreter := interpreters[extension]
	switch {
	case strings.Contains(args[0], "://"):
	case (interpreter != "" || extension == "") && startsByItself(args[0]): // it may ask for another interpreter
		return []string{filepath.Join(project.Resolve("", filepath.Dir(args[0])), filepath.Base(args[0]))}
	case interpreter != "":
		return []string{interpreter, args[0]}
	}
	return nil
}

// startsByItself reports whether a file is executable and has a #! line that works.
func startsByItself(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&0o100 == 0 {
		return false
	}
	firstLine, _, _ := strings.Cut(string(hookcmd.ReadFile(path).Text), "\n")
	return strings.HasPrefix(firstLine, "#!") && !strings.HasSuffix(firstLine, "\r")
}

// addCommand adds an entry that runs a program.
func (f *addFlags) addCommand(cmd *cobra.Command, argv []string) error {
	if err := refuseEmpty(cmd, "config", "sha256"); err != nil {
		return err
	}
	if err := f.complete(); err != nil {
		return usageError(err)
	}
	if f.Entry.Events == nil {
		return usageError(errors.New("a program has no manifest: name its events, as in --events PreToolUse"))
	}
	f.Entry.Command = fromFile(argv, f.File)
	hook, err := config.Preview(config.Options{}, f.File, f.Entry)
	err = cmp.Or(err, hook.Launch.Scripts.Fault)
	if err != nil {
		return usageError(printable(fmt.Errorf("nothing was added: %w", err)))
	}
	var out facts
	out.add("command", fmt.Sprintf("%q", f.Entry.Command))
	out.add("scripts", hook.Launch.Scripts.Describe()...)
	out.add("events", strings.Trim(fmt.Sprint(hook.Events), "[]"))
	out.add("matcher", hook.Matcher)
	out.add("mode", string(hook.Mode))
	out.addOrNothing("grants", author.DescribeGranted(hook.Grant))
	if _, err := io.WriteString(cmd.OutOrStdout(), out.String()); err != nil {
		return err
	}
	if !f.yes {
		if err := newAsker(cmd).confirm(fmt.Sprintf("Add this program to %s?", f.File), "nothing was added"); err != nil {
			return err
		}
	}
	if err := config.Add(config.Options{}, f.File, f.Entry); err != nil {
		return usageError(printable(err))
	}
	warnIfSetAside(cmd, f.File)
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Added %s to %s.\n", termtext.Line(hook.Name), termtext.Line(f.File))
	return err
}

// fromFile makes the paths of a command's scripts, which were typed here, start from file.
func fromFile(argv []string, file string) []string {
	argv = slices.Clone(argv)
	here, base := project.Resolve("", "."), project.Resolve("", filepath.Dir(file))
	place := hookcmd.Place{Dir: here, Project: project.Dir(here), Home: dirs.Home(os.Getenv)}
	for _, script := range hookcmd.Named(argv, place) {
		i := slices.Index(argv, script.Word)
		if _, err := os.Stat(script.Path); err != nil || i < 0 {
			continue
		}
		argv[i] = script.Path
		if relative, inside := project.Within(base, script.Path); inside {
			argv[i] = "./" + filepath.ToSlash(relative)
		}
	}
	return argv
}
