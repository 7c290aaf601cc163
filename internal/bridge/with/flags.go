package with

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// flag is one of the user's flags for the program, with the words that follow it.
type flag struct {
	// name is the long form.
	name string
	// value is the first one, whether or not it is joined to the name.
	value string
	words []string
}

type flags []flag

// flagRules is what we know of a program's flags. All others pass through, and are kept.
type flagRules struct {
	// aliases maps a short or second name to the long one.
	aliases map[string]string
	// reserved lists those that would take the turns, the session or the folder away from the goal.
	reserved []string
	// keyed is a flag whose values, KEY=VALUE, are each a setting of their own.
	keyed string
	// restrictions returns the words of a flag without its approvals, or nil if nothing is left.
	restrictions func(flag) []string
}

// parse needs no list of the flags that take values: a word with no dash belongs to the flag before it.
func (r flagRules) parse(words []string) (parsed flags) {
	for _, word := range words {
		if len(parsed) > 0 && !looksLikeFlag(word) {
			last := &parsed[len(parsed)-1]
			last.words = append(last.words, word)
			last.value = cmp.Or(last.value, word)
			continue
		}
		name, value, _ := strings.Cut(word, "=")
		if looksLikeFlag(word) && word[1] != '-' {
			name, value = word[:2], strings.TrimPrefix(word[2:], "=")
		}
		parsed = append(parsed, flag{name: cmp.Or(r.aliases[name], name), value: value, words: []string{word}})
	}
	return parsed
}

// looksLikeFlag is false for prose that starts with a dash.
func looksLikeFlag(word string) bool {
	name, _, _ := strings.Cut(word, "=")
	return len(word) > 1 && word[0] == '-' && !strings.ContainsAny(name, " \t\n")
}

func (r flagRules) check(given flags, command string) error {
	for _, f := range given {
		switch {
		case !looksLikeFlag(f.words[0]) || f.name == "--":
			return fmt.Errorf("%.60q is not a flag for %s: put the goal's text before --, and only flags after it",
				f.words[0], command)
		case slices.Contains(r.reserved, f.name):
			return fmt.Errorf("%s cannot go to %s: the goal runs it headless, in this folder, and resumes its session",
				f.name, command)
		}
	}
	return nil
}

// setting names what a flag sets, so that a later one can replace it.
func (r flagRules) setting(f flag) string {
	if f.name != r.keyed {
		return f.name
	}
	key, _, _ := strings.Cut(f.value, "=")
	return f.name + " " + strings.TrimSpace(key)
}

// merge returns kept without what given sets again, and then given.
func (r flagRules) merge(kept, given flags) flags {
	replaced := func(old flag) bool {
		return slices.ContainsFunc(given, func(f flag) bool { return r.setting(f) == r.setting(old) })
	}
	return append(slices.DeleteFunc(slices.Clone(kept), replaced), given...)
}

// keep returns the words that a goal stores, and names the flags that it leaves out in whole or in
// part: approvals, and whatever holds a secret.
func (r flagRules) keep(all flags, holdsSecret func(string) bool) (kept, dropped []string) {
	for _, f := range all {
		words := r.restrictions(f)
		if namesApproval(f.name) || slices.ContainsFunc(words, holdsSecret) {
			words = nil
		}
		kept = append(kept, words...)
		if !slices.Equal(words, f.words) && !slices.Contains(dropped, r.setting(f)) {
			dropped = append(dropped, r.setting(f))
		}
	}
	return kept, dropped
}

// namesApproval goes by the words in a flag's name, so that it holds for flags that are newer than we are.
func namesApproval(name string) bool {
	for _, word := range []string{"-allow", "-approve", "-bypass", "-dangerously", "-trust", "-yolo", "-add-dir"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	return false
}

func (all flags) words() (words []string) {
	for _, f := range all {
		words = append(words, f.words...)
	}
	return words
}

// find returns the last flag that has one of names.
func (all flags) find(names ...string) (found flag, ok bool) {
	for _, f := range all.only(names...) {
		found, ok = f, true
	}
	return found, ok
}

func (all flags) only(names ...string) flags {
	return slices.DeleteFunc(slices.Clone(all), func(f flag) bool { return !slices.Contains(names, f.name) })
}

// SplitText parts the arguments of agent goal set, of which dash came before "--", into the goal's
// text and the program's flags. A text that starts with a dash stands after "--" too, and a second
// "--" then comes before the flags.
func SplitText(args []string, dash int) (text, others []string) {
	switch {
	case dash < 0:
		return args, nil
	case dash > 0 || len(args) == 0:
		return args[:dash], args[dash:]
	}
	if second := slices.Index(args, "--"); second >= 0 {
		return args[:second], args[second+1:]
	}
	if looksLikeFlag(args[0]) {
		return nil, args
	}
	return args, nil
}
