package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

const (
	wouldAllow = "under [sandbox] in agent.toml would allow it"
	maxHints   = 3
	// maxLookups bounds the paths that are looked up for one output.
	maxLookups = 200
)

// The ways in which programs report a refusal, in lower case. What a mount covers looks absent.
var (
	refusals = []string{
		"permission denied", "read-only file system", "operation not permitted", "eacces", "erofs", "eperm",
		"unable to open database", "readonly database",
	}
	absences = []string{"no such file", "enoent", "connection refused", "cannot connect"}
)

// Explain returns a line for each refusal by the sandbox that the command, which ran in dir, has
// met, with the setting that would allow it. The kernel names no path, so those come from output.
func (p *Plan) Explain(dir, output string) (hints []string) {
	if p.bounds.Off {
		return nil
	}
	lookups, refused := 0, false
	for line := range strings.Lines(output) {
		lower := strings.ToLower(line)
		says := func(phrase string) bool { return strings.Contains(lower, phrase) }
		isRefusal := slices.ContainsFunc(refusals, says)
		refused = refused || isRefusal
		if !isRefusal && !slices.ContainsFunc(absences, says) || len(hints) == maxHints || lookups > maxLookups {
			continue
		}
		// A line starts with the program that complains, so the last path is the likeliest.
		for _, word := range slices.Backward(pathsIn(line)) {
			lookups++
			hint := p.hint(project.Resolve(dir, word), isRefusal)
			if hint != "" && !slices.Contains(hints, hint) {
				hints = append(hints, hint)
			}
			if hint != "" || strings.Contains(word, "/") {
				break
			}
		}
	}
	if p.refusedNetwork.Load() || p.bounds.NoNetwork && mentionsNetwork(output) {
		hints = append(hints, "the sandbox refused the network: network = true "+wouldAllow)
	}
	if p.refusedSocket.Load() && refused && len(hints) == 0 {
		hints = append(hints, "the sandbox refused a Unix socket, since this kernel cannot tell one from another: "+
			"--no-sandbox would allow it")
	}
	if len(hints) == 0 && mentionsRefusedSocket(output) {
		hints = append(hints, "the sandbox keeps commands from Unix sockets outside the project: "+
			"a socket's path in write "+wouldAllow)
	}
	if p.refusedSignal.Load() {
		hints = append(hints, "the sandbox refused a signal to a process that no command of this run started: "+
			"--no-sandbox would allow it")
	}
	return hints
}

// mentionsRefusedSocket is for programs that name no path, such as Python and nc.
func mentionsRefusedSocket(output string) bool {
	lower := strings.ToLower(output)
	return strings.Contains(lower, "permission denied") &&
		(strings.Contains(lower, ".connect(") || strings.Contains(lower, "unix connect"))
}

func mentionsNetwork(output string) bool {
	lower := strings.ToLower(output)
	return slices.ContainsFunc([]string{"could not resolve", "name resolution", "getaddrinfo", "dial tcp"},
		func(phrase string) bool { return strings.Contains(lower, phrase) })
}

// pathsIn returns the words of an error message that may name a file.
func pathsIn(line string) (words []string) {
	const maxWords = 40
	line = strings.ReplaceAll(line, "unix://", " ")
	separates := func(r rune) bool { return strings.ContainsRune(":'\"`‘’\n", r) }
	for i, field := range strings.FieldsFunc(line, separates) {
		field = strings.TrimSpace(field)
		switch {
		case i == 0 && strings.HasPrefix(line, field+":") && !strings.Contains(field, " "): // the program's name
		case strings.HasPrefix(field, "//"): // the rest of a URL
		case strings.HasPrefix(field, "/"):
			words = append(words, field)
		default:
			for word := range strings.FieldsSeq(field) {
				words = append(words, strings.TrimRight(strings.Trim(word, "()[],;"), "."))
			}
		}
	}
	return words[:min(len(words), maxWords)]
}

// hint is empty for a path to which the sandbox cannot have refused access.
func (p *Plan) hint(path string, isRefusal bool) string {
	r, _ := nearest(p.rules, path)
	info, err := os.Lstat(path)
	switch {
	case r.Access == hidden && (isRefusal || err == nil):
		return p.Refusal(path, false)
	case err == nil && info.Mode().Type() == os.ModeSocket && r.Origin < fromProject:
		return fmt.Sprintf("the sandbox keeps commands from the socket %s: %s", path, p.setting("write", path))
	case !isRefusal:
		return ""
	case describesProcess(path):
		return p.Refusal(path, false)
	case r.Access == writable && r.Origin == fromSetting && !exists(r.Path):
		return fmt.Sprintf("the sandbox opens %s only once it exists: making it would allow it", r.Path)
	case r.Access != writable && !isUnreadable(path):
		return p.Refusal(path, true)
	}
	return ""
}

// isUnreadable picks out a file that is closed to the user, sandbox or none.
func isUnreadable(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return errors.Is(err, fs.ErrPermission)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = file.Close()
	}
	return err != nil
}

// Refusal says why path is out of bounds, and which setting would allow it.
func (p *Plan) Refusal(path string, write bool) string {
	r, _ := nearest(p.rules, path)
	key := "read"
	if write || r.Origin == fromSocket || r.Origin == fromSystem {
		key = "write"
	}
	switch {
	case describesProcess(path):
		return "the sandbox hides other processes: --no-sandbox would allow it"
	case r.Access == hidden && r.Origin == fromSetting:
		return fmt.Sprintf("the sandbox hides %s: taking it out of hide %s", r.Path, wouldAllow)
	case r.Access == hidden && r.Origin == fromOwn:
		return fmt.Sprintf("the sandbox hides %s, which is wasmhooks' own: %s", r.Path, p.setting(key, r.Path))
	case r.Access == hidden && r.Origin != fromSystem:
		return fmt.Sprintf("the sandbox hides %s: %s", r.Path, p.setting(key, r.Path))
	}
	// A rule takes effect only for a path that exists, and the folder above may be the whole home.
	named, note := path, ""
	for !exists(filepath.Dir(named)) && named != filepath.Dir(named) {
		named = filepath.Dir(named)
	}
	if dir := filepath.Dir(named); !exists(named) && within(dir, project.Resolve("", dirs.Home(p.getenv))) {
		note = ", once that exists"
	} else if !exists(named) {
		named = dir
	}
	return fmt.Sprintf("the sandbox does not let commands write %s: %s%s", path, p.setting("write", named), note)
}

func (p *Plan) setting(key, path string) string {
	if home := dirs.Home(p.getenv); home != "" && home != filepath.Dir(home) && within(home, path) {
		path = "~" + path[len(home):]
	}
	return fmt.Sprintf("%s = [%q] %s", key, path, wouldAllow)
}

// Notes puts hints after a command's output.
func Notes(output string, hints []string) string {
	for _, hint := range hints {
		if output != "" && !strings.HasSuffix(output, "\n") {
			output += "\n"
		}
		output += "[" + hint + "]\n"
	}
	return output
}
