-- A conversation has one goal, its latest. Package goal owns the JSON in data.
CREATE TABLE goals (
    conversation TEXT PRIMARY KEY,
    version      BIGINT NOT NULL,
    updated      BIGINT NOT NULL,
    data         BYTEA NOT NULL
);
