-- What the bridge remembers between the events of another agent's session.
CREATE TABLE host_sessions (
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    saved BIGINT NOT NULL,
    size BIGINT NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (tenant, key)
);
CREATE INDEX host_sessions_by_age ON host_sessions (tenant, saved, size);

-- When each event of a host last reached the bridge, in each project.
CREATE TABLE host_sightings (
    host TEXT NOT NULL,
    project TEXT NOT NULL,
    event TEXT NOT NULL,
    seen BIGINT NOT NULL,
    PRIMARY KEY (host, project, event)
);
