package meter

import (
	"math"
	"strings"
)

func (m *Module) parseType(r *reader) {
	if r.byte() != 0x60 {
		r.unsupported("a type that is not a function's")
	}
	values := func(what string) string {
		types := make([]byte, r.count(maxParams, what))
		m.typeValues += int64(len(types))
		within(m.typeValues, maxTypeValues, "parameters and results in all its types")
		for i := range types {
			types[i] = r.valueType()
		}
		return string(types)
	}
	m.types = append(m.types, Signature{values("parameters in one function"), values("results in one function")})
}

func (m *Module) parseImport(r *reader) {
	module, name := r.name(), r.name()
	if r.byte() != externFunction {
		refuse("the module imports %q from %q, which is not a function; "+
			"link it with its own memory, tables and globals", name, module)
	}
	if strings.HasPrefix(module, reserved) {
		refuse("the module imports from %q, a name that the sandbox keeps for itself", module)
	}
	index := r.index(len(m.types), "type")
	m.functions = append(m.functions, index)
	m.Imports = append(m.Imports, Import{module, name, m.types[index]})
}

func (r *reader) bounds(ceiling uint32) (low, high uint32) {
	flags := r.byte()
	if flags > 1 {
		r.unsupported("shared or 64-bit memory")
	}
	low, high = r.u32(), ceiling
	if flags == 1 {
		high = r.u32()
	}
	if low > high || high > ceiling {
		r.malformed("the bounds %d to %d are impossible", low, high)
	}
	return low, high
}

func (m *Module) parseTable(r *reader) {
	t := table{refType: r.refType()}
	t.min, t.max = r.bounds(math.MaxUint32)
	m.tables = append(m.tables, t)
	within(m.TableEntries(), maxTableEntries, "table entries")
}

// TableEntries is the size that the tables start with, together.
func (m *Module) TableEntries() (n int64) {
	for _, t := range m.tables {
		n += int64(t.min)
	}
	return n
}

func (m *Module) parseMemory(r *reader) {
	if m.hasMemory {
		r.unsupported("more than one memory")
	}
	m.hasMemory = true
	m.MinPages, m.MaxPages = r.bounds(maxPages)
}

func (m *Module) parseGlobal(r *reader) {
	g := global{valueType: r.valueType()}
	mutable := r.byte()
	if mutable > 1 {
		r.malformed("a global is neither constant nor mutable")
	}
	g.mutable = mutable == 1
	g.init, _ = m.constant(r, g.valueType, nil)
	m.globals = append(m.globals, g)
}

// constant copies a constant expression of the given type to out. value is set for an i32.
func (m *Module) constant(r *reader, want byte, out code) (_ code, value uint32) {
	op := r.byte()
	out = out.op(op)
	var got byte
	switch op {
	case opI32Const:
		v := r.signed(32)
		got, out, value = I32, out.signed(v), uint32(v)
	case opI64Const:
		got, out = I64, out.signed(r.signed(64))
	case opF32Const:
		got, out = f32, out.op(r.bytes(4)...)
	case opF64Const:
		got, out = f64, out.op(r.bytes(8)...)
	case opRefNull:
		got = r.refType()
		out = out.op(got)
	case opRefFunc:
		got, out = funcRef, out.u32(m.declare(r))
	case opVector:
		if r.u32() == vectorConst {
			got, out = v128, out.u32(vectorConst).op(r.bytes(16)...)
		}
	case opGlobalGet:
		r.unsupported("extended constants")
	}
	// Any arithmetic starts with a second operand.
	if next := r.peek(); got != 0 && (next == opI32Const || next == opI64Const || next == opGlobalGet) {
		r.unsupported("extended constants")
	}
	if got != want || r.byte() != opEnd {
		r.malformed("an initial value is not one constant of the right type")
	}
	return out.op(opEnd), value
}

// declare reads a function that is named outside the code, and returns its new index.
func (m *Module) declare(r *reader) uint32 {
	function := r.index(len(m.functions), "function")
	m.declared[function] = true
	return m.renumber(function)
}

func (m *Module) parseExport(r *reader, seen map[string]bool) {
	name := r.name()
	if seen[name] {
		r.malformed("%q is exported twice", name)
	}
	seen[name] = true
	if strings.HasPrefix(name, reserved) {
		refuse("the module exports %q, a name that the sandbox keeps for itself", name)
	}
	switch r.byte() {
	case externFunction:
		function := r.index(len(m.functions), "function")
		m.declared[function] = true
		m.Exports = append(m.Exports, Export{name, m.signature(function), function})
	case externTable:
		r.index(len(m.tables), "table")
	case externMemory:
		r.index(m.memories(), "memory")
		m.MemoryExports = append(m.MemoryExports, name)
	case externGlobal:
		r.index(len(m.globals), "global")
	default:
		r.malformed("the export %q is of an unknown kind", name)
	}
}

func (m *Module) parseElement(r *reader, entries *int64) {
	const notActive, namesTable, expressions = 1, 2, 4
	flags := r.u32()
	if flags > notActive|namesTable|expressions {
		r.malformed("an element segment is of an unknown kind")
	}
	out := m.elements.u32(flags)
	var target, offset uint32
	if flags&notActive == 0 {
		if flags&namesTable != 0 {
			target = r.u32()
			out = out.u32(target)
		}
		out, offset = m.constant(r, I32, out)
	}
	refType := byte(funcRef)
	switch {
	case flags&(notActive|namesTable) == 0:
	case flags&expressions != 0:
		refType = r.refType()
		out = out.op(refType)
	case r.byte() == 0:
		out = out.op(0)
	default:
		r.malformed("an element segment is of an unknown kind")
	}
	n := r.count(maxTableEntries, "elements")
	*entries += int64(n)
	within(*entries, maxTableEntries, "elements")
	out = out.count(n)
	for range n {
		if flags&expressions != 0 {
			out, _ = m.constant(r, refType, out)
		} else {
			out = out.u32(m.declare(r))
		}
	}
	if flags&notActive == 0 {
		if int64(target) >= int64(len(m.tables)) || m.tables[target].refType != refType ||
			int64(offset)+int64(n) > int64(m.tables[target].min) {
			r.malformed("an element segment does not fit table %d", target)
		}
	}
	m.elements = out
	m.elemTypes = append(m.elemTypes, refType)
}

func (m *Module) parseData(r *reader) {
	const active, passive, namesMemory = 0, 1, 2
	switch r.u32() {
	case passive:
		m.passive = append(m.passive, r.bytes(r.u32()))
		return
	case namesMemory:
		r.index(m.memories(), "memory")
	case active:
	default:
		r.malformed("a data segment is of an unknown kind")
	}
	var scratch [8]byte
	_, offset := m.constant(r, I32, scratch[:0])
	content := r.bytes(r.u32())
	if !m.hasMemory || int64(offset)+int64(len(content)) > int64(m.MinPages)*PageSize {
		r.malformed("a data segment does not fit the memory")
	}
	m.dataBytes += int64(len(content))
	if m.dataBytes > int64(m.MinPages)*PageSize {
		refuse("the module's data segments overlap, and are larger than its memory; build it again")
	}
	const hostPage = 4 << 10
	if len(m.Data) == 0 || m.Data[len(m.Data)-1].Offset/hostPage != offset/hostPage {
		m.dataPages++
		within(m.dataPages, maxDataPages, "separate places with data")
	}
	m.Data = append(m.Data, Segment{offset, content})
	m.passive = append(m.passive, nil)
}
