// Package extism lets the engine run Extism plug-ins as hooks:
//
//	runtime, err := engine.NewRuntime(engine.RuntimeOptions{Extism: extism.New()})
//
// The Extism SDK compiles and instantiates a plug-in, and its kernel holds the plug-in's input,
// output and blocks. But the SDK's own imports let a plug-in corrupt that kernel, which is not
// metered, and its HTTP client knows nothing of grants. So a plug-in's imports are pointed at the
// functions here, which check every pointer and turn config, variables, HTTP and logs into host
// calls.
package extism

import (
	"context"
	"errors"

	sdk "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

// New returns the value for the Extism field of engine.RuntimeOptions.
func New() sandbox.Plugins { return plugins{} }

type plugins struct{}

func (plugins) Compile(
	ctx context.Context, config wazero.RuntimeConfig, wasm []byte,
) (sandbox.Linked, wazero.Runtime, error) {
	// The SDK's WASI, timeout and limits stay off: the sandbox brings its own.
	manifest := sdk.Manifest{Wasm: []sdk.Wasm{sdk.WasmData{Data: wasm}}}
	compiled, err := sdk.NewCompiledPlugin(ctx, manifest, sdk.PluginConfig{RuntimeConfig: config}, nil)
	if err != nil {
		return nil, nil, err
	}
	runtime, err := field[wazero.Runtime](compiled, "runtime")
	if err != nil {
		return nil, nil, errors.Join(err, compiled.Close(ctx))
	}
	return linked{compiled}, runtime, nil
}

type linked struct{ *sdk.CompiledPlugin }

func (l linked) Instantiate(ctx context.Context) (api.Module, sandbox.Kernel, error) {
	plugin, err := l.Instance(ctx, sdk.PluginInstanceConfig{})
	if err != nil {
		return nil, nil, err
	}
	guest, guestErr := field[api.Module](plugin, "mainModule")
	module, kernelErr := field[api.Module](plugin, "extism")
	if err := errors.Join(guestErr, kernelErr); err != nil {
		return nil, nil, errors.Join(err, plugin.Close(ctx))
	}
	return guest, newKernel(plugin, module), nil
}

// field reads a private field of one of the SDK's structs. The SDK offers no way to reach a
// plug-in's memory or globals, and there is no metering or snapshot without them. Its wrapper
// around host functions would also double the cost of each word that a plug-in reads.
func field[T any](owner any, name string) (value T, err error) {
	found, err := wazeropatch.Field[T](owner, name)
	if err != nil {
		return value, err
	}
	return *found, nil
}
