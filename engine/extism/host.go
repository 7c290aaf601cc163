package extism

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"unicode/utf8"

	sdk "github.com/extism/go-sdk"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	// maxVariables bounds the variables that last one call, as the SDK does.
	maxVariables     = 1 << 20
	variableOverhead = 40
	// maxText bounds what is escaped into a host call, which can make it six times as long.
	maxText = 4 << 20
)

// settings is what initialisation leaves for every call. It does not change afterwards.
type settings struct {
	config map[string][]byte
	// stored says that state is granted, so that variables outlast a call.
	stored    bool
	variables map[string]string
}

// surroundings is what one call knows of the world.
type surroundings struct {
	settings     *settings
	initialising bool
	// written holds the variables that the call set. An empty one is deleted.
	written      map[string]string
	writtenBytes int
	status       int
	headers      []byte
}

// try makes a host call, decodes its result into result, and returns the host's refusal.
func (k *kernel) try(call abi.Call, result any) (refusal string) {
	if n := len(call.Message) + len(call.Key) + len(call.Body); n > maxText {
		k.Fail(abi.FailOutput, "its %s call has %d bytes, and the limit is %d", call.Op, n, maxText)
	}
	request, err := json.Marshal(call)
	var reply abi.Reply
	if err == nil {
		answer := k.Request(request)
		k.Charge(64 * len(answer))
		err = json.Unmarshal(answer, &reply)
	}
	if err == nil && reply.OK != nil {
		err = json.Unmarshal(reply.OK, result)
	}
	if err != nil {
		return err.Error()
	}
	return reply.Error
}

// must is try for a call whose failure a plug-in has no way to learn of.
func (k *kernel) must(call abi.Call, result any) {
	if refusal := k.try(call, result); refusal != "" {
		k.Fail(abi.FailTrap, "its %s call failed: %s", call.Op, refusal)
	}
}

func (k *kernel) learnSettings() {
	var self abi.Self
	var config map[string]json.RawMessage
	k.must(abi.Call{Op: abi.OpSelf}, &self)
	k.must(abi.Call{Op: abi.OpConfig}, &config)
	k.settings, k.initialising = &settings{config: map[string][]byte{}, stored: self.Grant.State}, true
	for key, value := range config {
		k.settings.config[key] = asText(value)
	}
}

// asText gives a string without its quotes, and any other value as JSON.
func asText(value json.RawMessage) []byte {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

func (k *kernel) Save() (saved any, bytes int) {
	k.settings.variables = maps.Clone(k.written)
	for key, value := range k.settings.config {
		bytes += len(key) + len(value)
	}
	return k.settings, bytes + k.writtenBytes
}

func (k *kernel) SetVariables() bool { return len(k.written) > 0 }

// notText is how state, which is JSON, holds a variable that is not UTF-8.
type notText struct {
	Base64 []byte `json:"base64"`
}

func (k *kernel) usesState() bool { return k.settings.stored && !k.initialising }

func (k *kernel) variable(key string) []byte {
	if value, ok := k.written[key]; ok {
		return []byte(value)
	}
	if k.usesState() {
		var value json.RawMessage
		k.must(abi.Call{Op: abi.OpGet, Key: key}, &value)
		if wrapped := (notText{}); json.Unmarshal(value, &wrapped) == nil && wrapped.Base64 != nil {
			return wrapped.Base64
		}
		if text := asText(value); len(text) > 0 {
			return text
		}
	}
	return []byte(k.settings.variables[key])
}

func (k *kernel) setVariable(key, value string) {
	if old, ok := k.written[key]; ok {
		k.writtenBytes -= len(key) + len(old) + variableOverhead
	}
	k.writtenBytes += len(key) + len(value) + variableOverhead
	if k.writtenBytes > maxVariables {
		k.Fail(abi.FailMemory, "set more than %d bytes of variables in one call", maxVariables)
	}
	if k.written == nil {
		k.written = map[string]string{}
	}
	k.written[key] = value
	if !k.usesState() {
		return
	}
	var stored any
	if !utf8.ValidString(value) {
		stored = notText{[]byte(value)}
	} else if value != "" {
		stored = value
	}
	encoded, _ := json.Marshal(stored)
	k.must(abi.Call{Op: abi.OpSet, Key: key, Value: encoded}, new(any))
}

// fetch makes an HTTP request and returns the body of the response.
func (k *kernel) fetch(description, body string) []byte {
	const maxDescription = 256 << 10
	var request sdk.HttpRequest
	if len(description) > maxDescription || json.Unmarshal([]byte(description), &request) != nil {
		k.Fail(abi.FailTrap, "its HTTP request is not a JSON object of at most %d bytes with url, method and headers",
			maxDescription)
	}
	if !utf8.ValidString(body) {
		k.Fail(abi.FailTrap, "its HTTP request has a body that is not UTF-8 text")
	}
	var response abi.HTTPResponse
	method := strings.ToUpper(cmp.Or(request.Method, "GET"))
	k.must(abi.Call{Op: abi.OpHTTP, Method: method, URL: request.Url, Headers: request.Headers, Body: body}, &response)
	k.status = response.Status
	k.headers, _ = json.Marshal(response.Headers)
	return []byte(response.Body)
}

// log never fails the call: the host may have had enough lines.
func (k *kernel) log(level, message string) {
	message = message[:min(len(message), maxText/2)]
	if level != "info" {
		message = level + ": " + message
	}
	k.try(abi.Call{Op: abi.OpLog, Message: message}, new(any))
}
