// Package memory holds guests' linear memories, and puts them back as they were.
package memory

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

// Write puts data at offset, in a snapshot that is not in use yet. The snapshot keeps data.
func (s *Snapshot) Write(offset int, data []byte) {
	for len(data) > 0 {
		i := offset / pageSize
		if s.pages[i] == nil {
			s.owned++
			if offset%pageSize == 0 && len(data) >= pageSize {
				s.pages[i] = (*page)(data)
				offset, data = offset+pageSize, data[pageSize:]
				continue
			}
			s.pages[i] = new(page)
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
