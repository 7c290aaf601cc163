// Package wazeropatch has all that the sandbox needs of wazero's private fields. Each function
// checks the names and types that it relies on, so another version of wazero gives an error and
// never a limit that is off.
package wazeropatch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"unsafe"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// field follows a path of fields from owner, and returns the last one so that it can be set.
func field(owner any, path ...string) (reflect.Value, error) {
	v := reflect.ValueOf(owner)
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return v, missing(owner, path)
		}
		v = v.FieldByName(name)
	}
	if !v.CanAddr() {
		return v, missing(owner, path)
	}
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem(), nil
}

func missing(owner any, path []string) error {
	return fmt.Errorf("%T has no field %v of the expected type; "+
		"build with the versions of wazero and the Extism SDK that wasmhooks requires", owner, path)
}

// Field returns the address of a private field.
func Field[T any](owner any, path ...string) (*T, error) {
	v, err := field(owner, path...)
	if err != nil {
		return nil, err
	}
	if !v.Addr().CanConvert(reflect.TypeFor[*T]()) {
		return nil, missing(owner, path)
	}
	return (*T)(v.Addr().UnsafePointer()), nil
}

// ValueStack returns the stack of an interpreted function, or nil for a compiled one.
func ValueStack(f api.Function) *[]uint64 {
	values, _ := Field[[]uint64](f, "stack")
	return values
}

const (
	// growthCeiling is the length beyond which wazero reports an overflow and does not grow a stack.
	growthCeiling = 50_000_000
	// stackMargin is for what compiled code pushes before it looks at the bottom.
	stackMargin = 4 << 10
)

// UseStack makes a compiled function run on stack, and fail with a stack overflow at its end.
// wazero would otherwise grow a stack to 100 MB and keep it. stack must lie outside the Go heap.
func UseStack(f api.Function, stack []byte) error {
	slice, sliceErr := Field[[]byte](f, "stack")
	top, topErr := Field[uintptr](f, "stackTop")
	bottom, bottomErr := Field[*byte](f, "execCtx", "stackBottomPtr")
	if err := errors.Join(sliceErr, topErr, bottomErr); err != nil {
		return err
	}
	// wazero reads nothing of the slice but its length, which says that it is too long to grow.
	*slice = unsafe.Slice(&stack[0], growthCeiling+1)
	*top = uintptr(unsafe.Pointer(&stack[len(stack)-16]))
	*bottom = &stack[stackMargin]
	return nil
}

// GlobalAddress returns where a module's code reads one of its globals.
func GlobalAddress(module api.Module, global api.MutableGlobal) (*uint64, error) {
	var candidates []uint64
	if compiled, err := field(module, "Engine", "opaque"); err == nil && compiled.Kind() == reflect.Slice {
		candidates = unsafe.Slice((*uint64)(compiled.UnsafePointer()), compiled.Len()/8)
	} else if interpreted, err := Field[uint64](global, "g", "Val"); err == nil {
		candidates = unsafe.Slice(interpreted, 1)
	}
	defer global.Set(global.Get())
	// One value would not do, since the guest's own globals can hold any.
	const first, second = 0x5eed, 0xfeed
	for i := range candidates {
		global.Set(first)
		if candidates[i] != first {
			continue
		}
		global.Set(second)
		if candidates[i] == second {
			return &candidates[i], nil
		}
	}
	return nil, missing(module, []string{"Engine", "opaque"})
}

// Key is wazero's name for a module's machine code on this processor.
type Key = [sha256.Size]byte

// CodeOffset returns where the code begins in what wazero gives a [CodeStore]. Before it are a
// signature, the version, each function's offset, and the code's length. A wrong answer costs only time.
func CodeOffset(stored []byte, functions int) int {
	const signature = len("WAZEVO")
	if len(stored) <= signature {
		return 0
	}
	return signature + 1 + int(stored[signature]) + 4 + 8*functions + 8
}

// CodeStore is where wazero looks for machine code before it compiles, and puts it afterwards.
type CodeStore interface {
	Get(key Key) (content io.ReadCloser, ok bool, err error)
	Add(key Key, content io.Reader) error
	Delete(key Key) error
}

// WithCodeStore returns config with store for its cache. wazero itself offers only a folder, which
// a full disk or a read-only home would take away.
func WithCodeStore(config wazero.RuntimeConfig, store CodeStore) (wazero.RuntimeConfig, error) {
	cache := wazero.NewCompilationCache()
	v, err := field(cache, "fileCache")
	if err != nil || !reflect.TypeOf(store).AssignableTo(v.Type()) {
		return nil, missing(cache, []string{"fileCache"})
	}
	v.Set(reflect.ValueOf(store))
	return config.WithCompilationCache(cache), nil
}
