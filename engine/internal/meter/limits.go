package meter

// MaxModuleBytes is the size of the largest module.
const MaxModuleBytes = 64 << 20

// The limits on a module's shape. docs/sandbox.md lists them.
const (
	maxTypes        = 10_000
	maxParams       = 128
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
