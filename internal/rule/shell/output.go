package shell

import (
	"cmp"
	"maps"
	"path"
	"strings"
)

const (
	curlValued = "-o --output -d --data --data-binary --data-raw --data-ascii --data-urlencode --json -F --form -T --upload-file " +
		"-H --header -X --request -u --user -A -e -b -c -m -w -x -K -E --cert --key --cacert --proto --retry --max-time"
	wgetValued = "-O --output-document -o -P --post-file --body-file --post-data --header -U -T -t"
)

// output says what a command would print, as far as that matters to the commands after it.
func (w *walker) output(c *Command) string {
	if printsCredential(c) || OneOf(c.Name, filters) && strings.Contains(c.Stdin, Credential) && !isQuiet(c) {
		return Credential + "\n"
	}
	switch c.Name {
	case "echo":
		return echo(c.Args)
	case "printf":
		return w.printf(c.Args)
	case "pwd":
		return w.dir + "\n"
	case "whoami":
		return w.lookup("USER") + "\n"
	case "mktemp":
		o := ParseOptions(c.Args, "-p --suffix")
		if template := first(o.Operands); strings.Contains(template, "/") {
			return template + "\n"
		}
		return cmp.Or(o.Value("-p --tmpdir"), "/tmp") + "/tmp." + Unknown + "\n"
	case "realpath", "readlink":
		return Resolve(w.dir, cmp.Or(last(c.Args), Unknown)) + "\n"
	case "dirname":
		if name := last(c.Args); Known(name) || strings.Contains(name, "/") {
			return path.Dir(strings.TrimSuffix(name, "/")) + "\n"
		}
	case "basename":
		return path.Base(first(c.Args)) + "\n"
	case "which":
		return last(c.Args) + "\n"
	case "ls":
		return listing(ParseOptions(c.Args, "-I --ignore"))
	case "cat":
		return w.concatenate(ParseOptions(c.Args, "").Operands, c.Stdin)
	case "tee":
		for _, file := range c.Files {
			w.record(file, c.Stdin)
		}
		return c.Stdin
	case "sort", "uniq", "tr", "tac", "envsubst", "pv", "dos2unix":
		return cmp.Or(c.Stdin, Unknown+"\n")
	case "grep", "egrep", "rg", "head", "tail":
		return narrowed(c)
	case "du":
		return strings.Join(ParseOptions(c.Args, "-d").Operands, "\n") + "\n"
	case "kubectl":
		if o := ParseOptions(c.Args, "-n -o -l"); first(o.Operands) == "get" && o.Value("-o") == "name" {
			return first(drop(o.Operands, 1)) + "/" + Unknown + "\n"
		}
	case "awk", "cut", "sed":
		// A column of a listing is still those files.
		if strings.Contains(c.Stdin, "/*") {
			return c.Stdin
		}
	case "curl", "wget", "fetch", "http", "https", "xh":
		return w.download(c)
	case "sha256sum", "sha512sum", "shasum", "gpg", "gpgv", "cosign", "minisign":
		// What was downloaded has now been verified.
		if ParseOptions(c.Args, "").Has("-c --check --verify -V --signature") {
			maps.DeleteFunc(w.written, func(_, content string) bool { return strings.Contains(content, Download) })
		}
		return Unknown + "\n"
	case "true", "false", ":", "test", "[", "sleep", "mkdir", "rm", "cp", "mv", "touch", "chmod":
		return ""
	}
	if strings.Contains(c.Stdin, Download) {
		return Download + "\n"
	}
	return Unknown + "\n"
}

// filters print some form of the text that they read, and do nothing else with it.
const filters = "cat tac tee head tail grep egrep rg sed awk cut tr jq yq base64 xxd od rev sort uniq paste nl fold " +
	"get-content select-string"

func isQuiet(c *Command) bool {
	return OneOf(c.Name, "grep egrep rg") && ParseOptions(c.Args, grepValued).Has("-q --quiet -c --count")
}

// narrowed is the output of a filter. Part of a listing is some of the files, no longer all.
func narrowed(c *Command) string {
	if c.Name != "head" && c.Name != "tail" {
		switch o := ParseOptions(c.Args, grepValued); {
		case o.Has("-l -L --files --files-with-matches") && len(o.Operands) > 1:
			return strings.Join(selection{Unknown}.under(o.Operands[1:]), "\n") + "\n"
		case o.Has("-v --invert-match") && c.Stdin != "":
			return c.Stdin
		}
	}
	return someOf(c.Stdin)
}

func someOf(listing string) string {
	return cmp.Or(strings.ReplaceAll(listing, "*\n", "*"+Unknown+"\n"), Unknown+"\n")
}

func echo(args []string) string {
	escapes := false
	for ; len(args) > 0 && isFlag(args[0]) && strings.Trim(args[0][1:], "neE") == ""; args = args[1:] {
		escapes = escapes || strings.Contains(args[0], "e")
	}
	if escapes {
		return decodeEscapes(strings.Join(args, " ")) + "\n"
	}
	return strings.Join(args, " ") + "\n"
}

func (w *walker) printf(args []string) string {
	o := parseLeading(args, "-v")
	format, values := decodeEscapes(first(o.Operands)), drop(o.Operands, 1)
	var out strings.Builder
	for again := true; again; {
		w.spend(len(format))
		left := len(values)
		for rest := format; rest != ""; {
			before, verb, found := strings.Cut(rest, "%")
			out.WriteString(before)
			verb = strings.TrimLeft(verb, "-+ #.0123456789")
			if !found || verb == "" {
				break
			}
			rest = verb[1:]
			if verb[0] == '%' {
				out.WriteByte('%')
			} else {
				out.WriteString(first(values))
				values = drop(values, 1)
			}
		}
		again = len(values) > 0 && len(values) < left
	}
	if variable := o.Value("-v"); variable != "" {
		w.set(variable, out.String())
		return ""
	}
	return out.String()
}

// listing gives bare names for a folder, as ls does.
func listing(o *Options) string {
	if len(o.Operands) > 0 && (o.Has("-d --directory") || len(o.Operands) > 1 || HasGlob(o.Operands[0]) || path.Ext(o.Operands[0]) != "") {
		return strings.Join(o.Operands, "\n") + "\n"
	}
	return "*\n"
}

func (w *walker) concatenate(files []string, stdin string) string {
	if len(files) <= 1 {
		return w.input(first(files), stdin)
	}
	var out strings.Builder
	for _, file := range files {
		w.write(&out, w.input(file, stdin))
	}
	return out.String()
}

func (w *walker) download(c *Command) string {
	saved := false
	for _, file := range c.Files {
		if file.Use == Overwrites && !strings.HasPrefix(file.Written, "/dev/std") {
			w.record(file, Download+"\n")
			saved = true
		}
	}
	if saved {
		return ""
	}
	return Download + "\n"
}
