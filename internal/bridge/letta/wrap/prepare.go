package wrap

import (
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
)

// Prepare returns the variables that a wrapped Letta Code must not see. It warns of hooks on
// tool events if Letta Code is not set up to call them, since agent wrap fires none.
func Prepare(opened *app.App) (secretEnv []string) {
	options := opened.Options()
	host, err := bridge.Lookup("letta")
	if err == nil && host.Installed(options.Dir, environ.Getenv(options.Environ)) {
		return nil // Letta Code starts the bridge, whose hooks need their secrets
	}
	for _, hook := range opened.Engine().Hooks() {
		if slices.ContainsFunc(hook.Events, isToolEvent) {
			options.Warn(fmt.Sprintf("hook %q does not see Letta Code's tool calls: "+
				"run agent install letta, with any --config that is in use", hook.Name))
		}
	}
	return opened.SecretEnv()
}

func isToolEvent(event abi.EventName) bool {
	spec, _ := abi.LookupEvent(string(event))
	return spec.Tool
}
