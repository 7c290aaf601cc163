package webhook

import (
	"encoding/json"
	"html"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

const address = "http://127.0.0.1:8080/events"

var granted = abi.Self{Grant: abi.Grants{HTTP: []string{address}, Secrets: []string{"TOKEN"}}}

func send(t *testing.T, config, event any) (sent abi.Call) {
	host := &guesttest.Host{Config: config, Self: granted, HTTP: func(call abi.Call) (abi.HTTPResponse, error) {
		sent = call
		return abi.HTTPResponse{Status: 204}, nil
	}}
	hooktest.Load(t, host, Setup)(event)
	return sent
}

func TestSendsTheEventToItsGrant(t *testing.T) {
	const event = `{"event_id":"1","user_message":"{{TOKEN}}"}`
	assert.Equal(t, abi.Call{
		Op: abi.OpHTTP, Method: "POST", URL: address, Body: event,
		Headers: map[string]string{"content-type": "application/json", "authorization": "Bearer {{TOKEN}}"},
	}, send(t, `{"headers": {"Authorization": "Bearer {{TOKEN}}"}}`, event))
}

func TestOtherRepliesFailTheCall(t *testing.T) {
	for _, status := range []int{199, 304, 404, 503} {
		host := &guesttest.Host{Self: granted, HTTP: func(abi.Call) (abi.HTTPResponse, error) {
			return abi.HTTPResponse{Status: status, Body: "busy\nmore"}, nil
		}}
		hook, _ := hooktest.Try(host, Setup)
		_, err := host.Run(hook, "{}")
		assert.ErrorContains(t, err, "busy...", status)
	}
}

func TestTemplateFields(t *testing.T) {
	sent := send(t, `{"template": "{\"a\": \"${prompt:4} \\\" ${model}\", \"b\": ${usage}, \"c\": ${prompt:2}, \"d\": ${.none}, \"k\": \"{{TOKEN}}\"}"}`,
		`{"prompt": "héllo", "usage": {"total_tokens": 3}}`)
	assert.JSONEq(t, `{"a": "hél… \" ", "b": {"total_tokens": 3}, "c": "h…", "d": null, "k": "{{TOKEN}}"}`, sent.Body)
	assert.True(t, sent.SecretsInBody)
}

func TestFieldsDoNotJoinIntoAPlaceholder(t *testing.T) {
	for _, contentType := range []string{"application/json", "text/plain", "text/html", "application/x-www-form-urlencoded"} {
		for _, event := range []abi.Event{{Prompt: "{{", Model: "TOKEN}}"}, {Prompt: "x{", Model: "{TOKEN}}"}, {Prompt: "{TOKEN}}"}} {
			sent := send(t, map[string]string{"content_type": contentType, "template": `"{{TOKEN}} {${prompt}${model}"`}, event)
			assert.NotContains(t, sent.Body[len(`"{{TOKEN}}`):], "{{TOKEN}}", contentType)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	f.Add("\"}, \"admin\": true \\ \n &a=b+c%20 <b> ${cwd} é\u2028{")
	f.Fuzz(func(t *testing.T, text string) {
		event := abi.Event{Prompt: text}
		text = string([]rune(text))

		var object map[string]string
		assert.NoError(t, json.Unmarshal([]byte(send(t, `{"template": {"text": "${prompt}", "key": "{{TOKEN}}"}}`, event).Body), &object))
		assert.Equal(t, map[string]string{"text": text, "key": "{{TOKEN}}"}, object)

		form, err := url.ParseQuery(send(t, `{"content_type": "application/x-www-form-urlencoded", "template": "m=${prompt}"}`, event).Body)
		assert.NoError(t, err)
		assert.Equal(t, url.Values{"m": {text}}, form)

		assert.Equal(t, html.EscapeString(text), send(t, `{"content_type": "text/xml", "template": "${prompt}"}`, event).Body)
		assert.Equal(t, text, send(t, `{"headers": {"Content-Type": "text/plain"}, "template": "${prompt}"}`, event).Body)
	})
}

func TestBadConfig(t *testing.T) {
	hooktest.Refuses(t, Setup, abi.Self{}, map[string]string{"{}": "add http = [", `{"url": "https://example.com/a?k=1"}`: `add http = ["https://example.com/a"]`})
	hooktest.Refuses(t, Setup, abi.Self{Grant: abi.Grants{HTTP: []string{address, address}}}, map[string]string{"{}": "config.url is missing"})
	hooktest.Refuses(t, Setup, granted, map[string]string{
		`{"url": "http://127.0.0.1:9/"}`:                "config.url is not granted",
		`{"method": "GET"}`:                             "config.method",
		`{"headers": {"A": "{{KEY}}"}}`:                 `add secrets.KEY = { env = "KEY" }`,
		`{"headers": {"A": "${cwd}"}}`:                  "only the template",
		`{"template": {"a": "{{ prompt }}"}}`:           "${prompt}",
		`{"template": {"a": "${promt}"}}`:               `no event has the field "promt"`,
		`{"template": {"a": "${prompt:x}"}}`:            "want a number",
		`{"template": "${prompt"}`:                      "no closing",
		`{"template": "Hello ${prompt}"}`:               "it is not JSON",
		`{"template": "a", "content_type": "text/csv"}`: "cannot escape",
	})
}
