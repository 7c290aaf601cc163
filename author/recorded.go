package author

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/redact"
	"github.com/wasmhooks/wasmhooks/internal/textfile"
)

const recordedFile = "recorded.toml"

// AddRecord turns a record of the decision log into a case, with its event and its hooks' host
// replies. The case expects what happened then, or else the decision want. It returns the file
// that it added to, and the case's name.
func (s *Suite) AddRecord(record *engine.Record, want abi.Decision) (file, name string, err error) {
	if len(record.Event) == 0 || len(record.Runs) != len(record.Outcome.Hooks) {
		return "", "", errors.New("that is not a whole record: give an id from agent log, or lines from agent log --json")
	}
	c, notes, err := s.caseFrom(record)
	if err != nil {
		return "", "", err
	}
	if want != "" {
		c.Expect = expectation{Decision: want}
	}
	if _, err := c.Expect.prepare(); err != nil {
		return "", "", err
	}
	if file = s.casePaths()[0]; !strings.EqualFold(filepath.Ext(file), ".toml") {
		file = filepath.Join(file, recordedFile)
	}
	return file, c.Name, appendCase(file, c, notes)
}

func (s *Suite) caseFrom(record *engine.Record) (c testCase, notes []string, err error) {
	c.Name = strings.Join(strings.Fields(fmt.Sprint(record.EventName, " ", record.ToolName, " ", record.EventID)), " ")
	c.Event = jsonText(record.Event)
	if record.Masked || record.Clipped {
		notes = append(notes, "The log masked secrets in this record or cut it short, so the hooks saw other text.")
	}
	verdict, runs := record.Outcome.Verdict, record.Runs
	results := record.Outcome.Hooks
	if s.Policy == "" {
		own, err := s.ownRun(record)
		if err != nil {
			return c, nil, err
		}
		runs, results = nil, nil
		if own >= 0 {
			runs, results = record.Runs[own:own+1], record.Outcome.Hooks[own:own+1]
			verdict = runs[0].Verdict
			verdict.Decision = results[0].Decision
			notes = append(notes, c.takeSettings(runs[0].Hook)...)
		} else {
			verdict = abi.Verdict{Decision: verdict.Decision}
			notes = append(notes, "This hook did not run on the event. The decision is that of the hooks that did.")
		}
	}
	c.Expect = expectationOf(verdict, results)
	for _, run := range runs {
		c.takeReplies(run, s.Policy != "")
	}
	return c, notes, nil
}

// ownRun finds the tested hook in a record by its name, or returns -1.
func (s *Suite) ownRun(record *engine.Record) (int, error) {
	name := (&config.Hook{Module: s.Module}).EffectiveName()
	if s.Module == "" {
		project, err := Open(s.Dir)
		if err != nil {
			return 0, err
		}
		name = project.Manifest.Name
	}
	return lastRunOf(record, name), nil
}

func expectationOf(verdict abi.Verdict, results []abi.HookResult) expectation {
	expect := expectation{Decision: cmp.Or(verdict.Decision, abi.Pass), UpdatedOutput: verdict.UpdatedOutput}
	for _, result := range results {
		if result.Failure != "" && result.Failure != abi.FailCanceled && result.Failure != abi.FailError {
			return expectation{Failure: result.Failure}
		}
		if result.Observed && len(results) > 1 {
			if expect.Hooks == nil {
				expect.Hooks = map[string]string{}
			}
			expect.Hooks[result.Name] = string(cmp.Or(result.Decision, abi.Pass))
		}
	}
	if verdict.Reason != "" {
		expect.Reason = &verdict.Reason
	}
	if verdict.Context != "" {
		expect.Context = &verdict.Context
	}
	if verdict.UpdatedInput != nil {
		expect.UpdatedInput = jsonText(verdict.UpdatedInput)
	}
	return expect
}

// takeSettings copies what the hook's entry says from the file that defines it, since a record
// does not have that.
func (c *testCase) takeSettings(id engine.HookID) (notes []string) {
	if id.Source == "" {
		return nil
	}
	loaded, _ := config.Load(config.Options{File: id.Source}) // another entry's fault does not matter
	for _, entry := range loaded.Entries {
		hook := entry.Hook
		if hook.Name != id.Name || hook.Broken != nil {
			continue
		}
		if fmt.Sprint(hook.Events) != fmt.Sprint(entry.Manifest.Events) {
			for _, event := range hook.Events {
				c.Events = append(c.Events, string(event))
			}
		}
		if hook.Matcher != entry.Manifest.Matcher {
			c.Matcher = hook.Matcher
		}
		text, _ := plainjson.Marshal([]any{hook.Config, hook.Grant})
		if _, secret := redact.JSON(text); secret {
			return []string{"The hook's config and grant were left out, because they seem to hold a secret."}
		}
		c.Config = hook.Config
		if len(config.DescribeGrant(hook.Grant)) > 0 {
			c.Grant = &hook.Grant
		}
		return nil
	}
	return []string{"The hook's entry no longer loads, so its config and grant were left out."}
}

func (c *testCase) takeReplies(run engine.Run, named bool) {
	for _, exchange := range run.Calls {
		call := exchange.Call
		if !isEffect(call.Op) {
			continue
		}
		reply := cannedReply{callPattern: callPattern{Op: call.Op, URL: call.URL, Path: call.Path, Key: call.Key, Name: call.Name}}
		if named {
			reply.Hook = run.Hook.Name
		}
		if reply.Error = exchange.Reply.Error; reply.Error == "" {
			reply.OKJSON = cmp.Or(jsonText(exchange.Reply.OK), "null")
		}
		c.Replies = append(c.Replies, reply)
	}
}

func appendCase(file string, c testCase, notes []string) error {
	old, err := textfile.Read(file, maxCaseFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(old) > 0 {
		var document caseDocument
		if _, err := config.ReadTOML(file, maxCaseFileBytes, &document); err != nil {
			return err
		}
		if slices.ContainsFunc(document.Cases, func(other testCase) bool { return other.Name == c.Name }) {
			return fmt.Errorf("%s already has this record, as the case %q", file, c.Name)
		}
		old = append(bytes.TrimRight(old, "\n"), "\n\n"...)
	}
	text := bytes.NewBuffer(old)
	for _, note := range notes {
		fmt.Fprintln(text, "#", note)
	}
	var entry bytes.Buffer
	encoder := toml.NewEncoder(&entry)
	encoder.Indent = ""
	if err := encoder.Encode(caseDocument{Cases: []testCase{c}}); err != nil {
		return fmt.Errorf("the record cannot be written as a case: %w", err)
	}
	text.Write(bytes.TrimLeft(entry.Bytes(), "\n"))
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	return maybe.WriteFile(file, text.Bytes(), 0o644)
}

// jsonText is written to TOML as a literal string, which people can read and edit.
type jsonText string

// MarshalTOML uses JSON's own escapes for what a literal string cannot hold.
func (t jsonText) MarshalTOML() ([]byte, error) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(t), "", "  "); err != nil {
		return nil, err
	}
	text := strings.NewReplacer("'''", `''\u0027`, "\x7f", `\u007f`).Replace(strings.ToValidUTF8(indented.String(), "\uFFFD"))
	return []byte("'''" + text + "'''"), nil
}
