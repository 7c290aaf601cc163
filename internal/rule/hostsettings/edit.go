//go:build !wasip1

package hostsettings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/renameio/v2/maybe"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

const byteOrderMark = "\uFEFF"

// Rewrite puts what change makes of the file at path in its place, and reports whether that differs.
// The file need not exist. If change returns nothing, the file goes.
func Rewrite(path string, change func(old []byte) ([]byte, error)) (changed bool, err error) {
	return rewrite(path, change, func(target string, text []byte) error {
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		// The mode is for a new file, which may come to hold keys. An old one keeps its own.
		return maybe.WriteFile(target, text, 0o600)
	})
}

func rewrite(
	path string, change func(old []byte) ([]byte, error), write func(target string, text []byte) error,
) (changed bool, err error) {
	before, err := readBytes(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	after, err := change(before)
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	if bytes.Equal(before, after) {
		return false, nil
	}
	if after == nil {
		return true, os.Remove(path)
	}
	// A link into a folder of dotfiles stays a link.
	if err := write(project.Resolve("", path), after); err != nil {
		return false, fmt.Errorf("writing %s: %w", path, err)
	}
	return true, nil
}

// Hook is our handler of one of a host's events, ready to be encoded as JSON.
type Hook struct {
	Event   string
	Handler any
}

// SetHooks returns the text of the host's file with hooks as our only handlers. All else in it
// stays byte for byte, comments too. It is nil for a file of our own that has nothing left in it.
func (h *Host) SetHooks(text []byte, hooks []Hook) ([]byte, error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8: save it as UTF-8")
	}
	if h == Hermes {
		return setYAMLHooks(text, hooks)
	}
	s, err := newEditor(text)
	if err != nil {
		return nil, err
	}
	s.flat = h == Copilot || h == Cursor
	if len(hooks) > 0 && h != Gemini && h != Cursor && !s.root.IsStandard() {
		return nil, errors.New("the file has comments, so the agent may not read it: remove them first")
	}
	before := s.bytes()
	for _, hook := range hooks {
		if err := s.put(hook); err != nil {
			return nil, err
		}
	}
	s.removeAllBut(hooks)
	switch after := s.bytes(); {
	case bytes.Equal(before, after):
		return text, nil
	case h == Copilot && withoutSpace(after) == `{"version":1,"hooks":{}}`:
		return nil, nil
	default:
		return after, nil
	}
}

func withoutSpace(text []byte) string { return string(bytes.Join(bytes.Fields(text), nil)) }

// editor changes a settings file that is JSON.
type editor struct {
	root hujson.Value
	// mark, newline and indent are the file's own.
	mark, newline, indent string
	// flat says that the file has a version, and its handlers are in no groups.
	flat bool
}

func newEditor(data []byte) (*editor, error) {
	s := &editor{newline: "\n", indent: "  "}
	data, marked := bytes.CutPrefix(data, []byte(byteOrderMark))
	if marked {
		s.mark = byteOrderMark
	}
	if bytes.Contains(data, []byte("\r\n")) {
		s.newline = "\r\n"
	}
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}\n")
	}
	err := checkBrackets(data)
	if err != nil {
		return nil, err
	}
	s.root, err = hujson.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: correct the JSON first", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	top, isObject := s.root.Value.(*hujson.Object)
	if !isObject {
		return nil, errors.New("the file is not a JSON object: correct it first")
	}
	for value := range s.root.All() {
		if last, _ := lastItem(value); last != nil && last.AfterExtra != nil {
			line := 1 + bytes.Count(data[:last.EndOffset], []byte("\n"))
			return nil, fmt.Errorf("line %d: a comma has nothing after it: correct the JSON first", line)
		}
	}
	if len(top.Members) > 0 {
		before := string(top.Members[0].Name.BeforeExtra)
		if indent := before[len(strings.TrimRight(before, " \t")):]; indent != "" && strings.Contains(before, "\n") {
			s.indent = indent
		}
	}
	return s, nil
}

// lastItem returns the last value of an object or array, and the space before the closing bracket.
// If that value has space of its own after it, it is packed with a trailing comma.
func lastItem(parent *hujson.Value) (*hujson.Value, *hujson.Extra) {
	switch parent := parent.Value.(type) {
	case *hujson.Object:
		if n := len(parent.Members); n > 0 {
			return &parent.Members[n-1].Value, &parent.AfterExtra
		}
	case *hujson.Array:
		if n := len(parent.Elements); n > 0 {
			return &parent.Elements[n-1], &parent.AfterExtra
		}
	}
	return nil, nil
}

func (s *editor) bytes() []byte {
	for value := range s.root.All() {
		if last, end := lastItem(value); last != nil && last.AfterExtra != nil {
			*end, last.AfterExtra = slices.Concat(last.AfterExtra, *end), nil
		}
	}
	return append([]byte(s.mark), s.root.Pack()...)
}

// find returns the member that a JSON parser would read: the last of its name.
func find(value hujson.ValueTrimmed, name string) *hujson.Value {
	if parent, ok := value.(*hujson.Object); ok {
		for i := range slices.Backward(parent.Members) {
			if memberName(parent.Members[i]) == name {
				return &parent.Members[i].Value
			}
		}
	}
	return nil
}

func memberName(m hujson.ObjectMember) string { return literal(&m.Name).String() }

func literal(value *hujson.Value) hujson.Literal {
	if value == nil {
		return nil
	}
	text, _ := value.Value.(hujson.Literal)
	return text
}

func list(value *hujson.Value) *hujson.Array {
	if value != nil {
		if array, ok := value.Value.(*hujson.Array); ok {
			return array
		}
	}
	return &hujson.Array{}
}

func (s *editor) margin(depth int) hujson.Extra {
	return hujson.Extra(s.newline + strings.Repeat(s.indent, depth))
}

// format lays out value for a place that is depth levels deep.
func (s *editor) format(value []byte, depth int) hujson.ValueTrimmed {
	var text bytes.Buffer
	_ = json.Indent(&text, value, strings.Repeat(s.indent, depth), s.indent)
	parsed, _ := hujson.Parse(bytes.ReplaceAll(text.Bytes(), []byte("\n"), []byte(s.newline)))
	return parsed.Value
}

// member returns parent's member name, which is depth levels deep, and adds it with a value if need be.
func (s *editor) member(parent *hujson.Object, name string, depth int, value string) *hujson.Value {
	if find(parent, name) == nil {
		parent.Members = append(parent.Members, hujson.ObjectMember{
			Name:  hujson.Value{BeforeExtra: s.margin(depth), Value: hujson.String(name)},
			Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal(value)},
		})
		s.openUp(&parent.AfterExtra, len(parent.Members), depth)
	}
	return find(parent, name)
}

// child is [editor.member] for an object or an array, which starts as empty.
func child[T *hujson.Object | *hujson.Array](
	s *editor, parent *hujson.Object, name string, depth int, empty T,
) (T, error) {
	member := s.member(parent, name, depth, "null")
	if member.Value.Kind() == 'n' {
		member.Value = any(empty).(hujson.ValueTrimmed)
	}
	found, ok := member.Value.(T)
	if !ok {
		return nil, fmt.Errorf("%q is not of the shape that hooks have: correct it first", name)
	}
	return found, nil
}

// openUp puts the closing bracket of something that just got its first item on a line of its own.
func (s *editor) openUp(beforeBracket *hujson.Extra, items, depth int) {
	if items == 1 && len(*beforeBracket) == 0 {
		*beforeBracket = s.margin(depth - 1)
	}
}

// closeUp undoes openUp.
func closeUp(beforeBracket *hujson.Extra, items int) {
	if items == 0 && len(bytes.TrimSpace(*beforeBracket)) == 0 {
		*beforeBracket = nil
	}
}

// The levels of {"hooks": {EVENT: [{"hooks": [HANDLER]}]}}.
const (
	hooksDepth = iota + 1
	eventDepth
	groupDepth
)

// put makes a hook our one handler of its event. A group that is ours alone keeps its place, since
// Codex's trust in the groups after it goes by position.
func (s *editor) put(hook Hook) error {
	top := s.root.Value.(*hujson.Object)
	var item any = map[string][]any{"hooks": {hook.Handler}}
	if s.flat {
		s.member(top, "version", hooksDepth, "1")
		item = hook.Handler
	}
	hooks, err := child(s, top, "hooks", hooksDepth, &hujson.Object{})
	if err != nil {
		return err
	}
	groups, err := child(s, hooks, hook.Event, eventDepth, &hujson.Array{})
	if err != nil {
		return err
	}
	encoded, err := plainjson.Marshal(item)
	if err != nil {
		return err
	}
	if s.flat {
		// Cursor takes two slashes for a comment even in a string, and then reads no hook at all.
		encoded = bytes.ReplaceAll(encoded, []byte("//"), []byte(`\/\/`))
	}
	group := s.format(encoded, groupDepth)
	place := slices.IndexFunc(groups.Elements, func(g hujson.Value) bool {
		handlers := list(find(g.Value, "hooks")).Elements
		return ours(g) || len(handlers) == 1 && ours(handlers[0])
	})
	if place < 0 {
		place = len(groups.Elements)
		groups.Elements = append(groups.Elements, hujson.Value{BeforeExtra: s.margin(groupDepth)})
		s.openUp(&groups.AfterExtra, len(groups.Elements), groupDepth)
	}
	groups.Elements[place].Value = group
	removeOurs(groups, group)
	return nil
}

func ours(handler hujson.Value) bool {
	plain := hujson.Value{Value: handler.Value}.Clone()
	plain.Standardize()
	return IsBridgeCommand(Handler{Result: gjson.ParseBytes(plain.Pack())}.Command())
}

// removeOurs takes our handlers out of every group but keep, and then the groups that this emptied.
func removeOurs(groups *hujson.Array, keep hujson.ValueTrimmed) (removed bool) {
	groups.Elements = slices.DeleteFunc(groups.Elements, func(group hujson.Value) bool {
		handlers := list(find(group.Value, "hooks"))
		if group.Value == keep || !ours(group) && !slices.ContainsFunc(handlers.Elements, ours) {
			return false
		}
		removed = true
		handlers.Elements = slices.DeleteFunc(handlers.Elements, ours)
		return len(handlers.Elements) == 0
	})
	return removed
}

// removeAllBut takes out our handlers of other events than those of kept, and whatever held nothing else.
func (s *editor) removeAllBut(kept []Hook) {
	member := find(s.root.Value, "hooks")
	if member == nil {
		return
	}
	hooks, ok := member.Value.(*hujson.Object)
	if !ok || len(hooks.Members) == 0 {
		return
	}
	hooks.Members = slices.DeleteFunc(hooks.Members, func(event hujson.ObjectMember) bool {
		groups := list(&event.Value)
		isKept := slices.ContainsFunc(kept, func(hook Hook) bool { return hook.Event == memberName(event) })
		return !isKept && removeOurs(groups, nil) && len(groups.Elements) == 0
	})
	closeUp(&hooks.AfterExtra, len(hooks.Members))
	// A flat file is not valid without the key.
	if len(hooks.Members) == 0 && len(hooks.AfterExtra) == 0 && !s.flat {
		top := s.root.Value.(*hujson.Object)
		top.Members = slices.DeleteFunc(top.Members, func(m hujson.ObjectMember) bool {
			return m.Value.Value == hujson.ValueTrimmed(hooks) && len(bytes.TrimSpace(m.Name.BeforeExtra)) == 0
		})
		closeUp(&top.AfterExtra, len(top.Members))
	}
}
