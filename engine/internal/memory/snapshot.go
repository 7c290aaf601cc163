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
				offset += pageSize
				data = data[pageSize:]
				continue
			}
			s.pages[i] = new(page)
		}
		n := copy(s.pages[i][offset%pageSize:], data)
		offset += n
		data = data[n:]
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

// Difference says how a snapshot differs from another.
type Difference struct {
	Size  int
	Pages []int
}

// Without returns the pages that s does not share with base, and their content.
func (s *Snapshot) Without(base *Snapshot) (d Difference, content []byte) {
	d.Size = s.Size()
	for i := range s.pages {
		if s.at(i) != base.at(i) {
			d.Pages = append(d.Pages, i)
			content = append(content, s.at(i)[:]...)
		}
	}
	return d, content
}

// With undoes [Snapshot.Without]. The result keeps content, and borrows from s.
func (s *Snapshot) With(d Difference, content []byte) *Snapshot {
	result := Blank(d.Size)
	copy(result.pages, s.pages)
	for n, i := range d.Pages {
		result.pages[i] = (*page)(content[n*pageSize:])
	}
	result.owned = len(d.Pages)
	return result
}
