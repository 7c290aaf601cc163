//go:build interop && unix

// Package guides follows the pages of the manual that need real peers.
package guides

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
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
				reader.StandIns = append(reader.StandIns, "registry.example.com", startRegistry(t))
			}
			reader.Follow(page)
		})
	}
}

// toolSettings are this machine's settings for Go and npm, which the reader's home folder lacks.
func toolSettings(t *testing.T) []string {
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	settings := []string{"npm_config_userconfig=" + filepath.Join(home, ".npmrc"), "npm_config_cache=" + home + "/.npm"}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		isCertificate := name == "NODE_EXTRA_CA_CERTS" || strings.HasPrefix(name, "SSL_CERT_")
		if strings.HasPrefix(name, "NPM_CONFIG_") || strings.HasSuffix(name, "_PROXY") || isCertificate {
			settings = append(settings, variable)
		}
	}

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

// startRegistry runs the CNCF's distribution server on loopback.
func startRegistry(t *testing.T) (address string) {
	address, dir := guide.FreeAddress(t), t.TempDir()
	const format = "version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q}\n"
	settings := fmt.Appendf(nil, format, dir, address)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), settings, 0o600))

	cmd := proc.Command(t.Context(), "docker-registry", "serve", filepath.Join(dir, "config.yml"))
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "listening on"); {
		require.True(t, lines.Scan(), "the registry ended")
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return address
}
