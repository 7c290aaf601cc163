// Package mcp gives an agent the tools of MCP servers: programs on standard input and output, servers
// over HTTP, and those inside an SDK's process.
package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// The types of server.
const (
	stdio      = "stdio"
	streamable = "http"
	legacySSE  = "sse"
	inProcess  = "sdk"
)

const (
	maxServers    = 100
	maxServerName = 100
)

// Config is one server's entry.
type Config struct {
	Name string
	// File is where the entry was read, if not in JSON that was passed as it is.
	File string
	// Project says that File is a project's .mcp.json.
	Project bool
	// Err says why the server cannot start.
	Err error
	// Warnings are about parts of the entry that are ignored.
	Warnings []string
	// Relay reaches a server inside an SDK's process, and Manifest has the answers that the SDK has
	// fetched from it already.
	Relay    Relay
	Manifest gjson.Result

	// raw is the entry in one spelling. written is what it says, and entry has the variables expanded.
	raw            json.RawMessage
	written, entry entry
	// dir is where a program starts.
	dir string
	// variables are those that the entry reads, with their values.
	variables map[string]string
	// scripts has the digests of the project's own code that the command line names.
	scripts map[string]string
	// recorded says that the user has trusted exactly this entry with agent trust.
	recorded bool
}

type entry struct {
	Type     string
	Command  string
	Args     []scalar
	Env      map[string]scalar
	Cwd      string
	URL      string
	Headers  map[string]scalar
	Timeout  float64
	Disabled bool
	Tools    []toolPolicy
}

type toolPolicy struct {
	Name    string
	Policy  string `json:"permission_policy"`
	Ceiling string `json:"org_max_permission"`
}

// scalar is text that may be written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	value := gjson.ParseBytes(data)
	if value.Type == gjson.JSON {
		return errors.New("args, env and headers hold only strings")
	}
	*s = scalar(value.String())
	return nil
}

// Place is what entries are read against.
type Place struct {
	// Dir is where programs start.
	Dir    string
	Getenv func(string) string
}

// parseDocument reads {"mcpServers": {...}}. A fault in one entry is that entry's Err.
func (p Place) parseDocument(text []byte) ([]Config, error) {
	var document map[string]json.RawMessage
	err := hostsettings.ParseJSON(text, &document)
	if _, isOtherJSON := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !isOtherJSON {
		return nil, err
	}
	servers, found := document["mcpServers"]
	if err != nil || !found && len(document) > 0 {
		return nil, errors.New(`it has no mcpServers: write {"mcpServers": {"NAME": {"command": "PROGRAM"}}}`)
	}
	return p.Parse(servers)
}

// Parse reads an object of entries by name, and returns them sorted. A fault in one is its Err.
func (p Place) Parse(servers []byte) (configs []Config, err error) {
	var entries map[string]any
	decoder := json.NewDecoder(bytes.NewReader(servers))
	decoder.UseNumber()
	if len(servers) > 0 && decoder.Decode(&entries) != nil {
		return nil, errors.New("mcpServers must be an object, with each server under its name")
	}
	if len(entries) > maxServers {
		return nil, fmt.Errorf("it has more than the limit of %d servers", maxServers)
	}
	digests := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		raw, _ := json.Marshal(entries[name]) // it was JSON
		configs = append(configs, p.parseEntry(name, raw, digests))
	}
	return configs, nil
}

func (p Place) parseEntry(name string, raw []byte, digests map[string]string) Config {
	c := Config{Name: name, raw: raw, variables: map[string]string{}}
	c.Err = c.decode()
	if c.Err != nil {
		return c
	}
	unset := c.expand(p)
	c.dir = project.Resolve(p.Dir, cmp.Or(c.entry.Cwd, "."))
	c.scripts = c.digestScripts(p.Dir, digests)
	c.Err = cmp.Or(unset, c.check())
	return c
}

func (c *Config) decode() error {
	e := &c.written
	err := json.Unmarshal(c.raw, e)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("its %s cannot be a JSON %s", cmp.Or(strings.ToLower(wrong.Field), "entry"), wrong.Value)
	} else if err != nil {
		return err
	}
	const known = "type command args env cwd url headers timeout disabled tools name description alwaysload"
	for key := range gjson.ParseBytes(c.raw).ForEach {
		if !slices.Contains(strings.Fields(known), strings.ToLower(key.Str)) {
			c.Warnings = append(c.Warnings, fmt.Sprintf("its key %.60q has no meaning here", key.Str))
		}
	}
	if e.Timeout != 0 && e.Timeout < 1000 && e.Type != inProcess {
		e.Timeout = 0
		c.Warnings = append(c.Warnings, "its timeout is ignored: give milliseconds, 1000 or more")
	}
	e.Type = strings.ToLower(e.Type)
	switch {
	case e.Type == "" && e.Command == "" && e.URL != "", strings.HasPrefix(e.Type, "streamable"):
		e.Type = streamable
	case e.Type == "":
		e.Type = stdio
	}
	return nil
}

// check quotes no value, since any may hold a secret.
func (c *Config) check() error {
	e := &c.entry
	if c.Name == "" || len(c.Name) > maxServerName {
		return fmt.Errorf("its name must have 1 to %d characters", maxServerName)
	}
	switch e.Type {
	case stdio:
		if e.Command == "" {
			return errors.New("it needs a command or a url")
		}
	case streamable, legacySSE:
		address, err := url.Parse(e.URL)
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return errors.New("it needs a url that starts with http:// or https://")
		}
	case inProcess:
	default:
		return fmt.Errorf("its type is %.40q: use stdio, http or sse", e.Type)
	}
	for name, value := range e.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New(`a header's name is not valid: write "NAME": "VALUE"`)
		}
		if !httpguts.ValidHeaderFieldValue(string(value)) {
			return fmt.Errorf("its header %.60s holds a line break or another control character", name)
		}
	}
	return nil
}

// InProcess reports whether the entry stands for a server inside an SDK's process.
func (c *Config) InProcess() bool { return c.written.Type == inProcess }

func (c *Config) timeout() time.Duration { return milliseconds(c.entry.Timeout) }

func milliseconds(n float64) time.Duration {
	const overAYear = 1 << 35
	return time.Duration(min(max(n, 0), overAYear)) * time.Millisecond
}

func (e *entry) argv() []string {
	argv := []string{e.Command}
	for _, arg := range e.Args {
		argv = append(argv, string(arg))
	}
	return argv
}

// about starts a message on the server.
func (c *Config) about() string { return fmt.Sprintf("the MCP server %.100q", c.Name) }
