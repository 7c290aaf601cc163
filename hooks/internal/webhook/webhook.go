// Package webhook is builtin:webhook, which sends events to a URL.
package webhook

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
)

type config struct {
	URL         string            `json:"url"`
	Method      string            `json:"method"`
	Headers     map[string]string `json:"headers"`
	ContentType string            `json:"content_type"`
	Template    source            `json:"template"`
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	c := config{Method: "POST"}
	if err := guest.Config(&c); err != nil {
		return nil, err
	}
	request, err := c.request(self.Grant)
	if err != nil {
		return nil, err
	}
	body, err := parseTemplate(string(c.Template), request.Headers[contentType])
	if err != nil {
		return nil, fmt.Errorf("config.template: %w", err)
	}
	request.SecretsInBody, err = usesSecrets("template", string(c.Template), self.Grant)
	if err != nil {
		return nil, err
	}
	return func(e *guest.Event) (guest.Verdict, error) {
		request := request
		request.Body = body.render(e, request.SecretsInBody)
		response, err := guest.HTTP(request)
		if err == nil && response.Status/100 != 2 {
			err = fmt.Errorf("the receiver answered %d %s", response.Status,
				kit.Brief(strings.TrimSpace(response.Body)))
		}
		return guest.Pass(), err
	}, nil
}

const contentType = "content-type"

func (c *config) request(grant abi.Grants) (guest.Request, error) {
	url, err := chooseURL(c.URL, grant.HTTP)
	if err != nil {
		return guest.Request{}, err
	}
	if _, err := usesSecrets("url", url, grant); err != nil {
		return guest.Request{}, err
	}
	method := strings.ToUpper(c.Method)
	if !slices.Contains([]string{"POST", "PUT", "PATCH"}, method) {
		return guest.Request{}, fmt.Errorf("config.method: want POST, PUT or PATCH, got %q", c.Method)
	}
	headers := map[string]string{contentType: "application/json"}
	for name, value := range c.Headers {
		if _, err := usesSecrets("headers."+name, value, grant); err != nil {
			return guest.Request{}, err
		}
		if strings.Contains(value, "${") {
			return guest.Request{}, fmt.Errorf("config.headers.%s: only the template takes ${field}; "+
				"for a secret write {{NAME}}", name)
		}
		headers[strings.ToLower(name)] = value
	}
	if c.ContentType != "" {
		headers[contentType] = c.ContentType
	}
	return guest.Request{Method: method, URL: url, Headers: headers}, nil
}

func chooseURL(url string, granted []string) (string, error) {
	switch {
	case url == "" && len(granted) == 0:
		return "", kit.MissingGrant("there is no URL to send to", `http = ["http://127.0.0.1:8080/events"]`)
	case url == "" && len(granted) > 1:
		return "", errors.New("config.url is missing: with several http grants, say which URL to send to")
	case url == "":
		return granted[0], nil
	}
	// The engine decides at each request. This only finds, at load, a host that no grant names.
	couldCover := func(grant string) bool {
		return strings.Contains(grant+url, "{{") || strings.EqualFold(hostOf(grant), hostOf(url))
	}
	if !slices.ContainsFunc(granted, couldCover) {
		bare, _, _ := strings.Cut(url, "?")
		return "", kit.MissingGrant("config.url is not granted", fmt.Sprintf("http = [%q]", bare))
	}
	return url, nil
}

func hostOf(url string) string {
	_, host, _ := strings.Cut(url, "://")
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	host = host[strings.LastIndexByte(host, '@')+1:]
	return strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443")
}

// usesSecrets reports whether text has {{NAME}} placeholders, and checks that each is granted.
func usesSecrets(key, text string, grant abi.Grants) (bool, error) {
	found := false
	for _, after := range strings.Split(text, "{{")[1:] {
		name, _, closed := strings.Cut(strings.TrimLeft(after, "{"), "}}")
		switch {
		case !closed || strings.ContainsAny(name, `":`):
		case slices.Contains(grant.Secrets, name):
			found = true
		case kit.CheckField(strings.Trim(name, " .")) == nil:
			return false, fmt.Errorf("config.%s: {{%s}} would be a secret; an event's field is ${%s}, in the template",
				key, name, strings.Trim(name, " ."))
		default:
			return false, kit.MissingGrant(fmt.Sprintf("config.%s uses {{%s}}, which is not granted", key, name),
				fmt.Sprintf("secrets.%s = { env = %q }", name, name))
		}
	}
	return found, nil
}
