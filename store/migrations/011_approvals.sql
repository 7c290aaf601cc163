-- An ask that waits for a person, or a person's answer to a block. A row counts until it expires.
CREATE TABLE approvals (
    tenant   TEXT NOT NULL,
    event_id TEXT NOT NULL,
    -- Keyed digests of the call as it was made, and as hooks rewrote it when it passed.
    made     TEXT NOT NULL,
    passed   TEXT NOT NULL,
    expires  BIGINT NOT NULL,
    version  BIGINT NOT NULL,
    data     BYTEA NOT NULL,
    PRIMARY KEY (tenant, event_id)
);
