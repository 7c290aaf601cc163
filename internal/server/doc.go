// Package server runs the engine over HTTP for tenants who do not trust each other.
//
// # Memory
//
// The server reads its cgroup's limit at the start, leaves a tenth to the kernel, and divides the rest between its
// budget and the compilers. A tenth of the budget, and at least 80 MiB, is for the program and the log on its way to
// the database. The rest holds compiled code, snapshots, instances and three pools of up to a fifth each: bodies,
// enforcing hooks and observers.
//
// When a pool is full, work waits, and the tenant that has held the least of late goes next. A quarter of each pool is
// kept for tenants that hold up to 16 MiB. A tenant that has held over four times as much as one that waits loses its
// youngest requests, which get 503. If all that hold a pool wait for more, the youngest is ended.
//
// # Connections
//
// Of the limit on descriptors, 96 are for the database, the cache and compilers, an eighth for deliveries, and an
// eighth for connections that hooks keep. Clients get half of the rest, and at most one for each 256 KiB of the budget.
// A tenant keeps up to 256 connections between requests, or four times its concurrency, and at most a quarter of all.
// When all are open, a new one replaces the longest idle of whoever has the most.
//
// # Processors
//
// The tenant that has had the least time gets the next time slice. While several tenants are active, busy ones are
// kept off one processor, which stays free for short calls and the network. Reading a request cannot wait for a slice,
// so each tenant's requests are spaced out by what they cost: 100 µs an event, 20 ms for each megabyte of body, and
// 100 ms for each megabyte of state or of a large record. A request that would wait over 10 s gets 429.
//
// # Replicas
//
// Each replica looks for changes ten times a second. One whose last look is over 750 ms old looks again before it
// judges, and answers 503 if it cannot. A revocation waits that long before it returns, so it then holds everywhere.
package server
