package kit

import (
	"fmt"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
)

// Script returns the shell command of a tool call, or "". One given as a list of arguments is
// quoted into the same form.
func Script(e *guest.Event) string {
	command := e.ToolInput().Get("command")
	if e.ToolName() == "apply_patch" {
		return "" // its command is a patch
	}
	if !strings.HasPrefix(command.Raw(), "[") {
		return command.String()
	}
	var script strings.Builder
	for arg := range command.Items() {
		script.WriteString("'" + strings.ReplaceAll(arg.String(), "'", `'\''`) + "' ")
	}
	return script.String()
}

// Unreadable is the reason for a command whose analysis did not finish.
func Unreadable(err error) string {
	return "This command could not be checked (" + Brief(err.Error()) + "). Fix its syntax, or split it into simpler Bash commands."
}

// CheckDecision accepts the decisions that stop a call.
func CheckDecision(key string, decision abi.Decision) error {
	if decision != abi.Block && decision != abi.Ask {
		return fmt.Errorf("%s: want block or ask, got %q", key, decision)
	}
	return nil
}
