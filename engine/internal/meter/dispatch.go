package meter

// dispatch describes a loop that opens some blocks and at once switches on a local:
//
//	loop block block block (local.get $next) br_table ...
//
// Go's compiler makes every function one such loop, and every jump in it "set $next to a
// constant, branch to the loop". Most of those jumps go forward, to a block that is still open.
// Sent straight there they need neither the switch nor a look at the meter.
type dispatch struct {
	local uint32
	// targets holds, for each value of the local, the block that it leaves, counted from the
	// loop: 1 is the outermost. The last is the default.
	targets []int
}

// findDispatch looks ahead from just inside a loop.
func (f *function) findDispatch() *dispatch {
	r, blocks := f.reader, 0
	for r.left() > 2 && r.peek() == opBlock && r.data[r.pos+1] == void {
		r.pos += 2
		blocks++
	}
	if blocks == 0 || r.byte() != opLocalGet {
		return nil
	}
	d := &dispatch{local: r.u32()}
	if r.byte() != opBrTable {
		return nil
	}
	d.targets = make([]int, r.count(maxBodyBytes, "branch targets")+1)
	for i := range d.targets {
		d.targets[i] = blocks - int(min(r.u32(), uint32(blocks)))
	}
	return d
}

// shortcut returns the label that a br to depth would come to through a dispatch, or depth.
func (f *function) shortcut(depth uint32) uint32 {
	loop, set, constant := f.label(depth), f.recent[0], f.recent[1]
	d := loop.dispatch
	if d == nil || set != (instruction{opLocalSet, d.local}) || constant.op != opI32Const {
		return depth
	}
	inside := d.targets[min(constant.immediate, uint32(len(d.targets)-1))]
	if inside == 0 || inside > int(depth) || f.label(depth-uint32(inside)).id != loop.id+inside {
		return depth
	}
	return depth - uint32(inside)
}
