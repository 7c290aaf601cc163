package author_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/engine"
)

func serveTLS(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func (u *user) trust(server *httptest.Server) {
	u.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	u.Env = append(u.Env, "SSL_CERT_FILE="+filepath.Join(u.Dir, "ca.pem"))
}

func TestAddFromAURL(t *testing.T) {
	u := startUser(t)
	wasm := module(`{"decision":"block","reason":"fetched"}`, `{"name":"gate","events":["UserPromptSubmit"]}`)
	newer := module(`{"decision":"block","reason":"newer"}`, `{"name":"gate","events":["UserPromptSubmit"]}`)
	mux := http.NewServeMux()
	plain, server := httptest.NewServer(mux), serveTLS(t, mux)
	defer plain.Close()
	mux.HandleFunc("/gate.wasm", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wasm) })
	mux.HandleFunc("/newer.wasm", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(newer) })
	mux.Handle("/moved", http.RedirectHandler("/gate.wasm", http.StatusFound))
	mux.Handle("/downgrade", http.RedirectHandler(plain.URL+"/gate.wasm", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	mux.HandleFunc("/huge", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(engine.MaxModuleBytes+1))
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})

	assert.Contains(t, u.agent(1, "add", "--yes", server.URL+"/gate.wasm"), "certificate")
	u.trust(server)
	for url, want := range map[string]string{
		plain.URL + "/gate.wasm":           "without TLS",
		server.URL + "/downgrade":          "redirects to plain http",
		server.URL + "/loop":               "redirects without end",
		server.URL + "/gone?token=hunter2": "/gone: the server answered 404",
		server.URL + "/page":               "not a WebAssembly module",
		server.URL + "/huge":               "at most 64MiB",
	} {
		assert.Contains(t, u.agent(1, "add", "--yes", url), want)
	}
	assert.Contains(t, u.agent(1, "add", "--yes", "--plain-http", plain.URL+"/endless"), "at most 64MiB")
	u.agent(2, "add", server.URL+"/gate.wasm")
	assert.NoFileExists(t, filepath.Join(u.Dir, "agent.toml"))
	assert.NoDirExists(t, filepath.Join(u.Dir, ".agent"))

	const original = "\ufeff# Saved on Windows.\r\n# No newline at the end"
	u.write("agent.toml", original)
	u.agent(0, "add", "--yes", "--sha256", digestOf(wasm), server.URL+"/moved")
	u.agent(0, "add", "--yes", "--update", server.URL+"/newer.wasm")
	stored := ".agent/hooks/gate-" + digestOf(newer)[:12] + ".wasm"
	assert.Equal(t, original+"\r\n\r\n[[hook]]\r\nname = \"gate\"\r\nmodule = \""+stored+"\"\r\nsha256 = \""+digestOf(newer)+"\"\r\n"+
		"source = \""+server.URL+"/newer.wasm\"\r\n", u.Read("agent.toml"))

	server.Close()
	eval := u.Command("eval")
	eval.Stdin = strings.NewReader(`{"hook_event_name":"UserPromptSubmit","prompt":"hi"}`)
	out, err := eval.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), `"reason":"newer"`)
}

// A real registry would not store these answers; interop/author has the tests against one.
func TestPullBelievesNothingThatARegistrySays(t *testing.T) {
	u := startUser(t)
	wasm := module("{}", "")
	layer := func(mediaType string, content []byte, size int) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":"sha256:%s","size":%d}`, mediaType, digestOf(content), size)
	}
	sound := layer("application/wasm", wasm, len(wasm))
	layers := map[string]string{
		"sound":   sound,
		"two":     sound + "," + sound,
		"image":   layer("application/vnd.oci.image.layer.v1.tar+gzip", wasm, len(wasm)),
		"huge":    layer("application/wasm", wasm, engine.MaxModuleBytes+1),
		"swapped": layer("application/wasm", nil, len(wasm)),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/v2/hook/manifests/{tag}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		_, _ = fmt.Fprintf(w, `{"schemaVersion":2,"layers":[%s]}`, layers[r.PathValue("tag")])
	})
	mux.HandleFunc("/v2/hook/blobs/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wasm) })
	server := serveTLS(t, mux)
	u.trust(server)
	reference := strings.Replace(server.URL, "https", "oci", 1) + "/hook"

	assert.Contains(t, u.agent(0, "inspect", reference+":sound"), digestOf(wasm))
	for tag, want := range map[string]string{
		":two": "exactly one layer", ":image": "exactly one layer", ":huge": "at most 64MiB", ":swapped": "mismatched digest",
		"@sha256:" + digestOf(nil): "digest mismatch",
	} {
		assert.Contains(t, u.agent(1, "inspect", reference+tag), want)
	}
}

func TestASecretCanComeFromAFile(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", `{"name":"gate","events":["Stop"]}`)))
	u.write("keys/token", "open-sesame")
	assert.NotContains(t, u.agent(2, "add", "--yes", "hook.wasm", "--secret", "TOKEN=sk/123"), "sk/123")
	u.agent(2, "add", "--yes", "hook.wasm", "--secret", "TOKEN=./keys")
	u.agent(0, "add", "--yes", "hook.wasm", "--secret", "TOKEN=./keys/token")
	assert.Regexp(t, `file = "/.*/keys/token"`, u.Read("agent.toml"))
}
