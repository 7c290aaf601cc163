package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/egress"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// hook is a [Hook] that is ready to run, or is Broken.
type hook struct {
	Hook
	loadErr      error
	kind, digest string
	manifest     abi.Manifest
	filter       filter
	observes     bool

	// tenant names both the engine's tenant and the hook's, since an embedder may set either.
	tenant       string
	scheduler    Scheduler
	sandbox      *sandbox.Runtime
	spec         sandbox.Spec
	program      *sandbox.Program
	config, self json.RawMessage
	web          egress.Client
	private      []egress.Prefix

	// replica is the program as some record's process initialised it.
	replicaLock sync.Mutex
	replica     *sandbox.Program
	replicaSeed []byte
}

// load decides what a broken hook refuses: the events that it would have judged, whatever its
// OnFailure says. So it goes as far as it can, and each part that it cannot read widens to everything.
func (h *hook) load(ctx context.Context, runtime *Runtime, dir string) {
	var moduleErr error
	switch {
	case h.Receive != nil:
		h.kind, h.Mode, h.Events, h.observes = "go", abi.Observe, nil, true
		return
	case h.Func != nil:
		h.kind = "go"
	case h.Command != nil:
		moduleErr = h.describeProgram()
	case h.Wasm != nil || h.Load != nil:
		moduleErr = h.describe(ctx, runtime)
	case h.Broken == nil:
		moduleErr = errors.New("it has no module")
	}
	err := cmp.Or(moduleErr, h.settleEvents(), h.settleLimits(), h.checkGrant())
	if err == nil && h.Broken == nil && h.Func == nil && h.Command == nil {
		err = h.start(ctx, runtime, dir)
	}
	if h.Broken == nil && err != nil {
		h.Broken, h.loadErr = err, err
		if h.Explain != nil {
			h.Broken = h.Explain(err)
		}
	}
	if h.Broken != nil {
		h.OnFailure = ""
	}
}

func (h *hook) describe(ctx context.Context, runtime *Runtime) error {
	source := sandbox.Source{Digest: strings.TrimPrefix(strings.ToLower(h.SHA256), "sha256:"), Load: h.Load}
	if wasm := h.Wasm; wasm != nil {
		source.Load = func(context.Context) ([]byte, error) { return wasm, nil }
		// A cache that knows the pinned digest must not vouch for other bytes.
		if digest := fmt.Sprintf("%x", sha256.Sum256(wasm)); source.Digest == "" {
			source.Digest = digest
		} else if digest != source.Digest {
			return fmt.Errorf("the module's sha256 is %s, not the pinned %s: "+
				"restore the module, or change the pin if you trust it", digest, source.Digest)
		}
	}
	var err error
	h.sandbox, err = runtime.sandboxOf(h.Hook)
	if err != nil {
		return err
	}
	module, err := describe(h.sandbox.Describe(ctx, source))
	if err != nil {
		return err
	}
	source.Digest = module.Digest
	h.spec.Source, h.kind, h.digest = source, module.Kind, module.Digest
	if h.Function != "" && h.kind == string(sandbox.Command) {
		h.kind = string(sandbox.Extism)
	}
	var names []string
	for _, manifest := range module.Manifests {
		if manifest.Name == h.Entry || h.Entry == "" && len(module.Manifests) == 1 {
			h.manifest = manifest
			return nil
		}
		names = append(names, manifest.Name)
	}
	if len(names) > 0 {
		return fmt.Errorf("the module has no hook named %q: it holds %s", h.Entry, strings.Join(names, ", "))
	}
	return nil
}

// settleEvents falls back on every event that hooks can affect, and every tool, where
// it cannot tell what was meant.
func (h *hook) settleEvents() error {
	names := h.Events
	if len(names) == 0 {
		for _, name := range h.manifest.Events {
			names = append(names, abi.EventName(name))
		}
	}
	var err, filterErr, modeErr error
	h.Events = nil
	for _, name := range names {
		spec, unknown := lookupEvent(string(name))
		h.Events = append(h.Events, spec.Name)
		err = cmp.Or(err, unknown)
	}
	if len(names) == 0 {
		err = errors.New(`it names no events, and its module has no manifest that does: ` +
			`add events = ["PreToolUse"] or the like`)
	}
	if err != nil {
		h.Events = nil
		for _, spec := range abi.Events() {
			if spec.Power != abi.Observed {
				h.Events = append(h.Events, spec.Name)
			}
		}
	}
	h.Matcher = cmp.Or(h.Matcher, h.manifest.Matcher)
	h.filter, filterErr = newFilter(h.Matcher, h.When)
	h.Mode = cmp.Or(h.Mode, h.manifest.Mode, abi.Enforce)
	if h.Mode != abi.Enforce && h.Mode != abi.Observe {
		modeErr = fmt.Errorf(`mode is %q: use "enforce" or "observe"`, h.Mode)
		h.Mode = abi.Enforce
	}
	return cmp.Or(err, filterErr, modeErr)
}

func (h *hook) settleLimits() error {
	if min(h.Timeout, h.RunTimeout, h.ModelTimeout) < 0 || min(h.Memory, h.Fuel) < 0 {
		return errors.New("a limit is negative")
	}
	if h.OnFailure != "" && h.OnFailure != abi.Block && h.OnFailure != abi.Pass {
		return fmt.Errorf(`on_failure is %q: use "block" or "pass"`, h.OnFailure)
	}
	h.Timeout = cmp.Or(h.Timeout, DefaultTimeout)
	h.RunTimeout = cmp.Or(h.RunTimeout, defaultRunTimeout)
	h.ModelTimeout = cmp.Or(h.ModelTimeout, DefaultModelTimeout)
	h.Memory = cmp.Or(h.Memory, DefaultMemory)
	h.Fuel = cmp.Or(h.Fuel, DefaultFuel)
	return nil
}

func (h *hook) checkGrant() error {
	for _, name := range slices.Sorted(maps.Keys(h.Grant.Secrets)) {
		if err := checkSecret(name, h.Grant.Secrets[name]); err != nil {
			return fmt.Errorf("grant.secrets.%s: %w", name, err)
		}
	}
	for _, prefix := range h.Grant.HTTP {
		if err := h.checkHTTPGrant(prefix); err != nil {
			return fmt.Errorf("grant.http: %w", err)
		}
	}
	for _, text := range h.PublicExcept {
		prefix, err := egress.ParsePrefix(text)
		if err != nil {
			return err
		}
		h.private = append(h.private, prefix)
	}
	if slices.Contains(h.Grant.Read, "") {
		return errors.New(`grant.read: a path is empty: write "." for the whole project`)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Grant.Run)) {
		if err := checkArgv(h.Grant.Run[name]); err != nil {
			return fmt.Errorf("grant.run.%s: %w", name, err)
		}
	}
	return nil
}

func (h *hook) start(ctx context.Context, runtime *Runtime, dir string) (err error) {
	h.config = json.RawMessage("{}")
	if len(h.Config) > 0 {
		h.config, err = plainjson.Marshal(h.Config)
		if err != nil {
			return fmt.Errorf("config: %w", err)
		}
	}
	about := abi.Self{Entry: h.Entry, Source: h.Source, Grant: h.Grant.Names(), Events: h.Events, Matcher: h.Matcher}
	for _, name := range about.Grant.Run {
		if slices.ContainsFunc(h.Grant.Run[name], usesFile) {
			about.FileRuns = append(about.FileRuns, name)
		}
	}
	h.self, err = plainjson.Marshal(about)
	if err != nil {
		return err
	}
	h.spec.Function = h.Function
	h.spec.Limits = sandbox.Limits{Timeout: h.Timeout, Memory: h.Memory, Fuel: h.Fuel}
	// Tenants share no snapshot, because one holds the seed of the guest's generator.
	h.spec.Key, h.spec.Owner = fmt.Sprintf("%s %s", h.self, h.config), h.owner(dir)
	config, self, scheduler := h.config, h.self, h.scheduler
	h.spec.Init = func() sandbox.Host { return newInitHost(config, self, nil, scheduler) }
	h.spec.Keep = runtime.keepsSnapshotOf(h.Hook)
	h.settleWarmUp()
	h.program, err = h.sandbox.Start(ctx, h.spec)
	return err
}

// owner is whose events the hook is given in the project at dir.
func (h *hook) owner(dir string) sandbox.Owner {
	return sandbox.Owner{Tenant: h.tenant, Project: dir}
}

func (h *hook) close() {
	for _, program := range []*sandbox.Program{h.program, h.replica} {
		if program != nil {
			program.Close()
		}
	}
	h.web.Close()
}

// Names returns what g grants, without the commands' arguments or the secrets' sources.
func (g Grant) Names() abi.Grants {
	return abi.Grants{
		HTTP: g.HTTP, Read: g.Read, Run: slices.Sorted(maps.Keys(g.Run)), Secrets: slices.Sorted(maps.Keys(g.Secrets)),
		State: g.State, Model: g.Model, Approve: g.Approve, Rewrite: g.Rewrite,
	}
}
