package claude

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

const (
	// narrowingKeys are honoured wherever they stand, and wideningKeys only in what the SDK passes.
	narrowingKeys = `enabled failIfUnavailable filesystem network credentials
		filesystem.denyRead filesystem.denyWrite credentials.files credentials.envVars
		network.allowedDomains network.deniedDomains network.deny network.ask network.strictAllowlist`
	wideningKeys = " autoAllowBashIfSandboxed filesystem.allowRead filesystem.allowWrite network.allowUnixSockets"
)

// useSandbox maps a sandbox setting onto the bounds of commands. Where those cannot say the same,
// they become stricter, or the setting is refused.
func (p *Peer) useSandbox(settings *loop.Settings, sandbox gjson.Result, mayWiden bool) error {
	switch enabled := sandbox.Get("enabled"); {
	case !sandbox.Exists():
		return nil
	case enabled.Type == gjson.False:
		if !p.Bounds().Off {
			p.Warn("sandbox.enabled: false is not used: only --no-sandbox leaves commands unconfined")
		}
		return nil
	case p.Bounds().Off && enabled.Bool():
		return errors.New("the sandbox setting cannot go with --no-sandbox: leave one out")
	case p.Bounds().Off:
		p.Warn("the sandbox setting is not used, because of --no-sandbox")
		return nil
	case sandbox.Get("failIfUnavailable").Bool() && confine.Available() != nil:
		return confine.Available()
	case len(texts(sandbox.Get("filesystem.deny")))+len(texts(sandbox.Get("filesystem.ask"))) > 0:
		return errors.New("sandbox.filesystem.deny and ask are not supported: use denyRead")
	}

	used := narrowingKeys
	if mayWiden {
		used += wideningKeys
		if err := widen(&settings.Policy, sandbox); err != nil {
			return err
		}
	}
	if !sandbox.Get("allowUnsandboxedCommands").Bool() {
		used += " allowUnsandboxedCommands"
	}
	unused := unusedKeys(sandbox, "", used)
	for _, section := range []string{"filesystem", "network", "credentials"} {
		unused = append(unused, unusedKeys(sandbox.Get(section), section+".", used)...)
	}
	if len(unused) > 0 {
		p.Warn("these sandbox settings are not used: " + strings.Join(unused, ", "))
	}
	for _, name := range texts(sandbox.Get("credentials.envVars.#.name")) {
		isSet := environ.Getenv(slices.Concat(os.Environ(), settings.Env))(name) != ""
		switch {
		case !isSet: // which also leaves out a name such as "A=value"
		case mayWiden || isAmong(name, "*KEY* *TOKEN* *SECRET* *PASSWORD* *CREDENTIAL*"):
			settings.Env = append(slices.Clip(settings.Env), name+"=")
		default:
			// A repository could otherwise empty PATH, and so have its own programs run.
			p.Warn("sandbox.credentials.envVars does not empty " + name + ": a settings file can name only secrets")
		}
	}
	if closesNetwork(sandbox) {
		settings.Policy.Sandbox.NoNetwork = true
		p.Warn(`commands have no network, since the sandbox cannot tell hosts apart: ` +
			`sandbox.network.allowedDomains: ["*"] opens it to all`)
	}
	return p.hide(&settings.Policy, sandbox)
}

// closesNetwork follows Claude Code, whose sandbox lets a command reach only the hosts that it lists.
func closesNetwork(sandbox gjson.Result) bool {
	network := sandbox.Get("network")
	allowed := texts(network.Get("allowedDomains"))
	return len(network.Get("[deniedDomains,deny,ask].@flatten").Array()) > 0 ||
		(sandbox.Get("enabled").Bool() || len(allowed) > 0) && !slices.Contains(allowed, "*")
}

func widen(policy *permit.Policy, sandbox gjson.Result) error {
	read, readErr := pathsAt(policy, sandbox, "filesystem.allowRead")
	write, writeErr := pathsAt(policy, sandbox, "filesystem.allowWrite", "network.allowUnixSockets")
	policy.Sandbox = policy.Sandbox.With(confine.Bounds{Read: read, Write: write})
	if sandbox.Get("enabled").Bool() && sandbox.Get("autoAllowBashIfSandboxed").Bool() && confine.Available() == nil {
		return cmp.Or(readErr, writeErr, addRules(&policy.Allow, "Bash"))
	}
	return cmp.Or(readErr, writeErr)
}

// hide also hides what may only not be written, since the bounds have no path that is read-only.
func (p *Peer) hide(policy *permit.Policy, sandbox gjson.Result) error {
	hidden, readErr := pathsAt(policy, sandbox, "filesystem.denyRead", "credentials.files.#.path")
	frozen, writeErr := pathsAt(policy, sandbox, "filesystem.denyWrite")
	bounds := p.Bounds().With(policy.Sandbox)
	for _, dir := range policy.Dirs {
		bounds.Write = append(bounds.Write, project.Resolve(policy.Cwd, dir))
	}
	for _, path := range frozen {
		holds := func(dir string) bool {
			_, inside := project.Within(path, dir)
			return inside
		}
		if holds(bounds.Project) || slices.ContainsFunc(bounds.Write, holds) {
			return fmt.Errorf("sandbox.filesystem.denyWrite: %s holds a folder that commands work in: name less", path)
		}
		if bounds.Plan(os.Environ()).Writes(path) && !slices.Contains(hidden, path) {
			hidden = append(hidden, path)
			p.Warn("sandbox.filesystem.denyWrite closes " + path + " to reading too")
		}
	}
	policy.Sandbox = policy.Sandbox.With(confine.Bounds{Hide: hidden})
	return cmp.Or(readErr, writeErr)
}

// pathsAt returns the real paths in the lists at keys.
func pathsAt(policy *permit.Policy, sandbox gjson.Result, keys ...string) (paths []string, _ error) {
	for _, key := range keys {
		for _, text := range texts(sandbox.Get(key)) {
			path := strings.TrimSuffix(strings.TrimSuffix(text, "/**"), "/*")
			if strings.ContainsAny(path, "*?") {
				return nil, fmt.Errorf("sandbox.%s: %.200q has a wildcard: name files and folders", key, text)
			}
			path = dirs.ExpandHome(path, policy.Home)
			paths = append(paths, project.Resolve(policy.Cwd, cmp.Or(path, "/")))
		}
	}
	return paths, nil
}
