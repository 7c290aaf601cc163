package meter

// The compiler's time and memory grow faster than a function's size: with the square of its basic
// blocks, with blocks times the values that live across them, and worse inside nested loops. A few
// kilobytes can hold it up for minutes, and it cannot be stopped within a function. So the work is
// estimated first, in about the nanoseconds that wazero 1.12 takes on a fast core.
const (
	maxFunctionEffort = 1_000_000_000
	// A module may take baseEffort, and effortPerByte of code, up to maxModuleEffort.
	baseEffort      = 1_000_000_000
	effortPerByte   = 2_000
	maxModuleEffort = 90_000_000_000
)

// shape counts what makes a function dear to compile.
type shape struct {
	instructions, calls, targets int64
	// traps counts checks that can trap, and values the operands of calls and branches.
	traps, values int64
	// blocks counts basic blocks, and so also names the present one.
	blocks int64
	// carried counts the locals and globals that are read outside the block that set them.
	carried int64
	// checked counts the bounds checks on every path to here. Each block keeps a list of them.
	checked, checkedByBlock int64
	// height is that of the operand stack, and waiting the most that it held across a block.
	height, waiting int
	loops, deepest  int64
}

// variable is what the shape of the present function knows of a local or global.
type variable struct {
	// function is the one that the rest is about, counted from 1.
	function uint32
	carried  bool
	setIn    int64
}

// split notes that new basic blocks begin.
func (s *shape) split(blocks int64) {
	s.blocks += blocks
	s.checkedByBlock += blocks * s.checked
	s.waiting = max(s.waiting, s.height)
}

// touch notes a read or a write of a local, or of a global if slot is past the locals.
func (f *function) touch(slot uint32, writes bool) {
	v := &f.variables[slot]
	if v.function != f.number+1 {
		*v = variable{function: f.number + 1, setIn: -1}
	}
	if writes {
		v.setIn = f.shape.blocks
	} else if v.setIn != f.shape.blocks && !v.carried {
		v.carried = true
		f.shape.carried++
	}
}

func (f *function) weigh() {
	s := f.shape
	// Floating point, because the products can pass any integer. The bound is far from exact anyway.
	blocks, targets, carried, depth := float64(s.blocks), float64(s.targets), float64(s.carried), float64(s.deepest)
	live := carried + float64(s.waiting)
	effort := float64(13_000+100*int64(f.locals)+300*s.instructions+7_000*s.traps+700*s.values+3_000*s.targets) +
		float64(s.calls)*(4_000+300*float64(f.mutables)) +
		3*blocks*blocks + targets*targets/5 + 45*float64(s.checkedByBlock) +
		live*(blocks+targets)*(60+live/4) +
		carried*depth*depth*(40+carried/2)
	if effort > maxFunctionEffort {
		refuse("function %d would take too long to compile (%d instructions, %d blocks, %d branch targets, %d live values, loops %d deep); split it, or build with optimisation",
			f.number, s.instructions, s.blocks, s.targets, int64(live), s.deepest)
	}
	if f.effort += int64(effort); f.effort > min(baseEffort+effortPerByte*int64(f.codeBytes), maxModuleEffort) {
		refuse("the module's functions would take too long to compile for their size; build with optimisation, or make it smaller")
	}
}

// effect returns what an instruction that plain copies does to the operand stack's height, and
// whether it can trap.
func effect(op byte) (height int, traps bool) {
	between := func(first, last byte) bool { return op >= first && op <= last }
	switch {
	case op == opLocalGet, op == opGlobalGet, between(opI32Const, opF64Const), op == opMemorySize, op == opRefNull, op == opRefFunc:
		return 1, false
	case op == opTableGet, between(opFirstAccess, 0x35), between(0xa8, 0xab), between(0xae, 0xb1): // loads, truncations
		return 0, true
	case op == opTableSet, between(0x36, opLastAccess): // stores
		return -2, true
	case between(0x6d, 0x70), between(0x7f, 0x82): // divisions
		return -1, true
	case op == opSelect, op == opSelectTyped:
		return -2, false
	case op == opDrop, op == opLocalSet, op == opGlobalSet,
		between(0x46, 0x4f), between(0x51, 0x66), // comparisons
		between(0x6a, 0x78), between(0x7c, 0x8a), between(0x92, 0x98), between(0xa0, 0xa6): // arithmetic
		return -1, false
	}
	return 0, false
}

// vectorEffect is the same height for a vector instruction.
func vectorEffect(op uint32) int {
	switch op {
	case vectorConst:
		return 1
	case 11, 82, 88, 89, 90, 91: // stores, bitselect
		return -2
	case 15, 16, 17, 18, 19, 20, 21, 22, 24, 25, 27, 29, 31, 33, 77, 83, 92, 93, 94, 95, 96, 97, 98, 99, 100,
		103, 104, 105, 106, 116, 117, 122, 124, 125, 126, 127, 128, 129, 131, 132, 135, 136, 137, 138, 148,
		160, 161, 163, 164, 167, 168, 169, 170, 192, 193, 195, 196, 199, 200, 201, 202, 224, 225, 227, 236, 237, 239:
		return 0
	}
	if op <= vectorLastAccess || op >= 248 { // loads, conversions
		return 0
	}
	return -1
}
