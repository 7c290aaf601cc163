package extism

import (
	"cmp"
	"context"
	"math"
	"slices"

	sdk "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
)

const (
	// maxBlocks bounds the blocks of one call. Freed ones are used again.
	maxBlocks = 1 << 16
	// Blocks are cut from pieces of at least this size, since the kernel's allocator walks
	// through all that it has handed out.
	leastPiece = 16 << 10
)

// block is part of the kernel's memory. The list of them is kept out of the plug-in's reach.
type block struct {
	offset, room, length uint64
	free                 bool
}

// kernel is one instance of the SDK's kernel, and the state of the call that is using it.
type kernel struct {
	plugin *sdk.Plugin
	view   api.Memory
	alloc  api.Function
	stack  [1]uint64
	callState
}

type callState struct {
	*sandbox.Invocation
	memory []byte
	// blocks are in order of offset. freed holds indices into it.
	blocks []block
	freed  []int
	latest int
	// spare is the rest of the last piece, and taken the size of all pieces.
	spare block
	taken uint64

	input, output block
	hasOutput     bool
	problem       string
	surroundings
}

func newKernel(plugin *sdk.Plugin, module api.Module) *kernel {
	return &kernel{plugin: plugin, view: plugin.Memory(), alloc: module.ExportedFunction("alloc")}
}

func (k *kernel) Memory() api.Memory              { return k.view }
func (k *kernel) Close(ctx context.Context) error { return k.plugin.Close(ctx) }

func (k *kernel) Begin(c *sandbox.Invocation, input []byte, saved any) {
	k.Invocation = c
	k.memory, _ = k.view.Read(0, k.view.Size())
	if saved == nil {
		k.learnSettings()
	} else {
		k.settings = saved.(*settings)
	}
	k.input = block{offset: k.mustPut(input), length: uint64(len(input))}
}

func (k *kernel) Finish() string {
	if k.hasOutput {
		k.Answer(k.at(k.output.offset, k.output.length))
	}
	return k.problem
}

func (k *kernel) Reset() (written int) {
	// The kernel hands out its memory in order, and keeps its records before each piece.
	written = int(min(max(k.spare.offset+k.spare.room, leastPiece), uint64(k.view.Size())))
	const keptBlocks = 256
	if cap(k.blocks) > keptBlocks {
		k.blocks, k.freed = nil, nil
	}
	k.callState = callState{blocks: k.blocks[:0], freed: k.freed[:0]}
	return written
}

// allocate returns the offset of a new block, or 0 if length is 0 or there is no room.
func (k *kernel) allocate(length uint64) uint64 {
	if length == 0 {
		return 0
	}
	k.Charge(16 * len(k.freed))
	for i, at := range slices.Backward(k.freed) {
		if b := &k.blocks[at]; b.room >= length {
			k.freed = slices.Delete(k.freed, i, i+1)
			b.length, b.free = length, false
			return b.offset
		}
	}
	if len(k.blocks) == maxBlocks {
		k.Fail(abi.FailMemory, "holds more than %d blocks of Extism memory", maxBlocks)
	}
	if length > math.MaxInt32 {
		k.Fail(abi.FailMemory, "asked for a block of %d bytes of Extism memory", length)
	}
	// Plug-ins move whole words.
	room := (length + 7) &^ 7
	if room > k.spare.room {
		piece := max(room, leastPiece, min(k.taken/8, 1<<20))
		k.stack[0] = piece
		if err := k.alloc.CallWithStack(k.Invocation, k.stack[:]); err != nil || k.stack[0] == 0 {
			return 0
		}
		k.spare = block{offset: k.stack[0], room: piece}
		k.taken += piece
		k.memory, _ = k.view.Read(0, k.view.Size())
	}
	b := block{offset: k.spare.offset, room: room, length: length}
	k.blocks = append(k.blocks, b)
	k.spare = block{offset: b.offset + room, room: k.spare.room - room}
	return b.offset
}

// containing returns the index of the block that offset lies in, or -1.
func (k *kernel) containing(offset uint64) int {
	holds := func(i int) bool { return i >= 0 && i < len(k.blocks) && offset-k.blocks[i].offset < k.blocks[i].room }
	if holds(k.latest) {
		return k.latest
	}
	i, exact := slices.BinarySearchFunc(k.blocks, offset, func(b block, offset uint64) int {
		return cmp.Compare(b.offset, offset)
	})
	if !exact {
		i--
	}
	if !holds(i) {
		return -1
	}
	k.latest = i
	return i
}

// live returns the index of the block in use that starts at offset, or -1.
func (k *kernel) live(offset uint64) int {
	if i := k.containing(offset); i >= 0 && k.blocks[i].offset == offset && !k.blocks[i].free {
		return i
	}
	return -1
}

func (k *kernel) length(offset uint64) uint64 {
	if i := k.live(offset); i >= 0 {
		return k.blocks[i].length
	}
	return 0
}

func (k *kernel) free(offset uint64) {
	if i := k.live(offset); i >= 0 {
		k.blocks[i].free = true
		k.freed = append(k.freed, i)
	}
}

// at returns bytes to read. The kernel's memory holds nothing but this call's data.
func (k *kernel) at(offset, n uint64) []byte {
	if size := uint64(len(k.memory)); offset > size || n > size-offset {
		k.Fail(abi.FailTrap, "read %d bytes at %d, outside its Extism memory", n, offset)
	}
	return k.memory[offset : offset+n]
}

// writable returns bytes inside one block, so that the kernel's own records stay intact.
func (k *kernel) writable(offset, n uint64) []byte {
	if i := k.containing(offset); i < 0 || offset+n > k.blocks[i].offset+k.blocks[i].room {
		k.Fail(abi.FailTrap, "wrote %d bytes at %d, outside its blocks of Extism memory", n, offset)
	}
	return k.at(offset, n)
}

// text returns a copy of a block.
func (k *kernel) text(offset uint64) string {
	content := k.at(offset, k.length(offset))
	k.CheckSize("a host call", len(content))
	k.Charge(len(content))
	return string(content)
}

// consume is text for a block that the plug-in hands over.
func (k *kernel) consume(offset uint64) string {
	defer k.free(offset)
	return k.text(offset)
}

// mustPut returns the offset of a new block that holds content, or 0 if that is empty.
func (k *kernel) mustPut(content []byte) uint64 {
	offset := k.allocate(uint64(len(content)))
	if offset == 0 && len(content) > 0 {
		k.Fail(abi.FailMemory, "ran out of memory: there is no room for %d more bytes", len(content))
	}
	k.Move(k.at(offset, uint64(len(content))), content)
	return offset
}
