package guard

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/hooks/internal/shell"
)

// losesData reports whether any statement drops or empties something that holds rows. It needs
// only the words outside strings and comments, which every dialect writes alike.
func losesData(sql string) bool {
	var words []string
	for lineStart := true; sql != ""; {
		size := tokenSize(sql, lineStart)
		token := sql[:size]
		sql, lineStart = sql[size:], token == "\n" || lineStart && (token == " " || token == "\t")
		switch {
		case token == ";" || size <= 5 && shell.OneOf(strings.ToLower(token), "begin go loop") || len(words) > 0 && words[0] == "if" && strings.EqualFold(token, "then"):
			if isDestructive(words) {
				return true
			}
			words = words[:0]
		case isWordByte(token[0]):
			words = append(words, strings.ToLower(token[:min(size, 16)]))
		case token[0] == '(' || token[0] == '"' || token[0] == '`':
			words = append(words, token[:1])
		}
	}
	return isDestructive(words)
}

func isWordByte(c byte) bool {
	return c|0x20-'a' < 26 || c-'0' < 10 || c == '_' || c >= 0x80 || c <= shell.Download[0]
}

func tokenSize(sql string, lineStart bool) int {
	until := func(end string, from, include int) int {
		if i := strings.Index(sql[from:], end); i >= 0 {
			return from + i + include
		}
		return len(sql)
	}
	size := 1
	switch c := sql[0]; {
	case strings.HasPrefix(sql, "--") || lineStart && (c == '#' || c == '\\' || c == '.'):
		return until("\n", 1, 0) // a comment, or a command of the client
	case strings.HasPrefix(sql, "/*"):
		return until("*/", 2, 2)
	case c == '\'' || c == '"' || c == '`':
		return until(sql[:1], 1, 1)
	case isWordByte(c):
		for size < len(sql) && isWordByte(sql[size]) {
			size++
		}
	}
	return size
}

func isDestructive(words []string) bool {
	if len(words) < 2 {
		return false
	}
	switch words[0] {
	case "drop":
		return shell.OneOf(words[1], "table tables database schema keyspace owned tablespace")
	case "truncate":
		return words[1] != "("
	case "delete":
		return words[1] == "from" && !slices.Contains(words, "where") && !slices.Contains(words, "limit")
	case "alter":
		i := slices.Index(words, "drop")
		return i > 0 && i+1 < len(words) && shell.OneOf(words[i+1], "column partition")
	}
	return false
}
