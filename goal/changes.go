package goal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal/internal/baseline"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// How much a judge sees of the files that have changed.
const (
	maxChangedFiles = 100
	diffBytes       = 3 << 10
	allDiffBytes    = 18 << 10
)

// clockTick is how far the clock that stamps files may lag.
const clockTick = 10 * time.Millisecond

// Changes is how the project differs from what it was when the goal was set.
type Changes struct {
	// Files are the first of Count: protected files, weakened tests, other tests, and then the rest.
	Files []abi.FileChange `json:"changed_files,omitempty"`
	Count int              `json:"changed_file_count,omitempty"`
	// Unknown says why the list may lack files.
	Unknown string `json:"changed_files_unknown,omitempty"`
}

// changedFiles compares the project with its baseline. It belongs to the goroutine that runs turns.
func (d *Driver) changedFiles(ctx context.Context, g *Goal) ([]baseline.Change, error) {
	b := cmp.Or(g.Baseline, &Baseline{})
	switch {
	case b.NoTree != "":
		return nil, errors.New(b.NoTree)
	case b.Tree == "":
		return nil, nil
	case d.files.treeName != b.Tree:
		tree := new(baseline.Tree)
		if err := d.readSnapshot(ctx, b.Tree, nil, tree); err != nil {
			return nil, err
		}
		tree.Place = d.place(g)
		d.files.tree, d.files.treeName, d.files.changedAt = tree, b.Tree, nil
	}
	return d.files.tree.Changes(ctx)
}

// lookAtFiles notes what has changed, and returns it as judges see it, with the diffs of tests.
// protected is nil if those files have not been checked.
func (t *watchedTurn) lookAtFiles(ctx context.Context, g *Goal, protected *baseline.Check) Changes {
	d := t.driver
	var unchecked error
	if protected == nil {
		protected, unchecked = d.checkProtected(ctx, g, nil)
	}
	all, err := d.changedFiles(ctx, g)
	if ctx.Err() != nil || !g.Status.Open() {
		return g.Changes
	}
	if protected != nil {
		all = slices.Concat(protected.Changes, all)
	}
	all = byConcern(all)
	changes := Changes{Count: len(all)}
	if err := cmp.Or(err, unchecked); err != nil {
		changes.Unknown = err.Error()
	}
	t.noteFiles(all, g.Changes.Files)

	masker, room := d.masker(ctx), allDiffBytes
	withDiffs := changes
	for _, c := range all[:min(len(all), maxChangedFiles)] {
		file := c.FileChange
		file.Path, file.Weakened = masker.Held(file.Path), masker.Text(file.Weakened)
		changes.Files = append(changes.Files, file)
		if room > 0 && c.Tests && (c.Change != baseline.Added || c.Weakened != "") {
			file.Diff = clip.Start(masker.Text(c.Compare(ctx)), diffBytes)
			room -= max(len(file.Diff), 100)
		}
		withDiffs.Files = append(withDiffs.Files, file)
	}
	t.changes = &changes
	return withDiffs
}

// byConcern keeps the first change of each file, and puts those first that a judge must not miss.
func byConcern(all []baseline.Change) []baseline.Change {
	seen := map[string]bool{}
	all = slices.DeleteFunc(all, func(c baseline.Change) bool {
		again := seen[c.Path]
		seen[c.Path] = true
		return again
	})
	rank := func(c baseline.Change) int {
		existed := c.Change != baseline.Added
		return slices.Index([]bool{c.Protected, c.Weakened != "", c.Tests && existed, existed, true}, true)
	}
	slices.SortStableFunc(all, func(a, b baseline.Change) int { return rank(a) - rank(b) })
	return all
}

// noteFiles records which files have changed since the last look, and so in this turn.
func (t *watchedTurn) noteFiles(all []baseline.Change, reported []abi.FileChange) {
	last, now := t.driver.files.changedAt, map[string]time.Time{}
	var paths []string
	for _, c := range all {
		now[c.Path] = c.At
		at, seen := last[c.Path]
		changed := !seen || !at.Equal(c.At)
		if last == nil && reported != nil {
			// The last look was another process's.
			changed = c.At.After(t.began.Add(-clockTick)) || c.Change == baseline.Deleted &&
				!slices.ContainsFunc(reported, func(f abi.FileChange) bool {
					return f.Path == c.Path && f.Change == c.Change
				})
		}
		if changed {
			paths = append(paths, c.Path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(last)) {
		if _, differs := now[path]; !differs {
			paths = append(paths, path) // it was put back
		}
	}
	t.driver.files.changedAt = now
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record.Files, t.record.FileCount = nil, len(paths)
	for _, path := range paths[:min(len(paths), recordFiles)] {
		t.record.Files = append(t.record.Files, clip.Brief(path, 200))
	}
}

// showPath quotes a name that could pass for more than one line.
func showPath(path string) string {
	if strings.ContainsFunc(path, unicode.IsControl) {
		return strconv.Quote(path)
	}
	return path
}
