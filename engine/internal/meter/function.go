package meter

// How a function pays for its work.
//
// The rewriter follows the cost that is still owed along the dearest path to each instruction.
// Where paths part or meet and more than maxOwed is owed, it subtracts that from the fuel on the
// spot. Smaller debts ride along to the head of a loop or to the function's exit. A loop's head
// pays the most that any branch back to it owes, and the entry pays in advance the most that any
// exit owes. So no path pays less than it ran, a cheap path never pays for a dear one beside it,
// and the fuel is looked at only at loop heads, where a function starts and ends, and on any path
// that has cost maxUnchecked since the last look.
const (
	maxOwed = 64
	// maxOwedIntoLoop is lower because that debt is paid again on every pass.
	maxOwedIntoLoop = 8
	maxUnchecked    = 2048
	callCost        = 8
	checkCost       = 3
	// frameBase is the estimated size of the smallest frame.
	frameBase = 48
	// dead is the debt of code that nothing reaches.
	dead = -1
)

// A simple instruction costs 1. At this rate a unit of fuel is near one cycle of a processor.
const costPerFuel = 8

func inFuel(cost int) int { return (cost + costPerFuel - 1) / costPerFuel }

// block is an open control structure.
type block struct {
	op byte
	// id tells it from an earlier block at the same depth.
	id int
	// owed is the most that a branch to it owes. skipped is owed by the path around an if.
	owed, skipped int
	// values counts what a branch to it carries.
	values int
	// unchecked is the most of function.unchecked on a branch to it, and entered that at its start.
	unchecked, entered int
	// head is a loop's place in function.heads.
	head     int
	dispatch *dispatch
	// covered is what every branch to it has marked, and coveredAtStart what the path around an if has.
	covered, coveredAtStart coverage
}

// arrive adds a path to the block's label.
func (b *block) arrive(owed int, covered *coverage) {
	switch {
	case owed == dead:
	case b.owed == dead:
		b.covered = *covered
	default:
		b.covered.meet(covered)
	}
	b.owed = max(b.owed, owed)
}

// loopHead is a place in the output that gets a check if anything branches back to it.
type loopHead struct{ at, owed int }

// function rewrites one body after another, reusing its buffers.
type function struct {
	*rewriter
	reader
	// onlyChecks leaves out loads and stores, which take far more memory to write than to read.
	onlyChecks bool
	out, whole code
	blocks     []block
	heads      []loopHead
	number     uint32
	locals     int
	owed       int
	// unchecked is at least the cost of the dearest path from the last check to here.
	unchecked int
	// total is the cost of all the instructions.
	total  int
	opened int
	calls  bool
	// recent holds the last two instructions, the latest first.
	recent   [2]instruction
	shape    shape
	operands operands
	run      straightRun
	covered  coverage
}

type instruction struct {
	op        byte
	immediate uint32
}

// rewrite appends the metered form of a body to bodies.
func (f *function) rewrite(bodies code, index uint32, body reader) code {
	within(int64(body.left()), maxBodyBytes, "bytes in one function")
	signature := f.signature(index)
	*f = function{
		rewriter: f.rewriter, onlyChecks: f.onlyChecks, reader: body, number: index, locals: len(signature.Params),
		out: f.out[:0], whole: f.whole[:0], blocks: f.blocks[:0], heads: f.heads[:0], run: f.run,
	}
	groups := f.count(maxLocals, "locals in one function")
	f.whole = f.whole.count(groups + scratchGroups)
	for range groups {
		n := f.u32()
		within(int64(f.locals)+int64(n), maxLocals, "locals in one function")
		f.locals += int(n)
		f.whole = f.whole.u32(n).op(f.valueType())
	}
	f.whole = f.whole.scratchLocals()
	f.open(opBlock, len(signature.Results))
	for len(f.blocks) > 0 {
		f.instruction()
	}
	if f.left() > 0 {
		f.malformed("a function goes on after its end")
	}
	f.shape.check(index, f.mutables)
	return bodies.sized(f.enclose(signature))
}

// enclose puts the entry and exit code around the body, and the checks into its loops.
func (f *function) enclose(signature Signature) code {
	c := f.whole
	entry := max(f.owed, 0) + f.locals/4 + checkCost
	// A native frame holds the locals, and spilled values in rough proportion to the code.
	frame := frameBase + 8*f.locals + f.total/8
	switch {
	case f.calls:
		c = c.spendConstant(f.fuel, inFuel(entry)).spendConstant(f.stack, frame)
		c = f.refillIfLow(c.at(opGlobalGet, f.fuel).at(opGlobalGet, f.stack).op(opI32Or)).op(opBlock)
		if len(signature.Results) == 0 {
			c = c.op(void)
		} else {
			c = c.signed(int64(f.typeIndex(Signature{Results: signature.Results})))
		}
	case len(f.heads) > 0 || f.total+f.locals > 2*callCost:
		c = f.check(c.spendConstant(f.fuel, inFuel(entry)))
	}
	copied := 0
	for _, head := range f.heads {
		if head.owed != dead {
			c = f.check(c.op(f.out[copied:head.at]...).spendConstant(f.fuel, inFuel(head.owed+checkCost)))
			copied = head.at
		}
	}
	c = c.op(f.out[copied:]...)
	if f.calls {
		// Without a check here, a deep recursion could do all its work on the way back.
		c = f.check(c.spendConstant(f.stack, -frame)).op(opEnd)
	}
	f.whole = c
	return c
}

func (f *function) cost(n int) {
	f.total += n
	f.unchecked += n
	if f.owed != dead {
		f.owed += n
	}
}

// checkIfDue keeps code without loops or calls from running long without a look at the meter.
func (f *function) checkIfDue() {
	if f.unchecked > maxUnchecked && f.owed != dead {
		f.endRun()
		f.settle(0)
		f.out, f.unchecked = f.check(f.out), 0
		f.shape.calls++
	}
}

// settle pays what is owed if that is more than limit.
func (f *function) settle(limit int) {
	if f.owed > limit {
		f.out, f.owed = f.out.spendConstant(f.fuel, inFuel(f.owed)), 0
	}
}

func (f *function) open(op byte, values int) *block {
	f.opened++
	f.blocks = append(f.blocks, block{
		op: op, id: f.opened, owed: dead, skipped: dead, values: values, entered: f.unchecked,
	})
	within(int64(len(f.blocks)), maxNesting, "nested blocks")
	return &f.blocks[len(f.blocks)-1]
}

func (f *function) label(depth uint32) *block { return &f.blocks[len(f.blocks)-1-int(depth)] }

// moveLocals pays for going on to a place that other paths also reach, which may keep every local
// somewhere else.
func (f *function) moveLocals() { f.cost(f.locals / 32) }

// fork pays for a branch.
func (f *function) fork() {
	f.cost(1)
	f.moveLocals()
	f.settle(maxOwed)
}

func (f *function) branchTo(depth uint32) {
	target := f.label(depth)
	target.arrive(f.owed, &f.covered)
	target.unchecked = max(target.unchecked, f.unchecked)
}

func (f *function) begin(op byte) {
	switch op {
	case opLoop:
		f.moveLocals()
		f.settle(maxOwedIntoLoop)
	case opIf:
		f.fork()
	}
	f.out = f.out.op(op)
	var signature Signature
	switch t := f.peek(); {
	case t == void:
		f.out = f.out.op(f.byte())
	case t&0xc0 == 0x40:
		f.out, signature.Results = f.out.op(f.valueType()), "?"
	default:
		index := f.signed(33)
		if index < 0 || index >= int64(len(f.types)) {
			f.malformed("type %d does not exist", index)
		}
		f.out, signature = f.out.signed(index), f.types[index]
	}
	b := f.open(op, len(signature.Results))
	switch op {
	case opIf:
		b.skipped, b.unchecked, b.coveredAtStart = f.owed, f.unchecked, f.covered
		f.shape.blocks++
	case opLoop:
		f.covered = coverage{} // a branch back may come with other values in the locals
		// Its head, and the check there.
		f.shape.blocks += 4
		f.shape.calls++
		b.values, b.head = len(signature.Params), len(f.heads)
		f.heads = append(f.heads, loopHead{at: len(f.out)})
		if b.values == 0 {
			b.dispatch = f.findDispatch()
		}
	}
}

func (f *function) otherwise() {
	b := f.label(0)
	if b.op != opIf {
		f.malformed("an else has no if")
	}
	f.moveLocals()
	f.settle(maxOwed)
	b.arrive(f.owed, &f.covered)
	b.op, f.owed, f.covered, b.skipped = opElse, b.skipped, b.coveredAtStart, dead
	b.unchecked, f.unchecked = max(b.unchecked, f.unchecked), b.entered
	f.out = f.out.op(opElse)
	f.shape.blocks++
}

func (f *function) end() {
	b := f.label(0)
	if b.op == opLoop {
		f.heads[b.head].owed = b.owed
	} else {
		if b.owed != dead || b.skipped != dead {
			f.moveLocals()
		}
		f.settle(maxOwed)
		b.arrive(f.owed, &f.covered)
		b.arrive(b.skipped, &b.coveredAtStart)
		f.owed, f.covered = b.owed, b.covered
		f.unchecked = max(f.unchecked, b.unchecked)
	}
	f.shape.blocks++
	f.blocks = f.blocks[:len(f.blocks)-1]
	f.out = f.out.op(opEnd)
}

func (f *function) branch(op byte, depth uint32) {
	f.cost(f.label(depth).values)
	f.fork()
	f.branchTo(depth)
	f.out = f.out.at(op, depth)
	if op == opBr {
		f.owed = dead
	} else {
		f.shape.blocks += 2
	}
}

func (f *function) branchTable() {
	f.cost(2)
	f.fork()
	n := f.count(maxBodyBytes, "branch targets")
	f.out = f.out.op(opBrTable).count(n)
	f.shape.targets += int64(n)
	for range n + 1 {
		depth := f.index(len(f.blocks), "label")
		f.branchTo(depth)
		f.out = f.out.u32(depth)
	}
	f.owed = dead
}

func (f *function) call(signature Signature) {
	f.calls = true
	f.shape.calls++
	f.cost(callCost + len(signature.Params) + len(signature.Results))
	f.settle(maxOwed)
}
