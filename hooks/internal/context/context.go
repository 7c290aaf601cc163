// Package context is builtin:context, which adds files and commands' output to what the model sees.
package context

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

type config struct {
	Text     string   `json:"text"`
	Files    []string `json:"files"`
	MaxBytes int      `json:"max_bytes"`
	commands []string
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	c := &config{Files: self.Grant.Read, MaxBytes: 32000, commands: slices.Sorted(slices.Values(self.Grant.Run))}
	if err := guest.Config(c); err != nil {
		return nil, err
	}
	switch {
	case c.Text == "" && len(c.Files)+len(c.commands) == 0:
		return nil, kit.MissingGrant("there is nothing to add",
			`read = ["NOTES.md"] or run = { status = ["git", "status", "--short"] }`)
	case len(c.Files) > 0 && len(self.Grant.Read) == 0:
		return nil, kit.MissingGrant("config.files is not granted", fmt.Sprintf("read = [%q]", c.Files[0]))
	case c.MaxBytes < 1:
		return nil, errors.New("config.max_bytes: want a number above 0")
	}
	return c.handle, nil
}

// handle reports a source that fails in its place, since a failure would block the prompt.
func (c *config) handle(*guest.Event) (guest.Verdict, error) {
	var sections []string
	if c.Text != "" {
		sections = append(sections, c.Text)
	}
	add := func(title, text string, err error) {
		text = strings.TrimRight(text, " \r\n")
		if err != nil {
			guest.Log(err.Error())
			sections = append(sections, title+" is not available: "+err.Error())
		} else if text != "" {
			// No hook sees another's context, so builtin:secrets could not mask this.
			sections = append(sections, title+":\n"+clip.Ends(redact.Text(text), c.MaxBytes))
		}
	}
	for _, file := range c.Files {
		text, err := guest.ReadFile(file)
		add("The file "+file, text, err)
	}
	for _, name := range c.commands {
		result, err := guest.Run(name)
		title := fmt.Sprintf("The output of %q", name)
		if result.Exit != 0 {
			title += fmt.Sprintf(" (exit status %d)", result.Exit)
		}
		add(title, kit.Output(result), err)
	}
	return guest.AddContext(strings.Join(sections, "\n\n")), nil
}
