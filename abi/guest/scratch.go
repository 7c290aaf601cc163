package guest

import "unsafe"

// scratch is what is left of a buffer that holds one call's event, decoded strings and messages.
// Taking them from one place keeps them on few pages, each of which the engine has to restore,
// and leaves the allocator's own pages clean. It is empty during initialisation and in tests.
var scratch []byte

// reserve returns an empty slice with room for size bytes.
func reserve(size int) []byte {
	if size > len(scratch) || size == 0 {
		return make([]byte, 0, size)
	}
	room := scratch[:0:size]
	scratch = scratch[size:]
	return room
}

// asString does not copy, so b must not change afterwards.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
