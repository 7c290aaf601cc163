package sandbox

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
)

// convention is how one module is initialised and called.
type convention struct {
	kind  Kind
	entry string
	// setup lists the exports that run once, before the snapshot, if they exist.
	setup []string
}

func (r *Runtime) conventionFor(f *facts, function string) (convention, error) {
	switch {
	case f.Kind == Native:
		return convention{Native, abi.NativeExport, []string{meter.Start, exportInitialize}}, nil
	case f.Kind == Command && function == "":
		return convention{Command, exportStart, []string{meter.Start}}, nil
	case function == "" && !f.importsExtism():
		return convention{}, noEntryPoint()
	case r.plugins == nil:
		return convention{}, noPlugins()
	case function == "":
		function = defaultFunction
	}
	if signature, ok := f.Entries[function]; !ok || !pluginEntry(signature) {
		names := slices.Sorted(maps.Keys(f.Entries))
		return convention{}, cannotLoad("the plug-in exports no function %q without parameters; "+
			"set the function key to one of: %s", function, quote(strings.Join(names, ", ")))
	}
	// These are the SDK's rules for starting a plug-in's language runtime.
	c := convention{Extism, function, []string{meter.Start}}
	switch {
	case function == exportStart || function == exportInitialize:
	case f.has(exportHaskell) && len(f.Entries[exportHaskell].Params) <= 2:
		c.setup = append(c.setup, exportInitialize, exportHaskell)
	case f.has(exportInitialize):
		c.setup = append(c.setup, exportInitialize)
	default:
		c.setup = append(c.setup, exportConstructors)
	}
	return c, nil
}

func noPlugins() error {
	return cannotLoad("the module is an Extism plug-in, and this program was built without them; " +
		"import engine/extism and set RuntimeOptions.Extism to extism.New()")
}

// initialise runs the guest's start-up code, under the limits of a call.
func (in *instance) initialise(ctx context.Context, how convention, host Host, limits Limits) error {
	c := in.begin(ctx, host, limits, now())
	if !in.admit(in.quota.Used()) {
		return crowdedOut()
	}
	var err error
	if in.kernel != nil {
		err = c.guarded(func() { in.kernel.Begin(c, nil, nil) })
	}
	for _, name := range how.setup {
		if err == nil && in.module.ExportedFunction(name) != nil {
			clear(in.args[:])
			err = in.run(name)
		}
	}
	if err != nil {
		failed := whileLoading(c.explain(err))
		failed.Output = string(c.output.bytes())
		return failed
	}
	return nil
}

// handle gives the guest one event.
func (c *Invocation) handle(how *convention, event []byte) (Result, *Error) {
	if !c.instance.admit(c.instance.quota.Used()) {
		return Result{}, crowdedOut()
	}
	c.pending, c.largestGiven = event, len(event)
	var failed *Error
	switch how.kind {
	case Native:
		c.instance.args[0] = uint64(len(event))
		if err := c.instance.run(how.entry); err != nil {
			failed = c.explain(err)
		}
	case Command:
		failed = c.runCommand(event)
	case Extism:
		failed = c.runPlugin(how.entry, event)
	}
	used := c.fuelUsed()
	if failed == nil && used > c.limits.Fuel {
		failed = outOfFuel(c.limits)
	}
	return Result{Verdict: c.verdict, Output: c.output.bytes(), Fuel: used}, failed
}

func (c *Invocation) runCommand(event []byte) *Error {
	c.stdin, c.stdoutAnswers = event, true
	err := c.instance.run(exportStart)
	if err == nil || c.exited && c.status == 0 {
		verdict, before, after := c.verdict, c.stdout, []byte(nil)
		if !c.answered {
			verdict, before, after = splitStdout(c.stdout)
		}
		c.verdict = verdict
		c.output.write(before)
		c.output.write(after)
		return nil
	}
	failed := c.explain(err)
	if c.exited && c.status == claudehook.BlockStatus && !c.output.crashed {
		c.verdict, _ = json.Marshal(abi.Verdict{
			Decision: abi.Block, Reason: strings.TrimSpace(string(c.output.bytes())),
		})
		failed = nil
	}
	c.output.write(c.stdout)
	return failed
}

func (c *Invocation) runPlugin(entry string, event []byte) *Error {
	in := c.instance
	err := c.guarded(func() { in.kernel.Begin(c, event, in.state.saved) })
	if err == nil {
		clear(in.args[:])
		err = in.run(entry)
		if c.exited && c.status == 0 {
			err, in.args[0] = nil, 0
		}
	}
	var problem string
	if err == nil {
		err = c.guarded(func() { problem = in.kernel.Finish() })
	}
	switch status := int32(in.args[0]); {
	case err != nil:
		return c.explain(err)
	case status != 0:
		return c.blameMemory(failure(abi.FailExit, "returned status %d%s", status, prefixed(": ", quote(problem))))
	case problem != "":
		return c.blameMemory(failure(abi.FailExit, "reported an error: %s", quote(problem)))
	}
	return nil
}
