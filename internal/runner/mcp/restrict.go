package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

var errForbidden = errors.New("Claude Code's settings forbid it") //nolint:staticcheck // it starts with a name

// Restrict honours what a document of Claude Code's settings says against servers. It comes before
// the first [Set.Settle].
func (s *Set) Restrict(settings gjson.Result) {
	s.restrict(func(c *Config) error { return c.refusedBy(settings) })
}

func (s *Set) restrict(restriction func(*Config) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restrictions = append(s.restrictions, restriction)
	for _, server := range s.servers {
		server.Err = cmp.Or(restriction(&server.Config), server.Err)
	}
}

// UseClaudeFiles is for a run that reads Claude Code's settings. It names the servers that Claude Code
// would start from its own files, as sources pick them, and keeps to the administrator's list.
func (s *Set) UseClaudeFiles(sources []string) {
	s.restrict((*Config).refusedByAdministrator)
	s.nameLeftOut(managedFile(), "mcpServers")
	folder := cmp.Or(s.options.Getenv(hostsettings.ClaudeCode.FolderVariable), dirs.Home(s.options.Getenv))
	var paths []string
	if slices.Contains(sources, string(hostsettings.User)) {
		paths = append(paths, "mcpServers")
	}
	if slices.Contains(sources, string(hostsettings.Local)) {
		paths = append(paths, "projects."+gjson.Escape(filepath.ToSlash(project.Dir(s.options.Dir)))+".mcpServers")
	}
	if folder != "" && len(paths) > 0 {
		s.nameLeftOut(filepath.Join(folder, ".claude.json"), paths...)
	}
}

// nameLeftOut names the servers at paths in file, but for those that the run has from elsewhere.
func (s *Set) nameLeftOut(file string, paths ...string) {
	document, err := hostsettings.Read(file)
	if err != nil {
		s.options.Warn("any MCP servers in Claude Code's own file are left out: " + err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for _, path := range paths {
		for name := range document.Get(path).ForEach {
			if s.find(name.Str) == nil {
				names = append(names, fmt.Sprintf("%.100q", name.Str))
			}
		}
	}
	if len(names) > 0 {
		const format = "the MCP servers in %s (%s) are left out: give them in mcpServers or --mcp-config"
		s.options.Warn(fmt.Sprintf(format, file, series(names, ", ")))
	}
}

func managedFile() string {
	return filepath.Join(hostsettings.ClaudeCode.Managed.Folder(), "managed-mcp.json")
}

// refusedByAdministrator follows Claude Code, where a managed-mcp.json shuts out all other servers.
func (c *Config) refusedByAdministrator() error {
	if _, err := os.Stat(managedFile()); err != nil || c.InProcess() || c.File == managedFile() {
		return nil
	}
	return fmt.Errorf("%w: only those of --mcp-config %s may start", errForbidden, managedFile())
}

// refusedBy returns why one document of Claude Code's settings keeps the server from starting, or nil.
func (c *Config) refusedBy(settings gjson.Result) error {
	isNamed := func(name gjson.Result) bool { return name.Str == c.Name }
	allowed := settings.Get("allowedMcpServers")
	switch {
	case c.InProcess():
		return nil
	case c.Project && slices.ContainsFunc(settings.Get("disabledMcpjsonServers").Array(), isNamed):
		return fmt.Errorf("%w by disabledMcpjsonServers", errDisabled)
	case slices.ContainsFunc(settings.Get("deniedMcpServers").Array(), c.matches):
		return fmt.Errorf("%w in deniedMcpServers", errForbidden)
	case allowed.IsArray() && !c.isAllowed(allowed.Array()):
		return fmt.Errorf("%w: it is not in allowedMcpServers", errForbidden)
	}
	return nil
}

// isAllowed does not take a name, which anybody can choose, from a list that has commands or URLs.
func (c *Config) isAllowed(rules []gjson.Result) bool {
	key := "serverUrl"
	if c.entry.Type == stdio {
		key = "serverCommand"
	}
	exact := slices.DeleteFunc(slices.Clone(rules), func(rule gjson.Result) bool { return !rule.Get(key).Exists() })
	if len(exact) > 0 {
		rules = exact
	}
	return slices.ContainsFunc(rules, c.matches)
}

func (c *Config) matches(rule gjson.Result) bool {
	command, pattern := rule.Get("serverCommand"), rule.Get("serverUrl")
	switch {
	case command.Exists():
		same := func(a gjson.Result, b string) bool { return a.Str == b }
		return c.entry.Type == stdio && slices.EqualFunc(command.Array(), c.entry.argv(), same)
	case pattern.Exists():
		return c.entry.Type != stdio && urlMatches(pattern.Str, c.entry.URL)
	}
	return rule.Get("serverName").Str == c.Name
}

// urlMatches takes * for any text, but keeps one in the host from reaching into the path. A pattern
// with no path or no query matches any.
func urlMatches(pattern, text string) bool {
	address, err := url.Parse(text)
	if err != nil {
		return false
	}
	glob := func(pattern, text string) bool {
		expression := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
		matched, _ := regexp.MatchString(expression, text)
		return matched
	}
	scheme, rest, hasScheme := strings.Cut(pattern, "://")
	if !hasScheme {
		return glob(pattern, text)
	}
	host, path, hasPath := strings.Cut(rest, "/")
	actual := strings.TrimPrefix(address.Path, "/")
	if strings.Contains(path, "?") {
		actual += "?" + address.RawQuery
	}
	return glob(strings.ToLower(scheme), address.Scheme) &&
		glob(plainHost(address.Scheme, host), plainHost(address.Scheme, address.Host)) &&
		(!hasPath || glob(path, actual) || glob(strings.TrimSuffix(path, "/"), strings.TrimSuffix(actual, "/")))
}

// plainHost gives all spellings of a host one form: lower case, with no final dot and no default port.
func plainHost(scheme, host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), map[string]string{"http": ":80", "https": ":443"}[scheme])
	return strings.TrimSuffix(strings.Replace(host, ".:", ":", 1), ".")
}
