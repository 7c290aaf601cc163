package meter

// shape counts what makes a function dear to compile.
type shape struct {
	instructions, accesses, blocks, edges, calls, values int64
	loops                                                int64
}

func (s *shape) edge(values int) { s.edges++; s.values += int64(values) }
func (s *shape) call(values int) { s.calls++; s.values += int64(values) }
func (s *shape) bulk()           { s.blocks += 3; s.calls++ }

func (s *shape) block(op byte, values, _ int) {
	s.blocks++
	s.values += int64(values)
	if op == opLoop {
		s.loops++
	}
}

const maxFunctionEffort = 100_000_000

// weigh refuses a function that would stall the compiler.
func (f *function) weigh(index uint32) {
	s := f.shape
	effort := s.instructions + s.values + (s.blocks+s.edges)*int64(f.locals) + s.calls*int64(f.mutables)
	if effort > maxFunctionEffort {
		refuse("function %d is too intricate to compile; split it", index)
	}
	f.effort += effort
}
