-- Times are milliseconds since 1970, and 0 is none. A hook is (tenant, source, hook).

-- Sums and settings by name. Those of a whole tenant have an empty source and hook.
CREATE TABLE counters (
    tenant TEXT NOT NULL,
    source TEXT NOT NULL,
    hook   TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  BIGINT NOT NULL,
    PRIMARY KEY (tenant, source, hook, name)
);

CREATE TABLE state (
    tenant  TEXT NOT NULL,
    source  TEXT NOT NULL,
    hook    TEXT NOT NULL,
    key     BYTEA NOT NULL,
    expires BIGINT NOT NULL,
    value   BYTEA NOT NULL,
    PRIMARY KEY (tenant, source, hook, key)
);
CREATE INDEX state_by_expiry ON state (tenant, source, hook, expires) WHERE expires > 0;

CREATE TABLE leases (
    tenant  TEXT NOT NULL,
    name    TEXT NOT NULL,
    owner   TEXT NOT NULL,
    process TEXT NOT NULL,
    renewed BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE outbox (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant     TEXT NOT NULL,
    source     TEXT NOT NULL,
    hook       TEXT NOT NULL,
    set_aside  BIGINT NOT NULL DEFAULT 0,
    queued     BIGINT NOT NULL,
    size       BIGINT NOT NULL,
    tries      BIGINT NOT NULL DEFAULT 0,
    faults     BIGINT NOT NULL DEFAULT 0,
    due        BIGINT NOT NULL DEFAULT 0,
    last_error TEXT NOT NULL DEFAULT '',
    event      BYTEA NOT NULL
);
CREATE INDEX outbox_by_hook ON outbox (tenant, source, hook, set_aside, id, queued, size);

-- The columns before record only narrow a search. The record itself decides.
CREATE TABLE decisions (
    id       BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant   TEXT NOT NULL,
    at       BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    traits   BIGINT NOT NULL, -- a bit for the event's name, each decision and any failure
    hooks    BIGINT NOT NULL, -- a bit for each hook, by the hash of its name
    tool     BIGINT NOT NULL, -- this and the next two are hashes
    session  BIGINT NOT NULL,
    event_id BIGINT NOT NULL,
    record   BYTEA NOT NULL
);
-- A filter reads this small index, and not the records.
CREATE INDEX decisions_by_tenant ON decisions (tenant, id, at, size, traits, hooks, tool, session, event_id);
