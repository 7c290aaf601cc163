// Package sandbox runs WebAssembly guests under limits, from a clean state on every call.
//
// # Fuel and time
//
// Package meter rewrites a module so that it counts its fuel and its stack depth. The code checks both where a
// function starts and ends, at the head of each loop, every two thousand instructions in between, and every 256 KiB
// of a bulk instruction.
//
// Fuel only estimates time, so two things end a guest's time slice: its fuel, about every 100 µs, and package alarm's
// clock, every millisecond. The host then checks the deadline and the context, and lets Go's scheduler, its collector
// and other tenants in. Outside Linux, and under the race detector, the clock is a goroutine, so only fuel ends a
// slice while guests hold every processor. The clock starts with the first module, which must not be loaded inside a
// testing/synctest bubble.
//
// # Stack
//
// The estimate of the depth gives the same verdict on every machine, but real frames can be far larger. So compiled
// code also runs on a stack of a fixed 8 MiB. The interpreter's stack is measured after each time slice.
//
// # Clean state
//
// A module is initialised once, warmed up if it is set to be, and its memory and globals become a snapshot. After
// every call both are put back. The rewritten code marks each KiB that it writes in a table below the guest's address
// 0, which the guest cannot reach, and the host marks what it writes for the guest. An instance is thrown away instead
// if the guest changed a table, a segment, or a global that holds a reference or a vector.
//
// An instance that passes to another tenant or project does not rely on the marks. Every byte of its memory is
// compared with the snapshot, and the rest of its address space and its stack go back to the system. An owner who has
// paid for that 16 times gets an instance of its own while the budget has room. A module that could change a table, a
// segment or such a global never has its instances change owner.
//
// # WASI
//
// Guests get the real time, a monotonic clock and real randomness. poll_oneoff sleeps within the timeout, on at most
// 128 subscriptions. fd_read on 0 gives a command its event. fd_write on 1 and 2 takes at most 1,024 buffers, and the
// first and last 32 KiB of each stream are kept. Closing or syncing those three succeeds and changes nothing.
//
// # Warm-up
//
// Made-up events have a fixed date, and together get 1,000,000,000 fuel and the longer of the hook's timeout and 5 s.
// The last of them have empty values, which clears a global that the guest decodes into. A second set, from another
// made-up user on another date, checks that the warm guest answers as the cold one does. A snapshot just short of a
// garbage collection would collect in every call, so the cheapest of up to four is kept.
//
// # Sharing and the budget
//
// Hooks with the same module share its code and instances, and their snapshots share equal pages. Modules that differ
// only in data and manifest share machine code. An idle instance keeps at most 8 MiB of what a call grew. A running
// call can always have 16 MiB, and what calls hold beyond that may fill half of the budget. After that a call is
// refused more, unless it is the only large one.
//
// # Disk cache
//
// The cache holds machine code, the initial memory and the module without its function bodies, so a warm start
// validates no code. It also holds the snapshots of standard hooks that have no config, which could hold a secret.
// Such a snapshot fixes the seed of Go's maps until its entry goes. On Linux, code of a MiB or more runs straight from
// its file for the first second, under a lease that makes any writer wait, and from a private copy after that.
package sandbox
