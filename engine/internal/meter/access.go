package meter

import "slices"

// How loads and stores are written.
//
// Bounds checks are most of the machine code, and the runtime leaves one out only if the very same
// value has been checked with a larger offset. So within a run of straight code, accesses at known
// distances from each other form a group. All of them go from the group's lowest address, its anchor,
// and the first is preceded by a load of the group's last byte. That load traps only if one of them
// would have, and nothing else in between can trap or be seen outside the memory.

const (
	// anchors is how many groups can be open at once.
	anchors = 4
	// maxSpan bounds distances and offsets in a group. An address that is in the memory does not
	// wrap around when they are added.
	maxSpan = 2 << 20
)

// access is a load or store that has been read, and is written when its run ends.
type access struct {
	// at is its place in the output.
	at            int
	opcode, lane  code
	align, offset uint32
	stores        bool
	// value is the scratch local for a store's operand.
	value uint32
	marks bool
	// group is nil if nothing is known of the address. distance is from the group's first address.
	group    *group
	distance int32
}

type group struct {
	// anchor is its scratch local.
	anchor uint32
	// lowest and end are distances from the first address. end includes offsets and sizes.
	lowest, end int32
	members     int
	begun       bool
}

// straightRun is the straight code that is being read.
type straightRun struct {
	accesses []access
	// open has the groups that can take more members, and firsts their first addresses.
	open   [anchors]*group
	firsts [anchors]operand
	tail   code
}

// access reads a load or store of at least size bytes.
func (f *function) access(a access, size int32, hasLane bool) {
	a.at, a.align, a.offset = len(f.out), f.u32(), f.u32()
	if a.align > 4 || !f.hasMemory {
		f.malformed("a load or store has no memory, or too large an alignment")
	}
	f.cost(2)
	if hasLane {
		a.lane = f.bytes(1)
	}
	if f.onlyChecks {
		return
	}
	if a.stores || hasLane {
		f.operands.pop()
	}
	address := f.operands.pop()
	if a.stores {
		a.marks = f.covered.cover(address, a.offset)
	} else {
		f.operands.push(operand{})
	}
	if address.known() && a.offset < maxSpan {
		f.run.join(&a, address, size)
	}
	f.run.accesses = append(f.run.accesses, a)
}

func (r *straightRun) join(a *access, address operand, size int32) {
	slot := slices.IndexFunc(r.firsts[:], func(first operand) bool {
		distance := int32(address.delta - first.delta)
		return first.base == address.base && distance > -maxSpan/2 && distance < maxSpan/2
	})
	if slot < 0 {
		slot = slices.IndexFunc(r.firsts[:], func(first operand) bool { return !first.known() })
		if slot < 0 {
			slot = anchors - 1
		}
		r.open[slot], r.firsts[slot] = &group{anchor: scratchAnchors + uint32(slot)}, address
	}
	g := r.open[slot]
	a.group, a.distance = g, int32(address.delta-r.firsts[slot].delta)
	g.lowest, g.end = min(g.lowest, a.distance), max(g.end, a.distance+int32(a.offset)+size)
	g.members++
}

// endRun puts the run's accesses into the output.
func (f *function) endRun() {
	r := &f.run
	if len(r.accesses) == 0 {
		return
	}
	start := r.accesses[0].at
	tail, copied := append(r.tail[:0], f.out[start:]...), 0
	f.out = f.out[:start]
	for i := range r.accesses {
		a := &r.accesses[i]
		f.out = a.write(f.out.op(tail[copied:a.at-start]...), uint32(f.locals))
		copied = a.at - start
	}
	f.out = f.out.op(tail[copied:]...)
	*r = straightRun{accesses: r.accesses[:0], tail: tail}
}

// write appends the access to c. scratch is the first scratch local.
func (a *access) write(c code, scratch uint32) code {
	g, to, offset := a.group, scratch+scratchTo, a.offset
	grouped := g != nil && g.members > 1
	if grouped || a.marks {
		if a.stores {
			c = c.at(opLocalSet, scratch+a.value)
		}
		c = c.at(opLocalSet, to)
		if grouped {
			c = g.address(c, scratch)
			offset += uint32(a.distance - g.lowest)
		} else {
			c = c.at(opLocalGet, to)
		}
		if a.stores {
			c = c.at(opLocalGet, scratch+a.value)
		}
	}
	c = c.op(a.opcode...).u32(a.align).u32(shifted(offset)).op(a.lane...)
	if a.marks {
		c = c.at(opLocalGet, to).plus(int32(markedOffset(a.offset))).mark()
	}
	return c
}

// address appends the anchor, which the first member computes from its own address and checks.
func (g *group) address(c code, scratch uint32) code {
	if !g.begun {
		g.begun = true
		c = c.at(opLocalGet, scratch+scratchTo).plus(g.lowest).at(opLocalTee, scratch+g.anchor).
			op(opI32Load8U, 0).u32(shifted(uint32(g.end - g.lowest - 1))).op(opDrop)
	}
	return c.at(opLocalGet, scratch+g.anchor)
}

func (c code) plus(n int32) code {
	if n == 0 {
		return c
	}
	return c.i32(int(n)).op(opI32Add)
}

// plainAccess reads an instruction from opFirstAccess to opLastAccess.
func (f *function) plainAccess(op byte) {
	sizes := [...]int32{4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4, 4, 8, 4, 8, 1, 2, 1, 2, 4}
	a := access{opcode: f.data[f.pos-1 : f.pos], stores: op >= opI32Store, value: storedValue(op)}
	f.access(a, sizes[op-opFirstAccess], false)
}

// storedValue returns the scratch local for the operand of a plain store.
func storedValue(op byte) uint32 {
	switch op {
	case opI32Store, opI32Store8, opI32Store16:
		return scratchFrom
	case opF32Store:
		return scratchF32
	case opF64Store:
		return scratchF64
	}
	return scratchI64
}
