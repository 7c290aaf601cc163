package baseline

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	// MaxFiles bounds the files and folders that one look at a project visits.
	MaxFiles = 500_000
	// maxCopies bounds the content that one snapshot keeps.
	maxCopies = 64 << 20
)

var errTooMany = fmt.Errorf("there are more than %d files", MaxFiles)

// The kinds of change.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// Place is where a goal works.
type Place struct {
	// Dir is absolute, with links resolved. Paths are shown relative to it.
	Dir string
	// Unwatched are folders that are not the project's, even if they lie in it.
	Unwatched []string
	// Secret reports whether a file's content must be neither kept nor shown.
	Secret func(path string) bool
}

func (p Place) show(path string) string {
	if relative, err := filepath.Rel(p.Dir, path); err == nil {
		path = relative
	}
	return filepath.ToSlash(path)
}

// skips names what tools write for themselves, wherever it lies.
func (p Place) skips(path string) bool {
	switch filepath.Base(path) {
	case ".git", ".hg", ".jj", ".svn", "node_modules", ".venv", "__pycache__", ".pytest_cache", ".mypy_cache",
		".ruff_cache", ".hypothesis", ".tox", ".gradle", ".DS_Store", ".coverage", ".nyc_output", ".cache", ".npm":
		return true
	}
	return slices.Contains(p.Unwatched, path) || path == "/proc" || path == "/sys" || path == "/dev"
}

// files maps absolute paths to what is there.
type files map[string]*file

// MarshalJSON writes a sorted list, which compresses well.
func (all files) MarshalJSON() ([]byte, error) {
	list := make([]file, 0, len(all))
	for _, path := range slices.Sorted(maps.Keys(all)) {
		list = append(list, *all[path])
		list[len(list)-1].Path = []byte(path)
	}
	return json.Marshal(list)
}

func (all *files) UnmarshalJSON(data []byte) error {
	var list []file
	err := json.Unmarshal(data, &list)
	*all = make(files, len(list))
	for i := range list {
		f := &list[i]
		(*all)[string(f.Path)], f.Path = f, nil
	}
	return err
}

// snapshot is some files as they once were. It is not safe for concurrent use.
type snapshot struct {
	Place `json:"-"`
	Files files `json:"files"`
	// compared spares reading a file again while its stamp stays the same.
	compared map[string]comparison
}

type comparison struct {
	stamp stamp
	// change is nil if the file is as it was.
	change *Change
}

// Encode returns a [*Tree] or a [*Protection] in the form in which it is stored.
func Encode(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	return compress(data), err
}

// Decode undoes [Encode]. The caller sets the Place.
func Decode(data []byte, into any) error {
	data, err := expand(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Change is a file that is not as it was.
type Change struct {
	abi.FileChange
	// How says more than FileChange.Change, to follow the file's name in a sentence.
	How string
	// Tests says that the file holds tests, their data or their settings, or that it did.
	Tests bool
	// At is zero for a file that was deleted.
	At time.Time

	path     string
	secret   bool
	was, now *file
}

// compare lists how now differs from the snapshot, by path.
func (s *snapshot) compare(ctx context.Context, now files) (changes []Change, err error) {
	compared := map[string]comparison{}
	for path, f := range now {
		was := s.Files[path]
		if was != nil && was.Stamp == f.Stamp && was.Size == f.Size && was.Mode == f.Mode {
			continue
		}
		settled := f.Stamp.settled()
		known, ok := s.compared[path]
		if !ok || known.stamp != f.Stamp {
			known = comparison{f.Stamp, s.change(ctx, path, f)}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if settled {
			compared[path] = known
		}
		if known.change != nil {
			changes = append(changes, *known.change)
		}
	}
	for path := range s.Files {
		if now[path] != nil {
			continue
		}
		known := s.compared[path]
		if known.change == nil || known.change.Change != Deleted {
			known = comparison{change: s.change(ctx, path, nil)}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		compared[path] = known
		changes = append(changes, *known.change)
	}
	s.compared = compared
	slices.SortFunc(changes, byPath)
	return changes, nil
}

func byPath(a, b Change) int { return strings.Compare(a.Path, b.Path) }

// change returns nil if now is the same as what was at path.
func (s *snapshot) change(ctx context.Context, path string, now *file) *Change {
	was := s.Files[path]
	c := &Change{path: path, was: was, now: now}
	c.Change = Modified
	switch {
	case was == nil:
		c.Change, c.How = Added, "was added"
	case now == nil:
		c.Change, c.How = Deleted, "was deleted"
	case was.Mode.Type() != now.Mode.Type():
		c.How = "was replaced by " + kindOf(now.Mode)
	case !bytes.Equal(was.Link, now.Link):
		c.How = fmt.Sprintf("led to %s, and now leads to %s", was.Link, now.Link)
	case was.Mode.IsRegular() && !was.sameContent(ctx, path, now):
		c.How = "was changed"
	case (was.Mode^now.Mode)&0o700 != 0: // a checkout takes the other bits from the umask
		c.How = fmt.Sprintf("had the mode %03o, and now has %03o", was.Mode.Perm(), now.Mode.Perm())
	default:
		return nil
	}
	if now != nil {
		c.At = now.Stamp.time()
	}
	c.Path, c.secret = s.show(path), s.Secret(path)
	before, _ := was.kept()
	c.Tests = IsTest(c.Path) || hasInlineTests(c.Path, before) || holdsTestSettings(c.Path)
	if c.Tests {
		c.Weakened = c.weakened(ctx)
	}
	return c
}

func (f *file) sameContent(ctx context.Context, path string, now *file) bool {
	if f.Sum == nil {
		return f.Size == now.Size && f.Stamp == now.Stamp
	}
	return f.Size == now.Size && bytes.Equal(f.Sum, now.sum(ctx, path))
}

func kindOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "a regular file"
	case fs.ModeSymlink:
		return "a link"
	case fs.ModeDir:
		return "a folder"
	}
	return "a special file"
}

// Original returns the content and the mode that the file had, if it may be shown and was kept.
func (c *Change) Original() (content []byte, mode fs.FileMode, ok bool) {
	content, ok = c.was.kept()
	if !ok || c.secret {
		return nil, 0, false
	}
	return content, c.was.Mode, true
}

// IsScript reports whether the change is to one script of a package.json.
func (c *Change) IsScript() bool { return strings.Contains(c.path, scriptMark) }

// Compare returns a unified diff from the original to the file as it is, or "" if there is none to
// show.
func (c *Change) Compare(ctx context.Context) string {
	before, _, ok := c.Original()
	after, _ := c.now.content(ctx, c.path)
	if !ok && c.was != nil || c.secret || isBinary(before) || isBinary(after) {
		return ""
	}
	_, hunks, found := bytes.Cut(diff.Diff("before", before, "after", after), []byte("\n@@"))
	if !found {
		return ""
	}
	return "@@" + strings.ToValidUTF8(string(hunks), "\uFFFD")
}

func isBinary(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }
