package meter

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
)

func TestAnIndexCannotComeToNameWhatIsAdded(t *testing.T) {
	for want, body := range map[string]code{
		"global 1 does not exist":          code{}.i32(1<<30).at(opGlobalSet, 1),
		"function 1 does not exist":        {opCall, 1},
		"function 2 does not exist":        {opRefFunc, 2, opDrop},
		"type 2 does not exist":            code{}.i32(0).op(opCallIndirect, 2, 0),
		"type 3 does not exist":            {opBlock, 3, opEnd},
		"label 1 does not exist":           code{}.i32(0).op(opCall, 0, opBr, 1),
		"label 2 does not exist":           code{opBlock, void}.i32(0).op(opBrTable, 1, 0, 2, opEnd),
		"local 1 does not exist":           {opLocalGet, 1, opDrop},
		"table 1 does not exist":           {opMisc, miscTableSize, 1, opDrop},
		"data segment 2 does not exist":    {opMisc, miscDataDrop, 2},
		"element segment 1 does not exist": {opMisc, miscElemDrop, 1},
		"goes on after its end":            code{}.i32(0).op(opEnd, opLoop, void, opBr, 0),
	} {
		_, _, err := rewrite(single(0, 1, body.i32(0)))
		require.ErrorContains(t, err, want)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	module := func(id byte, n int, items code) []byte { return code(header).section(id, n, items) }
	importing := func(from string, kind ...byte) []byte {
		return code(module(sectionType, 1, code{0x60, 0, 0})).section(sectionImport, 1, code{}.name(from).name("x").op(kind...))
	}
	for want, wasm := range map[string][]byte{
		"not a WebAssembly module":      []byte("#!/bin/sh\n"),
		"component":                     []byte("\x00asm\x0d\x00\x01\x00"),
		"ends too soon":                 generate(1)[:200],
		"limit is 67108864":             make([]byte, MaxModuleBytes+1),
		"do not fit in their":           module(sectionFunction, 1<<30, nil),
		"repeated or out of order":      code(module(sectionTable, 0, nil)).section(sectionType, 0, nil),
		"tail calls":                    single(0, 0, code{0x12, 0}),
		"exception handling":            single(0, 0, code{0x1f, void, 0, opEnd}),
		"threads":                       single(0, 0, code{0xfe, 3, 0}),
		"relaxed":                       single(0, 0, code{opVector}.u32(0x100)),
		"shared or 64-bit memory":       module(sectionMemory, 1, code{3, 1, 1}),
		"uses extended constants":       module(sectionGlobal, 1, code{I32, 0}.i32(1).i32(2).op(opI32Add, opEnd)),
		"extended constants at byte 14": module(sectionGlobal, 1, code{I32, 0}.at(opGlobalGet, 0).op(opEnd)),
		"not one constant":              module(sectionGlobal, 1, code{I64, 0}.i32(1).op(opEnd)),
		"more than one memory":          module(sectionMemory, 2, code{0, 1, 0, 1}),
		"130000000 table entries":       module(sectionTable, 1, code{funcRef, 0}.u32(130_000_000)),
		"separate places with data": code(module(sectionMemory, 1, code{0}.u32(maxPages))).section(sectionData, 40_000,
			times(40_000, func(i int) code { return code{0}.i32(i << 13).op(opEnd).name("x") })),
		"larger than its memory": code(module(sectionMemory, 1, code{0, 1})).section(sectionData, 2,
			repeated(2, code{0}.i32(0).op(opEnd).sized(make([]byte, PageSize)))),
		"which is not a function": importing("env", externMemory, 0, 1),
		"keeps for itself":        importing(ImportModule, externFunction, 0),
		"locals in one function":  single(200_000_000, 0, nil),
		"nested blocks":           single(0, 0, repeated(maxNesting, code{opBlock, void})),
		"bytes in one function":   single(0, 0, make(code, maxBodyBytes)),
		"1000 parameters":         module(sectionType, 1, code{0x60}.sized(repeated(1000, code{I32})).op(0)),
	} {
		_, _, err := rewrite(wasm)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
	}
}

// Each of these is small, and takes wazero's compiler seconds or gigabytes at the given size.
func TestThePlainestShapesThatStallTheCompilerAreRefused(t *testing.T) {
	emptyIf, again := local(0).op(opIf, void, opEnd), local(0).op(opBrIf, 0, opEnd)
	for name, c := range map[string]struct {
		size int
		make func(n int) []byte
	}{
		"blocks in a row": {20_000, func(n int) []byte { return single(0, 0, repeated(n, emptyIf)) }},
		"branch targets": {200_000, func(n int) []byte {
			return single(0, 0, code{opBlock, void}.at(opLocalGet, 0).op(opBrTable).count(n).op(make([]byte, n+1)...).op(opEnd))
		}},
		"globals times calls": {4_000, func(n int) []byte { return single(0, n, repeated(n, local(0).op(opCall, 0, opDrop))) }},
		"globals times loops": {4_000, func(n int) []byte { return single(0, n, repeated(n/2, code{opLoop, void}.op(again...))) }},
	} {
		_, _, err := rewrite(c.make(c.size))
		require.ErrorContains(t, err, "too long to compile", name)
		_, _, err = rewrite(c.make(c.size / 10))
		require.NoError(t, err, name)
	}
}

// FuzzRewrite checks that no input makes the rewriter panic, that it turns no invalid module into
// a valid one nor the reverse, and that whatever it accepts stops when its fuel runs out.
func FuzzRewrite(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(generate(seed))
	}
	f.Add(single(1, 1, code{opLoop, void, opBr, 0, opEnd}.i32(0)))
	f.Add(single(1, 1, code{opVector, vectorConst}.op(make([]byte, 16)...).op(opVector, 27, 1)))
	f.Fuzz(func(t *testing.T, wasm []byte) {
		parsed, rewritten, err := rewrite(wasm)
		if err != nil || parsed.MinPages > 64 {
			return
		}
		h := newTestHost(t, wazero.NewRuntimeConfigInterpreter(), 1000)
		h.limit = 50_000
		defer func() { _ = h.Close(t.Context()) }()
		_, after := h.CompileModule(t.Context(), rewritten.Wasm)
		if len(parsed.customs) == 0 {
			_, before := h.CompileModule(t.Context(), wasm)
			require.Equal(t, before == nil, after == nil, "before: %v\nafter: %v", before, after)
		}
		if m, err := h.instantiate(wasm, ""); err == nil && m.ExportedFunction("run") != nil {
			_, _, _ = h.call(m, "run", 1)
		}
	})
}
