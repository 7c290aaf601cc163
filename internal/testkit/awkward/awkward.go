// Package awkward generates small, valid hooks that are hard to compile, meter or contain.
package awkward

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// Feature is something that a module can have many of.
type Feature string

// The features. Those from Locals on are counted in each function.
const (
	Globals   Feature = "globals"
	Functions Feature = "functions"
	Types     Feature = "types"
	Exports   Feature = "exports"
	// Results is the number of values that each of Calls returns.
	Results Feature = "results"
	// Data and Elements are segments.
	Data     Feature = "data"
	Elements Feature = "elements"

	// Locals and Operands are live across all of the function.
	Locals   Feature = "locals"
	Operands Feature = "operands"
	Loads    Feature = "loads"
	Calls    Feature = "calls"
	// Blocks follow each other. Cases are nested, with one branch table to all of them.
	Blocks      Feature = "blocks"
	Cases       Feature = "cases"
	Targets     Feature = "targets"
	Loops       Feature = "loops"
	NestedLoops Feature = "nested loops"
)

// most is how many of each feature [Generate] uses at most: about what the sandbox admits.
var most = map[Feature]int{
	Globals: 10_000, Functions: 100_000, Types: 9_990, Exports: 20_000, Results: 128, Data: 100_000, Elements: 100_000,
	Locals: 49_000, Operands: 50_000, Loads: 200_000, Calls: 100_000, Blocks: 6_000, Cases: 19_000, Targets: 99_000,
	Loops: 2_800, NestedLoops: 2_800,
}

// Ending is what a module does with an event, after it has run its awkward code once.
type Ending string

// The endings.
const (
	Returns  Ending = "returns"
	Spins    Ending = "spins"
	Recurses Ending = "recurses"
	Traps    Ending = "traps"
)

// Shape describes a module.
type Shape struct {
	Counts map[Feature]int
	Ending Ending
	// Vectors makes locals, operands and results v128 and not i64.
	Vectors bool
}

func (s Shape) String() string {
	var parts []string
	for _, feature := range slices.Sorted(maps.Keys(s.Counts)) {
		parts = append(parts, fmt.Sprint(s.Counts[feature], " ", feature))
	}
	return fmt.Sprintf("%s, vectors %t, %s", strings.Join(parts, " x "), s.Vectors, s.Ending)
}

// maxBytes keeps a generated module small, since the harm that a small one does is the point.
const maxBytes = 2 << 20

// Generate returns a shape with many of two features. Consecutive seeds go through all pairs,
// and in every second round there is a third feature.
func Generate(seed uint64) Shape {
	features := slices.Sorted(maps.Keys(most))
	var pairs [][2]Feature
	for i, first := range features {
		for _, second := range features[i+1:] {
			pairs = append(pairs, [2]Feature{first, second})
		}
	}
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	random := rand.New(rand.NewPCG(seed, 1))
	s := Shape{
		Counts:  map[Feature]int{Calls: 1, Results: 1},
		Ending:  []Ending{Returns, Spins, Spins, Recurses, Traps}[random.IntN(5)],
		Vectors: random.IntN(2) == 0,
	}
	chosen := pairs[seed%uint64(len(pairs))][:]
	if seed/uint64(len(pairs))%2 == 1 {
		chosen = append(chosen, features[random.IntN(len(features))])
	}
	for _, feature := range chosen {
		// From a hundredth of the most to all of it, evenly on a logarithmic scale.
		s.Counts[feature] = 1 + int(float64(most[feature]-1)*math.Pow(100, -random.Float64()))
	}
	for s.Counts[Functions] > 1 && s.Counts[Functions]*len(s.body()) > maxBytes {
		s.Counts[Functions] /= 2
	}
	return s
}

const (
	i32, i64, v128, funcRef, void = 0x7f, 0x7e, 0x7b, 0x70, 0x40

	opUnreachable, opBlock, opLoop, opEnd        = 0x00, 0x02, 0x03, 0x0b
	opBr, opBrIf, opBrTable, opCall, opDrop      = 0x0c, 0x0d, 0x0e, 0x10, 0x1a
	opLocalGet, opLocalSet                       = 0x20, 0x21
	opGlobalGet, opGlobalSet, opI32Const         = 0x23, 0x24, 0x41
	opI32Load, opI64Load                         = 0x28, 0x29
	opI64Store, opI64Xor, opVector               = 0x37, 0x85, 0xfd
	vectorLoad, vectorStore, vectorXor      byte = 0x00, 0x0b, 0x51
)

// The functions and types that every module starts with. The awkward functions follow.
const (
	makeResults = iota
	takeResults
	entry
	firstAwkward
)

const memoryPages = 512

func number(n int) []byte { return binary.AppendUvarint(nil, uint64(n)) }

func at(op byte, index int) []byte { return append([]byte{op}, number(index)...) }

func sized(parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	return append(number(len(content)), content...)
}

func each(n int, part func(i int) []byte) (all []byte) {
	for i := range n {
		all = append(all, part(i)...)
	}
	return all
}

// constant is an i32.const of a number that is not negative.
func constant(n int) []byte {
	encoded := at(opI32Const, n)
	if last := len(encoded) - 1; encoded[last]&0x40 != 0 {
		encoded = append(encoded[:last], encoded[last]|0x80, 0)
	}
	return encoded
}

// zero is the awkward functions' parameter, which the compiler cannot know to be zero.
var zero = []byte{opLocalGet, 0}

// values returns the type of the shape's values, and the instructions for them.
func (s Shape) values() (valueType byte, load, store, xor []byte) {
	if s.Vectors {
		return v128, []byte{opVector, vectorLoad, 0}, []byte{opVector, vectorStore, 0}, []byte{opVector, vectorXor}
	}
	return i64, []byte{opI64Load, 0}, []byte{opI64Store, 0}, []byte{opI64Xor}
}

// body is an awkward function, which takes zero.
func (s Shape) body() []byte {
	n := s.Counts
	valueType, load, store, xor := s.values()
	fetch := func(i int) []byte { return slices.Concat(zero, load, number(16*i)) }
	never := slices.Concat(zero, []byte{opBrIf, 0, opEnd})
	work := slices.Concat(
		each(n[Globals], func(i int) []byte { return slices.Concat(at(opGlobalGet, i), at(opGlobalSet, i)) }),
		// Each load is from another page, and depends on the one before.
		zero, each(n[Loads], func(i int) []byte {
			return append([]byte{opI32Load, 0}, number(1<<20+i*4160%(30<<20))...)
		}), []byte{opDrop},
		bytes.Repeat(slices.Concat([]byte{opBlock, void}, never), n[Blocks]),
		bytes.Repeat(slices.Concat([]byte{opLoop, void}, never), n[Loops]),
		bytes.Repeat([]byte{opLoop, void}, n[NestedLoops]), bytes.Repeat(never, n[NestedLoops]),
		[]byte{opBlock, void}, zero, at(opBrTable, n[Targets]), make([]byte, n[Targets]+1), []byte{opEnd},
		bytes.Repeat([]byte{opBlock, void}, n[Cases]+1), zero, at(opBrTable, n[Cases]), each(n[Cases]+1, number),
		bytes.Repeat([]byte{opEnd}, n[Cases]+1),
	)
	ending := map[Ending][]byte{
		Recurses: slices.Concat(zero, at(opCall, firstAwkward)), Traps: {opUnreachable},
	}[s.Ending]
	work = slices.Concat(bytes.Repeat(at(opCall, makeResults), n[Calls]), work, ending,
		bytes.Repeat(at(opCall, takeResults), n[Calls]))
	if s.Ending == Spins {
		// The branch is never taken, but keeps the values alive.
		work = slices.Concat([]byte{opBlock, void, opLoop, void}, work, zero, []byte{opBrIf, 1, opBr, 0, opEnd, opEnd})
	}
	return sized(
		[]byte{1}, number(n[Locals]), []byte{valueType},
		each(n[Locals], func(i int) []byte { return append(fetch(i), at(opLocalSet, i+1)...) }),
		zero, each(n[Operands]+1, fetch), work, bytes.Repeat(xor, n[Operands]),
		each(n[Locals], func(i int) []byte { return append(at(opLocalGet, i+1), xor...) }),
		store, number(2<<20), []byte{opEnd},
	)
}

// Wasm returns the module, a native hook that passes if it returns.
func (s Shape) Wasm() []byte {
	n, functions := s.Counts, max(s.Counts[Functions], 1)
	valueType, load, _, _ := s.values()
	results := sized(bytes.Repeat([]byte{valueType}, n[Results]))
	section := func(id byte, count int, items ...[]byte) []byte {
		return append([]byte{id}, sized(number(count), slices.Concat(items...))...)
	}
	distinctType := func(i int) []byte {
		width := min(128, max(45_000/n[Types], 5))
		values := sized(each(width, func(digit int) []byte { return []byte{i32 - byte(i>>(2*(digit%8))&3)} }))
		return slices.Concat([]byte{0x60}, values, values)
	}
	callAll := each(functions, func(i int) []byte { return slices.Concat(constant(0), at(opCall, firstAwkward+i)) })
	return slices.Concat(
		[]byte("\x00asm\x01\x00\x00\x00"),
		section(1, 3+n[Types], []byte{0x60, 0}, results, []byte{0x60}, results, []byte{0, 0x60, 1, i32, 0},
			each(n[Types], distinctType)),
		section(3, firstAwkward+functions, []byte{makeResults, takeResults}, bytes.Repeat([]byte{entry}, 1+functions)),
		section(4, 1, []byte{funcRef, 0}, number(n[Elements])),
		section(5, 1, []byte{0}, number(memoryPages)),
		section(6, n[Globals], bytes.Repeat([]byte{i32, 1, opI32Const, 0, opEnd}, n[Globals])),
		section(7, 2+n[Exports], sized([]byte("memory")), []byte{2, 0}, sized([]byte("wasmhooks_v1")), at(0, entry),
			each(n[Exports], func(i int) []byte {
				return append(sized(fmt.Append(nil, i)), at(0, firstAwkward+i%functions)...)
			})),
		section(9, n[Elements], each(n[Elements], func(i int) []byte {
			return slices.Concat([]byte{0}, constant(i), []byte{opEnd, 1}, number(firstAwkward+i%functions))
		})),
		section(10, firstAwkward+functions,
			sized([]byte{0}, bytes.Repeat(slices.Concat(constant(0), load, []byte{0}), n[Results]), []byte{opEnd}),
			sized([]byte{0, opEnd}), sized([]byte{0}, callAll, []byte{opEnd}), bytes.Repeat(s.body(), functions)),
		section(11, n[Data], each(n[Data], func(i int) []byte {
			return slices.Concat([]byte{0}, constant(i*(memoryPages<<16/n[Data])), []byte{opEnd, 1, 0})
		})),
	)
}
