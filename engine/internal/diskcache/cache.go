// Package diskcache keeps what can be made again in a folder that many processes share.
//
// An entry is a file or a folder. It appears by one rename and never changes, so there are no
// locks. Every failure reads as a miss: a damaged, full or read-only cache costs only time.
package diskcache

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	draftPrefix = "draft-"
	// abandoned is the age at which a draft is taken for the remains of a killed process.
	abandoned = time.Hour
	// blockSize is the least that a file takes on disk.
	blockSize = 4 << 10
	// Single files set off a pruning only now and then, since it visits every entry. Their bytes do so
	// by chance, since a process may write only one.
	writesPerPruning = 64
	bytesPerPruning  = 8 << 20

	publicFolder, publicFile = 0o755, 0o644
)

// Cache is a folder of entries, bounded in size. A nil Cache holds nothing.
type Cache struct {
	dir    string
	budget int64
	writes atomic.Int64
	// public lets every user read the entries.
	public bool
}

// Open returns the cache in dir. It returns nil if dir is empty or cannot be made, or if another
// user could write there, since entries hold machine code.
func Open(dir string, budget int64) *Cache {
	if dir == "" {
		return nil
	}
	dir, err := filepath.Abs(filepath.Join(dir, "modules"))
	if err != nil || os.MkdirAll(dir, 0o700) != nil {
		return nil
	}
	if info, err := os.Stat(dir); err != nil || !private(info) {
		return nil
	}
	return &Cache{dir: dir, budget: budget}
}

// OpenPublic is [Open] for a cache that its owner fills and every user reads.
func OpenPublic(dir string, budget int64) *Cache {
	c := Open(dir, budget)
	if c != nil {
		c.public = true
		_, _ = os.Chmod(dir, publicFolder), os.Chmod(c.dir, publicFolder) // only the owner can
	}
	return c
}

// share gives a draft the modes of a public cache, whatever the umask is.
func (c *Cache) share(draft string) {
	if !c.public {
		return
	}
	files, _ := os.ReadDir(draft)
	for _, file := range files {
		_ = os.Chmod(filepath.Join(draft, file.Name()), publicFile)
	}
	_ = os.Chmod(draft, publicFolder)
}

// Find returns the path of an entry, and notes that it was used.
func (c *Cache) Find(name string) (path string, ok bool) {
	if c == nil {
		return "", false
	}
	path = filepath.Join(c.dir, name)
	if os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return path, true
	}
	_, err := os.Stat(path)
	return path, err == nil
}

// Read returns the content of an entry that [Cache.Write] made.
func (c *Cache) Read(name string) ([]byte, bool) {
	path, ok := c.Find(name)
	if !ok {
		return nil, false
	}
	return ReadSealed(path, name)
}

// Write makes an entry that is one file.
func (c *Cache) Write(name string, data []byte) {
	draft, ok := c.Draft()
	if !ok {
		return
	}
	defer c.Abandon(draft)
	if file := filepath.Join(draft, name); WriteSealed(file, name, data) == nil {
		c.share(draft)
		if os.Rename(file, filepath.Join(c.dir, name)) != nil {
			c.Remove(name)
		}
	}
	if c.writes.Add(1)%writesPerPruning == 0 || rand.IntN(bytesPerPruning) < len(data) {
		c.prune()
	}
}

// Draft returns a new folder to fill, and then to [Cache.Publish] or [Cache.Abandon].
func (c *Cache) Draft() (path string, ok bool) {
	if c == nil || os.MkdirAll(c.dir, 0o700) != nil {
		return "", false
	}
	path, err := os.MkdirTemp(c.dir, draftPrefix)
	return path, err == nil
}

// Abandon removes what is left of a draft.
func (c *Cache) Abandon(draft string) { _ = os.RemoveAll(draft) }

// Publish makes a folder an entry, unless another process was quicker.
func (c *Cache) Publish(folder, name string) {
	c.share(folder)
	if os.Rename(folder, filepath.Join(c.dir, name)) == nil {
		c.prune()
	}
}

// Remove deletes an entry. A process that is reading it gets a miss.
func (c *Cache) Remove(name string) { _ = os.RemoveAll(filepath.Join(c.dir, name)) }

// prune removes the least recently used entries, whichever version wrote them, down to the budget.
func (c *Cache) prune() {
	type entry struct {
		name string
		used time.Time
		size int64
	}
	var entries []entry
	var total int64
	listed, _ := os.ReadDir(c.dir)
	for _, item := range listed {
		info, err := item.Info()
		switch {
		case err != nil:
		case !strings.HasPrefix(item.Name(), draftPrefix):
			e := entry{item.Name(), info.ModTime(), sizeOf(filepath.Join(c.dir, item.Name()))}
			entries = append(entries, e)
			total += e.size
		case time.Since(info.ModTime()) > abandoned:
			c.Remove(item.Name())
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	for ; total > c.budget && len(entries) > 0; entries = entries[1:] {
		c.Remove(entries[0].name)
		total -= entries[0].size
	}
}

func sizeOf(path string) (size int64) {
	_ = filepath.WalkDir(path, func(_ string, item fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := item.Info(); err == nil {
			size += max(info.Size(), blockSize)
		}
		return nil
	})
	return size
}

// WriteSealed writes a file of the named entry, with a checksum. That also catches a write lost in a
// power cut, so there is no need to wait for the disk.
func WriteSealed(path, entry string, data []byte) error {
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(slices.Clip(data), checksum(entry, data)), 0o600)
}

// ReadSealed returns what [WriteSealed] wrote, if it is intact and was written for that entry.
func ReadSealed(path, entry string) ([]byte, bool) {
	sealed, err := os.ReadFile(path)
	end := len(sealed) - crc32.Size
	if err != nil || end < 0 || checksum(entry, sealed[:end]) != binary.LittleEndian.Uint32(sealed[end:]) {
		return nil, false
	}
	return sealed[:end], true
}

func checksum(entry string, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(entry)), crc32.IEEETable, data)
}
