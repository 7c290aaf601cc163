package meter

// MaxModuleBytes is the size of the largest module.
const MaxModuleBytes = 64 << 20

// The limits on a module's shape. docs/reference/sandbox.md points here.
const (
	maxTypes  = 10_000
	maxParams = 128
	// The runtime compiles an entry for every type, each time that it loads a module.
	maxTypeValues   = 100_000
	maxImports      = 1_000
	maxFunctions    = 200_000
	maxGlobals      = 10_000
	maxExports      = 100_000
	maxTables       = 32
	maxTableEntries = 1 << 19
	maxSegments     = 200_000
	// Each scattered byte of data costs the host a page.
	maxDataPages = 32 << 10
	maxName      = 4 << 10
	maxLocals    = 50_000
	maxBodyBytes = 4 << 20
	maxNesting   = 20_000
	maxPages     = 1 << 16
	// The runtime compares every function with every export when it first reports a trap.
	maxFunctionsTimesExports = 20_000_000
)

func within(n int64, limit int, what string) {
	if n > int64(limit) {
		refuse("the module has %d %s, and the limit is %d; make it smaller", n, what, limit)
	}
}

// The compiler slows down with the square of a function's basic blocks and branch targets, and it
// reloads every mutable global after every call. These limits refuse the plainest cases at once,
// and name the function. They do not bound the compiler: package compiler does.
const (
	maxBlocks            = 20_000
	maxTargets           = 100_000
	maxCallsTimesGlobals = 4_000_000
)

// shape counts those things in one function. calls includes the ones that the rewriter adds.
type shape struct{ blocks, targets, calls int64 }

func (s shape) check(function uint32, mutableGlobals int) {
	if s.blocks > maxBlocks || s.targets > maxTargets || s.calls*int64(mutableGlobals) > maxCallsTimesGlobals {
		refuse("function %d would take too long to compile (%d blocks, %d branch targets, %d calls and loops, "+
			"%d mutable globals); "+
			"split it, or build with optimisation", function, s.blocks, s.targets, s.calls, mutableGlobals)
	}
}
