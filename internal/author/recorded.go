package author

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/store"
)

const recordedFile = "recorded.toml"

// AddRecords turns records of the decision log into cases, with their events and their hooks' host
// replies. A case expects what happened then, or else the decision want. It returns the file that
// it added to and the new cases' names, and leaves out the records that the file has already.
func (s *Suite) AddRecords(entries []store.Entry, want abi.Decision) (file string, added []string, err error) {
	file = s.casePaths()[0]
	if !strings.EqualFold(filepath.Ext(file), ".toml") {
		file = filepath.Join(file, recordedFile)
	}
	text, names, err := readForAppend(file)
	if err != nil {
		return "", nil, err
	}
	maker := caseMaker{want: want, entries: map[string][]*config.Entry{}}
	maker.hook, err = s.testedName()
	if err != nil {
		return "", nil, err
	}
	for _, record := range maker.onePerEvent(entries) {
		c, notes, err := maker.caseFrom(record)
		if err != nil {
			return "", nil, err
		}
		if !names[c.Name] {
			text, err = appendCase(text, c, notes)
			if err != nil {
				return "", nil, err
			}
			names[c.Name] = true
			added = append(added, c.Name)
		}
	}
	switch {
	case len(names) == 0:
		return "", nil, errNotJudged
	case len(added) == 0:
		return "", nil, fmt.Errorf("%s already has this record: to change what its case expects, edit the file", file)
	case len(text) > maxCaseFileBytes:
		return "", nil, fmt.Errorf("%s would be over %s: pick fewer records, or name another file",
			file, config.Size(maxCaseFileBytes))
	}
	if err := saveFile(file, text); err != nil {
		return "", nil, err
	}
	return file, added, nil
}

// RecordedCase returns a file with one case for a policy, from the entries of one event. It reads no file.
func RecordedCase(entries []store.Entry) ([]byte, error) {
	var maker caseMaker
	picked := maker.onePerEvent(entries)
	if len(picked) == 0 {
		return nil, errNotJudged
	}
	c, notes, err := maker.caseFrom(picked[0])
	if err != nil {
		return nil, err
	}
	return appendCase(nil, c, notes)
}

var errNotJudged = errors.New("no hook judged that record: pick the PreToolUse before it in agent log")

// testedName returns the name that the tested hook has in a record, or "" for a policy.
func (s *Suite) testedName() (string, error) {
	if s.Policy != "" || s.Module != "" {
		return (&config.Hook{Module: s.Module}).EffectiveName(), nil
	}
	project, err := Open(s.Dir)
	if err == nil && project.source != "" {
		_, err = project.Build(context.Background(), io.Discard) // the name may be in the code
	}
	if err != nil {
		return "", err
	}
	return project.Manifest.Name, nil
}

// caseMaker makes the cases of one hook, or of a policy if hook is empty.
type caseMaker struct {
	hook string
	want abi.Decision
	// entries has each file that a record has named, since loading one reads all its modules.
	entries map[string][]*config.Entry
}

// onePerEvent picks for each event the record in which the tested hook ran, or else that of the
// enforcing hooks. Each observer has a record of its own.
func (m *caseMaker) onePerEvent(entries []store.Entry) []*engine.Record {
	var picked []*engine.Record
	places := map[string]int{}
	ran := func(record *engine.Record) bool { return lastRunOf(record, m.hook) >= 0 }
	for i := range entries {
		record := &entries[i].Record
		place, seen := places[record.EventID]
		switch {
		case !records.IsEvent(record):
		case !seen:
			places[record.EventID] = len(picked)
			picked = append(picked, record)
		case ran(record), !ran(picked[place]) && !records.IsDelivery(&record.Outcome):
			picked[place] = record
		}
	}
	return picked
}

func (m *caseMaker) caseFrom(record *engine.Record) (c testCase, notes []string, err error) {
	if len(record.Event) == 0 || len(record.Runs) != len(record.Outcome.Hooks) {
		return c, nil, errors.New("that is not a whole record: " +
			"give an id from agent log, or lines from agent log --json")
	}
	c.Name = strings.Join(strings.Fields(fmt.Sprint(record.EventName, " ", record.ToolName, " ", record.EventID)), " ")
	c.Event = jsonText(record.Event)
	if record.Masked || record.Clipped {
		notes = append(notes, "The log masked secrets in this record or cut it short, so the hooks saw other text.")
	}
	verdict, runs := record.Outcome.Verdict, record.Runs
	results := record.Outcome.Hooks
	if record.Outcome.Answer != nil {
		verdict = abi.Verdict{Decision: liftedDecision(results)}
		notes = append(notes, "A person allowed this call. The case expects what the hooks decided.")
	}
	if m.hook != "" {
		runs, results = nil, nil
		if own := lastRunOf(record, m.hook); own >= 0 {
			runs, results = record.Runs[own:own+1], record.Outcome.Hooks[own:own+1]
			verdict = runs[0].Verdict
			verdict.Decision = results[0].Decision
			notes = append(notes, m.copySettings(runs[0].Hook, &c)...)
		} else {
			verdict = abi.Verdict{Decision: verdict.Decision}
			notes = append(notes, "This hook did not run on the event. The decision is that of the hooks that did.")
		}
	}
	for _, run := range runs {
		c.takeReplies(run, m.hook == "")
	}
	c.Expect = expectationOf(verdict, results)
	if m.want != "" {
		c.Expect = expectation{Decision: m.want}
	}
	_, err = c.Expect.prepare()
	return c, notes, err
}

func liftedDecision(results []abi.HookResult) (strictest abi.Decision) {
	for _, result := range results {
		if result.Objects() && result.Decision.Stricter(strictest) {
			strictest = result.Decision
		}
	}
	return strictest
}

func expectationOf(verdict abi.Verdict, results []abi.HookResult) expectation {
	expect := expectation{Decision: cmp.Or(verdict.Decision, abi.Pass), UpdatedOutput: verdict.UpdatedOutput}
	for _, result := range results {
		if slices.Contains(hookFailures, result.Failure) {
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
	if verdict.Rule != "" {
		expect.Rule = &verdict.Rule
	}
	if verdict.Context != "" {
		expect.Context = &verdict.Context
	}
	if verdict.UpdatedInput != nil {
		expect.UpdatedInput = jsonText(verdict.UpdatedInput)
	}
	return expect
}

// copySettings copies what the hook's entry says from the file that defines it, since a record
// does not have that.
func (m *caseMaker) copySettings(id engine.HookID, c *testCase) (notes []string) {
	if id.Source == "" {
		return nil
	}
	if _, known := m.entries[id.Source]; !known {
		loaded, _ := config.Load(config.Options{File: config.FileOf(id.Source)}) // another entry's fault does not matter
		m.entries[id.Source] = loaded.Entries
	}
	for _, entry := range m.entries[id.Source] {
		hook := entry.Hook
		if hook.Name != id.Name || hook.Source != id.Source || hook.Broken != nil {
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
		if !bytes.Equal(mask.Masker{}.JSON(text), text) {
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
		pattern := callPattern{Op: call.Op, URL: call.URL, Path: call.Path, Key: call.Key, Name: call.Name}
		reply := cannedReply{callPattern: pattern, Error: exchange.Reply.Error}
		if named {
			reply.Hook = run.Hook.Name
		}
		if reply.Error == "" {
			reply.OKJSON = cmp.Or(jsonText(exchange.Reply.OK), "null")
		}
		c.Replies = append(c.Replies, reply)
	}
}

// readForAppend returns the text of a file of cases, which need not exist, and their names.
func readForAppend(file string) (text []byte, names map[string]bool, err error) {
	text, err = textfile.Read(file, maxCaseFileBytes)
	var document caseDocument
	if err == nil {
		_, err = config.ReadTOML(file, maxCaseFileBytes, &document)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	names = map[string]bool{}
	for _, c := range document.Cases {
		names[c.Name] = true
	}
	return text, names, nil
}

func appendCase(text []byte, c testCase, notes []string) ([]byte, error) {
	if len(text) > 0 {
		text = append(bytes.TrimRight(text, "\n"), "\n\n"...)
	}
	for _, note := range notes {
		text = fmt.Appendln(text, "#", note)
	}
	var entry bytes.Buffer
	encoder := toml.NewEncoder(&entry)
	encoder.Indent = ""
	if err := encoder.Encode(caseDocument{Cases: []testCase{c}}); err != nil {
		return nil, fmt.Errorf("the record cannot be written as a case: %w", err)
	}
	return append(text, bytes.TrimLeft(entry.Bytes(), "\n")...), nil
}

// jsonText is written to TOML as a literal string, which people can read and edit.
type jsonText string

// MarshalTOML uses JSON's own escapes for what a literal string cannot hold.
func (t jsonText) MarshalTOML() ([]byte, error) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(t), "", "  "); err != nil {
		return nil, err
	}
	text := strings.ToValidUTF8(indented.String(), "\uFFFD")
	text = strings.NewReplacer("'''", `''\u0027`, "\x7f", `\u007f`).Replace(text)
	return []byte("'''" + text + "'''"), nil
}
