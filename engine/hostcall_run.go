package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
)

const (
	fileToken      = "{file}"
	maxOutputBytes = 1 << 20
)

func usesFile(arg string) bool { return strings.Contains(arg, fileToken) }

// checkArgv keeps a file's name, which the agent chooses, from ever being read as a script.
func checkArgv(argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return errors.New(`the command is empty: write it as ["go", "test", "./..."]`)
	}
	for i, arg := range argv {
		if usesFile(arg) && (i == 0 || strings.ContainsAny(arg, " \t\n;|&<>()'\"`$")) {
			return fmt.Errorf(`%s must be an argument of its own, not part of a script: `+
				`write ["sh", "-c", "tool \"$1\"", "sh", "%[1]s"]`, fileToken)
		}
	}
	return nil
}

func (c *call) authoriseRun(name string) (effect, error) {
	argv, granted := c.hook.Grant.Run[name]
	if !granted {
		return nil, notGranted(fmt.Sprintf("run of %.64q", name),
			fmt.Sprintf(`run = { %.64q = ["COMMAND", "ARGUMENT"] }`, name))
	}
	e := c.evaluation.engine
	return func(ctx context.Context) (any, error) {
		var result abi.RunResult
		argv, err := fillFile(argv, e.dir(ctx), c.evaluation.event.raw)
		if err == nil {
			result, err = c.runCommand(ctx, argv)
		}
		if err != nil {
			return nil, fmt.Errorf("run of %q: %w", name, err)
		}
		return result, nil
	}, nil
}

func fillFile(argv []string, dir string, event []byte) ([]string, error) {
	argv = slices.Clone(argv)
	for i, arg := range argv {
		if !usesFile(arg) {
			continue
		}
		file := gjson.GetBytes(event, "real_path").Str
		if !filepath.IsAbs(file) {
			return nil, errors.New("the command uses {file}, but the event has no real_path")
		}
		file = project.Resolve(dir, file)
		if _, inside := project.Within(project.Resolve("", dir), file); !inside {
			return nil, errors.New("the command uses {file}, but the event's real_path is outside the project")
		}
		argv[i] = strings.ReplaceAll(arg, fileToken, file)
	}
	return argv, nil
}

func (c *call) runCommand(ctx context.Context, argv []string) (abi.RunResult, error) {
	e := c.evaluation.engine
	dir, env := e.dir(ctx), e.commandEnviron(ctx, c.hook)
	program, err := proc.LookPath(argv[0], environ.Getenv(env)("PATH"))
	if err != nil {
		return abi.RunResult{}, err
	}
	stdout, stderr := proc.Bounded{Limit: maxOutputBytes}, proc.Bounded{Limit: maxOutputBytes}
	cmd := proc.Command(ctx, append([]string{program}, argv[1:]...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, &stdout, &stderr
	plan := e.plan(ctx, c.hook)
	err = plan.Run(cmd)
	if cmd.ProcessState == nil {
		return abi.RunResult{}, err
	}
	_ = proc.KillGroup(cmd) // whatever it left running
	if ctx.Err() != nil {
		return abi.RunResult{}, ctx.Err()
	}
	result := abi.RunResult{Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
	if result.Exit != 0 {
		hints := plan.Explain(dir, result.Stderr+"\n"+result.Stdout)
		result.Stderr = confine.Notes(result.Stderr, hints)
		for _, hint := range hints {
			e.options.Warn(fmt.Sprintf("hook %q: %s, as would sandbox = false in its entry", c.hook.Name, hint))
		}
	}
	return result, nil
}
