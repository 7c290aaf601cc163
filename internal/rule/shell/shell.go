package shell

import (
	"path"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

// The markers. They are control characters, which the parsers take as part of a word.
const (
	Unknown    = abi.UnknownText
	Unset      = abi.UnsetText
	Download   = abi.DownloadedText
	Credential = abi.CredentialText
	// between separates the elements of an array.
	between = "\x1f"
)

// Known reports whether text has no marker in it.
func Known(text string) bool {
	for i := range len(text) {
		if text[i] <= Credential[0] {
			return false
		}
	}
	return true
}

// Show writes text for a reader.
func Show(text string) string {
	markers := strings.NewReplacer(Unknown, "…", Unset, "$…", Download, "…", Credential, "…", between, " ")
	return markers.Replace(text)
}

// Machine says where a command runs.
type Machine int

// The machines.
const (
	Local Machine = iota
	Remote
	// Container is one that exists already, and Throwaway one made for the command.
	Container
	Throwaway
)

// Command is one program's run, with its words expanded. [abi.Program] describes the fields.
type Command struct {
	Name        string
	Args        []string
	Dir, Branch string
	Machine     Machine
	// Stdin includes SQL files that the script wrote.
	Stdin            string
	Files, Redirects []Access
	// Settings are git's -c and --config-env.
	Env, Settings                          []string
	Wrapper, RunsDownload, ShowsCredential bool
}

// Use is what a command does to a file.
type Use int

// The uses. From Alters on, the file changes.
const (
	// Shows prints the content, packs it or sends it somewhere.
	Shows Use = iota
	// Copies puts the content in the file [Access.To].
	Copies
	// Alters creates, appends, edits in place or changes permissions.
	Alters
	Overwrites
	// Moves takes the file away, to a place from which it can be had back.
	Moves
	Deletes
)

// Access is one use of a file, or of the files that a glob stands for.
type Access struct {
	// Path is absolute unless it starts with a marker. Written is how the command gave it.
	Path, Written string
	Use           Use
	// Tree says that a folder's content is included.
	Tree bool
	// To is where a copy or a move puts the file.
	To string
	// Op is a redirection's operator.
	Op string
}

// summarisers print nothing of what they read.
const summarisers = "wc sha256sum sha1sum sha512sum shasum md5sum md5 cksum ssh-add ssh-keygen"

// Acts visits what c itself does: its redirections, as a command without a name, and then c unless
// it is a wrapper.
func (c *Command) Acts(visit func(*Command)) {
	var files []Access
	for _, file := range c.Redirects {
		if file.Path != "/dev/null" && (file.Use != Shows || !OneOf(c.Name, summarisers)) {
			files = append(files, file)
		}
	}
	if files != nil {
		visit(&Command{Dir: c.Dir, Branch: Unknown, Machine: c.Machine, Files: files})
	}
	if !c.Wrapper {
		visit(c)
	}
}

// Resolve makes a path absolute, unless it starts with a marker.
func Resolve(dir, name string) string {
	name = Slashed(name)
	if name != "" && (name[0] == '/' || !Known(name[:1])) {
		return path.Clean(name)
	}
	return path.Clean(dir + "/" + name)
}

// Within reports whether a clean path is folder or lies under it.
func Within(name, folder string) bool {
	rest, ok := strings.CutPrefix(name, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}
