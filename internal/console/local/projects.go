package local

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/console"
	"github.com/wasmhooks/wasmhooks/store"
)

// projectScan is how many of the latest entries are searched for projects. A page that shows an older
// entry adds its project.
const projectScan = 500

func (b *Backend) noteProjects(entries []store.Entry) {
	for i := range entries {
		if dir := gjson.GetBytes(entries[i].Event, "project_dir").Str; filepath.IsAbs(dir) {
			b.projects.Store(dir, true)
		}
	}
}

// Policy implements [console.Backend].
func (b *Backend) Policy(ctx context.Context, project string) (policy console.Policy, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	opened, projects, err := b.open(ctx, project)
	if err != nil {
		return policy, err
	}
	return console.Policy{Report: opened.Report(), Projects: projects}, nil
}

// Try implements [console.Backend]. An event that names no folders happens in the project.
func (b *Backend) Try(ctx context.Context, project string, event []byte) (*engine.Record, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	opened, _, err := b.open(ctx, project)
	if err != nil {
		return nil, err
	}
	dir, home := opened.Config().ProjectDir, dirs.Home(environ.Getenv(b.Options.Environ))
	isObject := gjson.ValidBytes(event) && gjson.ParseBytes(event).IsObject()
	for key, value := range map[string]string{"cwd": dir, "project_dir": dir, "home_dir": home} {
		if isObject && !gjson.GetBytes(event, key).Exists() {
			event, _ = sjson.SetBytes(event, key, value) // any object takes a plain key
		}
	}
	return author.Try(ctx, engine.Options{Hooks: opened.Config().Hooks(), Runtime: b.Options.Runtime, Dir: dir}, event)
}

// open returns the App of a project that the log names, or else of the one in which agent ui started,
// and lists them all.
func (b *Backend) open(ctx context.Context, project string) (_ *app.App, projects []string, err error) {
	ctx = context.WithoutCancel(ctx) // the App outlives the request
	options := b.Options
	options.Ephemeral, options.KeepBroken, options.Warn = true, true, nil
	if b.home == nil {
		b.home, err = app.Open(ctx, options)
		if err != nil {
			return nil, nil, err
		}
	}
	projects, err = b.listProjects(ctx)
	if err != nil || !slices.Contains(projects[1:], project) {
		return b.home, projects, err
	}
	if b.other == nil || b.other.Options().Dir != project {
		closeApps(ctx, b.other)
		options.Dir, options.TrustProject = project, false // the flag was given for one project
		if options.ConfigFile != "" {
			options.ConfigFile = b.home.Options().ConfigFile
		}
		b.other, err = app.Open(ctx, options)
	}
	return b.other, projects, err
}

// listProjects returns the home project, and then the others that still exist.
func (b *Backend) listProjects(ctx context.Context) ([]string, error) {
	latest, err := b.Search(ctx, store.Filter{After: b.scanned, Limit: projectScan})
	if len(latest.Entries) > 0 {
		b.scanned = latest.Entries[0].ID
	}
	projects := []string{b.home.Config().ProjectDir}
	for key := range b.projects.Range {
		dir := key.(string)
		if info, err := os.Stat(dir); err == nil && info.IsDir() && dir != projects[0] {
			projects = append(projects, dir)
		}
	}
	slices.Sort(projects[1:])
	return projects, err
}

// Close unloads the hooks.
func (b *Backend) Close(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	closeApps(ctx, b.home, b.other)
}

func closeApps(ctx context.Context, apps ...*app.App) {
	for _, opened := range apps {
		if opened != nil {
			_, _ = opened.Close(ctx) // it has recorded and queued nothing
		}
	}
}
