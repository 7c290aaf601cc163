package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
	"github.com/wasmhooks/wasmhooks/store"
)

// Update is a move of one pin that is ready to be shown to the user, and then made.
type Update struct {
	Pin config.Pin
	// From and To are sources without their digests, and Digest is the new pin.
	From, To, Digest string
	Changes          []Change
	// Missing is what a module now asks for and its entry does not grant.
	Missing abi.Grants
	// Apply moves the pin.
	Apply func(context.Context) error

	before, after *config.Config
}

// PinName returns what the user calls a pin: a hook's name, or the last part of a bundle's repository.
func PinName(pin config.Pin) string {
	if pin.Entry != nil {
		return pin.Entry.EffectiveName()
	}
	reference, _ := bundle.ParseReference(pin.Source) // the file has parsed
	return reference.Repository[strings.LastIndex(reference.Repository, "/")+1:]
}

// Picks reports whether a name or a reference stands for a pin. target is the reference if it also
// says which version to move to.
func Picks(pin config.Pin, choice string) (target string, picked bool) {
	if !sameRepository(pin.Source, choice) {
		return "", choice == PinName(pin)
	}
	reference, _ := bundle.ParseReference(choice)
	if reference.Tag == "" && reference.Digest == "" {
		return "", true
	}
	return reference.String(), true
}

// FindUpdate fetches target, or else the newest version, for a pin of loaded. It returns nil if the pin
// is that already.
func FindUpdate(
	ctx context.Context, network registry.Network, loaded *config.Config, pin config.Pin, target string,
) (u *Update, err error) {
	if target == "" {
		target, err = network.Newest(ctx, pin.Source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", registry.WithoutCredentials(withoutDigest(pin.Source)), err)
		}
	}
	u = &Update{Pin: pin, From: registry.WithoutCredentials(withoutDigest(pin.Source)), before: loaded.Trusting()}
	u.To = registry.WithoutCredentials(withoutDigest(target))
	if pin.Entry == nil {
		err = u.planBundle(ctx, network, loaded, target)
	} else {
		err = u.planModule(ctx, network, loaded, target)
	}
	if err != nil || u.after == nil {
		return nil, err
	}
	for _, problem := range u.after.Problems() {
		isOld := func(old error) bool { return old.Error() == problem.Error() }
		if !slices.ContainsFunc(u.before.Problems(), isOld) {
			err = errors.Join(err, problem)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s would not load here: %w", u.To, err)
	}
	// What is not trusted is not in force, and so counts as new.
	u.Changes = Compare(u.partsOfPin(loaded), u.partsOfPin(u.after))
	return u, nil
}

func withoutDigest(source string) string {
	if reference, err := bundle.ParseReference(source); err == nil && bundle.IsReference(source) {
		return reference.Unpinned().String()
	}
	return source
}

func (u *Update) planBundle(ctx context.Context, network registry.Network, loaded *config.Config, target string) error {
	fetched, err := FetchBundle(ctx, network, target)
	if err != nil {
		return err
	}
	if old, _ := bundle.ParseReference(u.Pin.Source); old == fetched.Reference {
		return nil
	}
	u.Digest = fetched.Reference.Digest
	u.Apply = func(ctx context.Context) error { return fetched.Include(ctx, u.Pin.File.Path, u.Pin.Source) }
	u.after, err = loaded.WithInclude(u.Pin, fetched.Reference.String())
	return err
}

func (u *Update) planModule(ctx context.Context, network registry.Network, loaded *config.Config, target string) error {
	module, err := Fetch(ctx, network, target)
	if err != nil || module.Digest == u.Pin.Digest && u.From == u.To {
		return err
	}
	module.origin = cmp.Or(module.origin, u.Pin.Source) // a URL stays as the user wrote it
	plan, err := Plan(module, Request{File: u.Pin.File.Path, Entry: config.Hook{Name: PinName(u.Pin)}, Update: true})
	if err != nil {
		return err
	}
	u.Digest, u.Missing, u.Apply = module.Digest, plan.Missing(), plan.Write
	u.after, err = loaded.WithModule(u.Pin, plan.Entry, module.Wasm)
	return err
}

// partsOfPin leaves out what the move cannot have changed.
func (u *Update) partsOfPin(policy *config.Config) []Part {
	file := u.Pin.File.Path
	return slices.DeleteFunc(Outline(policy), func(part Part) bool {
		if u.Pin.Entry != nil {
			return part.Source != file || part.Hook != PinName(u.Pin)
		}
		return part.Source == file || config.FileOf(part.Source) != file
	})
}

// Replay runs the entries that filter picks through the policy before and after the move, with no
// outside effects. For a project's pin, only that project's events count.
func (u *Update) Replay(ctx context.Context, log *store.Store, filter store.Filter) (*records.Contrast, error) {
	runtime, err := app.NewRuntime(os.Getenv, engine.RuntimeOptions{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = runtime.Close(ctx) }()
	covers := func(entry *store.Entry) bool {
		dir := gjson.GetBytes(entry.Event, "cwd").Str
		if u.Pin.File.Scope != config.ProjectScope || dir == "" {
			return true
		}
		_, inside := project.Within(u.after.ProjectDir, project.Resolve("", dir))
		return inside
	}
	var policies []*records.Policy
	for _, policy := range []*config.Config{u.before, u.after} {
		// A fault that refuses every call would hide what the move changes.
		hooks := slices.DeleteFunc(policy.Hooks(), func(hook engine.Hook) bool { return hook.Broken != nil })
		running, err := engine.New(ctx, engine.Options{
			Hooks: hooks, Runtime: runtime, Dir: policy.ProjectDir, KeepBroken: true, HoldDeliveries: true,
		})
		if err != nil {
			return nil, err
		}
		defer closeEngine(ctx, running)
		policies = append(policies, &records.Policy{Engine: running, Covers: covers})
	}
	return records.ReplayBoth(ctx, log, filter, policies[0], policies[1])
}
