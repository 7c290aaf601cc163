package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func parseOne(t *testing.T, entry string) Config {
	place := Place{Dir: t.TempDir(), Getenv: environ.Getenv([]string{"SET=value"})}
	return place.parseEntry("s", []byte(entry), map[string]string{})
}

func TestResults(t *testing.T) {
	const hello = `{"type":"text","text":"hello"}`
	for raw, want := range map[string]string{
		`{}`: "",
		`{"structuredContent":{"a":"t\u006fp-1 \u00f1\/\n"}}`:                     `{"a":"[secret] ñ/\n"}`,
		`{"structuredContent":{"z":9007199254740993,"a":1}}`:                      `{"z":9007199254740993,"a":1}`,
		`{"content":[` + hello + `],"structuredContent":{"content":"hello"}}`:     "hello",
		`{"content":[` + hello + `],"structuredContent":{"c":[` + hello + `]}}`:   "hello",
		`{"content":[` + hello + `],"structuredContent":{"a":"hello","b":2}}`:     "hello\n" + `{"a":"hello","b":2}`,
		`{"content":[{"type":"text","text":"[1, 2]"}],"structuredContent":[1,2]}`: "[1, 2]",

		`{"content":[{"type":"hologram"},` + hello + `]}`: "" +
			"[A part of type \"hologram\" is left out.]\nhello",
		`{"content":[{"type":"resource_link","uri":"x:y","name":"n"}]}`: "[Resource link] x:y n",
		`{"content":[{"type":"audio","mimeType":"audio/wav","data":"AAAA"}]}`: "" +
			"[audio/wav, 3 bytes, left out: only text and images are read]",
		`{"content":[{"type":"resource","resource":{"uri":"x:y","text":"top-1"}}]}`: "[Resource x:y]\n[secret]",

		`{"content":[{"type":"resource","resource":{"uri":"x:y","mimeType":"text/plain","blob":"dG9wLTE="}}]}`: "" +
			"[Resource x:y]\n[secret]",
	} {
		result := readResult(gjson.Parse(raw), mask.New("top-1"))
		assert.Equal(t, want, result.Text, raw)
		assert.Empty(t, result.Images)
	}
	images := strings.Repeat(`{"type":"image","mimeType":"image/png","data":"AAAA"},`, maxImages+1)
	result := readResult(gjson.Parse(`{"isError":true,"content":[`+images+hello+`]}`), mask.Masker{})
	assert.Len(t, result.Images, maxImages)
	assert.Contains(t, result.Text, "left out: the limit is 20 images")
	assert.True(t, result.IsError)
	result = readResult(gjson.Parse(`{"content":[`+strings.Repeat(hello+",", maxParts)+hello+`]}`), mask.Masker{})
	assert.Equal(t, maxParts, strings.Count(result.Text, "hello"))
}

func TestSchemasThatProvidersRefuse(t *testing.T) {
	for schema, want := range map[string]string{
		`null`:                    `{"type":"object","properties":{}}`,
		`{"properties":{"a":{}}}`: `{"type":"object","properties":{"a":{}}}`,
		`{"anyOf":[{"properties":{"a":{}}},{"required":["b"]}],"properties":{"b":{}}}`: "" +
			`{"type":"object","properties":{"a":{},"b":{}}}`,
	} {
		tool, err := loop.ParseTool("t", "", gjson.Parse(schema))
		require.NoError(t, err)
		assert.JSONEq(t, want, string(tool.Schema))
	}
	_, err := loop.ParseTool("t", "", gjson.Parse(`{"type":"string"}`))
	assert.Error(t, err)
}

func TestWhatAGoalMayStore(t *testing.T) {
	for entry, want := range map[string]bool{
		`{"command":"x","args":["${SET}"],"env":{"TOKEN":"${SET}"}}`:       true,
		`{"url":"https://a.test/mcp","headers":{"A":"Bearer ${SET}"}}`:     true,
		`{"command":"x","env":{"A":"${UNSET:-fallback}"}}`:                 false,
		`{"command":"x","args":["--api-key","Zq4vLm8wXc2Rt6Yp"]}`:          false,
		`{"command":"x","args":["postgres://me:Zq4vLm8w@db.test/x"]}`:      false,
		`{"command":"x","args":["of-the-run"]}`:                            false,
		`{"url":"https://a.test/s/Zq4vLm8wXc2Rt6YpZq4vLm8w/mcp"}`:          false,
		`{"url":"https://a.test/mcp?k=1"}`:                                 false,
		`{"url":"https://a.test/mcp","oauth":{"clientSecret":"anything"}}`: false,
	} {
		c := parseOne(t, entry)
		assert.Equal(t, want, c.holdsNoSecret(mask.New("of-the-run")), entry)
	}
}

func TestClaudeCodesLists(t *testing.T) {
	program, remote := parseOne(t, `{"command":"x","args":["y"]}`), parseOne(t, `{"url":"https://A.corp.test/mcp/?q"}`)
	for settings, want := range map[string][2]bool{
		`{}`:                               {true, true},
		`{"disabledMcpjsonServers":["s"]}`: {true, true},
		`{"allowedMcpServers":[]}`:         {false, false},
		`{"allowedMcpServers":[{"serverName":"s"},{"serverCommand":["x"]}]}`: {false, true},
		`{"allowedMcpServers":[{"serverUrl":"https://*.corp.test/*"}]}`:      {false, true},
		`{"allowedMcpServers":[{"serverUrl":"https://*/other"}]}`:            {false, false},
		`{"deniedMcpServers":[{"serverCommand":["x","y"]}]}`:                 {false, true},
		`{"deniedMcpServers":[{"serverUrl":"https://a.corp.test/mcp"}]}`:     {true, false},
	} {
		document := gjson.Parse(settings)
		assert.Equal(t, want, [2]bool{program.refusedBy(document) == nil, remote.refusedBy(document) == nil}, settings)
	}
	assert.False(t, urlMatches("https://*.corp.test/*", "https://evil.test/.corp.test/"))
	for _, spelling := range []string{"https://EVIL.test/a", "https://evil.test./a", "https://evil.test.:443/a"} {
		assert.True(t, urlMatches("https://evil.test/*", spelling), spelling)
	}
	assert.False(t, urlMatches("https://evil.test/*", "https://evil.test:8443/a"))
}

func TestTheAdministratorsServersShutOutOthers(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(testkit.SystemVariable, dir)
	require.NoError(t, os.MkdirAll(hostsettings.ClaudeCode.Managed.Folder(), 0o700))
	require.NoError(t, os.WriteFile(managedFile(), []byte(`{"mcpServers":{"theirs":{"command":"x"}}}`), 0o600))
	place := Place{Dir: dir, Getenv: environ.Getenv(nil)}
	var warnings string
	set := NewSet(Options{Place: place, Warn: func(text string) { warnings += text }})
	defer set.Close()
	set.UseClaudeFiles(nil)
	assert.Contains(t, warnings, `("theirs") are left out`)

	configs, err := place.ReadFlags([]string{managedFile(), `{"mcpServers":{"mine":{"command":"x"}}}`})
	require.NoError(t, err)
	set.Add(configs...)
	assert.NoError(t, set.find("theirs").Err)
	assert.ErrorIs(t, set.find("mine").Err, errForbidden)
}

func FuzzConfig(f *testing.F) {
	f.Add(`{"mcpServers":{"s":{"command":"./x","args":["${A:-b}",1,"${"],"env":{"KEY":"${}"}},"h":{"url":"http://a"}}}`)
	place := Place{Dir: f.TempDir(), Getenv: func(string) string { return "" }}
	f.Fuzz(func(t *testing.T, text string) {
		configs, _ := place.parseDocument([]byte(text))
		for _, c := range configs {
			again := place.parseEntry(c.Name, c.raw, map[string]string{})
			assert.Equal(t, c.digest(), again.digest())
			assert.NotEmpty(t, c.needs())
		}
		assert.Len(t, Reports(configs, mask.Masker{}), len(configs))
	})
}

func FuzzServerOutput(f *testing.F) {
	f.Add("id: 1\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\ndata: \"result\":{\"tools\":[],\"ttlMs\":1}}\n\n: comment\n")
	f.Add(`data: {"id":"a","result":{"content":[{"type":"image","data":"AA=="}],"structuredContent":{"a":1}}}`)
	f.Add(`data: {"id":1,"method":"ping"}`)
	f.Fuzz(func(t *testing.T, stream string) {
		l := &link{listChanged: func() {}}
		l.ctx, l.fail = context.WithCancelCause(t.Context())
		var out bytes.Buffer
		require.NoError(t, (&httpTransport{link: l}).screenEvents(&out, strings.NewReader(stream)))
		for line := range strings.Lines(out.String()) {
			data, isData := strings.CutPrefix(line, "data:")
			if isData && strings.TrimSpace(data) != "" && !strings.Contains(stream, "endpoint") {
				assert.True(t, json.Valid([]byte(data)), data)
			}
		}
		readResult(l.response.Get("result"), mask.Masker{})
	})
}
