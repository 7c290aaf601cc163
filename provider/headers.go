package provider

import (
	"fmt"
	"maps"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

func (e *endpoint) setHeader(name, value string) {
	value = strings.TrimSpace(value)
	if value != "" {
		e.header.Set(name, value)
	}
}

// readHeaders reads a variable that holds a "Name: value" on each line. They replace our own.
func (e *endpoint) readHeaders(variable string, getenv func(string) string) error {
	for i, line := range strings.Split(getenv(variable), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("line %d of %s is not a header: write one \"Name: value\" on each line", i+1, variable)
		}
		e.header.Set(name, value)
	}
	return nil
}

// secrets returns the key, and what else in the headers may be one.
func (e *endpoint) secrets() (secrets []string) {
	for name, values := range e.header {
		if name == "Anthropic-Version" || name == "Anthropic-Beta" {
			continue
		}
		for word := range strings.FieldsSeq(values[0] + " " + e.key) {
			// A stand-in key such as "ollama" is a word that a message may need.
			if len(word) > len("not-needed") {
				secrets = append(secrets, word)
			}
		}
	}
	return secrets
}

// send makes a request with more headers.
func send(request *http.Request, header http.Header) (*http.Response, error) {
	maps.Copy(request.Header, header)
	// A redirect would carry the key and the conversation to a place that the user never named.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return client.Do(request)
}
