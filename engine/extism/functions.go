package extism

import (
	"encoding/binary"
	"strings"

	sdk "github.com/extism/go-sdk"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
)

// getter and the two after it adapt a function to the shapes that most imports have.
func getter(results string, get func(k *kernel) uint64) sandbox.HostFunction {
	return procedure("", results, func(k *kernel, stack []uint64) { stack[0] = get(k) })
}

func lookup(results string, get func(k *kernel, offset uint64) uint64) sandbox.HostFunction {
	return procedure("I", results, func(k *kernel, stack []uint64) { stack[0] = get(k, stack[0]) })
}

func procedure(params, results string, run func(k *kernel, stack []uint64)) sandbox.HostFunction {
	return sandbox.HostFunction{Params: params, Results: results, Run: func(c *sandbox.Invocation, stack []uint64) {
		run(c.Kernel().(*kernel), stack)
	}}
}

// Function returns the stand-in for an import from extism:host/env.
func (plugins) Function(name string) (sandbox.HostFunction, bool) {
	for _, find := range []func(string) sandbox.HostFunction{blockFunction, callFunction, hostFunction} {
		if f := find(name); f.Run != nil {
			return f, true
		}
	}
	return sandbox.HostFunction{}, false
}

func blockFunction(name string) (f sandbox.HostFunction) {
	switch name {
	case "alloc":
		f = lookup("I", (*kernel).allocate)
	case "free":
		f = procedure("I", "", func(k *kernel, s []uint64) { k.free(s[0]) })
	case "length", "length_unsafe":
		f = lookup("I", (*kernel).length)
	case "load_u8":
		f = lookup("i", func(k *kernel, offset uint64) uint64 { return uint64(k.at(offset, 1)[0]) })
	case "load_u64":
		f = lookup("I", func(k *kernel, offset uint64) uint64 { return binary.LittleEndian.Uint64(k.at(offset, 8)) })
	case "store_u8":
		f = procedure("Ii", "", func(k *kernel, s []uint64) { k.writable(s[0], 1)[0] = byte(s[1]) })
	case "store_u64":
		f = procedure("II", "", func(k *kernel, s []uint64) {
			binary.LittleEndian.PutUint64(k.writable(s[0], 8), s[1])
		})
	case "memory_bytes":
		f = getter("I", func(k *kernel) uint64 { return k.taken })
	case "reset":
		f = procedure("", "", func(k *kernel, _ []uint64) {
			k.Charge(256 * len(k.blocks))
			for _, b := range k.blocks {
				k.free(b.offset)
			}
			k.input, k.output, k.problem = block{}, block{}, ""
		})
	}
	return f
}

// callFunction covers a call's input, output and error.
func callFunction(name string) (f sandbox.HostFunction) {
	switch name {
	case "input_length":
		f = getter("I", func(k *kernel) uint64 { return k.input.length })
	case "input_offset":
		f = getter("I", func(k *kernel) uint64 { return k.input.offset })
	case "input_load_u8":
		f = lookup("i", func(k *kernel, i uint64) uint64 {
			if i >= k.input.length {
				return 0
			}
			return uint64(k.at(k.input.offset+i, 1)[0])
		})
	case "input_load_u64":
		f = lookup("I", func(k *kernel, i uint64) uint64 {
			return binary.LittleEndian.Uint64(k.at(k.input.offset+i, 8))
		})
	case "input_set":
		f = procedure("II", "", func(k *kernel, s []uint64) { k.input = block{offset: s[0], length: s[1]} })
	case "output_set":
		f = procedure("II", "", func(k *kernel, s []uint64) {
			k.output, k.hasOutput = block{offset: s[0], length: s[1]}, true
		})
	case "output_length":
		f = getter("I", func(k *kernel) uint64 { return k.output.length })
	case "output_offset":
		f = getter("I", func(k *kernel) uint64 { return k.output.offset })
	case "error_set":
		f = procedure("I", "", func(k *kernel, s []uint64) { k.problem = k.text(s[0]) })
	case "error_get":
		f = getter("I", func(k *kernel) uint64 { return k.mustPut([]byte(k.problem)) })
	}
	return f
}

// hostFunction covers what becomes a host call.
func hostFunction(name string) (f sandbox.HostFunction) {
	switch name {
	case "config_get":
		f = lookup("I", func(k *kernel, key uint64) uint64 { return k.mustPut(k.settings.config[k.text(key)]) })
	case "var_get":
		f = lookup("I", func(k *kernel, key uint64) uint64 { return k.mustPut(k.variable(k.consume(key))) })
	case "var_set":
		f = procedure("II", "", func(k *kernel, s []uint64) { k.setVariable(k.consume(s[0]), k.consume(s[1])) })
	case "http_request":
		f = procedure("II", "I", func(k *kernel, s []uint64) {
			s[0] = k.mustPut(k.fetch(k.consume(s[0]), k.consume(s[1])))
		})
	case "http_status_code":
		f = getter("i", func(k *kernel) uint64 { return uint64(k.status) })
	case "http_headers":
		f = getter("I", func(k *kernel) uint64 { return k.mustPut(k.headers) })
	case "get_log_level":
		f = getter("i", func(*kernel) uint64 { return uint64(sdk.LogLevelInfo.ExtismCompat()) })
	case "log_trace", "log_debug", "log_info", "log_warn", "log_error":
		level := strings.TrimPrefix(name, "log_")
		f = procedure("I", "", func(k *kernel, s []uint64) { k.log(level, k.consume(s[0])) })
	}
	return f
}
