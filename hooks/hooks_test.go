package hooks

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModuleIsNotStale(t *testing.T) {
	out, err := exec.Command("go", "run", "./internal/generate", "-check").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestDigestIsTheModules(t *testing.T) {
	module, err := Module()
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x", sha256.Sum256(module)), Digest())
}

func TestEveryNameHasAManifest(t *testing.T) {
	require.Contains(t, Names(), "webhook")
	for _, name := range Names() {
		manifest, ok := Manifest(name)
		require.True(t, ok, name)
		require.Equal(t, name, manifest.Name)
	}
	for _, name := range []string{"", "kit", "../internal/webhook", "Webhook"} {
		_, ok := Manifest(name)
		require.False(t, ok, name)
	}
}
