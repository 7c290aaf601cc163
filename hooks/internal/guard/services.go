package guard

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// notHelp reads the arguments themselves, since -h among letters may be part of -chdir.
func notHelp(c *call) bool { return !slices.Contains(c.Args, "-h") && !slices.Contains(c.Args, "help") }

func notLocalSetting(c *call) bool {
	return !shell.OneOf(c.options.Operands[0], "config help components extension")
}

// deletesWorkload passes pods, jobs and the like, which come back or hold no data.
func deletesWorkload(c *call) bool {
	if c.options.Has("--all|-A|--all-namespaces|-f|--filename|-k|--kustomize") {
		return true
	}
	for i, operand := range c.operands {
		kinds, _, named := strings.Cut(strings.ToLower(operand), "/")
		if i > 0 && !named {
			continue
		}
		for kind := range strings.SplitSeq(kinds, ",") {
			kind, _, _ = strings.Cut(kind, ".")
			const lasting = "all ns namespace project pv persistentvolume pvc persistentvolumeclaim sts statefulset deploy deployment " +
				"ds daemonset svc service secret crd customresourcedefinition no node cluster"
			if shell.OneOf(kind, lasting) || shell.OneOf(strings.TrimSuffix(kind, "s"), lasting) {
				c.operand = kind
				return true
			}
		}
	}
	return false
}

func flushesRedis(c *call) bool {
	flush := func(text string) bool {
		word, _, _ := strings.Cut(strings.TrimSpace(text), " ")
		if strings.EqualFold(word, "flushall") || strings.EqualFold(word, "flushdb") {
			c.operand = word
		}
		return c.operand != ""
	}
	for i, operand := range c.operands {
		if flush(operand) {
			return true
		}
		if !c.options.MayBeValue(i) {
			break
		}
	}
	return slices.ContainsFunc(strings.Split(c.Stdin, "\n"), flush)
}

func dropsCollection(c *call) bool {
	var code strings.Builder
	for rest := strings.Join(c.Args, "") + c.Stdin; rest != ""; {
		size := 1
		if strings.IndexByte("'\"`", rest[0]) >= 0 {
			size = mysql.stringSize(rest) // JavaScript escapes quotes in the same way
		} else if rest[0] != ' ' {
			code.WriteByte(rest[0])
		}
		rest = rest[size:]
	}
	script := code.String()
	return slices.ContainsFunc([]string{".dropDatabase(", ".drop(", ".deleteMany({})", ".remove({})"},
		func(method string) bool { return strings.Contains(script, method) })
}

func runsDestructiveSQL(c *call) bool {
	if c.Name == "sqlite3" || c.Name == "duckdb" {
		for _, operand := range c.operands[:min(1, len(c.operands))] {
			if operand == ":memory:" || c.places.Scratch(shell.Access{Path: shell.Resolve(c.Dir, operand), Written: operand}) {
				return false
			}
		}
	}
	d := standard
	if shell.OneOf(c.Name, "mysql mariadb mycli clickhouse clickhouse-client bq") {
		d = mysql
	}
	return d.losesData(c.Stdin) || slices.ContainsFunc(c.Args, func(arg string) bool {
		if strings.HasPrefix(arg, "--") && !strings.HasPrefix(arg, "-- ") {
			_, arg, _ = strings.Cut(arg, "=")
		} else if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
			arg = arg[2:]
		}
		return d.losesData(arg)
	})
}
