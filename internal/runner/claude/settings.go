package claude

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

const maxSettingsBytes = 4 << 20

// UseSettings honours the value of --settings or --managed-settings: JSON, or a file's path.
func (p *Peer) UseSettings(value string) error {
	document := gjson.Parse(value)
	var err error
	if !document.IsObject() {
		document, err = readSettings(value)
	} else if !gjson.Valid(value) {
		err = errors.New("the settings are not valid JSON")
	}
	if err != nil {
		return err
	}
	return p.Agent.Configure(func(settings *loop.Settings) error { return p.applySettings(settings, document) })
}

// UseSources honours --setting-sources as far as those files restrict the agent. They grant
// nothing, since a cloned repository can bring them. root holds the project's.
func (p *Peer) UseSources(sources []string, root string) error {
	paths := map[string]string{
		"user":    filepath.Join(p.Agent.Settings().Policy.Home, ".claude", "settings.json"),
		"project": filepath.Join(root, ".claude", "settings.json"),
		"local":   filepath.Join(root, ".claude", "settings.local.json"),
	}
	for _, source := range sources {
		if paths[source] == "" {
			return fmt.Errorf("%q is not a source of settings: use user, project or local", source)
		}
		document, err := readSettings(paths[source])
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := p.Agent.Configure(func(settings *loop.Settings) error { return p.restrict(settings, document) }); err != nil {
			return fmt.Errorf("%s: %w", paths[source], err)
		}
		p.Warn("of " + paths[source] + ", only what restricts the agent is used")
	}
	return nil
}

func readSettings(path string) (gjson.Result, error) {
	text, err := textfile.Read(path, maxSettingsBytes)
	document := gjson.ParseBytes(text)
	if err == nil && (!gjson.ValidBytes(text) || !document.IsObject()) {
		err = fmt.Errorf("%s is not a JSON object: repair it", path)
	}
	return document, err
}

// restrict honours or refuses the settings that are known to restrict an agent.
func (p *Peer) restrict(settings *loop.Settings, document gjson.Result) error {
	if document.Get("sandbox.enabled").Bool() {
		return errors.New("the sandbox setting cannot be honoured, because tools are not sandboxed here: run the agent in a container, and turn it off")
	}
	for event, groups := range document.Get("hooks").ForEach {
		for _, hook := range groups.Get("#.hooks|@flatten").Array() {
			if !bridge.IsBridgeCommand(hook.Get("command").Str) {
				return fmt.Errorf("its %s hook would not run here: move it to agent.toml or to the SDK's hooks option", event.Str)
			}
		}
	}
	permissions := document.Get("permissions")
	if permissions.Get("disableBypassPermissionsMode").Str == "disable" {
		if p.MayBypass = false; settings.Policy.Mode == permit.Bypass {
			return errors.New("disableBypassPermissionsMode forbids the permission mode that was asked for")
		}
	}
	if mode := permit.Mode(permissions.Get("defaultMode").Str); settings.Policy.Mode == permit.Default && (mode == permit.Plan || mode == permit.DontAsk) {
		settings.Policy.Mode = mode
	}
	return cmp.Or(addRules(&settings.Policy.Deny, texts(permissions.Get("deny"))...), addRules(&settings.Policy.Ask, texts(permissions.Get("ask"))...))
}

// applySettings honours settings that the SDK passed on purpose. A key that it does not know is
// refused, since it may be a restriction.
func (p *Peer) applySettings(settings *loop.Settings, document gjson.Result) error {
	if document.Type == gjson.String {
		document = gjson.Parse(document.Str)
	}
	err := p.restrict(settings, document)
	for key, value := range document.ForEach {
		switch {
		case err != nil:
		case key.Str == "permissions":
			err = p.grant(settings, value)
		case key.Str == "model":
			settings.Model, err = p.OpenModel(value.Str)
		case key.Str == "sandbox" || key.Str == "hooks" || key.Str == "$schema":
		case isMeaningless(key.Str):
			p.Warn("the setting " + key.Str + " has no meaning here")
		default:
			err = unknownSetting(key.Str)
		}
	}
	return err
}

func (p *Peer) grant(settings *loop.Settings, permissions gjson.Result) (err error) {
	for key, value := range permissions.ForEach {
		switch key.Str {
		case "deny", "ask", "disableBypassPermissionsMode":
		case "allow":
			err = cmp.Or(err, addRules(&settings.Policy.Allow, texts(value)...))
		case "additionalDirectories":
			settings.Policy.Dirs = slices.Concat(settings.Policy.Dirs, texts(value))
		case "defaultMode":
			if settings.Policy.Mode == permit.Default {
				err = cmp.Or(err, p.setMode(settings, value.Str))
			}
		default:
			return unknownSetting("permissions." + key.Str)
		}
	}
	return err
}

func unknownSetting(key string) error {
	return fmt.Errorf("the setting %s is not supported, and may be a restriction: leave it out", key)
}

// isMeaningless knows the common settings about features that the runner lacks.
func isMeaningless(key string) bool {
	return slices.Contains(strings.Fields(`alwaysThinkingEnabled attribution autoMemoryEnabled autoUpdatesChannel claudeMdExcludes
		cleanupPeriodDays companyAnnouncements disabledMcpjsonServers editorMode effortLevel enableAllProjectMcpServers
		enabledMcpjsonServers enabledPlugins extraKnownMarketplaces fastMode feedbackSurveyRate fileCheckpointingEnabled
		includeCoAuthoredBy includeGitInstructions language outputStyle plansDirectory preferredNotifChannel promptSuggestionEnabled
		showThinkingSummaries showTurnDuration skipDangerousModePermissionPrompt spinnerTipsEnabled spinnerVerbs statusLine theme
		todoFeatureEnabled verbose viewMode`), key)
}
