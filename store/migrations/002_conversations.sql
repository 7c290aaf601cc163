CREATE TABLE agents (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    model   TEXT NOT NULL,
    system  TEXT NOT NULL,
    notes   TEXT NOT NULL,
    created BIGINT NOT NULL
);

CREATE TABLE conversations (
    key        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id         TEXT NOT NULL,
    agent      TEXT NOT NULL REFERENCES agents (id),
    dir        TEXT NOT NULL,
    opened     BIGINT NOT NULL,
    summary    TEXT NOT NULL DEFAULT '',
    summarised BIGINT NOT NULL DEFAULT 0,
    UNIQUE (id, agent)
);
CREATE INDEX conversations_by_dir ON conversations (dir, opened);

CREATE TABLE messages (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation BIGINT NOT NULL REFERENCES conversations (key),
    created      BIGINT NOT NULL,
    body         BYTEA NOT NULL
);
CREATE INDEX messages_by_conversation ON messages (conversation, id);
