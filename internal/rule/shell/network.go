package shell

import (
	"path"
	"slices"
	"strings"
)

// sent handles the programs that upload, download or convert files.
func sent(name string, args []string) []Access {
	switch name {
	case "curl":
		o := ParseOptions(args, curlValued)
		uploads := append(attached(o.Values("-d --data --data-binary --data-ascii --data-urlencode --json -F --form -H --header")), o.Values("-T --upload-file")...)
		saved := o.Values("-o --output")
		if o.Has("-O --remote-name") {
			saved = append(saved, remoteName(o))
		}
		return append(using(Shows, false, append(uploads, after(o.Operands, "file://")...)), using(Overwrites, false, saved)...)
	case "wget":
		o := ParseOptions(args, wgetValued)
		saved := o.Values("-O --output-document")
		if saved == nil {
			saved = []string{path.Join(o.Value("-P"), remoteName(o))}
		}
		return append(using(Shows, false, o.Values("--post-file --body-file")), using(Overwrites, false, saved)...)
	case "http", "https", "xh":
		return using(Shows, false, attached(args))
	case "mail", "mutt":
		return using(Shows, false, ParseOptions(args, "-a -A -s").Values("-a -A"))
	case "openssl":
		if o := ParseOptions(args, "-in -out"); OneOf(first(args), "base64 enc rsa pkey ec") && !o.Has("-pubout -pubin -out") && (!o.Has("-noout") || o.Has("-text")) {
			return using(Shows, false, o.Values("-in"))
		}
	case "gh":
		if o := ParseOptions(args, "-d --desc -f --filename -F --body-file"); OneOf(first(args), "gist release") {
			return using(Shows, false, drop(o.Operands, 2))
		} else if first(args) != "api" {
			return using(Shows, false, o.Values("-F --body-file"))
		}
	default:
		operands := ParseOptions(args, "--exclude --include --profile --region").Operands
		if i := slices.IndexFunc(operands, func(verb string) bool { return OneOf(verb, "cp sync copy copyto rsync mv") }); i >= 0 && i+2 < len(operands) && !isRemote(operands[i+1]) {
			return using(Shows, true, operands[i+1:i+2])
		}
	}
	return nil
}

// attached returns the files in values such as @file, name=@file;type=text and name=<file.
func attached(values []string) []string {
	var files []string
	for _, value := range values {
		if i := strings.IndexAny(value, "@<"); i == 0 || i > 0 && !strings.ContainsAny(value[:i-1], `= "':/`) {
			file, _, _ := strings.Cut(value[i+1:], ";")
			if !strings.ContainsAny(file, "<>") {
				files = append(files, file)
			}
		}
	}
	return files
}

func remoteName(o *Options) string {
	url, _, _ := strings.Cut(last(o.Operands), "?")
	return path.Base(url)
}
