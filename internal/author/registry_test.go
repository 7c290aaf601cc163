package author_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// startRegistry serves repositories from memory, and returns the reference of the one named "hook". As on
// the public registries, even a pull needs a token, which anybody can get. refuse may answer first.
func startRegistry(t *testing.T, refuse func(http.ResponseWriter, *http.Request) bool) string {
	var stored sync.Map // by REPOSITORY/KIND/NAME
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /v2/{repository}/manifests/{tag}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		repository := r.PathValue("repository")
		for _, digest := range append(gjson.GetBytes(body, "layers.#.digest").Array(), gjson.GetBytes(body, "config.digest")) {
			if _, ok := stored.Load(repository + "/blobs/" + digest.Str); !ok {
				http.Error(w, `{"errors":[{"code":"MANIFEST_BLOB_UNKNOWN"}]}`, http.StatusBadRequest)
				return
			}
		}
		stored.Store(repository+"/manifests/"+r.PathValue("tag"), body)
		stored.Store(repository+"/manifests/sha256:"+digestOf(body), body)
		w.WriteHeader(http.StatusCreated)
	})
	mux.HandleFunc("PUT /upload/{repository}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.FormValue("digest") != "sha256:"+digestOf(body) {
			http.Error(w, `{"errors":[{"code":"DIGEST_INVALID"}]}`, http.StatusBadRequest)
			return
		}
		stored.Store(r.PathValue("repository")+"/blobs/"+r.FormValue("digest"), body)
		w.WriteHeader(http.StatusCreated)
	})
	mux.HandleFunc("POST /v2/{repository}/blobs/uploads/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/upload/"+r.PathValue("repository"))
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("GET /v2/{repository}/tags/list", func(w http.ResponseWriter, r *http.Request) {
		var tags []string
		for key := range stored.Range {
			tag, ok := strings.CutPrefix(key.(string), r.PathValue("repository")+"/manifests/")
			if ok && !strings.Contains(tag, ":") {
				tags = append(tags, tag)
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"tags": tags})
	})
	mux.HandleFunc("GET /v2/{repository}/{kind}/{name}", func(w http.ResponseWriter, r *http.Request) {
		body, ok := stored.Load(strings.TrimPrefix(r.URL.Path, "/v2/"))
		if !ok {
			http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"it expired"}]}`, http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		w.Header().Set("Content-Length", fmt.Sprint(len(body.([]byte))))
		_, _ = w.Write(body.([]byte))
	})
	stored.Store("hook/manifests/image", []byte(`{"schemaVersion":2,"layers":[]}`))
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
