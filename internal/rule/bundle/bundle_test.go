package bundle_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

func TestAManifestNamesOnlyPlainFilesWithinLimits(t *testing.T) {
	for _, name := range []string{"../x", "/x", "a/../../x", `a\x`, "C:x", "", ".", "a//b", "a\x1b", "AGENT.toml"} {
		_, err := bundle.Pack(map[string][]byte{bundle.Root: nil, name: nil})
		assert.Error(t, err, name)
	}
	_, err := bundle.Pack(map[string][]byte{"other.toml": nil})
	assert.ErrorContains(t, err, "has no agent.toml")

	files := map[string][]byte{bundle.Root: nil}
	manifest, err := bundle.Pack(files)
	require.NoError(t, err)
	for _, size := range []string{"-1", "67108865"} {
		_, err = bundle.Parse(bytes.Replace(manifest, []byte(`"size":0`), []byte(`"size":`+size), 1))
		assert.ErrorContains(t, err, "is too much")
	}
	for i := range 512 {
		files[fmt.Sprint(i)] = nil
	}
	_, err = bundle.Pack(files)
	assert.ErrorContains(t, err, "at most 512 files")
}

func FuzzParse(f *testing.F) {
	manifest, err := bundle.Pack(map[string][]byte{bundle.Root: []byte("hook = []"), "a/b.wasm": []byte("\x00asm")})
	require.NoError(f, err)
	f.Add(manifest, "a/b.wasm")
	f.Add(manifest, "a/../../agent.toml")
	f.Fuzz(func(t *testing.T, manifest []byte, written string) {
		index, err := bundle.Parse(manifest)
		if err != nil {
			return
		}
		for name := range index {
			require.True(t, strings.HasPrefix(bundle.Store("store").FilePath("pin", name), filepath.FromSlash("store/pin/")))
			if found, err := index.Resolve(name, written); err == nil {
				require.Contains(t, index, found)
			}
		}
	})
}

func TestParseReference(t *testing.T) {
	digest := strings.Repeat("ab", 32)
	parsed, err := bundle.ParseReference("OCI://Example.com:5000/a/b:V1@SHA256:" + strings.ToUpper(digest))
	require.NoError(t, err)
	assert.Equal(t, bundle.Reference{Repository: "example.com:5000/a/b", Tag: "V1", Digest: digest}, parsed)
	for text, want := range map[string]string{
		"team/policy:1": "names no registry", "me:word@example.com/a": "cannot hold a login", "example.com/A": "name is not valid",
		"example.com/a:": "tag is not valid", "example.com/a@sha512:" + digest: "digest must be", "example.com/a b": "name is not valid",
	} {
		_, err := bundle.ParseReference(bundle.Scheme + text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseReference(f *testing.F) {
	f.Add("oci://example.com/a/b:1.0@sha256:" + strings.Repeat("0", 64))
	f.Add("[::1]:5000/a")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := bundle.ParseReference(text)
		if err != nil {
			return
		}
		again, err := bundle.ParseReference(parsed.String())
		require.NoError(t, err)
		require.Equal(t, parsed, again)
		require.False(t, strings.ContainsAny(parsed.String(), " \n\x1b\"#?%\\"))
	})
}
