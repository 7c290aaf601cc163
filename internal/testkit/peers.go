package testkit

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
)

// FreeAddress returns an address on loopback at which nothing listens.
func FreeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// StartRegistry runs the CNCF's distribution server on loopback. With htpasswd, it asks for a password.
func StartRegistry(t *testing.T, htpasswd string) (address string, stop func()) {
	t.Helper()
	address, dir := FreeAddress(t), t.TempDir()
	const format = "version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}}\nhttp: {addr: %q}\n"
	settings := fmt.Appendf(nil, format, dir, address)
	if htpasswd != "" {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "htpasswd"), []byte(htpasswd+"\n"), 0o600))
		settings = fmt.Appendf(settings, "auth: {htpasswd: {realm: test, path: %s/htpasswd}}\n", dir)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), settings, 0o600))

	ctx, cancel := context.WithCancel(t.Context())
	cmd := proc.Command(ctx, "docker-registry", "serve", filepath.Join(dir, "config.yml"))
	stop = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "listening on"); {
		require.True(t, lines.Scan(), "the registry ended after: %s", lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return address, stop
}

// NpmSettings are this machine's variables for npm, which a test's own home folder lacks.
func NpmSettings() []string {
	home, _ := os.UserHomeDir()
	settings := []string{
		"npm_config_userconfig=" + filepath.Join(home, ".npmrc"), "npm_config_cache=" + filepath.Join(home, ".npm"),
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		isCertificate := name == "NODE_EXTRA_CA_CERTS" || strings.HasPrefix(name, "SSL_CERT_")
		if strings.HasPrefix(name, "NPM_CONFIG_") || strings.HasSuffix(name, "_PROXY") || isCertificate {
			settings = append(settings, variable)
		}
	}
	return settings
}
