package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// clockSkew is how far the clocks of two replicas may differ. A lease that was renewed further
// in the future than this predates a jump of the clock, and is void.
const clockSkew = time.Minute

// lease takes or renews owner's sole right to name for d, and reports whether it has it. A d of
// zero gives it up. On SQLite the lease also ends with its holder's process.
func (s *Store) lease(ctx context.Context, tenant, name, owner string, d time.Duration) (bool, error) {
	if d <= 0 {
		_, err := s.exec(ctx, `DELETE FROM leases WHERE tenant = $1 AND name = $2 AND owner = $3`, tenant, name, owner)
		return false, err
	}
	holder, live, err := s.leaseHolder(ctx, tenant, name)
	if err != nil || live && holder.owner != owner {
		return false, err
	}
	process, err := s.backend.process()
	if err != nil {
		return false, s.explain(err)
	}
	// The update happens only if nobody took or renewed the lease since it was read.
	now := s.now()
	changed, err := s.exec(ctx, `INSERT INTO leases (tenant, name, owner, process, renewed, expires)
		VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, name) DO UPDATE SET owner = $3, process = $4, renewed = $5, expires = $6
		WHERE leases.owner = $3 OR leases.owner = $7 AND leases.renewed = $8`,
		tenant, name, owner, process, millis(now), millis(now.Add(d)), holder.owner, holder.renewed)
	return changed > 0, err
}

type leaseHolder struct {
	owner   string
	renewed int64
}

func (s *Store) leaseHolder(ctx context.Context, tenant, name string) (holder leaseHolder, live bool, err error) {
	var process string
	var expires int64
	err = s.get(ctx, `SELECT owner, process, renewed, expires FROM leases WHERE tenant = $1 AND name = $2`,
		tenant, name).Scan(&holder.owner, &process, &holder.renewed, &expires)
	if errors.Is(err, sql.ErrNoRows) {
		return holder, false, nil
	}
	now := s.now()
	live = err == nil && expires > millis(now) && holder.renewed < millis(now.Add(clockSkew)) &&
		!s.backend.dead(process)
	return holder, live, err
}
