package meter

import (
	"slices"
	"strconv"
	"strings"
)

// Version changes whenever the same module would be rewritten differently, or refused.
const Version = 9

const reserved = "wasmhooks:"

// What a rewritten module imports and exports, beside the functions that were kept.
const (
	// ImportModule and Refill name a function without parameters or results. The guest calls it
	// when [Fuel] or [Stack] is below [Floor]; it tops up the fuel or ends the call.
	ImportModule = reserved + "meter"
	Refill       = "refill"
	// Fuel is an i32 global that counts down by about one for every eight instructions.
	Fuel = reserved + "fuel"
	// Stack is an i32 global that holds the room left for frames, in estimated bytes.
	Stack = reserved + "stack"
	// Floor is an i32 global that the guest only reads. It is zero, until another thread raises it
	// to make a running guest call [Refill].
	Floor = reserved + "floor"
	// Flags is an i32 global that collects [Tainted] and [Refused].
	Flags = reserved + "flags"
	// Start is the original's start function, if it has one. It no longer runs by itself.
	Start = reserved + "start"
)

// The bits of [Flags].
const (
	// Tainted says that the guest changed what a host cannot restore: a table, a segment, or a
	// global that holds a reference or a vector.
	Tainted = 1 << iota
	// Refused says that a memory or a table was refused room to grow.
	Refused
)

// Global returns the name that the i-th restorable global is exported by.
func Global(i int) string { return reserved + strconv.Itoa(i) }

// Options say how the rewritten module is linked.
type Options struct {
	// Keep has the exports that remain, by name.
	Keep map[string]Signature
	// Redirect maps the names of imported modules to others.
	Redirect map[string]string
}

// Rewritten is a metered module. Its memory is empty, starts with the table of marks, and has no
// maximum: see [Module].
type Rewritten struct {
	Wasm []byte
	// Outline is Wasm with every function body emptied. Beside machine code compiled from Wasm it
	// is all that a runtime needs, and it is far quicker to decode and smaller to keep.
	Outline []byte
	// Functions counts the functions, and Globals the exports named by [Global].
	Functions, Globals int
	// Taints says that some instruction could set [Tainted].
	Taints bool
}

// rewriter holds what the functions of one module share.
type rewriter struct {
	*Module
	allTypes []Signature
	typeOf   map[Signature]uint32
	// The indices of what is added.
	refill, helpers           uint32
	fuel, stack, floor, flags uint32
	// initHelpers has the helper for each large passive segment.
	initHelpers map[uint32]uint32
	// references are the functions that ref.func names. The runtime allocates each time that
	// instruction runs and never frees, so each becomes a constant global.
	references       []uint32
	referenceOf      map[uint32]uint32
	usesData, taints bool
	mutables         int
}

func newRewriter(m *Module) *rewriter {
	added := uint32(len(m.globals))
	w := &rewriter{
		Module: m, allTypes: slices.Clone(m.types), typeOf: map[Signature]uint32{}, referenceOf: map[uint32]uint32{},
		refill: uint32(len(m.Imports)), helpers: uint32(len(m.functions)) + 1,
		fuel: added, stack: added + 1, floor: added + 2, flags: added + 3, initHelpers: map[uint32]uint32{},
	}
	for i, signature := range m.types {
		w.typeOf[signature] = uint32(i)
	}
	for _, g := range m.globals {
		if g.mutable {
			w.mutables++
		}
	}
	return w
}

// Check finds what [Module.Rewrite] would in the function bodies, and holds only one at a time.
func (m *Module) Check() (err error) {
	defer catch(&err)
	f := function{rewriter: newRewriter(m), onlyChecks: true}
	var discarded code
	for i, body := range m.bodies {
		discarded = f.rewrite(discarded[:0], uint32(len(m.Imports)+i), body)
	}
	return nil
}

// Rewrite checks the function bodies and returns the metered module.
func (m *Module) Rewrite(options Options) (_ *Rewritten, err error) {
	defer catch(&err)
	w := newRewriter(m)
	helpers := w.helperFunctions()
	total := len(m.bodies) + len(helpers)

	codeBytes := m.CodeBytes()
	bodies := make(code, 0, 2*codeBytes+1024).count(total)
	f := function{rewriter: w}
	for i, body := range m.bodies {
		bodies = f.rewrite(bodies, uint32(len(m.Imports)+i), body)
	}
	for _, h := range helpers {
		bodies = bodies.sized(code{scratchGroups}.scratchLocals().op(h.body...).op(opEnd))
	}
	empty := code{}.count(total)
	for range total {
		empty = empty.sized([]byte{0, opUnreachable, opEnd})
	}

	head, globals := w.head(options, helpers)
	tail := w.tail()
	assemble := func(bodies code) []byte {
		return slices.Concat(head, code{sectionCode}.count(len(bodies)), bodies, tail)
	}
	return &Rewritten{
		Wasm: assemble(bodies), Outline: assemble(empty), Functions: total, Globals: globals, Taints: w.taints,
	}, nil
}

func (w *rewriter) typeIndex(signature Signature) uint32 {
	index, ok := w.typeOf[signature]
	if !ok {
		index = uint32(len(w.allTypes))
		w.allTypes = append(w.allTypes, signature)
		w.typeOf[signature] = index
	}
	return index
}

// reference returns the global that holds a reference to a function of the original.
func (w *rewriter) reference(function uint32) uint32 {
	index, ok := w.referenceOf[function]
	if !ok {
		index = w.flags + 1 + uint32(len(w.references))
		w.references = append(w.references, function)
		w.referenceOf[function] = index
		within(int64(len(w.references)), maxGlobals, "functions that ref.func names")
	}
	return index
}

func (c code) section(id byte, n int, items code) code {
	return c.op(id).sized(code{}.count(n).op(items...))
}

// head writes the sections that come before the code.
func (w *rewriter) head(options Options, helpers []helper) (_ code, restorable int) {
	var types, imports, functions, tables code
	for i, imported := range w.Imports {
		if to, ok := options.Redirect[imported.Module]; ok {
			imported.Module = to
		}
		imports = imports.name(imported.Module).name(imported.Name).at(externFunction, w.functions[i])
	}
	imports = imports.name(ImportModule).name(Refill).at(externFunction, w.typeIndex(Signature{}))
	for _, index := range w.functions[len(w.Imports):] {
		functions = functions.u32(index)
	}
	for _, h := range helpers {
		functions = functions.u32(w.typeIndex(h.Signature))
	}
	for _, signature := range w.allTypes {
		types = types.op(0x60).name(signature.Params).name(signature.Results)
	}
	for _, t := range w.tables {
		share := uint32(maxTableEntries-w.TableEntries()) / uint32(len(w.tables))
		tables = tables.op(t.refType, 1).u32(t.min).u32(min(t.max, t.min+share))
	}
	out := code(header).
		section(sectionType, len(w.allTypes), types).
		section(sectionImport, len(w.Imports)+1, imports).
		section(sectionFunction, len(w.bodies)+len(helpers), functions).
		section(sectionTable, len(w.tables), tables).
		section(sectionMemory, 1, code{0}.u32(min(w.MinPages+tablePages, maxPages)))
	out, restorable = w.globalsAndExports(out, options.Keep)
	out = out.section(sectionElement, len(w.elemTypes), w.elements)
	if w.usesData {
		out = out.section(sectionDataCount, len(w.passive), nil)
	}
	return out, restorable
}

func (w *rewriter) globalsAndExports(out code, keep map[string]Signature) (_ code, restorable int) {
	var globals, exports code
	exported := 0
	export := func(name string, kind byte, index uint32) {
		exports = exports.name(name).at(kind, index)
		exported++
	}
	for i, g := range w.globals {
		var mutable byte
		if g.mutable {
			mutable = 1
		}
		globals = globals.op(g.valueType, mutable).op(g.init...)
		if g.mutable && g.restorable() {
			export(Global(restorable), externGlobal, uint32(i))
			restorable++
		}
	}
	for i, name := range []string{Fuel, Stack, Floor, Flags} {
		globals = globals.op(I32, 1).i32(0).op(opEnd)
		export(name, externGlobal, w.fuel+uint32(i))
	}
	for _, function := range w.references {
		globals = globals.op(funcRef, 0).at(opRefFunc, w.renumber(function)).op(opEnd)
	}
	for _, e := range w.Exports {
		if _, kept := keep[e.Name]; kept {
			export(e.Name, externFunction, w.renumber(e.function))
		}
	}
	if w.start != nil {
		export(Start, externFunction, w.renumber(*w.start))
	}
	within(int64(exported), maxFunctionsTimesExports/(len(w.functions)+1), "entry points and mutable globals")
	return out.
		section(sectionGlobal, len(w.globals)+4+len(w.references), globals).
		section(sectionExport, exported, exports), restorable
}

// tail writes the sections that come after the code.
func (w *rewriter) tail() (out code) {
	if w.usesData {
		var segments code
		for _, content := range w.passive {
			segments = segments.op(1).sized(content)
		}
		out = out.section(sectionData, len(w.passive), segments)
	}
	// Names only adorn stack traces, so a malformed section is dropped.
	if names, err := w.functionNames(); err == nil && names != nil {
		out = out.op(sectionCustom).sized(code{}.name("name").op(names...))
	}
	return out
}

func (w *rewriter) functionNames() (_ code, err error) {
	defer catch(&err)
	const subsection, longest = 1, 120
	at := slices.IndexFunc(w.customs, func(c custom) bool { return c.name == "name" })
	if at < 0 {
		return nil, nil
	}
	for r := w.customs[at].content; r.left() > 0; {
		id, part := r.byte(), r.sized()
		if id != subsection {
			continue
		}
		var names code
		n := part.count(len(w.functions), "names")
		for range n {
			function, name := part.index(len(w.functions), "function"), part.bytes(part.u32())
			name = name[:min(len(name), longest)]
			names = names.u32(w.renumber(function)).name(strings.ToValidUTF8(string(name), ""))
		}
		return code{}.section(subsection, n, names), nil
	}
	return nil, nil
}
