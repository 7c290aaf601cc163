package sandbox

// FirstSlice is the fuel that a call gets before the meter first stops it.
const FirstSlice = firstSlice

// SpoilIdle writes to p's idle instances, as a fault in putting them back would have.
func (p *Program) SpoilIdle(offset int) {
	p.module.mu.Lock()
	defer p.module.mu.Unlock()
	for _, in := range p.module.idle {
		in.memory.Bytes()[offset] = 0xff
	}
}

// IdleStackBytes is what p's idle instances hold of their stacks, beyond what each keeps.
func (p *Program) IdleStackBytes() (bytes int64) {
	p.module.mu.Lock()
	defer p.module.mu.Unlock()
	for _, in := range p.module.idle {
		bytes += in.frames.footprint()
	}
	return bytes
}
