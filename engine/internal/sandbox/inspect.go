package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

// The exports that toolchains agree on.
const (
	exportStart        = "_start"
	exportInitialize   = "_initialize"
	exportConstructors = "__wasm_call_ctors"
	exportHaskell      = "hs_init"
	exportMemory       = "memory"
	defaultFunction    = "hook"
)

// Info describes a module.
type Info struct {
	Kind Kind
	// Digest is the SHA-256 of the module, in hex.
	Digest string
	Size   int
	// Manifest is the content of the manifest section, if there is one.
	Manifest []byte
	// Imports lists the imported functions as MODULE.NAME.
	Imports []string
}

// Source says where a module comes from.
type Source struct {
	// Digest may be empty. If it is set, the loaded bytes must match it, and Load is not called
	// while the caches hold the module.
	Digest string
	Load   func(context.Context) ([]byte, error)
}

// facts is all that is needed of a module beside its code.
type facts struct {
	Info
	// CodeDigest is the same for modules that differ only in their data and manifest.
	CodeDigest         string
	Needs              []meter.Import
	Entries            map[string]meter.Signature
	MinPages, MaxPages uint32
	TableEntries       int64
	CodeBytes          int
}

// Inspect checks a module's structure, shape, imports and entry point, without compiling it.
func Inspect(wasm []byte) (Info, error) {
	f, parsed, err := examine(wasm, digestOf(wasm))
	if err != nil {
		return Info{}, err
	}
	if err := parsed.Check(); err != nil {
		return Info{}, cannotLoad("%v", err)
	}
	return f.Info, nil
}

func digestOf(wasm []byte) string {
	sum := sha256.Sum256(wasm)
	return hex.EncodeToString(sum[:])
}

// examine reads all of a module but its function bodies.
func examine(wasm []byte, digest string) (*facts, *meter.Module, error) {
	m, err := meter.Parse(wasm)
	if err != nil {
		return nil, nil, cannotLoad("%v", err)
	}
	f := &facts{
		Info:  Info{Digest: digest, Size: len(wasm)},
		Needs: m.Imports, Entries: map[string]meter.Signature{}, MinPages: m.MinPages, MaxPages: m.MaxPages,
		TableEntries: m.TableEntries(), CodeBytes: m.CodeBytes(),
	}
	native := slices.ContainsFunc(m.Exports, func(e meter.Export) bool { return e.Name == abi.NativeExport })
	for _, e := range m.Exports {
		if e.Name == abi.NativeExport || e.Name == exportInitialize ||
			!native && (e.Name == exportStart || e.Name == exportHaskell || pluginEntry(e.Signature)) {
			f.Entries[e.Name] = e.Signature
		}
	}
	for _, step := range []func(*meter.Module) error{f.classify, f.checkImports, f.readManifest} {
		if err := step(m); err != nil {
			return nil, nil, err
		}
	}
	return f, m, nil
}

func (f *facts) linking() meter.Options {
	return meter.Options{Keep: f.Entries, Redirect: map[string]string{extismModule: guardedExtismModule}}
}

func pluginEntry(s meter.Signature) bool {
	return s.Params == "" && (s.Results == "" || s.Results == i32)
}

func (f *facts) has(export string) bool {
	_, ok := f.Entries[export]
	return ok
}

func (f *facts) importsExtism() bool {
	return slices.ContainsFunc(f.Needs, func(i meter.Import) bool { return strings.HasPrefix(i.Module, "extism:") })
}

func (f *facts) classify(m *meter.Module) error {
	switch {
	case f.has(abi.NativeExport):
		f.Kind = Native
	case f.importsExtism():
		f.Kind = Extism
	case f.has(exportStart):
		f.Kind = Command
	case slices.ContainsFunc(m.Exports, func(e meter.Export) bool {
		return e.Signature == meter.Signature{Results: i32}
	}):
		// It runs only if its hook names the function.
		f.Kind = Extism
	default:
		return noEntryPoint()
	}
	for _, name := range []string{abi.NativeExport, exportStart, exportInitialize} {
		var want meter.Signature
		if name == abi.NativeExport {
			want.Params = i32
		}
		if got, ok := f.Entries[name]; ok && got != want {
			return cannotLoad("the module exports %s as %s; it must be %s", name, spell(got), spell(want))
		}
	}
	if f.Kind != Extism && !slices.Contains(m.MemoryExports, exportMemory) {
		return cannotLoad("the module does not export its memory as %q; link it with --export-memory", exportMemory)
	}
	return nil
}

func noEntryPoint() error {
	return cannotLoad("the module has no entry point: export %s (in Go, build with -buildmode=c-shared) or %s, "+
		"or name a plug-in's export with the function key",
		abi.NativeExport, exportStart)
}

func (f *facts) checkImports(*meter.Module) error {
	for _, imported := range f.Needs {
		f.Imports = append(f.Imports, imported.Module+"."+imported.Name)
		// Extism's functions are checked when the module starts, by whoever provides them.
		if imported.Module != extismModule || f.Kind != Extism {
			if _, err := resolve(imported, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *facts) readManifest(m *meter.Module) error {
	switch sections := m.Custom(abi.ManifestSection); {
	case len(sections) > 1:
		return cannotLoad("the module has %d %s sections; keep one", len(sections), abi.ManifestSection)
	case len(sections) == 0:
	case len(sections[0]) > maxManifest:
		return cannotLoad("the module's manifest has %d bytes, and the limit is %d; make it smaller",
			len(sections[0]), maxManifest)
	default:
		f.Manifest = slices.Clone(sections[0])
	}
	return nil
}

// fetch loads a module and returns it with its digest.
func (s Source) fetch(ctx context.Context) ([]byte, string, error) {
	if s.Load == nil {
		return nil, "", cannotLoad("the module sha256:%s is not in the cache, and there is nowhere to load it from",
			s.Digest)
	}
	wasm, err := s.Load(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil, "", canceled(ctx.Err())
		}
		return nil, "", &Error{Kind: abi.FailLoad, Message: err.Error(), cause: err}
	}
	digest := digestOf(wasm)
	if s.Digest != "" && !strings.EqualFold(s.Digest, digest) {
		return nil, "", cannotLoad("the module's sha256 is %s, not %s; "+
			"restore the module, or pin the new one if the change is yours", digest, s.Digest)
	}
	return wasm, digest, nil
}

// once returns a function that gives wasm, or if that is nil, fetches the module the first time.
func (s Source) once(ctx context.Context, wasm []byte) func() ([]byte, error) {
	return func() (_ []byte, err error) {
		if wasm == nil {
			wasm, _, err = s.fetch(ctx)
		}
		return wasm, err
	}
}

// maxRemembered bounds the bytes of the descriptions that a runtime keeps in memory.
const maxRemembered = 8 << 20

// Describe is [Inspect] without a look at the function bodies. It is remembered by digest, in
// memory and on disk.
func (r *Runtime) Describe(ctx context.Context, source Source) (Info, error) {
	f, _, err := r.describe(ctx, source)
	if err != nil {
		return Info{}, err
	}
	return f.Info, nil
}

// describe also returns the module if it had to be loaded.
func (r *Runtime) describe(ctx context.Context, source Source) (*facts, []byte, error) {
	if f := r.recall(strings.ToLower(source.Digest)); f != nil {
		return f, nil, nil
	}
	wasm, digest, err := source.fetch(ctx)
	if err != nil {
		return nil, nil, err
	}
	if f := r.recall(digest); f != nil {
		return f, wasm, nil
	}
	f, parsed, err := examine(wasm, digest)
	if err != nil {
		return nil, nil, err
	}
	f.CodeDigest = parsed.CodeDigest()
	encoded, _ := json.Marshal(f)
	r.cache.Write(entryName(digest, "facts"), encoded)
	r.remember(f, len(encoded))
	return f, wasm, nil
}

func (r *Runtime) recall(digest string) *facts {
	if sum, err := hex.DecodeString(digest); err != nil || len(sum) != sha256.Size {
		return nil
	}
	r.mu.Lock()
	f := r.known[digest]
	r.mu.Unlock()
	if f != nil {
		return f
	}
	encoded, ok := r.cache.Read(entryName(digest, "facts"))
	f = new(facts)
	if !ok || json.Unmarshal(encoded, f) != nil || f.Digest != digest {
		return nil
	}
	r.remember(f, len(encoded))
	return f
}

func (r *Runtime) remember(f *facts, size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.knownBytes += size
	if r.knownBytes > maxRemembered {
		clear(r.known)
		r.knownBytes = size
	}
	r.known[f.Digest] = f
}
