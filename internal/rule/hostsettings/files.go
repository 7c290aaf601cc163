//go:build !wasip1

package hostsettings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/base/tomlscan"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Scope says whose a settings file is. The values are those of Claude Code's --setting-sources.
type Scope string

// The scopes.
const (
	User    Scope = "user"
	Project Scope = "project"
	Local   Scope = "local"
	Managed Scope = "managed"
)

// InRepository reports whether a cloned repository can bring such a file.
func (s Scope) InRepository() bool { return s == Project || s == Local }

// File is a settings file, which need not exist.
type File struct {
	Path  string
	Scope Scope
}

// UserFolder returns the folder of the user's settings.
func (h *Host) UserFolder(getenv func(string) string) (string, error) {
	if folder := getenv(h.FolderVariable); h.FolderVariable != "" && folder != "" {
		return filepath.Abs(folder)
	}
	name, followsXDG := strings.CutPrefix(h.Folder, ".config/")
	if base := getenv("XDG_CONFIG_HOME"); followsXDG && filepath.IsAbs(base) {
		return filepath.Join(base, name), nil
	}
	home := dirs.Home(getenv)
	if h.HomeVariable != "" {
		home = cmp.Or(getenv(h.HomeVariable), home)
	}
	if home == "" {
		return "", errors.New("there is no home folder: set HOME, or use --project")
	}
	return filepath.Abs(filepath.Join(home, h.Folder))
}

// UserFile returns the path of the user's file that holds hooks.
func (h *Host) UserFile(getenv func(string) string) (string, error) {
	folder, err := h.UserFolder(getenv)
	if err != nil {
		return "", err
	}
	return filepath.Join(folder, h.File), nil
}

// ProjectFile returns the path of the file that holds the hooks of the project around dir, or "" if
// the host reads none.
func (h *Host) ProjectFile(dir string) string {
	if h == Hermes {
		return ""
	}
	return filepath.Join(h.inProject(project.Dir(dir)), h.File)
}

func (h *Host) inProject(dir string) string {
	return filepath.Join(dir, cmp.Or(h.ProjectFolder, h.Folder))
}

// names lists the files in the user's folder, and those in a project's.
func (h *Host) names() (user, inProject []string) {
	names := []string{h.File}
	switch h {
	case Codex:
		names = append(names, "config.toml")
	case Copilot:
		return append(names, "config.json", "settings.json"), slices.Concat(names, copilotProjectFiles)
	case OpenCode:
		names = append(names, "opencode.json", "opencode.jsonc")
	case Hermes:
		return append(names, hermesApprovals), nil
	}
	return names, names
}

// Files lists the settings of a session whose project has its own in folders. A later file
// overrides an earlier one. No file is listed twice. A file that is a link keeps its own name, which
// says what format it has.
func (h *Host) Files(getenv func(string) string, folders ...string) (files []File) {
	listed := map[string]bool{}
	add := func(scope Scope, folder string, names ...string) {
		for _, name := range names {
			path := filepath.Join(folder, name)
			if target := project.Resolve("", path); name != "" && !listed[target] {
				listed[target] = true
				path = filepath.Join(project.Resolve("", filepath.Dir(path)), filepath.Base(path))
				files = append(files, File{path, scope})
			}
		}
	}
	inUsers, inProjects := h.names()
	defaults, overrides := h.managedFiles(getenv)
	add(Managed, "", defaults...)
	if user, err := h.UserFolder(getenv); err == nil {
		add(User, user, inUsers...)
	}
	for _, folder := range folders {
		add(Project, h.inProject(folder), inProjects...)
	}
	for _, folder := range folders {
		add(Local, filepath.Join(folder, h.Folder), h.LocalFile)
	}
	add(Managed, "", overrides...)
	return files
}

// Folder returns this system's path, or "".
func (p SystemPaths) Folder() string {
	folder := p.Linux
	switch runtime.GOOS {
	case "darwin":
		folder = p.Darwin
	case "windows":
		folder = p.Windows
	}
	if folder == "" {
		return ""
	}
	return rootonly.Place(folder)
}

// managedFiles returns the administrator's files that a user's override, and those that override a user's.
func (h *Host) managedFiles(getenv func(string) string) (defaults, overrides []string) {
	in := func(name string) string { return filepath.Join(h.Managed.Folder(), name) }
	switch h {
	case ClaudeCode:
		parts, _ := filepath.Glob(in("managed-settings.d/[^.]*.json"))
		return nil, append([]string{in("managed-settings.json")}, parts...)
	case Codex:
		return []string{in("config.toml"), in(h.File)}, []string{in("managed_config.toml"), in("requirements.toml")}
	case Gemini:
		system := cmp.Or(getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), in(h.File))
		beside := filepath.Join(filepath.Dir(system), "system-defaults.json")
		return []string{cmp.Or(getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), beside)}, []string{system}
	case Copilot:
		parts, _ := filepath.Glob(in("policy.d/*.json"))
		return nil, parts
	case Cursor, OpenCode, Hermes:
		return nil, []string{h.ManagedFile()}
	}
	return nil, nil
}

const maxFileBytes = 8 << 20

var errNotRegular = errors.New("not a regular file")

// readBytes opens only a regular file, since a pipe would hang. Its errors name the path.
func readBytes(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: %w", path, errNotRegular)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s: not a settings file of at most %d MiB", path, maxFileBytes>>20)
	case info.Size() == 0: // the kernel's own files claim no size, and may never end
		return nil, nil
	}
	return os.ReadFile(path)
}

// Read returns a settings file, or our plugin's entries, as a JSON object. Of a repeated key it keeps
// the last value, as the hosts do. The result for a file that is missing or blank does not exist.
func Read(path string) (gjson.Result, error) {
	data, err := readBytes(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return gjson.Result{}, nil
	} else if err != nil {
		return gjson.Result{}, err
	}
	document, err := parse(data, filepath.Ext(path))
	if err != nil {
		return document, fmt.Errorf("%s cannot be read as settings (%w): repair it", path, err)
	}
	return document, nil
}

func parse(data []byte, extension string) (gjson.Result, error) {
	text, err := textfile.Decode(data)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return gjson.Result{}, err
	}
	var values map[string]any
	switch extension {
	case ".toml":
		err = parseTOML(text, &values)
	case ".yaml":
		values, err = parseYAML(text)
	case ".js":
		err = parsePlugin(text, &values)
	default:
		err = ParseJSON(text, &values)
	}
	if err != nil {
		return gjson.Result{}, err
	}
	text, err = json.Marshal(values)
	return gjson.ParseBytes(text), err
}

// PluginSettings starts the line of our plugin that has its entries, as JSON.
const PluginSettings = "const settings = "

func parsePlugin(text []byte, value any) error {
	_, rest, _ := bytes.Cut(text, []byte("\n"+PluginSettings))
	if json.NewDecoder(bytes.NewReader(rest)).Decode(value) != nil {
		return errors.New("it is not the plugin that agent install writes")
	}
	return nil
}

func parseTOML(text []byte, value any) error {
	if line := tomlscan.TooDeep(string(text)); line > 0 {
		return fmt.Errorf("line %d nests values more than %d deep", line, tomlscan.MaxNesting)
	}
	return toml.Unmarshal(text, value)
}

// ParseJSON is [json.Unmarshal] with comments and trailing commas. A syntax error names its line.
func ParseJSON(text []byte, value any) error {
	text, err := withoutComments(text)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(bytes.TrimRight(text[:syntax.Offset], " \t\n"), []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON: %w", line, err)
	}
	return err
}

// withoutComments returns text as it is unless it is JSON with comments.
func withoutComments(text []byte) ([]byte, error) {
	if json.Valid(text) {
		return text, nil
	}
	if err := checkBrackets(text); err != nil {
		return nil, err
	}
	if standard, err := hujson.Standardize(append(slices.Clone(text), '\n')); err == nil {
		text = standard
	}
	return text, nil
}

// checkBrackets protects hujson, which has no limit of nesting. [json.Valid] has one.
func checkBrackets(text []byte) error {
	const maxBrackets = 20_000
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets && !json.Valid(text) {
		return fmt.Errorf("it is not plain JSON, and has more than the limit of %d lists and objects", maxBrackets)
	}
	return nil
}
