package paths

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const (
	// localServers are words in the names of servers that work on this machine's files.
	localServers = "filesystem fs file files commander serena shell terminal bash"
	// remoteServers are words that say otherwise.
	remoteServers = "ssh sftp ftp remote s3 drive dropbox box docker sandbox container"
	// fileTools are those of the protocol's reference server for files.
	fileTools     = "read_file read_text_file read_media_file read_multiple_files write_file edit_file move_file"
	pathArguments = "path paths file_path filePath filepath file files filename relative_path directory " +
		"source destination db_path database_path"
	changingVerbs = "write edit create append insert replace update patch save move rename delete remove"
)

// judgeMCP reads the arguments that surely name a file here. Elsewhere, a path may be one in a
// repository, a bucket or a URL. So it counts only if the server or the tool is named for local
// files, or if it lies in the home folder or the project.
func (p *paths) judgeMCP(m *places.Map, e *guest.Event) refusal {
	server, tool, _ := strings.Cut(strings.TrimPrefix(e.ToolName(), "mcp__"), "__")
	remote := hasWord(server, remoteServers)
	local := !remote && hasWord(server, localServers)
	switch {
	case local && kit.HasCommand(e) && hasWord(tool, "run execute exec start command shell bash"):
		return p.judgeScript(m, e)
	case typesAnswer(e):
		return selfApproval
	case remote:
		return refusal{}
	}
	for key, value := range e.ToolInput().Members() {
		if !shell.OneOf(key, pathArguments) {
			continue
		}
		for name := range value.Strings() {
			name = strings.TrimPrefix(name, "file://")
			file := shell.Access{Written: name, Path: m.Resolve(name), Use: useOf(tool, key)}
			file.Tree = file.Use >= shell.Moves
			absolute := strings.IndexAny(shell.Slashed(name), "/~") == 0
			isFileTool := local || absolute && shell.OneOf(tool, fileTools)
			isHere := absolute && (shell.Within(file.Path, m.Home) || m.Inside(file.Path))
			if name == "" || !isFileTool && !isHere {
				continue
			}
			// Another kind of server was installed to read what it reads, such as a library of books.
			var found refusal
			if isFileTool || file.Use != shell.Shows {
				found = p.outside(m, file, true)
			}
			if file.Use != shell.Shows || !hasWord(tool, "list info stat tree") { // names are no secret
				found = cmp.Or(p.forbidden(m, file), found)
			}
			if found.rule != "" {
				return found
			}
		}
	}
	return refusal{}
}

func useOf(tool, key string) shell.Use {
	switch {
	case hasWord(tool, "move rename") && key != "destination", hasWord(tool, "delete remove"):
		return shell.Moves
	case hasWord(tool, "directory folder") && hasWord(tool, "create"):
		return shell.Alters
	case key == "destination" || hasWord(tool, changingVerbs):
		return shell.Overwrites
	}
	return shell.Shows
}

// hasWord looks at the words of a name in snake_case, kebab-case or camelCase.
func hasWord(name, words string) bool {
	start := 0
	for i, r := range name + "_" {
		isBreak := r == '_' || r == '-' || r == '.'
		if isBreak || unicode.IsUpper(r) && i > 0 && unicode.IsLower(rune(name[i-1])) {
			if shell.OneOf(strings.ToLower(strings.TrimLeft(name[start:i], "_-.")), words) {
				return true
			}
			start = i
		}
	}
	return false
}
