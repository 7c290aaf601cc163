package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
	"github.com/wasmhooks/wasmhooks/engine/internal/diskcache"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

// The entry for a module's code is a folder with the parts of a [compiler.Output].
const (
	indexFile   = "index"
	moduleFile  = "module"
	machineFile = "machine"
	// cacheFormat changes with these files, and with what facts holds or accepts.
	cacheFormat = 5
)

// entryName keeps apart what other versions and machines wrote. wazero adds the CPU's features.
func entryName(digest, part string) string { return digest + "-" + cacheVersion() + "." + part }

var cacheVersion = sync.OnceValue(func() string {
	var versions string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" || dep.Path == "github.com/extism/go-sdk" {
				if dep.Replace != nil {
					dep = dep.Replace
				}
				versions += dep.Version
			}
		}
	}
	return fmt.Sprintf("%d.%d-%s-%s-%08x", cacheFormat, meter.Version, runtime.GOOS, runtime.GOARCH,
		crc32.ChecksumIEEE([]byte(versions)))
})

func (f *facts) codeEntry() string { return entryName(f.CodeDigest, "code") }
func (f *facts) dataEntry() string { return entryName(f.Digest, "data") }

// index describes an entry.
type index struct {
	compiler.Index
	Machine fingerprint
	// Padding comes first in the machine file, so that the code in it can be mapped.
	Padding int64
}

// fingerprint covers the two ends of the machine code. wazero has a checksum for the code in
// between, but would jump to a damaged offset from the table before it.
type fingerprint struct {
	Size int64
	Sum  uint32
}

func fingerprintOf(machine io.ReaderAt, size int64, functions int) (fingerprint, error) {
	const margin = 1 << 10
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.MultiReader(
		io.NewSectionReader(machine, 0, 8*int64(functions)+margin),
		io.NewSectionReader(machine, max(size-margin, 0), 2*margin)))
	return fingerprint{size, sum.Sum32()}, err
}

// fromCache reports false if the entry is missing or damaged, and removes a damaged one.
func (c *compiled) fromCache(ctx context.Context, f *facts, imports []binding) bool {
	r := c.runtime
	dir, ok := r.cache.Find(f.codeEntry())
	if !ok {
		return false
	}
	if c.readEntry(ctx, dir, imports) == nil {
		r.cacheHits.Add(1)
		return true
	}
	if ctx.Err() == nil {
		r.cache.Remove(f.codeEntry())
	}
	return false
}

var errDamaged = errors.New("the cache's entry is damaged")

func (c *compiled) readEntry(ctx context.Context, dir string, imports []binding) error {
	var idx index
	encoded, hasIndex := diskcache.ReadSealed(filepath.Join(dir, indexFile), filepath.Base(dir))
	module, hasModule := diskcache.ReadSealed(filepath.Join(dir, moduleFile), filepath.Base(dir))
	if !hasIndex || !hasModule || json.Unmarshal(encoded, &idx) != nil {
		return errDamaged
	}
	machine, err := diskcache.OpenCode(filepath.Join(dir, machineFile), idx.Padding)
	if err != nil {
		return err
	}
	got, err := fingerprintOf(machine, machine.Size(), idx.Functions)
	if err == nil && got != idx.Machine {
		err = errDamaged
	}
	if err == nil {
		err = c.link(ctx, imports, &compiler.Output{Index: idx.Index, Module: module}, machine, machine.Size())
	}
	if err != nil {
		machine.Close()
		return err
	}
	c.file = machine
	machine.Keep(c)
	return nil
}

// writeEntry adds a compiled module to the cache, if the disk allows.
func (r *Runtime) writeEntry(f *facts, out *compiler.Output) {
	draft, ok := r.cache.Draft()
	if !ok {
		return
	}
	defer r.cache.Abandon(draft)
	sum, _ := fingerprintOf(bytes.NewReader(out.Machine), int64(len(out.Machine)), out.Functions)
	padding := diskcache.Padding(wazeropatch.CodeOffset(out.Machine, out.Functions), len(out.Machine))
	encoded, err := json.Marshal(index{out.Index, sum, padding})
	err = errors.Join(err,
		diskcache.WriteCode(filepath.Join(draft, machineFile), padding, out.Machine),
		diskcache.WriteSealed(filepath.Join(draft, moduleFile), f.codeEntry(), out.Module),
		diskcache.WriteSealed(filepath.Join(draft, indexFile), f.codeEntry(), encoded))
	if err == nil {
		r.cache.Publish(draft, f.codeEntry())
	}
}
