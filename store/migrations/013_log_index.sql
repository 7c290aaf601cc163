-- facts has what filters and counts need of a record (facts.go). It is NULL in older rows, and takes
-- the place of traits, hooks, tool, session and event_id, which are 0 from now on.
ALTER TABLE decisions ADD COLUMN facts BYTEA;

-- A row has the facts of a run of one tenant's decisions, column by column (segment.go).
CREATE TABLE log_index (
    tenant        TEXT NOT NULL,
    last_id       BIGINT NOT NULL,
    first_id      BIGINT NOT NULL,
    earliest      BIGINT NOT NULL,
    latest        BIGINT NOT NULL,
    -- SQLite reads a row from its start, so the columns that find one event or session come first.
    short_ids     BYTEA NOT NULL,
    sessions      BYTEA NOT NULL,
    conversations BYTEA NOT NULL,
    ids           BYTEA NOT NULL,
    shapes        BYTEA NOT NULL,
    origins       BYTEA NOT NULL,
    times         BYTEA NOT NULL,
    micros        BYTEA NOT NULL,
    events        BYTEA NOT NULL,
    PRIMARY KEY (tenant, last_id)
);
