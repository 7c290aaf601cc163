package author_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// startRegistry serves the repository "hook" from memory, and returns its reference. As on the
// public registries, even a pull needs a token, which anybody can get. refuse may answer first.
func startRegistry(t *testing.T, refuse func(http.ResponseWriter, *http.Request) bool) string {
	var stored sync.Map
	mux := http.NewServeMux()
	put := func(w http.ResponseWriter, r *http.Request, name string) {
		body, _ := io.ReadAll(r.Body)
		stored.Store(name, body)
		w.WriteHeader(http.StatusCreated)
	}
	mux.HandleFunc("PUT /v2/hook/manifests/{tag}", func(w http.ResponseWriter, r *http.Request) { put(w, r, r.PathValue("tag")) })
	mux.HandleFunc("PUT /upload", func(w http.ResponseWriter, r *http.Request) { put(w, r, r.FormValue("digest")) })
	mux.HandleFunc("POST /v2/hook/blobs/uploads/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/upload")
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("GET /v2/hook/{kind}/{name}", func(w http.ResponseWriter, r *http.Request) {
		body, ok := stored.Load(r.PathValue("name"))
		if !ok {
			http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"it expired"}]}`, http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		_, _ = w.Write(body.([]byte))
	})
	stored.Store("image", []byte(`{"schemaVersion":2,"layers":[]}`))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && r.Header.Get("Authorization") != "":
			http.Error(w, "the password has expired", http.StatusUnauthorized)
		case r.URL.Path == "/token":
			_, _ = io.WriteString(w, `{"token":"the-issued-one"}`)
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case refuse == nil || !refuse(w, r):
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "http", "oci", 1) + "/hook"
}

func TestAPublishedVersionKeepsItsBytes(t *testing.T) {
	u := startUser(t)
	reference := startRegistry(t, nil)
	const manifest = `{"name":"gate","version":"beta","events":["Stop"]}`
	first, second := module("{}", manifest), module(`{"decision":"block"}`, manifest)
	u.write("first.wasm", string(first))
	u.write("second.wasm", string(second))
	for i, tag := range []string{"", ":1.0.0", ":v2"} {
		pushed := u.agent(0, "push", "first.wasm", reference+tag)
		u.Env = append(u.Env, fmt.Sprint("SOURCE_DATE_EPOCH=", i+1))
		assert.Equal(t, pushed, u.agent(0, "push", "first.wasm", reference+tag))
		assert.Regexp(t, "published already.*"+digestOf(first)+".*--force", u.agent(1, "push", "second.wasm", reference+tag))
	}
	assert.Contains(t, u.agent(0, "inspect", reference+":1.0.0"), digestOf(first))
	assert.Contains(t, u.agent(0, "push", "second.wasm", reference+":1.0.0", "--force"), "The tag has moved")
	assert.Contains(t, u.agent(0, "inspect", reference+":1.0.0"), digestOf(second))

	assert.NotContains(t, u.agent(0, "push", "first.wasm", reference+":latest"), "moved")
	assert.Contains(t, u.agent(0, "push", "second.wasm", reference+":latest"), "The tag has moved")
	assert.Contains(t, u.agent(1, "push", "first.wasm", reference+":image"), "other than a Wasm artifact")
	u.agent(0, "push", "first.wasm", reference+":image", "--force")
}

func TestAPublicPullNeedsNoWorkingLogin(t *testing.T) {
	u := startUser(t)
	reference := startRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		private := strings.HasSuffix(r.URL.Path, "/private")
		if private {
			w.WriteHeader(http.StatusForbidden)
		}
		return private
	})
	wasm := module("{}", "")
	u.write("hook.wasm", string(wasm))
	u.agent(0, "push", "hook.wasm", reference+":1")
	u.Env = append(u.Env, "DOCKER_CONFIG="+filepath.Join(u.Dir, "docker"))
	for settings, cause := range map[string]string{`{"credsStore":"long-gone"}`: "docker-credential-long-gone", "{": "config"} {
		u.write("docker/config.json", settings)
		assert.Contains(t, u.agent(0, "inspect", reference+":1"), digestOf(wasm))
		assert.Regexp(t, `refused access: Docker's credentials cannot be read \(.*`+cause, u.agent(1, "inspect", reference+":private"))
	}
	u.write("docker/config.json", fmt.Sprintf(`{"auths":{%q:{"auth":"bWU6b2xkLW9uZQ=="}}}`, strings.Split(reference, "/")[2]))
	assert.Contains(t, u.agent(0, "inspect", reference+":1"), digestOf(wasm))
	assert.Contains(t, u.agent(1, "inspect", reference+":private"), "the password has expired")
	assert.Contains(t, u.agent(1, "push", "hook.wasm", reference+":2"), "the password has expired")
}

func TestARefusalHasTheRegistrysReason(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", "")))
	assert.Contains(t, u.agent(1, "inspect", startRegistry(t, nil)+":1"), `does not have it (it says "manifest unknown: it expired")`)
	for _, command := range []string{"push", "inspect"} {
		out, _ := u.Command(command, "oci://me:open-sesame@localhost:1/hook:1").CombinedOutput()
		assert.Equal(t, "agent: oci://localhost:1/hook:1: a reference cannot hold a login: use docker login\n", string(out))
	}
	for _, c := range []struct {
		method     string
		status     int
		body, want string
	}{
		{"POST", 403, `{"errors":[{"code":"DENIED","message":"the quota is used up"}]}`, "denied: the quota is used up"},
		{"GET", 403, "use the\nVPN\x1b[2J", `use the VPN\x1b[2J`},
		{"PUT", 400, `{"errors":[{"code":"TAG_INVALID","message":"not with the-issued-one"}]}`, "400 Bad Request (it says \"tag invalid: not with [secret]"},
	} {
		reference := startRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == c.method {
				http.Error(w, c.body, c.status)
			}
			return r.Method == c.method
		})
		assert.Contains(t, u.agent(1, "push", "hook.wasm", reference+":1"), c.want)
	}
}
