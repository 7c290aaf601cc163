package meter

import "slices"

// The functions that are added to every module, in order. One for each large passive segment follows.
const (
	helperChargeBytes = iota
	helperChargeEntries
	helperTableGrown
	helperMemoryGrown
	helperFill
	helperCopy
	helperSmallFill
	helperSmallCopy
)

const (
	// BytesPerFuel is the price of moving bytes, in the guest or on its behalf.
	BytesPerFuel = 1 << bytesShift
	bytesShift   = 4
	// chunk is the most that a bulk instruction moves between two checks.
	chunk = 256 << 10
	// growCost covers the trip out of compiled code.
	growCost = 200
)

type helper struct {
	Signature
	body code
}

// spend takes the amount that the given code computes from a global.
func (c code) spend(global uint32, amount ...byte) code {
	return c.at(opGlobalGet, global).op(amount...).op(opI32Sub).at(opGlobalSet, global)
}

func (c code) spendConstant(global uint32, amount int) code {
	return c.at(opGlobalGet, global).i32(amount).op(opI32Sub).at(opGlobalSet, global)
}

// refillIfLow calls the host if the i32 on the stack, which it consumes, is below [Floor].
func (w *rewriter) refillIfLow(c code) code {
	return c.at(opGlobalGet, w.floor).op(opI32LtS, opIf, void).at(opCall, w.refill).op(opEnd)
}

func (w *rewriter) check(c code) code { return w.refillIfLow(c.at(opGlobalGet, w.fuel)) }

func (w *rewriter) raise(c code, flag int) code {
	return c.at(opGlobalGet, w.flags).i32(flag).op(opI32Or).at(opGlobalSet, w.flags)
}

func local(i uint32) code { return code{}.at(opLocalGet, i) }

func (w *rewriter) helperFunctions() []helper {
	const one, three = "\x7f", "\x7f\x7f\x7f"
	// charge passes a length through. One beyond ceiling is about to trap or be refused.
	charge := func(ceiling, shift int) helper {
		amount := local(0).i32(ceiling).at(opLocalGet, 0).i32(ceiling).op(opI32LtU, opSelect).i32(shift).op(opI32ShrU)
		return helper{Signature{one, one}, w.check(code{}.spend(w.fuel, amount...)).at(opLocalGet, 0)}
	}
	grown := w.raise(local(0).i32(-1).op(opI32Eq, opIf, void), Refused).op(opEnd)
	grown = w.check(grown.spendConstant(w.fuel, growCost))
	pagesBefore := code{}.i32(-1).at(opLocalGet, 0).i32(tablePages).op(opI32Sub).
		at(opLocalGet, 0).i32(-1).op(opI32Eq, opSelect)
	operands := func() code { return local(0).at(opLocalGet, 1).at(opLocalGet, 2) }
	fill, copying := code{opMisc, miscMemoryFill, 0}, code{opMisc, miscMemoryCopy, 0, 0}
	helpers := []helper{
		helperChargeBytes:   charge(MaxModuleBytes, bytesShift),
		helperChargeEntries: charge(maxTableEntries, 0),
		helperTableGrown:    {Signature{one, one}, slices.Concat(grown, local(0))},
		helperMemoryGrown:   {Signature{one, one}, slices.Concat(grown, pagesBefore)},
		helperFill:          {Signature{Params: three}, w.inChunks(fill)},
		helperCopy:          {Signature{Params: three}, w.inChunks(copying)},
		helperSmallFill:     {Signature{Params: three}, operands().op(markedBulk(fill, 0)...)},
		helperSmallCopy:     {Signature{Params: three}, operands().op(markedBulk(copying, 0)...)},
	}
	for i, segment := range w.passive {
		if len(segment) > chunk && w.dataCount != nil {
			w.initHelpers[uint32(i)], w.usesData = uint32(len(helpers)), true
			helpers = append(helpers, helper{
				Signature{Params: three}, w.inChunks(code{opMisc, miscMemoryInit}.count(i).op(0)),
			})
		}
	}
	return helpers
}

// inChunks returns a bulk memory instruction as a function that looks at the meter as it goes.
// A range that is out of bounds goes to the instruction whole, which traps before it writes.
func (w *rewriter) inChunks(instruction code) code {
	const to, from, length = 0, 1, 2
	marked := markedBulk(instruction, length+1)
	long := local(length).i32(chunk).op(opI32GtU)
	inBounds := func(start uint32) code {
		return local(start).op(opI64ExtendU).at(opLocalGet, length).op(opI64ExtendU, opI64Add).
			op(opMemorySize, 0).i32(tablePages).op(opI32Sub, opI64ExtendU, opI64Const, 16, opI64Shl, opI64LeU)
	}
	step := func(variable uint32, op byte) code { return local(variable).i32(chunk).op(op).at(opLocalSet, variable) }
	repeat := func(operands, advance code) code {
		body := code{opLoop, void}.op(step(length, opI32Sub)...).op(operands...).i32(chunk).op(marked...).op(advance...)
		return w.check(body.spendConstant(w.fuel, chunk/BytesPerFuel)).op(long...).op(opBrIf, 0, opEnd)
	}
	operands := local(to).at(opLocalGet, from)
	ends := local(to).at(opLocalGet, length).op(opI32Add).at(opLocalGet, from).at(opLocalGet, length).op(opI32Add)

	c := code{}.op(long...).op(opIf, void).op(inBounds(to)...)
	switch instruction[1] {
	case miscMemoryCopy:
		c = c.op(inBounds(from)...).op(opI32And, opIf, void).
			op(operands...).op(opI32GtU, opIf, void).op(repeat(ends, nil)...).
			op(opElse).op(repeat(operands, step(to, opI32Add).op(step(from, opI32Add)...))...).op(opEnd)
	case miscMemoryInit:
		// The last chunk goes first, and traps if the segment is too short. Its offset must not wrap.
		noWrap := local(from).at(opLocalGet, length).op(opI32Or).i32(2 * MaxModuleBytes).op(opI32LtU)
		c = c.op(noWrap...).op(opI32And, opIf, void).op(repeat(ends, nil)...)
	default:
		c = c.op(opIf, void).op(repeat(operands, step(to, opI32Add))...)
	}
	c = c.op(opEnd, opEnd).op(operands...).at(opLocalGet, length).op(marked...)
	return w.check(c.spend(w.fuel, local(length).i32(bytesShift).op(opI32ShrU)...))
}
