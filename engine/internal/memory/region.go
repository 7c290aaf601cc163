package memory

import (
	"bytes"
	"fmt"
	"math/bits"

	"github.com/tetratelabs/wazero/api"
)

const (
	// Ceiling is the size of the largest memory: 1 GiB on a 32-bit host, else just under 4 GiB.
	Ceiling = 1<<30 + (bits.UintSize/64)*(3<<30-64<<10)
	// slack is how much grown memory stays resident for the next call.
	slack = 8 << 20
	// Up to this size, comparing every page is as quick as asking the kernel.
	smallest = 64 << 10
	// A written page stays writable, and is restored after every call, until it is protected
	// again. That spares ordinary calls all page faults, and forgets an unusual one in time:
	// after this many restores, which have written this many bytes.
	restoresPerProtection = 64
	bytesPerProtection    = 128 << 20
	// piece is how much memory is handled between two calls of [Quota.Pause].
	piece = 1 << 20
)

// Quota is the room that the memories of one instance share.
type Quota struct {
	Limit int64
	// Refused is set when a memory could not grow.
	Refused bool
	// Admit, if set, may refuse a total that is within Limit.
	Admit func(total int64) bool
	// Pause, if set, is called now and then while a large memory is put back, which takes milliseconds.
	Pause func()
	used  int64
}

// Used is the size of the memories together.
func (q *Quota) Used() int64 { return q.used }

func (q *Quota) allows(more int64) bool {
	return q.used+more <= q.Limit && (q.Admit == nil || q.Admit(q.used+more))
}

func (q *Quota) most() int { return int(min(q.Limit, Ceiling)) }

// whole rounds up to the largest page that a system has. The tracker takes only whole pages.
func whole(size int) int { return (size + 64<<10 - 1) &^ (64<<10 - 1) }

// Region is one linear memory. It implements wazero's experimental.LinearMemory, and is not safe
// for concurrent use.
type Region struct {
	// Max is the size that the module allows itself, apart from the quota.
	Max    int64
	mapped []byte
	size   int
	// peak is the greatest size since pages were last given back. All above size is zero.
	peak  int
	quota *Quota
	// holds is what the memory held when the guest last started.
	holds    *Snapshot
	resizing bool
	// sincePause counts the bytes that have been handled.
	sincePause int

	tracker *Tracker
	// protected is how much of the memory the tracker watches.
	protected int
	// restores and restored count since the memory was last protected.
	restores int
	restored int64
	spans    []span
}

// span is a run of written pages, laid out as the kernel's struct page_region.
type span struct{ start, end, _ uint64 }

// New returns a memory of size zeros that may grow as far as quota allows. With a nil tracker it
// finds written pages by comparing.
func New(size int, quota *Quota, tracker *Tracker) (*Region, error) {
	r := &Region{Max: Ceiling, quota: quota, tracker: tracker, holds: &Snapshot{}}
	reserve := quota.most()
	if bits.UintSize == 32 {
		// Address space is too scarce to set a whole limit aside.
		reserve, r.tracker = size, nil
	}
	var err error
	if r.mapped, err = mapPages(whole(max(reserve, size, 1))); err == nil {
		if err = r.setSize(size); err != nil {
			r.Free()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reserving %d bytes for a guest: %w", reserve, err)
	}
	return r, nil
}

// Bytes returns the memory. The slice is valid until the guest next runs.
func (r *Region) Bytes() []byte { return r.mapped[:r.size:r.size] }

// Footprint is the most memory that the region keeps resident between calls.
func (r *Region) Footprint() int64 { return int64(r.peak) }

// Reallocate grows the memory, or returns nil.
func (r *Region) Reallocate(size uint64) []byte {
	if r.resizing || size == uint64(r.size) {
		return r.Bytes()
	}
	before := r.size
	if size > uint64(min(r.Max, Ceiling)) || !r.quota.allows(int64(size)-int64(r.size)) || r.setSize(int(size)) != nil {
		r.quota.Refused = true
		return nil
	}
	// Protecting a page forgets that it was written, so only new pages may be protected here.
	// Memory that is not watched is compared, which is right but slow.
	end := min(r.size, r.holds.Size()+slack)
	onlyNew := r.protected > 0 && r.protected >= before
	if onlyNew && end > r.protected && r.tracker.protect(r.mapped[r.protected:end]) == nil {
		r.protected = end
	}
	return r.Bytes()
}

func (r *Region) setSize(size int) error {
	if size > len(r.mapped) {
		larger, err := mapPages(whole(max(size, min(len(r.mapped)+len(r.mapped)/2, r.quota.most()))))
		if err != nil {
			return err
		}
		if err := commit(larger[:size]); err != nil {
			unmap(larger)
			return err
		}
		copy(larger, r.Bytes())
		unmap(r.mapped)
		r.mapped, r.protected, r.spans = larger, 0, nil
	} else if size > r.size {
		if err := commit(r.mapped[r.size:size]); err != nil {
			return err
		}
	}
	r.quota.used += int64(size - r.size)
	r.size, r.peak = size, max(r.peak, size)
	return nil
}

// Free releases the memory. A second call does nothing.
func (r *Region) Free() {
	if r.mapped != nil {
		unmap(r.mapped)
		r.quota.used -= int64(r.size)
		r.mapped, r.size = nil, 0
	}
}

func (r *Region) page(i int) *page { return (*page)(r.mapped[i*pageSize:]) }

// Snapshot records the memory, borrowing the pages that are equal in like, which may be nil.
func (r *Region) Snapshot(like *Snapshot) *Snapshot {
	if like == nil {
		like = r.holds
	}
	s := Blank(r.size)
	for i := range s.pages {
		switch p := r.page(i); {
		case equal(p, &zeroPage):
		case equal(p, like.at(i)):
			s.pages[i] = like.at(i)
		default:
			s.pages[i] = new(*p)
			s.owned++
		}
	}
	r.holds = s
	return s
}

func equal(a, b *page) bool { return bytes.Equal(a[:], b[:]) }

func (r *Region) handled(bytes int) {
	r.sincePause += bytes
	if r.sincePause >= piece && r.quota.Pause != nil {
		r.sincePause = 0
		r.quota.Pause()
	}
}

// giveBack returns all pages from the given offset to the system. They read as zeros afterwards.
func (r *Region) giveBack(from int) error {
	at := from
	for ; at+piece < r.peak; at += piece {
		if err := discard(r.mapped[at : at+piece]); err != nil {
			return err
		}
		r.handled(piece)
	}
	r.peak, r.protected = min(r.peak, from), min(r.protected, from)
	if at >= len(r.mapped) {
		return nil
	}
	return discard(r.mapped[at:])
}

// compare makes the pages between two offsets those of the snapshot, by looking at every byte.
func (r *Region) compare(from, to int) {
	for i := from / pageSize; i < to/pageSize; i++ {
		if p, clean := r.page(i), r.holds.at(i); !equal(p, clean) {
			*p = *clean
		}
		r.handled(pageSize)
	}
}

// Restore undoes all that the guest did to the memory, growth included. view is the runtime's
// handle on it. After an error the region is fit only to be freed.
func (r *Region) Restore(view api.Memory) error {
	r.sincePause = 0
	keep := r.holds.Size() + slack
	if r.size > keep {
		if err := r.giveBack(keep); err != nil {
			return err
		}
	}
	end := min(r.size, keep)
	watched := min(r.protected, end)
	if watched > 0 && r.tracker.written(r.mapped[:watched], r.spans, r.overwrite) != nil {
		watched = 0
	}
	r.compare(watched, end)
	r.watch(end)
	return r.resize(view, r.holds.Size())
}

func (r *Region) overwrite(from, to int) {
	r.restored += int64(to - from)
	for i := from / pageSize; i < to/pageSize; i++ {
		if clean := r.holds.at(i); clean == &zeroPage {
			clear(r.page(i)[:])
		} else {
			copy(r.page(i)[:], clean[:])
		}
		r.handled(pageSize)
	}
}

// watch starts or renews the tracking of a memory that is clean up to end.
func (r *Region) watch(end int) {
	if r.tracker == nil || end <= smallest {
		return
	}
	r.restores++
	if r.protected >= end && (r.restores < restoresPerProtection || r.restored < bytesPerProtection) {
		return
	}
	r.restores, r.restored = 0, 0
	var err error
	if r.spans == nil {
		r.spans, err = make([]span, 64), r.tracker.register(r.mapped)
	}
	r.protected = max(r.protected, end)
	if err != nil || r.tracker.protect(r.mapped[:r.protected]) != nil {
		r.tracker, r.protected = nil, 0
	}
}

// Load makes a clean memory hold another snapshot, by writing the pages in which they differ.
func (r *Region) Load(view api.Memory, s *Snapshot) error {
	if err := r.resize(view, max(r.size, s.Size())); err != nil {
		return err
	}
	for i := range r.size / pageSize {
		if want := s.at(i); want != r.holds.at(i) {
			*r.page(i) = *want
			r.handled(pageSize)
		}
	}
	r.holds = s
	return r.resize(view, s.Size())
}

// Scrub makes the memory hold s, whatever it held before. It relies on no record of what was
// written: it compares every byte of s, and gives the rest of the mapping back to the system.
func (r *Region) Scrub(view api.Memory, s *Snapshot) error {
	if err := r.resize(view, s.Size()); err != nil {
		return err
	}
	r.holds = s
	r.compare(0, s.Size())
	return r.giveBack(s.Size())
}

// resize sets the size that the guest sees. WebAssembly cannot shrink a memory, but the runtime
// adopts whatever slice Reallocate answers a request to grow with. So a guest's bounds checks
// are exact again, and it cannot tell how far an earlier call grew.
func (r *Region) resize(view api.Memory, size int) error {
	if size == r.size {
		return nil
	}
	if err := r.setSize(size); err != nil {
		return err
	}
	r.resizing = true
	view.Grow(1)
	r.resizing = false
	if int(view.Size()) != size {
		return fmt.Errorf("the runtime kept a memory at %d bytes, not %d", view.Size(), size)
	}
	return nil
}
