package claude

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
)

const untrusted = "it is not trusted as it now stands: review it and run agent trust (in CI, pass --trust-project)"

const dirsKey = "permissions.additionalDirectories"

// Review returns the project's settings files that ask for trust, for a [config.Review].
func Review(options config.Options) (files []*config.File) {
	for _, file := range projectSettings(options) {
		document, _ := hostsettings.Read(file.Path) // a run that reads a damaged file refuses to start
		if env := document.Get("env"); len(env.Map()) > 0 {
			trustsEnv(file, env)
		}
		if added := addedDirs(document, folderOf(file)); len(added) > 0 {
			trustsDirs(file, added)
		}
		reviewHooks(file, document)
		if len(file.Claims) > 0 {
			files = append(files, file.File)
		}
	}
	return files
}

func projectSettings(options config.Options) []config.ProjectFile {
	host := hostsettings.ClaudeCode
	return slices.Concat(
		config.ReadProjectFiles(options, filepath.Join(host.Folder, host.File)),
		config.ReadProjectFiles(options, filepath.Join(host.Folder, host.LocalFile)))
}

// trustFor returns a repository's file as the project's trust record knows it, or else nil.
func (p *Peer) trustFor(file hostsettings.File, dir string) *config.ProjectFile {
	if !file.Scope.InRepository() {
		return nil
	}
	for _, candidate := range projectSettings(config.Options{Dir: dir, TrustProject: p.Policy.TrustProject}) {
		if project.Resolve("", candidate.Path) == project.Resolve("", file.Path) {
			return &candidate
		}
	}
	return nil
}

// addedDirs returns where a file's additional directories lead, so that trust covers their links too.
func addedDirs(document gjson.Result, base string) (added []string) {
	for _, dir := range texts(document.Get(dirsKey)) {
		dir = dirs.ExpandHome(dir, dirs.Home(os.Getenv))
		added = append(added, project.Resolve(base, dir))
	}
	return added
}

func trustsDirs(file config.ProjectFile, added []string) bool {
	claim := &config.Claim{What: dirsKey + ", which the agent may read and change"}
	for _, dir := range added {
		claim.Needs = append(claim.Needs, "adds "+dir)
	}
	return file.Trusts(claim, []any{dirsKey, added})
}

// useFileDirs takes a repository's additional directories only with trust.
func (p *Peer) useFileDirs(settings *loop.Settings, source settingsSource) {
	base := settings.Policy.Cwd
	if source.trust != nil {
		base = folderOf(*source.trust)
	}
	added := addedDirs(source.document, base)
	if len(added) > 0 && source.Scope.InRepository() && (source.trust == nil || !trustsDirs(*source.trust, added)) {
		p.Warn(fmt.Sprintf("%s in %s is left out, because %s", dirsKey, source.Path, untrusted))
		return
	}
	settings.Policy.Dirs = slices.Concat(settings.Policy.Dirs, added)
}
