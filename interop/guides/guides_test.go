//go:build interop && unix

// Package guides follows the pages of the manual that need real peers.
package guides

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/guide"
)

func TestInteropTheGuidesRunAsWritten(t *testing.T) {
	modules := os.Getenv("SDKS_MODULES")
	require.DirExists(t, modules, "make interop-guides sets SDKS_MODULES")
	for _, page := range guide.NeedPeers {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			reader := guide.NewReader(t)
			reader.Env = append(reader.Env, toolSettings(t)...)
			// make has installed the example's one package already.
			reader.StandIns = append(reader.StandIns, "$ npm install --silent", "$ ln -s "+modules)
			if filepath.Base(page) == "team.md" {
				registry, _ := testkit.StartRegistry(t, "")
				reader.StandIns = append(reader.StandIns, "registry.example.com", registry)
			}
			reader.Follow(page)
		})
	}
}

// toolSettings are this machine's settings for Go and npm, which the reader's home folder lacks.
func toolSettings(t *testing.T) []string {
	settings := testkit.NpmSettings()
	goEnvCommand := exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOPROXY", "GOSUMDB", "GOFLAGS")
	printed, err := goEnvCommand.Output()
	require.NoError(t, err)
	var goEnv map[string]string
	require.NoError(t, json.Unmarshal(printed, &goEnv))
	for name, value := range goEnv {
		settings = append(settings, name+"="+value)
	}
	return append(settings, "CGO_ENABLED=0")
}
