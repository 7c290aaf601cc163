package shell

import (
	"math/bits"
	"slices"
	"strings"
)

// Options are a command's arguments, sorted into flags and operands.
type Options struct {
	flags    []flag
	Operands []string
	// AfterDashes is how many of the last operands followed "--".
	AfterDashes int
	// doubtful has a bit for each of the first operands that follows a flag, and so may be the
	// value of one that was not listed.
	doubtful uint64
}

type flag struct{ name, value string }

// ParseOptions reads arguments as GNU programs do. valued lists, with spaces between them, the
// flags that take a value.
func ParseOptions(args []string, valued string) *Options {
	o := &Options{Operands: make([]string, 0, len(args))}
	afterFlag := false
	for len(args) > 0 {
		switch {
		case args[0] == "--":
			o.Operands = append(o.Operands, args[1:]...)
			o.AfterDashes = len(args) - 1
			return o
		case isFlag(args[0]):
			args = o.flag(args, valued)
			afterFlag = o.flags[len(o.flags)-1].value == ""
		default:
			if afterFlag {
				o.doubtful |= 1 << len(o.Operands)
			}
			o.Operands = append(o.Operands, args[0])
			args = args[1:]
			afterFlag = false
		}
	}
	return o
}

// parseLeading stops at the first operand, as programs that run another program do.
func parseLeading(args []string, valued string) *Options {
	o := &Options{}
	for len(args) > 0 && isFlag(args[0]) {
		if args[0] == "--" {
			args = args[1:]
			break
		}
		args = o.flag(args, valued)
	}
	o.Operands = args
	return o
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// maxLetters is how many flags are looked for in one word such as -rf.
const maxLetters = 64

// flag reads args[0] and its value, and returns the rest.
func (o *Options) flag(args []string, valued string) []string {
	arg, rest := args[0], args[1:]
	name, value, attached := strings.Cut(arg, "=")
	if arg[1] != '-' && len(name) > 2 && !OneOf(name, valued) {
		// It is either one long flag, as in -destroy, or several letters, as in -rf.
		if !attached || !OneOf(arg[:2], valued) {
			o.flags = append(o.flags, flag{name, value})
		}
		for i := 1; i < min(len(arg), maxLetters) && arg[i] != '='; i++ {
			name, value, attached = letterFlag(arg[i]), "", false
			if OneOf(name, valued) {
				value, attached = arg[i+1:], i+1 < len(arg)
				break
			}
			if i+1 < len(arg) && arg[i+1] != '=' {
				o.flags = append(o.flags, flag{name: name})
			}
		}
	}
	if !attached && len(rest) > 0 && OneOf(name, valued) {
		value, rest = rest[0], rest[1:]
	}
	o.flags = append(o.flags, flag{name, value})
	return rest
}

func letterFlag(letter byte) string { return string([]byte{'-', letter}) }

// Has reports whether any of the named flags is on. Names are separated by spaces or |.
func (o *Options) Has(names string) bool {
	return slices.ContainsFunc(o.flags, func(f flag) bool {
		return OneOf(f.name, names) && f.value != "false" && f.value != "none"
	})
}

// HasAsWritten is [Options.Has] for the flags in a user's rule, which are joined by |. It finds a short
// group such as -rf also in -fr, -rfv and -r -f, and a cmdlet's -Recurse, which comes as --recurse.
func (o *Options) HasAsWritten(flags string) bool {
	lacks := func(letter rune) bool { return !o.Has("-" + string(letter)) }
	for flag := range strings.SplitSeq(flags, "|") {
		isGroup := len(flag) > 2 && len(flag) <= len("-fdx") && flag[0] == '-'
		if o.Has(flag) || o.Has("-"+strings.ToLower(flag)) || isGroup && !strings.ContainsFunc(flag[1:], lacks) {
			return true
		}
	}
	return false
}

// Values returns the values of the named flags.
func (o *Options) Values(names string) []string {
	var values []string
	for _, f := range o.flags {
		if OneOf(f.name, names) {
			values = append(values, f.value)
		}
	}
	return values
}

// Value returns the last value of the named flags, or "".
func (o *Options) Value(names string) string { return last(o.Values(names)) }

// MayBeValue reports whether an operand directly follows a flag that is not known to take none.
func (o *Options) MayBeValue(operand int) bool { return o.doubtful>>operand&1 == 1 }

// OneOf reports whether word is in a list separated by spaces or |.
func OneOf(word, list string) bool {
	if word == "" {
		return false
	}
	for start := indexByte(list, 0, word[0]); start+len(word) <= len(list); start = indexByte(list, start+1, word[0]) {
		end := start + len(word)
		whole := (start == 0 || separates(list[start-1])) && (end == len(list) || separates(list[end]))
		if whole && list[start:end] == word {
			return !hasAny(word, ' ', '|', '|')
		}
	}
	return false
}

func separates(c byte) bool { return c == ' ' || c == '|' }

// indexByte finds c from i on, or returns len(s). It looks at eight bytes at a time, because each
// turn of a loop is slow in Go's WebAssembly, and so is strings.IndexByte.
func indexByte(s string, i int, c byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(s); i += 8 {
		b := s[i : i+8]
		w := (uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
			uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56) ^ ones*uint64(c)
		if found := (w - ones) &^ w & highs; found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
	for i < len(s) && s[i] != c {
		i++
	}
	return i
}

func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

func last(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[len(list)-1]
}

func drop(list []string, n int) []string { return list[min(n, len(list)):] }
