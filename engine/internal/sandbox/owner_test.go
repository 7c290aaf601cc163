package sandbox_test

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
)

// roamer starts the roam guest with a snapshot of so many pages.
func roamer(t *testing.T, r *sandbox.Runtime, pages int, owner sandbox.Owner) *sandbox.Program {
	config := strings.Repeat("x", pages-2) // and its quotes
	spec := testhost.Spec(fixture("roam"), &testhost.Host{Serve: func(abi.Call) any { return config }})
	spec.Key, spec.Owner = config, owner
	return testhost.Start(t, r, spec)
}

// roamModel is what the roam guest answers if it starts from nothing but its snapshot.
func roamModel(pages int, orders []byte) (answer string, traps bool) {
	memory, writes := make([]byte, pages), 1
	memory[pages-1] = 1
	for ; len(orders) > 0; orders = orders[2:] {
		switch n := orders[1]; orders[0] {
		case 'g':
			memory = append(memory, make([]byte, n)...)
		case 'w':
			memory[int(n)%len(memory)] = n
			writes++
		case 't':
			return "", true
		}
	}
	sum := 0
	for _, value := range memory {
		sum += 16 * int(value)
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, []int32{int32(len(memory)), int32(writes), int32(sum)})
	return string(encoded), false
}

func randomOrders(random *rand.Rand) (orders []byte) {
	for range random.IntN(6) {
		switch chance := random.IntN(100); {
		case chance < 60:
			orders = append(orders, 'w', byte(random.IntN(256)))
		case chance < 93:
			orders = append(orders, 'g', byte(random.IntN(8)))
		case chance < 95:
			orders = append(orders, 'g', 150)
		default:
			orders = append(orders, 't', 0)
		}
	}
	return append(orders, 's', 0)
}

func TestCallsOfManyOwnersMatchAPlainModel(t *testing.T) {
	owners := []sandbox.Owner{{Tenant: "a"}, {Tenant: "a"}, {Tenant: "b"}, {Tenant: "a", Project: "/other"}}
	sizes := []int{2, 3, 8, 21}
	onBothPaths(t, sandbox.Options{MemoryBudget: 48 << 20, CacheDir: t.TempDir()}, func(t *testing.T, r *sandbox.Runtime) {
		var programs []*sandbox.Program
		for _, pages := range sizes {
			programs = append(programs, roamer(t, r, pages, owners[0]))
		}
		random := rand.New(rand.NewPCG(1, 2))
		which, owner := 0, owners[0]
		for call := range 1500 {
			switch chance := random.IntN(100); {
			case chance < 25:
				which = random.IntN(len(programs))
			case chance < 35:
				owner = owners[random.IntN(len(owners))]
			case chance < 36:
				r.Reserve(1 << 30)
				r.Reserve(-1 << 30)
			}
			orders := randomOrders(random)
			want, traps := roamModel(sizes[which], orders)
			result, err := programs[which].Call(t.Context(), owner, orders, quiet)
			require.Equal(t, traps, err != nil, "call %d: %v", call, err)
			require.Equal(t, want, string(result.Verdict), "call %d: %q", call, orders)
		}
		require.Positive(t, r.Stats().Evictions)
	})
}

func TestAnInstanceIsScrubbedBetweenOwners(t *testing.T) {
	first := sandbox.Owner{Tenant: "a", Project: "/one"}
	clean, _ := roamModel(3, []byte("s0"))
	for _, next := range []sandbox.Owner{first, {Tenant: "b", Project: "/one"}, {Tenant: "a", Project: "/two"}} {
		t.Run(fmt.Sprint(next), func(t *testing.T) {
			onBothPaths(t, sandbox.Options{}, func(t *testing.T, r *sandbox.Runtime) {
				p := roamer(t, r, 3, first)
				p.SpoilIdle(8192)
				result, err := p.Call(t.Context(), next, []byte("s0"), quiet)
				require.NoError(t, err)
				require.Equal(t, 1, r.Stats().Instances)
				require.Equal(t, next != first, string(result.Verdict) == clean)
				require.Equal(t, next == first && bits.UintSize == 64, p.IdleStackSpoiled(8192))
			})
		})
	}
}

func TestCodeThatCanChangeATableKeepsToOneOwner(t *testing.T) {
	r := testhost.Runtime(t, sandbox.Options{})
	p := testhost.Start(t, r, testhost.Spec(fixture("may-change-a-table"), quiet))
	for _, tenant := range []string{"", "a", "b", "a", ""} {
		_, err := p.Call(t.Context(), sandbox.Owner{Tenant: tenant}, nil, quiet)
		require.NoError(t, err)
	}
	require.Equal(t, 3, r.Stats().Instances)
}
