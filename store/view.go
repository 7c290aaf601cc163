package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
)

// View is what one reader knows of the tenants' versions. The database may go back to an earlier
// state, so versions are only ever compared for equality. The zero View knows no tenant.
type View struct {
	// mu guards versions against [View.Version].
	mu       sync.RWMutex
	versions map[string]int64
	// newest is the greatest of versions, and sum their checksum.
	newest, sum int64
	moves       int64
	// lastChange reveals a loss that versions hide, because the same tenant has changed since.
	lastChange auditMark
}

// checksumModulus keeps a sum of versions from overflowing.
const checksumModulus = 1<<31 - 1

// Version returns a tenant's version, or zero. It may be called during [Store.Follow].
func (v *View) Version(id string) int64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.versions[id]
}

// Changes is how a [View] has changed.
type Changes struct {
	// Tenants has the ids of those that were added, changed or removed, or that the database has lost.
	Tenants []string
	// Rewound says that the database has lost changes which the view had.
	Rewound bool
	// Moved says that another server or file has taken the database's place. What was read during
	// the move may mix the two.
	Moved bool
}

// ErrStandby refuses to follow a copy that may be behind.
var ErrStandby = errors.New("it is a standby, which may lack the latest changes: promote it, or name the primary")

// Follow brings a view up to date, for one caller at a time. It refuses to follow a standby.
func (s *Store) Follow(ctx context.Context, v *View) (changes Changes, err error) {
	if err := s.leaveReplacedFile(); err != nil {
		return changes, err
	}
	moves := s.backend.moves()
	var newest int64
	var standby bool
	query := s.keep(ctx, `SELECT coalesce(max(version), 0), `+s.backend.isStandby()+` FROM tenants`)
	if err := s.get(ctx, query).Scan(&newest, &standby); err != nil {
		return changes, err
	}
	if standby {
		return changes, s.explain(ErrStandby)
	}
	// No version is given out twice, so the same newest one means the same history.
	if newest != v.newest {
		changes, err = s.catchUp(ctx, v)
		if err != nil {
			return changes, err
		}
	}
	changes.Moved, v.moves = moves != v.moves, moves
	return changes, nil
}

func (s *Store) catchUp(ctx context.Context, v *View) (changes Changes, err error) {
	changed, sum, err := s.versionsAfter(ctx, v.newest)
	if err != nil {
		return changes, err
	}
	lastChange, lost, err := s.lastChangeSince(ctx, v.lastChange)
	if err != nil {
		return changes, err
	}
	expected := v.sum
	for id, version := range changed {
		expected += version%checksumModulus - v.versions[id]%checksumModulus
	}
	if lost || expected != sum {
		changes.Rewound = true
		changed, sum, err = s.versionsAfter(ctx, 0)
		if err != nil {
			return changes, err
		}
		v.newest = 0
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, version := range changed {
		v.newest = max(v.newest, version)
		if version != v.versions[id] {
			changes.Tenants = append(changes.Tenants, id)
		}
	}
	if changes.Rewound || v.versions == nil {
		for id := range v.versions {
			if changed[id] == 0 {
				changes.Tenants = append(changes.Tenants, id)
			}
		}
		v.versions = changed
	} else {
		maps.Copy(v.versions, changed)
	}
	v.sum, v.lastChange = sum, lastChange
	return changes, nil
}

// versionsAfter reads the later versions and the checksum of all, at one moment.
func (s *Store) versionsAfter(ctx context.Context, since int64) (versions map[string]int64, sum int64, err error) {
	versions = map[string]int64{}
	err = s.each(ctx, func(rows *sql.Rows) error {
		var id string
		var version int64
		err := rows.Scan(&id, &version)
		versions[id] = version
		return err
	}, `SELECT id, version FROM tenants WHERE version > $1
		UNION ALL SELECT '', CAST(coalesce(sum(version % $2), 0) AS BIGINT) FROM tenants`, since, checksumModulus)
	sum = versions[""]
	delete(versions, "")
	return versions, sum, err
}

// auditMark names an audit entry. The id alone would not, since ids are given out again after a loss.
type auditMark struct{ id, at int64 }

// lastChangeSince returns the newest change in the audit trail, and whether an earlier one is gone from it.
// Refusals do not count, because a flood of them soon pushes one out.
func (s *Store) lastChangeSince(ctx context.Context, earlier auditMark) (last auditMark, lost bool, err error) {
	var found int
	err = s.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&last.id, &last.at, &found) },
		`SELECT id, at, (SELECT count(*) FROM audit WHERE id = $1 AND at = $2)
		FROM audit WHERE part NOT LIKE $3 ORDER BY id DESC LIMIT 1`, earlier.id, earlier.at, "%"+refusedPart)
	return last, earlier != auditMark{} && found == 0, err
}

// TokenVersion returns the version of the tenant that holds a token now, or zero if none does.
func (s *Store) TokenVersion(ctx context.Context, hash string) (version int64, err error) {
	err = s.get(ctx, `SELECT coalesce(max(version), 0) FROM tenants
		WHERE id = (SELECT tenant FROM tokens WHERE hash = $1)`, hash).Scan(&version)
	return version, err
}

const tenantClock = "tenant_clock"

// nextVersion starts each change to a tenant, so that changes commit in the order of their versions.
// Its step is random, so that a database that has lost changes does not give out their versions again.
func (tx *txn) nextVersion() (int64, error) {
	return tx.count(whole(""), tenantClock, 1+rand.Int64N(1<<24))
}

// writePolicy is write for a change to a tenant. It first makes sure that the change does not go to
// a database that has just been replaced.
func (s *Store) writePolicy(ctx context.Context, f func(tx *txn) error) error {
	s.backend.locate(ctx)
	if err := s.leaveReplacedFile(); err != nil {
		return err
	}
	return s.write(ctx, f)
}
