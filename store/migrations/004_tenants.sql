-- Every other table knows a tenant by its id, which is never given out twice, so a new tenant
-- inherits nothing from an old one of the same name. A removed tenant keeps a row without a name,
-- from which replicas learn of it. removed is set until its records are erased for the last time.
CREATE TABLE tenants (
    id       TEXT PRIMARY KEY,
    name     TEXT UNIQUE,
    ceiling  BYTEA NOT NULL,
    version  BIGINT NOT NULL,
    created  BIGINT NOT NULL,
    removed  BIGINT NOT NULL DEFAULT 0,
    events   BIGINT NOT NULL DEFAULT 0,
    blocks   BIGINT NOT NULL DEFAULT 0,
    refusals BIGINT NOT NULL DEFAULT 0,
    fuel     BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX tenants_by_version ON tenants (version);

-- The operator's tokens have an empty tenant.
CREATE TABLE tokens (
    hash    TEXT PRIMARY KEY,
    tenant  TEXT NOT NULL,
    kind    TEXT NOT NULL,
    created BIGINT NOT NULL
);
CREATE INDEX tokens_by_tenant ON tokens (tenant);

-- Equal uploads share one copy of the code.
CREATE TABLE module_code (
    digest TEXT PRIMARY KEY,
    wasm   BYTEA NOT NULL
);

CREATE TABLE tenant_modules (
    tenant   TEXT NOT NULL,
    digest   TEXT NOT NULL,
    size     BIGINT NOT NULL,
    created  BIGINT NOT NULL,
    manifest BYTEA NOT NULL,
    PRIMARY KEY (tenant, digest)
);
CREATE INDEX tenant_modules_by_digest ON tenant_modules (digest);

-- Hooks run in the order of their ids.
CREATE TABLE tenant_hooks (
    id     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    entry  BYTEA NOT NULL,
    UNIQUE (tenant, name)
);

CREATE TABLE tenant_secrets (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  BYTEA NOT NULL,
    PRIMARY KEY (tenant, name)
);
