package meter

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

// refusal carries an error from deep in the parser to [catch].
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r.error
	default:
		panic(r)
	}
}

// reader decodes data[pos:]. data always starts where the module does, so pos is a file offset.
type reader struct {
	data []byte
	pos  int
}

func (r *reader) malformed(format string, args ...any) {
	refuse("the module is malformed at byte %d: %s; build it again", r.pos, fmt.Sprintf(format, args...))
}

func (r *reader) unsupported(feature string) {
	refuse("the module uses %s at byte %d, which the sandbox does not run; build it for WebAssembly 2.0",
		feature, r.pos)
}

func (r *reader) left() int { return len(r.data) - r.pos }

func (r *reader) peek() byte {
	if r.pos >= len(r.data) {
		r.malformed("it ends too soon")
	}
	return r.data[r.pos]
}

func (r *reader) byte() byte {
	b := r.peek()
	r.pos++
	return b
}

func (r *reader) bytes(n uint32) []byte {
	if int64(n) > int64(r.left()) {
		r.malformed("it ends too soon")
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

// sized returns a reader for the length-prefixed part that comes next, and skips that part.
func (r *reader) sized() reader {
	n := len(r.bytes(r.u32()))
	return reader{data: r.data[:r.pos], pos: r.pos - n}
}

func (r *reader) u32() uint32 {
	var v uint32
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if shift == 28 && b > 0x0f {
			r.malformed("a number is too large")
		}
		v |= uint32(b&0x7f) << shift
		if b < 0x80 {
			return v
		}
	}
}

// signed reads a signed LEB128 number of the given width.
func (r *reader) signed(bits int) int64 {
	var v int64
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if used := bits - shift; used <= 7 {
			if rest := b >> (used - 1); rest != 0 && rest != 0x7f>>(used-1) {
				r.malformed("a number is too large")
			}
		}
		v |= int64(b&0x7f) << shift
		if b < 0x80 {
			if b&0x40 != 0 && shift+7 < 64 {
				v |= -1 << (shift + 7)
			}
			return v
		}
	}
}

// index reads an index into a space of n things. Checking it against the original's size keeps
// it from naming something that the rewriter adds.
func (r *reader) index(n int, what string) uint32 {
	i := r.u32()
	if int64(i) >= int64(n) {
		r.malformed("%s %d does not exist", what, i)
	}
	return i
}

// count reads the length of a vector, each of whose items takes at least a byte.
func (r *reader) count(limit int, what string) int {
	n := r.u32()
	if int64(n) > int64(r.left()) {
		r.malformed("%d %s do not fit in their section", n, what)
	}
	within(int64(n), limit, what)
	return int(n)
}

func (r *reader) name() string {
	b := r.bytes(r.u32())
	within(int64(len(b)), maxName, "bytes in one name")
	if !utf8.Valid(b) {
		r.malformed("a name is not UTF-8")
	}
	return string(b)
}

func (r *reader) valueType() byte {
	switch t := r.peek(); t {
	case I32, I64, f32, f64, v128:
		return r.byte()
	}
	return r.refType()
}

func (r *reader) refType() byte {
	t := r.byte()
	if t != funcRef && t != externRef {
		r.unsupported(fmt.Sprintf("the type %#x", t))
	}
	return t
}

// code is WebAssembly being written. Every number is written in its shortest form, so that the
// runtime cannot see other instruction boundaries than the rewriter did.
type code []byte

func (c code) op(ops ...byte) code       { return append(c, ops...) }
func (c code) u32(v uint32) code         { return binary.AppendUvarint(c, uint64(v)) }
func (c code) count(n int) code          { return c.u32(uint32(n)) }
func (c code) sized(b []byte) code       { return append(c.count(len(b)), b...) }
func (c code) name(s string) code        { return append(c.count(len(s)), s...) }
func (c code) at(op byte, i uint32) code { return c.op(op).u32(i) }
func (c code) i32(v int) code            { return c.op(opI32Const).signed(int64(v)) }

func (c code) signed(v int64) code {
	for v < -64 || v > 63 {
		c = append(c, byte(v)|0x80)
		v >>= 7
	}
	return append(c, byte(v)&0x7f)
}
