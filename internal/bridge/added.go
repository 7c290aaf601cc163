package bridge

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// directoryAdded is Claude Code's event for /add-dir. Hooks never see it.
const directoryAdded = "DirectoryAdded"

const addedTopic = "added"

func (x *exchange) noteAddedDir(ctx context.Context, dir string) error {
	var added []string
	if err := x.load(ctx, cmp.Or(x.Remembered, x.Sessions), addedTopic, &added); err != nil {
		return err
	}
	return x.save(ctx, cmp.Or(x.Remembered, x.Sessions), addedTopic, appendNew(added, dir))
}

// addedDirs lists the folders that the user has added to the project: in the host's own window,
// settings or command line. A project's settings count only under --trust-project.
func (x *exchange) addedDirs(ctx context.Context) (added []string) {
	var named []string
	if _, reports := x.host.event(directoryAdded); reports {
		_ = x.load(ctx, cmp.Or(x.Remembered, x.Sessions), addedTopic, &named) // without them, hooks are stricter
	}
	if len(x.roots) > 1 {
		named = append(named, x.roots[1:]...)
	}
	if x.Machine == nil {
		return named
	}
	start := cmp.Or(x.started, x.event.Cwd)
	named = append(named, x.host.Files().AddedDirs(start, x.Machine.Entry.TrustProject, x.getenv)...)
	if x.host.addDirFlag != "" {
		named = append(named, x.host.addedOnCommandLine(x.hostArgs())...)
	}
	for _, dir := range named {
		dir = dirs.ExpandHome(dir, dirs.Home(x.getenv))
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(start, dir)
		}
		// A path in the project adds nothing, unless the repository has made it a link.
		_, inProject := project.Within(cmp.Or(x.Machine.ProjectDir, start), dir)
		if info, err := os.Stat(dir); !inProject && (err != nil || info.IsDir()) {
			added = appendNew(added, project.Resolve("", dir))
		}
	}
	return added
}

func (h *Host) addedOnCommandLine(args []string) (dirs []string) {
	takesMany, commas := h.name == "claude-code" || h.name == "gemini", h.name == "gemini"
	taking := false // whether the next word is a value of the flag
	for _, arg := range args {
		if arg == "--" {
			break
		}
		value, attached := strings.CutPrefix(arg, h.addDirFlag+"=")
		if !attached && (!taking || strings.HasPrefix(value, "-")) {
			taking = value == h.addDirFlag
			continue
		}
		taking = takesMany && !attached
		if commas {
			dirs = append(dirs, strings.Split(value, ",")...)
		} else {
			dirs = append(dirs, value)
		}
	}
	return dirs
}

// hostArgs returns the host's command line, or nothing where the system does not tell.
func (x *exchange) hostArgs() []string {
	if x.args != nil || x.Machine == nil {
		return x.args
	}
	x.args = commandLine(x.Machine.Parent)
	// The shell that runs a hook's command may still be there.
	if len(x.args) > 2 && slices.Contains([]string{"-c", "-lc"}, x.args[len(x.args)-2]) &&
		strings.HasSuffix(x.args[0], "sh") {
		x.args = commandLine(parentOf(x.Machine.Parent))
	}
	return x.args
}
