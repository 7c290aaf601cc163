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
	"fmt"
	"reflect"

	sdk "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
)

// New returns the value for the Extism field of engine.RuntimeOptions.
func New() sandbox.Plugins { return plugins{} }

type plugins struct{}

func (plugins) Compile(ctx context.Context, config wazero.RuntimeConfig, wasm []byte, imports []sandbox.Binding) (sandbox.Linked, error) {
	functions := make([]sdk.HostFunction, len(imports))
	for i, b := range imports {
		run := func(ctx context.Context, _ *sdk.CurrentPlugin, stack []uint64) { b.Run(ctx, stack) }
		functions[i] = sdk.NewHostFunctionWithStack(b.Name, run, b.Params, b.Results)
		functions[i].SetNamespace(b.Module)
	}
	// The SDK's WASI, timeout and limits stay off: the sandbox brings its own.
	manifest := sdk.Manifest{Wasm: []sdk.Wasm{sdk.WasmData{Data: wasm}}}
	compiled, err := sdk.NewCompiledPlugin(ctx, manifest, sdk.PluginConfig{RuntimeConfig: config}, functions)
	if err != nil {
		return nil, err
	}
	return linked{compiled}, nil
}

type linked struct{ *sdk.CompiledPlugin }

func (l linked) Instantiate(ctx context.Context) (api.Module, sandbox.Kernel, error) {
	plugin, err := l.Instance(ctx, sdk.PluginInstanceConfig{})
	if err != nil {
		return nil, nil, err
	}
	guest, guestErr := moduleOf(plugin, "mainModule")
	module, kernelErr := moduleOf(plugin, "extism")
	if err := errors.Join(guestErr, kernelErr); err != nil {
		return nil, nil, errors.Join(err, plugin.Close(ctx))
	}
	return guest, newKernel(plugin, module), nil
}

// moduleOf reads one of the SDK's private fields. It offers no way to reach a plug-in's memory or
// globals, and there is no metering or snapshot without them.
func moduleOf(plugin *sdk.Plugin, name string) (api.Module, error) {
	field := reflect.ValueOf(plugin).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[api.Module]() {
		return nil, fmt.Errorf("this version of the Extism SDK has no %s; use the one in go.mod", name)
	}
	return *(*api.Module)(field.Addr().UnsafePointer()), nil
}
