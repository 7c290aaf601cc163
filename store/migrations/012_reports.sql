-- The reports that a tenant's log holds, so that a repeat is stored once. A row goes once the log has
-- been trimmed past its decision, which is the last of the batch that it came in.
CREATE TABLE reports (
    tenant   TEXT NOT NULL,
    digest   BIGINT NOT NULL,
    decision BIGINT NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CREATE INDEX reports_by_decision ON reports (tenant, decision);
