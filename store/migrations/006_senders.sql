-- A hook has a queue for each kind of sender. Older rows are in the queue '', and have no dir.
ALTER TABLE outbox ADD COLUMN queue   TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN dir     TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN origin  TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN environ TEXT NOT NULL DEFAULT '';

DROP INDEX outbox_by_hook;
CREATE INDEX outbox_by_queue ON outbox (tenant, source, hook, queue, set_aside, id, queued, size);

-- A process of an earlier version that still has the database open would deliver every sender's
-- events with its own secrets. Without this column it can add events, but not take them.
ALTER TABLE outbox RENAME COLUMN faults TO own_faults;
