package config

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
)

// TokenVariable holds the token for a server, unless a [Report] names a file.
const TokenVariable = "AGENT_TOKEN"

// Report is the [report] table: a server that is sent each decision.
type Report struct {
	Server    string `json:"server" toml:"server" jsonschema:"The URL of an agent serve."`
	TokenFile string `json:"token_file,omitempty" toml:"token_file,omitempty" jsonschema:"A file that holds a tenant's token, relative to this file. Without it, the token is in AGENT_TOKEN."`
}

// Reporting is one [Report] that is in force.
type Reporting struct {
	Server string
	Token  engine.Secret
	// Scope is that of the file which names it.
	Scope Scope
}

// ServerURL returns the address of a server without its last slash, and reports whether it is a plain one.
func ServerURL(address string) (string, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return "", false
	}
	return strings.TrimRight(u.String(), "/"), u.User == nil && u.RawQuery == "" && u.Fragment == ""
}

// applyReport adds a file's table, which may be nil, to those of earlier files.
func (l *loader) applyReport(file *File, table *Report, allowed func(key string, value any) bool) error {
	if table == nil {
		return nil
	}
	server, plain := ServerURL(table.Server)
	if !plain { // it is not quoted, since it may hold a password
		return at("report.server", "report.server needs a plain URL, such as https://hooks.example.com, "+
			"with the token in %s or in report.token_file", TokenVariable)
	}
	report := Reporting{Server: server, Token: engine.Secret{Env: TokenVariable}, Scope: file.Scope}
	if err := checkSharedPath(table.TokenFile); err != nil && file.bundle() != nil {
		return under(err, "report", "token_file")
	}
	if table.TokenFile != "" {
		if strings.HasPrefix(expandHome(table.TokenFile, l.Getenv), "~") {
			return at("report.token_file", "report.token_file: cannot expand %.80q: set HOME, or write the whole path",
				table.TokenFile)
		}
		report.Token = engine.Secret{File: resolve(filepath.Dir(file.Path), table.TokenFile, l.Getenv)}
	}
	if !allowed("report", "every decision goes to "+server+", with the token in "+
		cmp.Or(report.Token.File, TokenVariable)) {
		return nil
	}
	// A file with a fault may name the server to which the token belongs.
	inDoubt := file.Scope == ProjectScope && slices.ContainsFunc(l.config.Files, func(earlier *File) bool {
		return earlier.Scope != ProjectScope && earlier.Err != nil
	})
	if !inDoubt && !slices.ContainsFunc(l.config.Reports, report.repeats) {
		l.config.Reports = append(l.config.Reports, report)
	}
	return nil
}

// changedReports names what a session would lose if next reported otherwise than c. A new server
// counts too, since it is sent a token and all that the session does.
func (c *Config) changedReports(next *Config) []string {
	if slices.Equal(next.Reports, next.keptReports(c)) {
		return nil
	}
	return []string{"[report]"}
}

// keptReports returns the organisation's reports of c, which no session holds back, and the others of before.
func (c *Config) keptReports(before *Config) []Reporting {
	kept := slices.DeleteFunc(slices.Clone(c.Reports), func(r Reporting) bool { return r.Scope != OrganisationScope })
	for _, report := range before.Reports {
		if report.Scope != OrganisationScope && !slices.ContainsFunc(kept, report.repeats) {
			kept = append(kept, report)
		}
	}
	return kept
}

func (r Reporting) repeats(other Reporting) bool {
	return r.Server == other.Server && r.Token == other.Token
}

// Version names the policy for people. Unlike [Config.Digest], it is the same on two machines, and in two
// projects, that have the same entries, modules and scripts.
func (c *Config) Version() string {
	var parts []any
	for _, entry := range c.Entries {
		parts = append(parts, entry.Hook.Name, entry.portableDigest(), entry.Hook.Broken != nil)
	}
	return digestOf(parts...)[:12]
}

// portableDigest leaves out where a command's scripts are.
func (e *Entry) portableDigest() string {
	hook := &e.Hook
	if hook.Command == nil {
		return e.digest
	}
	var words []string
	for _, word := range hook.Command {
		if filepath.IsAbs(word) {
			word = filepath.Base(word)
		}
		words = append(words, word)
	}
	scripts := slices.Sorted(maps.Values(hook.Launch.Scripts.Present()))
	return digestOf(words, scripts, hook.Events, hook.Matcher, hook.When, hook.Mode, hook.OnFailure)
}
