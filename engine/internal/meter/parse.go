// Package meter rewrites a WebAssembly module so that it counts its own work and stack depth,
// and marks what it writes, for a host to put it back into an earlier state.
//
// It checks the structure of the original and every index in it, and leaves types to the
// runtime: what it adds to a function is neutral on the operand stack, so it can neither hide a
// type error nor cause one.
package meter

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

const header = "\x00asm\x01\x00\x00\x00"

// PageSize is the unit of a WebAssembly memory.
const PageSize = 64 << 10

// Signature is a function's type, one byte a value.
type Signature struct{ Params, Results string }

// Import is an imported function, the only kind of import there may be.
type Import struct {
	Module, Name string
	Signature
}

// Export is an exported function.
type Export struct {
	Name string
	Signature
	function uint32
}

// Segment is data that a new memory starts with.
type Segment struct {
	Offset uint32
	Bytes  []byte
}

// Module is a parsed module. It points into the bytes that it was parsed from.
type Module struct {
	Imports []Import
	Exports []Export
	// MemoryExports are the names that the memory is exported by.
	MemoryExports []string
	// MinPages and MaxPages bound the memory. The host enforces MaxPages.
	MinPages, MaxPages uint32
	// Data is left out of the rewritten module: the host writes it into the memory.
	Data []Segment

	types                []Signature
	typeValues           int64
	functions            []uint32 // the type of each function, imports first
	tables               []table
	hasMemory            bool
	globals              []global
	start                *uint32
	elements             code   // the segments, with functions renumbered
	elemTypes            []byte // the type of each element segment
	dataCount            *uint32
	passive              [][]byte // by data index; an active segment is empty once it has been applied
	dataPages, dataBytes int64
	bodies               []reader
	declared             map[uint32]bool // the functions that ref.func may name
	customs              []custom
	// sections has each section but the data and the custom ones, with its header.
	sections [][]byte
}

type table struct {
	refType  byte
	min, max uint32
}

type global struct {
	valueType byte
	mutable   bool
	init      code
}

// restorable reports whether a host can read the global and write it into another instance.
func (g global) restorable() bool { return g.valueType >= f64 }

type custom struct {
	name    string
	content reader
}

// Custom returns the content of each custom section with the given name.
func (m *Module) Custom(name string) [][]byte {
	var found [][]byte
	for _, c := range m.customs {
		if c.name == name {
			found = append(found, c.content.data[c.content.pos:])
		}
	}
	return found
}

// CodeBytes is the size of the function bodies together.
func (m *Module) CodeBytes() (n int) {
	for _, body := range m.bodies {
		n += body.left()
	}
	return n
}

// CodeDigest is a SHA-256, in hex, of all that [Module.Rewrite] depends on. That leaves out
// [Module.Data], and the custom sections other than the names.
func (m *Module) CodeDigest() string {
	sum := sha256.New()
	for _, list := range [][][]byte{m.sections, m.passive, m.Custom("name")} {
		sum.Write(code{}.count(len(list)))
		for _, part := range list {
			sum.Write(code{}.count(len(part)))
			sum.Write(part)
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Parse reads everything but the function bodies, which [Module.Rewrite] checks.
func Parse(wasm []byte) (_ *Module, err error) {
	defer catch(&err)
	switch {
	case len(wasm) > MaxModuleBytes:
		within(int64(len(wasm)), MaxModuleBytes, "bytes")
	case !bytes.HasPrefix(wasm, []byte(header[:4])):
		refuse("the file is not a WebAssembly module; name the .wasm file that the compiler wrote")
	case bytes.HasPrefix(wasm[4:], []byte("\x0d\x00\x01\x00")):
		refuse("the file is a WebAssembly component; build a core module, for wasip1")
	case !bytes.HasPrefix(wasm, []byte(header)):
		refuse("the module is malformed at byte 4: unknown version; build it again")
	}
	m := &Module{declared: map[uint32]bool{}}
	r := reader{data: wasm, pos: len(header)}
	order := []byte{
		sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionGlobal,
		sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
	}
	for r.left() > 0 {
		start := r.pos
		id := r.byte()
		if id == sectionTag {
			r.unsupported("exception handling")
		}
		if id != sectionCustom {
			place := slices.Index(order, id)
			if place < 0 {
				r.malformed("section %d is unknown, repeated or out of order", id)
			}
			order = order[place+1:]
		}
		section := r.sized()
		if id != sectionCustom && id != sectionData {
			m.sections = append(m.sections, wasm[start:r.pos])
		}
		m.parseSection(id, &section)
		if section.left() > 0 {
			section.malformed("section %d is longer than its content", id)
		}
	}
	if len(m.bodies) != len(m.functions)-len(m.Imports) {
		r.malformed("it declares %d functions and defines %d", len(m.functions)-len(m.Imports), len(m.bodies))
	}
	if m.dataCount != nil && int64(*m.dataCount) != int64(len(m.passive)) {
		r.malformed("it declares %d data segments and defines %d", *m.dataCount, len(m.passive))
	}
	return m, nil
}

func (m *Module) parseSection(id byte, r *reader) {
	each := func(limit int, what string, parse func(*reader)) {
		for range r.count(limit, what) {
			parse(r)
		}
	}
	switch id {
	case sectionCustom:
		name := r.name()
		m.customs = append(m.customs, custom{name, *r})
		within(int64(len(m.customs)), maxSegments, "custom sections")
		r.pos = len(r.data)
	case sectionType:
		each(maxTypes, "types", m.parseType)
	case sectionImport:
		each(maxImports, "imports", m.parseImport)
	case sectionFunction:
		each(maxFunctions, "functions", func(r *reader) {
			m.functions = append(m.functions, r.index(len(m.types), "type"))
		})
	case sectionTable:
		each(maxTables, "tables", m.parseTable)
	case sectionMemory:
		each(maxSegments, "memories", m.parseMemory)
	case sectionGlobal:
		each(maxGlobals, "globals", m.parseGlobal)
	case sectionExport:
		seen := map[string]bool{}
		each(maxExports, "exports", func(r *reader) { m.parseExport(r, seen) })
	case sectionStart:
		m.start = new(r.index(len(m.functions), "function"))
		if m.signature(*m.start) != (Signature{}) {
			r.malformed("the start function takes or returns values")
		}
	case sectionElement:
		var entries int64
		each(maxSegments, "element segments", func(r *reader) { m.parseElement(r, &entries) })
	case sectionDataCount:
		m.dataCount = new(r.u32())
	case sectionCode:
		each(maxFunctions, "functions", func(r *reader) { m.bodies = append(m.bodies, r.sized()) })
	case sectionData:
		each(maxSegments, "data segments", m.parseData)
	}
}

func (m *Module) signature(function uint32) Signature { return m.types[m.functions[function]] }

// renumber makes room for the one import that the rewriter adds.
func (m *Module) renumber(function uint32) uint32 {
	if int(function) < len(m.Imports) {
		return function
	}
	return function + 1
}

func (m *Module) memories() int {
	if m.hasMemory {
		return 1
	}
	return 0
}
