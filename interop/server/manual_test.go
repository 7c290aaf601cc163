//go:build interop && unix

package server_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func TestInteropTheManualsSetUpWorksWithCurl(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "reference", "hosting.md"))
	require.NoError(t, err)
	setUp := string(regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(page)[1])
	script := "trap 'kill $!; wait' EXIT\n" + strings.ReplaceAll(setUp, "127.0.0.1:8750", testkit.FreeAddress(t))
	w := testkit.NewWorkspace(t)
	// The server keeps its own cache, which should go with the test.
	require.NoError(t, os.Remove(filepath.Join(w.Home, "cache")))
	require.Regexp(t, `"decision": ?"block".*git reset`, w.Shell(script))
}
