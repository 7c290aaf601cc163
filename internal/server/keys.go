package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	sealEvery = 10 * time.Second
	// scrubEvery is how soon a rewrite of the database that failed, or that a kill cut short, is tried again.
	scrubEvery = 10 * time.Minute
	// remindEvery is how often a server without any key says so.
	remindEvery = time.Hour
)

// openSecrets refuses to start a server that cannot read its tenants' secrets. It encrypts those that are
// plain, now and whenever a replica of an earlier version has stored one.
func (s *Server) openSecrets(ctx context.Context) error {
	var keeper secretsKeeper
	err := keeper.keep(ctx, s)
	if errors.Is(err, store.ErrSecretsKey) {
		return invalid(err)
	}
	s.jobs.Go(func() {
		for s.life.Err() == nil {
			if err != nil { // verdicts go on with a full disk
				s.logFault("cannot keep tenants' secrets encrypted", err)
			}
			if wait.Sleep(s.life, sealEvery) {
				err = keeper.keep(s.life, s) // with no time limit, since a rewrite cannot be resumed
			}
		}
	})
	return nil
}

// secretsKeeper remembers when the rarer parts of the work were last done.
type secretsKeeper struct{ scrubbed, reminded time.Time }

func (k *secretsKeeper) keep(ctx context.Context, s *Server) error {
	sealed, err := s.store.SealSecrets(ctx)
	if errors.Is(err, store.ErrNoSecretsKey) {
		if time.Since(k.reminded) > remindEvery {
			k.reminded = time.Now()
			if plain := s.store.KeyHealth().Plain; plain > 0 {
				s.log.Error("without a key, tenants' secrets are stored unencrypted", "secrets", plain, "error", err)
			} else {
				s.log.Warn("without a key, tenants cannot store secrets", "error", err)
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	if sealed > 0 {
		s.log.Info("encrypted tenants' secrets: back up the key apart from the database", "secrets", sealed)
	}
	if sealed > 0 || time.Since(k.scrubbed) > scrubEvery {
		k.scrubbed = time.Now()
		err = s.store.Scrub(ctx)
	}
	return errors.Join(err, s.store.FlushSecrets(ctx))
}

// Rotation is the result of [Directory.RotateKey].
type Rotation struct {
	// Key is the id of the key that all secrets have now.
	Key string
	// Lost counts the secrets that were deleted.
	Lost int
}

// RotateKey encrypts every secret with the newest key. With dropLost it deletes those that no key opens.
func (d Directory) RotateKey(ctx context.Context, dropLost bool) (rotation Rotation, err error) {
	a := d.begin(ctx, "key.rotate", "", "")
	if dropLost {
		a.entry.Action = "key.reset"
	}
	defer func() { err = a.end(ctx, d, err) }()
	status, err := d.Store.KeyStatus(ctx)
	if err != nil {
		return rotation, err
	}
	delete(status.Secrets, status.Current)
	given := d.Store.Keys != store.SecretKeys{}
	if given && len(status.Secrets) == 0 && slices.Index(status.Held, status.Current) == len(status.Held)-1 {
		return rotation, conflict("every secret has the last key in %s already: "+
			"add one from agent tenant key new after it, on every replica", status.Place)
	}
	change, err := d.Store.ChangeKey(ctx, dropLost, func(change store.KeyChange) map[string][]store.Edit {
		edits := map[string][]store.Edit{"": {a.record(object{"key": change.From}, object{"key": change.To})}}
		for id, names := range change.Lost {
			edits[id] = []store.Edit{a.record(object{"secrets": names}, nil)}
		}
		return edits
	})
	if err != nil {
		return rotation, err
	}
	rotation.Key = change.To
	for _, names := range change.Lost {
		rotation.Lost += len(names)
	}
	_, err = d.Store.SealSecrets(ctx)
	if err == nil {
		err = errors.Join(d.Store.Scrub(ctx), d.Store.AwaitSecretsFlushed(ctx))
	}
	if err != nil {
		return rotation, fmt.Errorf("the key is changed, but keep the old one until a server has finished the work: %w", err)
	}
	return rotation, nil
}
