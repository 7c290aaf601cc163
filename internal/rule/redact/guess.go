package redact

import (
	"slices"
	"strings"
)

// sample is how much of a value is read before it is judged, so that refusing one is cheap.
const sample = 64

// programs take a password by a one-letter flag.
var programs = [...]string{"curl", "mysql", "mysqldump", "mariadb", "sshpass", "login", "redis-cli"}

// guess looks for a secret that the word text[start:end] announces. Its dashes end at bare.
func (s *scanner) guess(start, bare, end int) (Match, bool) {
	text, name := s.text, s.text[bare:end]
	if strings.HasPrefix(text[end:], "://") {
		return urlPassword(text, end+len("://"))
	}
	switch {
	case len(name) < 4 || len(name) > len("mysqldump") || hints[hint(name)]&startsOther == 0:
	case slices.Contains(programs[:], name):
		s.program = name
		if end > s.lineEnd {
			s.lineEnd = span(text, end, func(c byte) bool { return c != '\n' })
		}
		return Match{}, false
	case name == "Bearer":
		m, ok := value(text, span(text, end, isBlank), kindToken, looksRandom)
		return m, ok && m.Start > end
	}
	flag := bare > start && (start == 0 || isBlank(text[start-1]) || isQuote(text[start-1]))
	if flag && s.program != "" && start < s.lineEnd {
		if m, ok := s.programFlag(start, end); ok {
			return m, true
		}
	}
	if !mayNameSecret(name) {
		if end == len(text) || text[end] != '=' {
			return Match{}, false
		}
		m, ok := underVariable(text, name, end)
		return toEndOfSetting(text, start, m), ok
	}
	whole := dottedName(text, bare, end)
	kind := nameKind(whole)
	if kind == "" {
		m, ok := underLooseName(text, whole, end, flag)
		if !ok && len(whole) > len("key") {
			m, ok = paired(text, bare, end)
			ok = ok && isLooseName(whole) && isLooseSecret(whole, text[m.Start:m.End])
		}
		return toEndOfSetting(text, start, m), ok
	}
	m, ok := assigned(text, name, end, kind, flag)
	// What follows a name directly may be its type, as in "key: Uint8Array = ...".
	if !ok || !Generated(text[m.Start:m.End]) {
		far, found := distant(text, end, kind, isVariable(name))
		if other, isPair := paired(text, bare, end); isPair && !Generated(text[far.Start:far.End]) {
			far, found = other, true
		}
		if found && (!ok || far.Start > m.End) {
			m, ok = far, true
		}
	}
	if !ok && isVariable(name) && strings.HasPrefix(text[end:], "=") {
		m = toEndOfSetting(text, start, Match{Start: end + 1, End: end + 1, Kind: kind})
		v := text[m.Start:m.End]
		ok = isLiteral(kind, v) && (Generated(v) || hasDigit(v) && notCall(v, "")) && !strings.Contains(v, "$(")
	}
	// As in ${TOKEN:-default} and ${TOKEN:?message}.
	if ok && strings.HasSuffix(text[:end-len(whole)], "${") && text[m.End-1] == '}' {
		ok = text[m.Start] != '?'
		m.Start = span(text[:m.End-2], m.Start, func(c byte) bool { return c == '-' })
		m.End--
	}
	m.variable = ok && isVariable(name) && text[end] == '='
	return toEndOfSetting(text, start, m), ok
}

// toEndOfSetting extends a bare value over signs such as & and ), if its name, at start, begins
// a line and the value ends it. There no shell or URL gives them a meaning.
func toEndOfSetting(text string, start int, m Match) Match {
	if m.End == 0 || isQuote(text[m.Start-1]) || text[m.Start-1] == '>' {
		return m
	}
	indent := spanBack(text, start, sample, func(c byte) bool { return isBlank(c) || c == '-' })
	end := span(text[:min(len(text), m.End+2*sample)], m.End, func(c byte) bool {
		return c > ' ' && !isQuote(c) && c != '\\'
	})
	beginsLine := indent == 0 || text[indent-1] == '\n' || isDigit(text[indent-1]) && text[indent] == '\t'
	if beginsLine && end > m.End+1 && (end == len(text) || text[end] == '\n' || text[end] == '\r') {
		m.End = end
	}
	return m
}

func isVariable(name string) bool {
	return all(name, func(c byte) bool { return isUpper(c) || isDigit(c) || c == '_' })
}

// assigned finds the value that follows a secret's name, which ends at i.
func assigned(text, name string, i int, kind string, flag bool) (Match, bool) {
	closed := span(text[:min(len(text), i+3)], i, func(c byte) bool { return isQuote(c) || c == '\\' || c == ']' })
	at := span(text, closed, isBlank)
	sign := span(text[:min(len(text), at+2)], at, func(c byte) bool { return c == '=' || c == ':' || c == '>' })
	from := span(text, sign, isBlank)
	accept := looksLikeData
	switch text[at:sign] {
	case "=":
		if at == i && from == sign {
			accept = notCode
			if flag || strings.ToUpper(name) == name {
				accept = notCall
			}
		} else if at == i && !strings.ContainsAny(text[from:min(len(text), from+1)], `"'`) {
			return Match{}, false // NAME= followed by the next word of a command
		}
	case ":":
		if kind == kindPassword {
			accept = plainPassword
		}
	case ":=", "=>":
		accept = func(string, string) bool { return false }
	case "":
		switch {
		case closed > i || at == i:
			return Match{}, false
		case flag && !strings.HasPrefix(name, "no-") && !strings.HasPrefix(name, "with-"):
			accept = func(v, rest string) bool {
				return v[0] != '-' && notCall(v, rest) && (kind == kindPassword || hasDigit(v) || len(v) >= 12)
			}
		case kind == kindPassword || kind == kindKey:
			// As in .netrc, SQL and "aws configure set".
			accept = func(v, rest string) bool {
				return looksLikeData(v, rest) && !all(v, isDigit) && !isIntegerType(v) &&
					!strings.Contains(strings.TrimRight(v, "="), "=")
			}
			if strings.HasPrefix(text[from:], "`") || len(name) > len("password") && !strings.Contains(name, "_") {
				return Match{}, false
			}
		default:
			return Match{}, false
		}
	default:
		return Match{}, false
	}
	if kind == kindHeader {
		if after := afterScheme(text, from); after > from {
			from, accept = after, notCall
		}
	}
	// As in "password=password" and "token: token", which pass a variable on.
	if end := from + len(name); end <= len(text) && text[from:end] == name &&
		span(text[:min(end+1, len(text))], end, isWord) == end {
		return Match{}, false
	}
	return value(text, from, kind, accept)
}

// value matches the quoted text at i, or the bare word there if accept takes it.
func value(text string, i int, kind string, accept func(value, rest string) bool) (Match, bool) {
	quote := span(text[:min(len(text), i+1)], i, func(c byte) bool { return c == '\\' })
	if quote < len(text) && isQuote(text[quote]) {
		return quoted(text, text[i:quote+1], quote+1, kind)
	}
	inValue := func(c byte) bool {
		if kind == kindCookie && (c == ' ' || c == ';') {
			return true
		}
		return c > ' ' && !isQuote(c) && strings.IndexByte(`,;&|)\<`, c) < 0
	}
	end := span(text[:min(len(text), i+sample)], i, inValue)
	if v := text[i:end]; !isLiteral(kind, v) || !accept(v, text[end:]) {
		return Match{}, false
	}
	return Match{Start: i, End: span(text, end, inValue), Kind: kind}, true
}

func quoted(text, quote string, i int, kind string) (Match, bool) {
	if kind == kindHeader {
		i = afterScheme(text, i)
	}
	closing := func(from, limit int) int {
		for ; from < limit && text[from] != '\n' && !strings.HasPrefix(text[from:], quote); from++ {
			if text[from] == '\\' {
				from++
			}
		}
		return min(from, len(text))
	}
	end := closing(i, min(len(text), i+sample))
	// A value that starts with a space or a comma is the code after a string, as in "token=" + x.
	if v := text[i:end]; !isLiteral(kind, v) || strings.IndexByte(" ,);+", v[0]) >= 0 || isSentence(kind, v) {
		return Match{}, false
	}
	return Match{Start: i, End: closing(end, len(text)), Kind: kind}, true
}

// isSentence tells a label or a description from a token, which has no spaces.
func isSentence(kind, value string) bool {
	return kind != kindPassword && kind != kindCookie && kind != kindHeader && strings.Count(value, " ") > 1 &&
		!hasDigit(value)
}

func isIntegerType(word string) bool {
	return strings.HasPrefix(strings.TrimPrefix(word, "u"), "int") && len(word) <= len("uint64")
}

func notCall(value, _ string) bool { return !strings.ContainsAny(value, "([") }

// notCode refuses what reads as a keyword argument or a field.
func notCode(value, rest string) bool {
	if !notCall(value, rest) {
		return false
	}
	if hasDigit(value) || !all(value, isPath) {
		return true
	}
	return !strings.Contains(value, ".") && !strings.HasPrefix(rest, ",") && !strings.HasPrefix(rest, ")")
}

// looksLikeData accepts a bare word where source code would have a name or an expression.
func looksLikeData(value, rest string) bool {
	switch {
	case strings.ContainsAny(value, "([<{") || value[0] == '*' || value[0] == '!':
		return false
	case strings.Contains(value, ".") && len(value) < 32 && all(value, isPath):
		return false
	case nameKind(strings.TrimRight(value, "0123456789")) == kindToken:
		return false
	}
	return hasDigit(value) && (len(value) >= 16 || !strings.HasPrefix(rest, ",") && !strings.HasPrefix(rest, ")"))
}

// plainPassword also accepts a word that ends its line, as in YAML.
func plainPassword(value, rest string) bool {
	endsLine := rest == "" || rest[0] == '\n' || rest[0] == '\r'
	return looksLikeData(value, rest) || endsLine && !isUpper(value[0]) && notCode(value, rest) &&
		!strings.ContainsAny(value, "<{*")
}

func looksRandom(value, rest string) bool {
	return len(value) >= 12 && hasDigit(value) && notCall(value, rest)
}

// urlPassword looks at the user:password@ of a URL whose scheme ends at i.
func urlPassword(text string, i int) (Match, bool) {
	end := span(text, i, func(c byte) bool { return c > ' ' && c != '/' && c != '?' && !isQuote(c) })
	at := strings.LastIndexByte(text[i:end], '@')
	colon := strings.IndexByte(text[i:end], ':')
	// A token may stand alone in the user's place. Sentry's are public.
	user := text[i : i+max(at, 0)]
	if at > 0 && (colon < 0 || colon >= at-1) && Generated(user) && !strings.Contains(text[i+at:end], "sentry") {
		return Match{Start: i, End: i + len(strings.TrimSuffix(user, ":")), Kind: "token in a URL"}, true
	}
	if colon < 0 || at < colon || !isLiteral(kindPassword, text[i+colon+1:i+at]) {
		return Match{}, false
	}
	return Match{Start: i + colon + 1, End: i + at, Kind: kindInURL}, true
}

// programFlag knows the flags that carry a password without naming it.
func (s *scanner) programFlag(start, end int) (Match, bool) {
	text, flag := s.text, s.text[start:end]
	next := span(text, end, isBlank)
	switch s.program {
	case "curl":
		if flag != "-u" && flag != "--user" {
			break
		}
		m, ok := value(text, next, kindPassword, notCall)
		user, password, _ := strings.Cut(text[m.Start:m.End], ":")
		m.Start += len(user) + len(":")
		return m, ok && isLiteral(kindPassword, password)
	case "sshpass", "login", "redis-cli":
		if flag == "-p" && s.program != "redis-cli" || flag == "-a" && s.program == "redis-cli" {
			s.program = ""
			return value(text, next, kindPassword, notCall)
		}
	default:
		if strings.HasPrefix(flag, "-p") {
			return value(text, start+len("-p"), kindPassword, notCall)
		}
	}
	return Match{}, false
}
