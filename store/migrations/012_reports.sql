-- The reports that a tenant's log holds, so that a repeat is stored once and each sender's share is known.
-- A row goes once its decision has left the log.
CREATE TABLE reports (
    tenant   TEXT NOT NULL,
    digest   BIGINT NOT NULL,
    decision BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    -- Digests of the token's id, and of that with the machine's name.
    token    BIGINT NOT NULL,
    machine  BIGINT NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CREATE INDEX reports_by_decision ON reports (tenant, decision);
