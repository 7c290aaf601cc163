package memory

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero/api"
	"pgregory.net/rapid"
)

const wasmPage = 64 << 10

// view stands for the runtime's handle on a region.
type view struct {
	api.Memory
	region *Region
}

func (v view) Grow(uint32) (uint32, bool) { return 0, true }
func (v view) Size() uint32               { return uint32(len(v.region.Bytes())) }

// A plain slice is the model: after any writes and growth, a region is its snapshot again, with
// nothing but zeros above.
func TestARegionAlwaysComesBack(t *testing.T) {
	for name, tracker := range map[string]*Tracker{"tracking": SharedTracker(), "copying": nil} {
		t.Run(name, func(t *testing.T) {
			if name == "tracking" && tracker == nil {
				t.Skip("this system cannot track written pages")
			}
			rapid.Check(t, func(t *rapid.T) { comesBack(t, tracker) })
		})
	}
}

func comesBack(t *rapid.T, tracker *Tracker) {
	quota := &Quota{Limit: 1_000_000}
	r, err := New(rapid.IntRange(1, 4).Draw(t, "pages")*wasmPage, quota, tracker)
	require.NoError(t, err)
	defer r.Free()
	scribble := func() {
		before := len(r.Bytes())
		if grown := r.Reallocate(uint64(before + rapid.SampledFrom([]int{0, 0, 1, 5, 140}).Draw(t, "growth")*wasmPage)); grown != nil {
			require.Equal(t, len(grown)-before, bytes.Count(grown[before:], []byte{0}), "new memory is not zero")
		}
		stride := rapid.SampledFrom([]int{2 * pageSize, 3*pageSize + 1, 50_001}).Draw(t, "stride")
		for at := rapid.IntRange(0, stride).Draw(t, "first"); at < len(r.Bytes()); at += stride {
			r.Bytes()[at]++
		}
	}
	var snapshots []*Snapshot
	var models [][]byte
	var like *Snapshot
	for range 2 {
		scribble()
		like = r.Snapshot(like)
		snapshots, models = append(snapshots, like), append(models, bytes.Clone(r.Bytes()))
	}
	current := 1
	for range 4 {
		// A limit that rises makes the region move.
		quota.Limit = max(quota.Limit, rapid.SampledFrom([]int64{0, 0, 0, 12 << 20}).Draw(t, "limit"))
		scribble()
		require.NoError(t, r.Restore(view{region: r}))
		require.True(t, bytes.Equal(models[current], r.Bytes()), "after a restore")
		require.Same(t, tracker, r.tracker, "the region gave up tracking")
		current = rapid.IntRange(0, 1).Draw(t, "next")
		require.NoError(t, r.Load(view{region: r}, snapshots[current]))
		require.True(t, bytes.Equal(models[current], r.Bytes()), "after a load")
		require.EqualValues(t, len(models[current]), quota.Used())
	}
}

func TestSnapshotsShareEqualPagesAndSurviveEncoding(t *testing.T) {
	image := Blank(4 * wasmPage)
	image.Write(pageSize-1, bytes.Repeat([]byte("data"), 10*pageSize/4))
	decoded, err := Decode(image.Encode())
	require.NoError(t, err)
	require.Equal(t, image, decoded)
	_, err = Decode(image.Encode()[:5000])
	require.Error(t, err)

	r, err := New(4*wasmPage, &Quota{Limit: 1 << 20}, nil)
	require.NoError(t, err)
	defer r.Free()
	require.NoError(t, r.Load(view{region: r}, image))
	r.Bytes()[2*pageSize] = 0
	require.Equal(t, 1, r.Snapshot(image).owned)
}
