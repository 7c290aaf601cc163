package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

var placeholderPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{[A-Za-z_]\w*\}\}`) })

func placeholders(text string) []string {
	if !strings.Contains(text, "{{") {
		return nil
	}
	names := placeholderPattern().FindAllString(text, -1)
	for i, name := range names {
		names[i] = strings.Trim(name, "{}")
	}
	return names
}

func checkSecret(name string, secret Secret) error {
	if names := placeholders("{{" + name + "}}"); len(names) != 1 || names[0] != name {
		return errors.New("a secret's name is letters, digits and underscores")
	}
	switch sources := slices.DeleteFunc([]string{secret.Env, secret.File, secret.Value}, isEmpty); len(sources) {
	case 0:
		return errors.New(`it has no source: write { env = "VARIABLE" } or { file = "PATH" }`)
	case 1:
		return nil
	}
	return errors.New("it has two sources: keep either env or file")
}

func isEmpty(text string) bool { return text == "" }

const maxSecretFileBytes = 64 << 10

// Read returns the secret's value for a caller with that environment, in the project at dir. The
// error says why it has none.
func (s Secret) Read(getenv func(string) string, dir string) (string, error) {
	switch {
	case s.Env != "":
		if value := strings.TrimSpace(getenv(s.Env)); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("set the environment variable %s", s.Env)
	case s.File != "":
		return readSecretFile(absolute(dir, s.File))
	}
	return s.Value, nil
}

func readSecretFile(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path) // a FIFO would hang the open
	}
	text, err := textfile.Read(path, maxSecretFileBytes)
	if err != nil {
		return "", err
	}
	if value := bytes.TrimSpace(text); len(value) > 0 {
		return string(value), nil
	}
	return "", fmt.Errorf("%s is empty", path)
}

// Secrets returns the values that the hooks' secrets have now for a call under ctx: for a caller
// who must keep them out of what it shows or sends.
func (e *Engine) Secrets(ctx context.Context) (values []string) {
	if !e.hasSecrets {
		return nil
	}
	values = slices.Collect(maps.Values(deliveringFor(ctx).secrets))
	getenv, dir := environ.Getenv(e.environ(ctx)), e.options.Dir
	for _, h := range e.hooks {
		for _, secret := range h.Grant.Secrets {
			if value, err := secret.Read(getenv, dir); err == nil {
				values = append(values, value)
			}
		}
	}
	return values
}

// The engine cannot tell where a guest got a placeholder from. So text from outside has its
// placeholders escaped, by a mark that survives any escaping, before a hook with secrets sees
// it; and the mark is taken off whatever leaves the guest, after the real ones are filled.
const escapeMark = abi.LiteralMark

// braced matches the start of a placeholder in JSON, however its characters are escaped.
var braced = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\{|\\u007[bB]){2}(?:\w|\\u00[3-7][0-9a-fA-F])`)
})

// escapeJSON marks every "{{" that a name follows. Outside a string, JSON has none.
func (h *hook) escapeJSON(raw []byte) []byte {
	if len(h.Grant.Secrets) == 0 {
		return raw
	}
	if mark := []byte(escapeMark); bytes.Contains(raw, mark) {
		raw = bytes.ReplaceAll(raw, mark, slices.Concat(mark[:2], mark, mark[2:])) // so that it comes back
	}
	if !bytes.Contains(raw, []byte("{{")) && !bytes.Contains(raw, []byte(`\u007`)) {
		return raw
	}
	return braced().ReplaceAllFunc(raw, func(match []byte) []byte {
		name := len(match) - 1
		if escape := len(match) - len(`\u0000`); escape >= len("{{") && match[escape] == '\\' {
			name = escape
		}
		return fmt.Appendf(nil, "%s%s%s", match[:name], escapeMark, match[name:])
	})
}

func (h *hook) unescape(text string) string {
	if len(h.Grant.Secrets) == 0 {
		return text
	}
	return strings.ReplaceAll(text, escapeMark, "")
}

func (h *hook) unescapeJSON(raw []byte) []byte {
	if len(h.Grant.Secrets) == 0 {
		return raw
	}
	return bytes.ReplaceAll(raw, []byte(escapeMark), nil)
}

// filler puts a hook's secrets into one request, and keeps the first error.
type filler struct {
	call        *call
	getenv      func(string) string
	used, unset bool
	err         error
}

func (c *call) newFiller(ctx context.Context) *filler {
	return &filler{call: c, getenv: environ.Getenv(c.evaluation.engine.environ(ctx))}
}

// fill replaces placeholders in text. escape, if not nil, gets the text so far and the secret.
func (f *filler) fill(text string, escape func(before, secret string) string) string {
	var out strings.Builder
	for strings.Contains(text, "{{") {
		at := placeholderPattern().FindStringIndex(text)
		if at == nil || f.err != nil {
			break
		}
		out.WriteString(text[:at[0]])
		placeholder := text[at[0]:at[1]]
		value, isSecret := f.lookup(placeholder)
		if isSecret && escape != nil {
			value = escape(out.String(), value)
		}
		out.WriteString(value)
		if out.Len() > 2*MaxEventBytes {
			f.err = errors.New("the request is too large with its secrets filled in")
		}
		text = text[at[1]:]
	}
	return f.call.hook.unescape(out.String() + text)
}

func (f *filler) lookup(placeholder string) (value string, isSecret bool) {
	name, ev := strings.Trim(placeholder, "{}"), f.call.evaluation
	secret, granted := f.call.hook.Grant.Secrets[name]
	if !granted {
		if !strings.Contains(name, escapeMark) && !bytes.Contains(ev.event.raw, []byte(placeholder)) {
			f.err = notGranted(fmt.Sprintf("the secret %.64s", name),
				fmt.Sprintf(`secrets = { %.64s = { env = "VARIABLE" } }`, name))
		}
		return placeholder, false
	}
	f.used = true
	if queued, ok := deliveringFor(ev.ctx).secrets[name]; ok {
		return queued, true
	}
	value, err := secret.Read(f.getenv, ev.engine.options.Dir)
	if ev.standIn != nil || ev.replay != nil {
		// Nothing is sent, so any value that makes a URL will do.
		return cmp.Or(value, "https://"+name+".invalid"), true
	}
	if err != nil {
		f.unset, f.err = true, fmt.Errorf("the secret %s has no value: %w", name, err)
	}
	return value, true
}

func (f *filler) fillURL(text string) string {
	return f.fill(text, func(before, secret string) string {
		if len(before) < maxPatternBytes && strings.Contains(before, "?") {
			return url.QueryEscape(secret)
		}
		return secret // it may be the whole URL, or several parts of its path
	})
}

func bodyEscaper(contentType string) func(_, secret string) string {
	return func(_, secret string) string {
		switch kind := strings.ToLower(contentType); {
		case strings.Contains(kind, "json"):
			return plainjson.Escape(secret)
		case strings.Contains(kind, "x-www-form-urlencoded"):
			return url.QueryEscape(secret)
		}
		return secret
	}
}
