package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/wasmhooks/wasmhooks/engine/internal/diskcache"
	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

// A module's entry in the disk cache is a folder with these files, and wazero's own cache.
//
// Even with the machine code at hand, wazero decodes, validates, hashes and keeps every function
// body. So the entry holds the module's outline, which has none, with the real machine code filed
// under the outline's name. If that file is ever missing, wazero compiles the outline instead,
// which meter.Genuine gives away.
const (
	indexFile  = "index"
	moduleFile = "module"
	imageFile  = "image"
	// cacheFormat changes with these files, and with what facts holds or accepts.
	cacheFormat = 1
)

// entryName keeps apart what other versions and machines wrote. wazero adds the CPU's features.
func entryName(digest, part string) string { return digest + "-" + cacheVersion() + "." + part }

var cacheVersion = sync.OnceValue(func() string {
	var compiler string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" || dep.Path == "github.com/extism/go-sdk" {
				if dep.Replace != nil {
					dep = dep.Replace
				}
				compiler += dep.Version
			}
		}
	}
	return fmt.Sprintf("%d.%d-%s-%s-%08x", cacheFormat, meter.Version, runtime.GOOS, runtime.GOARCH, crc32.ChecksumIEEE([]byte(compiler)))
})

func (b builder) entry() string {
	if b.key.plugin {
		return entryName(b.facts.Digest, "plugin")
	}
	return entryName(b.facts.Digest, "code")
}

// index describes an entry.
type index struct {
	Functions, Globals int
	// Machine has the fingerprint of each of wazero's files, by relative path.
	Machine map[string]fingerprint
}

// fingerprint covers the two ends of a file of machine code. wazero has a checksum for the code
// in between, but would jump to a damaged offset from the table before it.
type fingerprint struct {
	Size int64
	Sum  uint32
}

func fingerprintOf(path string, functions int) (fingerprint, error) {
	file, err := os.Open(path)
	if err != nil {
		return fingerprint{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return fingerprint{}, err
	}
	const margin = 1 << 10
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, io.MultiReader(
		io.NewSectionReader(file, 0, 8*int64(functions)+margin),
		io.NewSectionReader(file, max(info.Size()-margin, 0), margin)))
	return fingerprint{info.Size(), sum.Sum32()}, err
}

// fromCache returns nil if the entry is missing or damaged, and removes a damaged one.
func (b builder) fromCache(ctx context.Context) (*code, *instance) {
	dir, ok := b.runtime.cache.Find(b.entry())
	if !ok {
		return nil, nil
	}
	if c := b.read(ctx, dir); c != nil {
		if in, err := b.firstInstance(ctx, c); err == nil {
			return c, in
		}
	}
	if ctx.Err() == nil {
		b.runtime.cache.Remove(b.entry())
	}
	return nil, nil
}

func (b builder) read(ctx context.Context, dir string) *code {
	var idx index
	if encoded, ok := diskcache.ReadSealed(filepath.Join(dir, indexFile)); !ok || json.Unmarshal(encoded, &idx) != nil {
		return nil
	}
	c := &code{facts: b.facts, functions: idx.Functions, globals: idx.Globals}
	for name, want := range idx.Machine {
		if got, err := fingerprintOf(filepath.Join(dir, name), idx.Functions); err != nil || got != want {
			return nil
		}
		c.machineBytes += want.Size
	}
	wasm, intact := diskcache.ReadSealed(filepath.Join(dir, moduleFile))
	encoded, _ := diskcache.ReadSealed(filepath.Join(dir, imageFile))
	image, err := memory.Decode(encoded)
	if !intact || err != nil {
		return nil
	}
	c.initial, c.wasmBytes = &state{memory: image}, int64(len(wasm))
	if len(idx.Machine) == 0 {
		c.machineBytes = interpreterGrowth * c.wasmBytes
	}
	if c.linked, err = b.link(ctx, wasm, dir); err != nil {
		return nil
	}
	return c
}

// interpreterGrowth is how much larger the interpreter's form of a module is.
const interpreterGrowth = 30

// diskError is a failure of the cache's folder, as opposed to one of the module.
type diskError struct{ error }

func onDisk(err error) bool {
	return errors.As(err, new(diskError)) || errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError))
}

// linkAndStore compiles a module and, if the disk allows, adds it to the cache.
func (b builder) linkAndStore(ctx context.Context, c *code, rewritten *meter.Rewritten) (err error) {
	cache := b.runtime.cache
	if draft, ok := cache.Draft(); ok {
		defer cache.Abandon(draft)
		whole, entry := filepath.Join(draft, "whole"), filepath.Join(draft, "entry")
		c.linked, err = b.link(ctx, rewritten.Wasm, whole)
		if err == nil && b.write(ctx, c, rewritten, whole, entry) == nil {
			cache.Publish(entry, b.entry())
		}
		if !onDisk(err) {
			return err
		}
	}
	c.linked, err = b.link(ctx, rewritten.Wasm, "")
	return err
}

// write fills entry, given wazero's cache for the whole module.
func (b builder) write(ctx context.Context, c *code, rewritten *meter.Rewritten, whole, entry string) error {
	idx := index{Functions: c.functions, Globals: c.globals, Machine: map[string]fingerprint{}}
	wasm := rewritten.Wasm
	if len(machineFiles(whole)) == 0 {
		// The interpreter has no machine code, and needs the bodies.
		c.machineBytes = interpreterGrowth * c.wasmBytes
	} else {
		wasm, c.machineBytes = rewritten.Outline, 0
		if err := b.fileUnderOutline(ctx, wasm, whole, entry); err != nil {
			return err
		}
	}
	for _, name := range machineFiles(entry) {
		sum, err := fingerprintOf(filepath.Join(entry, name), c.functions)
		if err != nil {
			return err
		}
		idx.Machine[name] = sum
		c.machineBytes += sum.Size
	}
	encoded, err := json.Marshal(idx)
	return errors.Join(err, os.MkdirAll(entry, 0o700),
		diskcache.WriteSealed(filepath.Join(entry, moduleFile), wasm),
		diskcache.WriteSealed(filepath.Join(entry, imageFile), c.initial.memory.Encode()),
		diskcache.WriteSealed(filepath.Join(entry, indexFile), encoded))
}

// fileUnderOutline learns wazero's name for the outline by compiling it, and moves the whole
// module's machine code there. A plug-in's kernel is in both caches under one name.
func (b builder) fileUnderOutline(ctx context.Context, outline []byte, whole, entry string) error {
	linked, err := b.link(ctx, outline, entry)
	if err != nil {
		return err
	}
	_ = linked.Close(ctx)
	only := func(dir, other string) []string {
		others := machineFiles(other)
		return slices.DeleteFunc(machineFiles(dir), func(name string) bool { return slices.Contains(others, name) })
	}
	from, to := only(whole, entry), only(entry, whole)
	if len(from) != 1 || len(to) != 1 {
		return errors.New("the runtime's cache has an unknown layout")
	}
	return os.Rename(filepath.Join(whole, from[0]), filepath.Join(entry, to[0]))
}

func machineFiles(dir string) []string {
	names, _ := fs.Glob(os.DirFS(dir), "*/*")
	return names
}
