CREATE TABLE IF NOT EXISTS payonce_migrations (
    component TEXT NOT NULL,
    version   INTEGER NOT NULL,
    PRIMARY KEY (component, version)
);

CREATE TABLE payonce_idempotency (
    id            BLOB NOT NULL PRIMARY KEY,  -- SHA-256 of the scope and the key
    fingerprint   BLOB NOT NULL,              -- SHA-256 of the request
    owner         BLOB,                       -- NULL after a recovery that settled nothing
    taken_over    INTEGER NOT NULL,           -- the owner is not the first
    lease_ends_at INTEGER NOT NULL,           -- Unix milliseconds
    expires_at    INTEGER NOT NULL,           -- Unix milliseconds
    response      BLOB                        -- NULL until completed
);

CREATE INDEX payonce_idempotency_expires_at ON payonce_idempotency (expires_at);

INSERT INTO payonce_migrations (component, version) VALUES ('idempotency', 1);
