package project

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// Name returns what the repository at root is called on every machine: its remote's host and path, as
// in github.com/acme/api. Without a remote, it is the folder's name.
func Name(root string) string {
	file := filepath.Join(cmp.Or(SharedGitDir(root), filepath.Join(root, ".git")), "config")
	var settings []byte
	if firstLine(file) != "" { // it is a regular file
		settings, _ = textfile.Read(file, 1<<20)
	}
	return cmp.Or(nameIn(remoteIn(string(settings))), filepath.Base(root))
}

// remoteIn returns the URL of origin in git's settings, or else that of the first remote.
func remoteIn(settings string) (address string) {
	var section string
	for line := range strings.Lines(settings) {
		line = strings.TrimSpace(line)
		if header, isHeader := strings.CutPrefix(line, "["); isHeader {
			section, line, _ = strings.Cut(header, "]")
		}
		kind, name, _ := strings.Cut(section, " ")
		key, value, _ := strings.Cut(line, "=")
		if !strings.EqualFold(kind, "remote") || !strings.EqualFold(strings.TrimSpace(key), "url") {
			continue
		}
		value = strings.Trim(strings.TrimSpace(value), `"`)
		if name == `"origin"` {
			return value
		}
		address = cmp.Or(address, value)
	}
	return address
}

// nameIn leaves out all that may be a credential, and all that differs between SSH and HTTPS.
func nameIn(address string) string {
	// A password may hold a slash, so the URL's own grammar would not find its end.
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		rest = address
	}
	rest = rest[strings.LastIndexByte(rest, '@')+1:]
	if end := strings.IndexAny(rest, "?#;"); end >= 0 {
		rest = strings.TrimSpace(rest[:end])
	}
	rest = strings.TrimSuffix(strings.TrimRight(strings.ReplaceAll(rest, `\`, "/"), "/"), ".git")
	host, folder, _ := strings.Cut(rest, "/")
	host, afterColon, hasColon := strings.Cut(host, ":")
	isLocal := scheme == "file" || !isURL && (!hasColon || len(host) == 1) // one letter is a drive
	switch {
	case rest == "":
		return ""
	case isLocal:
		return path.Base(rest)
	case isURL: // what follows the colon is a port
		return path.Join(strings.ToLower(host), folder)
	}
	return path.Join(strings.ToLower(host), afterColon, folder)
}
