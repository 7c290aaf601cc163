package engine

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

const hidden = "[secret]"

// masker hides the secrets that the host holds, and those that it can recognise.
type masker struct {
	known   *strings.Replacer
	changed bool
}

func newMasker(secrets []string) *masker {
	var forms []string
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), jsonEscape(secret),
			strings.ReplaceAll(jsonEscape(secret), "/", `\/`), base64.RawStdEncoding.EncodeToString([]byte(secret)))
		// A server that is the secret's URL sees, and may echo, only the part after its name.
		if parsed, err := url.Parse(secret); err == nil && parsed.Host != "" && len(parsed.RequestURI()) > 8 {
			forms = append(forms, parsed.RequestURI())
		}
	}
	if len(forms) == 0 {
		return &masker{}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, hidden)
	}
	return &masker{known: strings.NewReplacer(pairs...)}
}

// hide takes out only the host's own secrets.
func (m *masker) hide(text string) string {
	if m.known == nil {
		return text
	}
	return m.known.Replace(text)
}

// hideJSON is hide for each string in raw, which stays valid JSON.
func (m *masker) hideJSON(raw []byte) []byte {
	if m.known == nil {
		return raw
	}
	out := make([]byte, 0, len(raw))
	for {
		start := bytes.IndexByte(raw, '"')
		if start < 0 {
			return append(out, raw...)
		}
		end := start + 1
		for ; end < len(raw)-1 && raw[end] != '"'; end++ {
			if raw[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(raw))
		quoted := raw[start:end]
		text := gjson.ParseBytes(quoted).Str
		if masked := m.hide(text); masked != text {
			quoted, _ = plainjson.Marshal(masked)
		}
		out, raw = append(append(out, raw[:start]...), quoted...), raw[end:]
	}
}

func (m *masker) text(text string) string {
	masked := redact.Text(m.hide(text))
	m.changed = m.changed || masked != text
	return masked
}

func (m *masker) json(raw json.RawMessage) (json.RawMessage, bool) {
	if len(raw) == 0 {
		return raw, false
	}
	masked, _ := redact.JSON(m.hideJSON(raw))
	changed := !bytes.Equal(masked, raw)
	m.changed = m.changed || changed
	return masked, changed
}

func (m *masker) verdict(v *abi.Verdict) {
	v.Reason, v.Context = m.text(v.Reason), m.text(v.Context)
	v.UpdatedInput, _ = m.json(v.UpdatedInput)
	if v.UpdatedOutput != nil {
		v.UpdatedOutput = new(m.text(*v.UpdatedOutput))
	}
}

func (m *masker) call(call *abi.Call) {
	raw, _ := plainjson.Marshal(call)
	if masked, changed := m.json(raw); changed {
		*call = abi.Call{Op: call.Op}
		_ = json.Unmarshal(masked, call) // at worst, only the op is left
	}
}

// Mask takes secrets out of the record, and sets Masked if they were in what the hooks read.
// It is slow beside a call, so a [Recorder] does it off the verdict's path.
func (r *Record) Mask() {
	m := newMasker(r.secrets)
	r.secrets = nil
	r.Event, _ = m.json(r.Event)
	for _, run := range r.Runs {
		for i := range run.Calls {
			reply := &run.Calls[i].Reply
			reply.OK, _ = m.json(reply.OK)
			reply.Error = m.text(reply.Error)
		}
	}
	r.Masked = r.Masked || m.changed
	m.verdict(&r.Outcome.Verdict)
	for i := range r.Outcome.Hooks {
		r.Outcome.Hooks[i].Reason = m.text(r.Outcome.Hooks[i].Reason)
	}
	for i := range r.Runs {
		run := &r.Runs[i]
		m.verdict(&run.Verdict)
		for j := range run.Logs {
			run.Logs[j] = m.text(run.Logs[j])
		}
		for j := range run.Calls {
			m.call(&run.Calls[j].Call)
		}
	}
}
