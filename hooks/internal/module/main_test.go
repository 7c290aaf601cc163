package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks"
)

// accepted returns the keys that a hook lists when config holds one that it does not know.
func accepted(t *testing.T, name, config string) []string {
	host := guesttest.Host{Self: abi.Self{Entry: name}, Config: config}
	_, err := host.Load(choose)
	require.ErrorContains(t, err, "unknown key")
	_, keys, _ := strings.Cut(err.Error(), "the keys are ")
	return strings.Split(keys, ", ")
}

func keys(schema guest.Value) []string {
	return slices.Collect(maps.Keys(maps.Collect(schema.Get("properties").Members())))
}

func TestSchemasListTheKeysThatHooksAccept(t *testing.T) {
	require.Equal(t, hooks.Names(), slices.Sorted(maps.Keys(setups)))
	for _, name := range hooks.Names() {
		manifest, _ := hooks.Manifest(name)
		schema := guest.Parse(string(manifest.ConfigSchema))
		require.ElementsMatch(t, keys(schema), accepted(t, name, `{"?": 1}`), name)
		if rule := schema.Path("properties.rule.items"); rule.Exists() {
			require.ElementsMatch(t, keys(rule), accepted(t, name, `{"rule": [{"?": 1}]}`), name)
		}
	}
}
