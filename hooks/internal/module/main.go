// Module is the one WebAssembly module of all standard hooks. Only the chosen hook initialises.
package main

import (
	"fmt"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/budget"
	"github.com/wasmhooks/wasmhooks/hooks/internal/check"
	"github.com/wasmhooks/wasmhooks/hooks/internal/context"
	"github.com/wasmhooks/wasmhooks/hooks/internal/guard"
	"github.com/wasmhooks/wasmhooks/hooks/internal/paths"
	"github.com/wasmhooks/wasmhooks/hooks/internal/rules"
	"github.com/wasmhooks/wasmhooks/hooks/internal/secrets"
	"github.com/wasmhooks/wasmhooks/hooks/internal/webhook"
)

var setups = map[string]func(abi.Self) (guest.Hook, error){
	"budget":  budget.Setup,
	"check":   check.Setup,
	"context": context.Setup,
	"guard":   guard.Setup,
	"paths":   paths.Setup,
	"rules":   rules.Setup,
	"secrets": secrets.Setup,
	"webhook": webhook.Setup,
}

func init() { guest.Setup(choose) }
func main() {}

func choose() (guest.Hook, error) {
	self, err := guest.Self()
	if err != nil {
		return nil, err
	}
	setup, ok := setups[self.Entry]
	if !ok {
		return nil, fmt.Errorf("no standard hook is named %q: write module = \"builtin:NAME\"", self.Entry)
	}
	return setup(self)
}
