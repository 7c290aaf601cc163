package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// In these tables a path starts with ~, with $VARIABLE or at the root. One whose variable is not
// set is left out.
var (
	temporary = []string{"/tmp", "/var/tmp", "/dev/shm", "$TMPDIR", "$TEMP"}
	devices   = []string{
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",
	}
	credentials = []string{
		"~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "~/.password-store", "~/.pgpass", "~/.my.cnf",
		"~/.aws", "~/.azure", "~/.kube", "~/.docker", "~/.oci", "~/.vault-token",
		"~/.terraform.d/credentials.tfrc.json",
		"~/.pypirc", "~/.gem/credentials", "~/.cargo/credentials", "~/.cargo/credentials.toml",
		"~/.bash_history", "~/.zsh_history", "~/.mozilla", "~/.local/share/keyrings", "~/Library/Keychains",
		"~/.claude", "~/.claude.json", "~/.codex", "~/.gemini", "~/.letta", "~/.copilot", "~/.cursor", "~/.hermes",
		"~/.local/share/opencode/auth.json", "~/.cache/huggingface/token",
		"~/.config/gcloud", "~/.config/gh", "~/.config/hub", "~/.config/glab-cli", "~/.config/git/credentials",
		"~/.config/github-copilot", "~/.config/anthropic", "~/.config/op", "~/.config/rclone", "~/.config/doctl",
		"~/.config/sops", "~/.config/containers/auth.json", "~/.config/google-chrome", "~/.config/chromium",
		"$CLAUDE_CONFIG_DIR", "$CODEX_HOME", "$GNUPGHOME", "$DOCKER_CONFIG", "$GH_CONFIG_DIR", "$KUBECONFIG",
		"$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "$AWS_SHARED_CREDENTIALS_FILE",
		"$CARGO_HOME/credentials.toml", "$XDG_RUNTIME_DIR/containers/auth.json",
	}
	// registrySettings are hidden only if they hold a token, since installs need a mirror's address.
	registrySettings = []string{"~/.npmrc", "~/.yarnrc.yml"}
	// sockets start programs, or sign, for whoever connects.
	sockets = []string{
		"/run/docker.sock", "/var/run/docker.sock", "/run/containerd", "/run/podman", "/run/dbus",
		"/run/systemd/private",
		"$XDG_RUNTIME_DIR/bus", "$XDG_RUNTIME_DIR/systemd", "$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/podman",
		"$SSH_AUTH_SOCK", "/tmp/.X11-unix",
	}
	// ownNames are what wasmhooks keeps in AGENT_HOME.
	ownNames = []string{
		"agent.toml", "trust", "hold", "run", "cache", "agent.db", "agent.db-wal", "agent.db-shm", "agent.db-key",
		"server.db", "server.db-wal", "server.db-shm", "server.db-key", "server.db-secrets-key",
	}
	// socketVariables hold an address with a path in it.
	socketVariables = []string{"DOCKER_HOST", "CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS", "TMUX"}
)

// places collects the rules of a plan.
type places struct {
	getenv func(string) string
	rules  []rule
	traced map[string]traced
}

func (p *places) addDefaults(projectDir string) {
	p.add(readable, fromSystem, "/")
	p.add(hidden, fromSystem, "/dev")
	p.add(writable, fromSystem, devices...)
	p.addShared(fromTemp, p.expand(temporary...))
	p.addShared(fromCache, p.caches())
	if projectDir != "" {
		p.add(writable, fromProject, projectDir, project.SharedGitDir(projectDir))
	}
	p.addOwn(projectDir)
	p.addCredentials()
	p.addSockets()
}

// addShared leaves out a folder that a variable has made too large to give away.
func (p *places) addShared(from origin, paths []string) {
	home := p.trace(dirs.Home(p.getenv), 0).path
	for _, path := range paths {
		real := p.trace(path, 0).path
		// Such as / or /home.
		holdsHomes := within(real, home) && filepath.Dir(real) == filepath.Dir(filepath.Dir(real))
		if slices.Contains(temporary, path) || real != home && real != filepath.Dir(real) && !holdsHomes {
			p.add(writable, from, path)
		}
	}
}

// addOwn hides the folders in use, and those that the user's other runs use without AGENT_HOME.
func (p *places) addOwn(projectDir string) {
	usual := func(name string) string {
		if name == "AGENT_HOME" {
			return ""
		}
		return p.getenv(name)
	}
	var folders []string
	for _, getenv := range []func(string) string{p.getenv, usual, os.Getenv} {
		if own, err := dirs.Find(getenv); err == nil {
			folders = append(folders, own.Config, own.Data, own.Cache)
		}
	}
	slices.Sort(folders)
	home := p.trace(dirs.Home(p.getenv), 0).path
	for _, folder := range slices.Compact(folders) {
		switch p.trace(folder, 0).path {
		case projectDir:
			for _, name := range ownNames {
				p.hide(fromOwn, filepath.Join(folder, name))
			}
		case home: // AGENT_HOME has other uses, such as .gitconfig
			p.add(hidden, fromOwn, folder)
			entries, _ := os.ReadDir(folder)
			for _, entry := range entries {
				if name := entry.Name(); !slices.Contains(ownNames, name) && !strings.Contains(name, ".db") {
					p.add(readable, fromCache, filepath.Join(folder, name))
				}
			}
		default:
			p.hide(fromOwn, folder)
		}
	}
}

func (p *places) addCredentials() {
	names := slices.Clone(credentials)
	for _, name := range credentials {
		if rest, isConfig := strings.CutPrefix(name, "~/.config/"); isConfig {
			names = append(names, "$XDG_CONFIG_HOME/"+rest)
		}
	}
	for _, path := range p.expand(names...) {
		p.hide(fromCredential, path)
	}
	for _, path := range p.expand(registrySettings...) {
		if hasToken(readSmall(path)) {
			p.hide(fromCredential, path)
		}
	}
}

// hasToken reports whether a line of npm's or Yarn's settings gives a token, and not a variable's name.
func hasToken(text []byte) bool {
	for line := range strings.Lines(strings.ToLower(string(text))) {
		names := strings.Contains(line, "_auth") || strings.Contains(line, "_password") ||
			strings.Contains(line, "npmauth")
		if names && !strings.Contains(line, "${") {
			return true
		}
	}
	return false
}

// readSmall opens only a regular file, since a pipe would hang.
func readSmall(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := textfile.Read(path, 1<<20)
	return text
}

func (p *places) addSockets() {
	uid := strconv.Itoa(os.Getuid())
	p.add(hidden, fromSocket, p.expand(sockets...)...)
	p.add(hidden, fromSocket, "/run/user/"+uid+"/bus", "/run/user/"+uid+"/systemd", "/tmp/tmux-"+uid)
	for _, name := range socketVariables {
		address, _, _ := strings.Cut(p.getenv(name), ",")
		p.add(hidden, fromSocket, strings.TrimPrefix(strings.TrimPrefix(address, "unix://"), "unix:path="))
	}
}

// hide also hides where the links in a folder lead, as a manager of dotfiles makes them.
func (p *places) hide(from origin, path string) {
	p.add(hidden, from, path)
	if p.trace(path, 0).missing {
		return
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			continue
		}
		link := filepath.Join(path, entry.Name())
		// A link to a folder, such as one of skills or a project, is to no credential.
		if info, err := os.Stat(link); err == nil && info.Mode().IsRegular() {
			p.add(hidden, from, link)
		}
	}
}

func (p *places) add(a access, from origin, paths ...string) {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			continue
		}
		found := p.trace(filepath.Clean(path), 0)
		// A credential is often turned off with a link to /dev/null.
		if a != hidden || !slices.Contains(devices, found.path) {
			p.rules = append(p.rules, rule{Path: found.path, Access: a, Origin: from, Links: found.links})
		}
	}
}

func (p *places) expand(names ...string) (paths []string) {
	for _, name := range names {
		start, rest, _ := strings.Cut(name, "/")
		switch start {
		case "":
			start = "/"
		case "~":
			start = dirs.Home(p.getenv)
		default:
			start = p.getenv(start[1:])
		}
		if filepath.IsAbs(start) {
			paths = append(paths, filepath.Join(start, rest))
		}
	}
	return paths
}

// traced is a real path, and the links that were followed to it.
type traced struct {
	path    string
	links   []string
	missing bool
}

// trace is [project.Resolve] for many paths in few folders, and also names the links.
func (p *places) trace(path string, followed int) traced {
	const maxLinks = 40
	if path == "" || filepath.Dir(path) == path {
		return traced{path: path}
	}
	if known, ok := p.traced[path]; ok {
		return known
	}
	dir := p.trace(filepath.Dir(path), followed)
	found := traced{filepath.Join(dir.path, filepath.Base(path)), dir.links, dir.missing}
	p.traced[path] = found // which ends a loop of links
	if found.missing {
		return found
	}
	target, err := os.Readlink(found.path)
	found.missing = errors.Is(err, fs.ErrNotExist)
	if err == nil && followed < maxLinks {
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir.path, target)
		}
		end := p.trace(filepath.Clean(target), followed+1)
		found = traced{end.path, slices.Concat(dir.links, []string{found.path}, end.links), end.missing}
	}
	p.traced[path] = found
	return found
}

// samePath ignores letter case where file systems usually do.
func samePath(a, b string) bool {
	return a == b || (runtime.GOOS == "darwin" || runtime.GOOS == "windows") && strings.EqualFold(a, b)
}
