// Package memory holds guests' linear memories, and puts them back as they were.
package memory

import (
	"encoding/binary"
	"errors"
	"slices"
)

const pageSize = 4 << 10

type page [pageSize]byte

var zeroPage page

// Snapshot is the content of a memory. It does not change once it is in use, and shares equal
// pages with the snapshots that it was taken beside.
type Snapshot struct {
	// pages has nil for a page of zeros.
	pages []*page
	owned int
}

// Blank returns a snapshot of size zeros, to [Snapshot.Write] a module's data into.
func Blank(size int) *Snapshot { return &Snapshot{pages: make([]*page, size/pageSize)} }

// Write copies data to offset, in a snapshot that is not in use yet.
func (s *Snapshot) Write(offset int, data []byte) {
	for len(data) > 0 {
		i := offset / pageSize
		if s.pages[i] == nil {
			s.pages[i] = new(page)
			s.owned++
		}
		n := copy(s.pages[i][offset%pageSize:], data)
		offset, data = offset+n, data[n:]
	}
}

// Size is the size of the memory.
func (s *Snapshot) Size() int { return len(s.pages) * pageSize }

// Footprint is the memory that the snapshot takes, without the pages that it borrowed.
func (s *Snapshot) Footprint() int64 { return int64(s.owned)*pageSize + int64(len(s.pages))*8 }

// at returns page i, which may lie beyond the end.
func (s *Snapshot) at(i int) *page {
	if i < len(s.pages) && s.pages[i] != nil {
		return s.pages[i]
	}
	return &zeroPage
}

// Encode returns the snapshot as bytes: a count, a byte a page that says if it is there, the pages.
func (s *Snapshot) Encode() []byte {
	out := binary.LittleEndian.AppendUint32(nil, uint32(len(s.pages)))
	out = slices.Grow(out, len(s.pages)+s.owned*pageSize)[:4+len(s.pages)]
	for i, p := range s.pages {
		if p != nil {
			out[4+i] = 1
			out = append(out, p[:]...)
		}
	}
	return out
}

// Decode undoes [Snapshot.Encode]. The snapshot points into data.
func Decode(data []byte) (*Snapshot, error) {
	short := errors.New("the snapshot is cut short")
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, short
	}
	s := &Snapshot{pages: make([]*page, binary.LittleEndian.Uint32(data))}
	present, rest := data[4:4+len(s.pages)], data[4+len(s.pages):]
	for i, there := range present {
		if there == 0 {
			continue
		}
		if len(rest) < pageSize {
			return nil, short
		}
		s.pages[i], rest = (*page)(rest), rest[pageSize:]
		s.owned++
	}
	return s, nil
}
