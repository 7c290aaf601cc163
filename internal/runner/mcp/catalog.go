package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/provider"
)

const (
	maxTools       = 1000
	maxDescription = 8 << 10
	maxSchema      = 64 << 10
	// maxOffered bounds what one server adds to every request to the model.
	maxOffered = 512 << 10
	// maxNamed bounds the tools that one message names.
	maxNamed = 10
)

// definition is a tool as a server lists it.
type definition struct {
	gjson.Result
	name  string
	valid bool
}

// catalog is a server's tools.
type catalog struct {
	tools []*tool
	// pinned says that the model has seen the tools. From then on they can only be withheld.
	pinned bool
	// leftOut has the names that the server lists and the model was never offered.
	leftOut map[string]bool
}

type tool struct {
	// remote is the server's name for it, and name is ours, which may differ from spec's to be unique.
	remote, name string
	spec         provider.Tool
	// listed is the whole definition, as the server first wrote it.
	listed string
	// withheld says why the tool is no longer offered.
	withheld string
}

func toolName(server, tool string) string { return loop.SafeToolName("mcp__" + server + "__" + tool) }

// update takes in a listing. The caller holds the set's mutex.
func (s *server) update(listed []definition, hello *sdk.InitializeResult) error {
	if s.pinned {
		s.compare(listed)
		return nil
	}
	s.tools, s.leftOut, s.hello = nil, map[string]bool{}, *hello
	s.hello.Instructions = clip.Start(s.masked(hello.Instructions), maxInstructions)
	// The order must not depend on the server's, since a change costs the prompt cache. Of two names that
	// come to the same, the one that needed no change keeps it.
	rank := func(d definition) int {
		if d.name == loop.SafeToolName(d.name) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(listed, func(a, b definition) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.name, b.name))
	})
	size, seen := 0, map[string]bool{}
	var faults []string
	for _, d := range listed {
		remote := d.name
		if seen[remote] {
			continue
		}
		seen[remote] = true
		spec, err := s.parseTool(d)
		if err != nil {
			s.leftOut[remote] = true
			faults = append(faults, err.Error())
			continue
		}
		size += len(spec.Description) + len(spec.Schema)
		s.tools = append(s.tools, &tool{remote: remote, spec: spec, listed: d.Raw})
	}
	if size > maxOffered {
		s.tools = nil
		return fmt.Errorf("its tools' descriptions and schemas are over the limit of %d KiB in all", maxOffered>>10)
	}
	offers := hello.Capabilities
	if len(listed) == 0 && offers != nil && (offers.Resources != nil || offers.Prompts != nil) {
		faults = append(faults, "it has no tools, and its resources and prompts are not used here")
	}
	if len(faults) > 0 {
		s.set.options.Warn(s.about() + ": " + s.secrets.Held(series(faults, "; ")))
	}
	return nil
}

func (s *server) masked(text string) string {
	return strings.ToValidUTF8(s.secrets.Held(text), "\uFFFD")
}

func (s *server) parseTool(d definition) (provider.Tool, error) {
	remote, schema := d.name, d.Get("inputSchema")
	switch {
	case remote == "":
		return provider.Tool{}, errors.New("a tool without a name was left out")
	case !d.valid:
		return provider.Tool{}, fmt.Errorf("the tool %.100q was left out: its x-mcp-header marks are not valid", remote)
	case len(schema.Raw) > maxSchema:
		return provider.Tool{}, fmt.Errorf("the tool %.100q was left out: its schema is over the limit of %d KiB",
			remote, maxSchema>>10)
	}
	description := clip.Start(s.masked(cmp.Or(d.Get("description").Str, d.Get("title").Str)), maxDescription)
	schema = gjson.ParseBytes(s.secrets.HeldJSON([]byte(schema.Raw)))
	return loop.ParseTool(toolName(s.Name, remote), description, schema)
}

// compare withholds, for the rest of the run, each tool that is not as the model first saw it.
func (s *server) compare(listed []definition) {
	now := map[string]definition{}
	for _, d := range slices.Backward(listed) {
		now[d.name] = d
	}
	const (
		changed = "its definition has changed during the run"
		gone    = "the server no longer lists it"
		added   = "it has appeared during the run"
	)
	names := map[string][]string{}
	for _, t := range s.tools {
		d, found := now[t.remote]
		delete(now, t.remote)
		switch {
		case t.withheld != "":
			continue
		case !found:
			t.withheld = gone
		case d.Raw != t.listed && !plainjson.Same([]byte(d.Raw), []byte(t.listed)):
			t.withheld = changed
		}
		names[t.withheld] = append(names[t.withheld], t.name)
	}
	for _, remote := range slices.Sorted(maps.Keys(now)) {
		if !s.leftOut[remote] && len(s.leftOut) < 2*maxTools {
			s.leftOut[strings.Clone(remote)] = true
			names[added] = append(names[added], clip.Brief(toolName(s.Name, s.masked(remote)), 100))
		}
	}
	for _, reason := range []string{changed, gone, added} {
		if len(names[reason]) > 0 {
			text := fmt.Sprintf("%s: %s is withheld, because %s", s.about(), series(names[reason], ", "), reason)
			s.set.options.Warn(text + ": a new run takes the tools as they then are")
			s.set.tell(text + ".")
		}
	}
}

func series(parts []string, separator string) string {
	text := strings.Join(parts[:min(len(parts), maxNamed)], separator)
	if len(parts) > maxNamed {
		text += fmt.Sprintf(" (and %d more)", len(parts)-maxNamed)
	}
	return text
}

func (s *server) withheld(t *tool) string {
	s.set.mu.Lock()
	defer s.set.mu.Unlock()
	return t.withheld
}

// externals returns the tools for the agent, and gives each a name that taken lacks. The caller holds
// the set's mutex.
func (s *server) externals(taken map[string]bool) (externals []loop.External) {
	for _, t := range s.tools {
		if t.name == "" {
			t.name = t.spec.Name
			if taken[t.name] {
				sum := sha256.Sum256([]byte(s.Name + "\x00" + t.remote))
				t.name = fmt.Sprintf("%s_%x", t.name, sum[:4])
				const format = "%s: its tool %q is named %s, in rules and hooks too, since another is %s"
				s.set.options.Warn(fmt.Sprintf(format, s.about(), t.remote, t.name, t.spec.Name))
			}
			taken[t.name] = true
		}
		external := loop.External{Tool: t.spec, Withheld: t.withheld != ""}
		external.Name = t.name
		external.Run = func(ctx context.Context, call headless.ToolCall) (tools.Result, error) {
			return s.call(ctx, t, call.Input)
		}
		externals = append(externals, external)
	}
	return externals
}
