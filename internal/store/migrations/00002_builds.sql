-- +goose Up
CREATE TABLE build_logs (
    build_id  TEXT NOT NULL REFERENCES builds ON DELETE CASCADE,
    number    BIGINT NOT NULL,
    logged_at BIGINT NOT NULL,
    level     BIGINT NOT NULL,
    step      TEXT NOT NULL,
    message   TEXT NOT NULL,
    PRIMARY KEY (build_id, number)
);

-- A cached step's files are what its holder holds.
CREATE TABLE cached_steps (
    holder     TEXT PRIMARY KEY REFERENCES holds ON DELETE CASCADE,
    defaults   TEXT NOT NULL,
    size_bytes BIGINT NOT NULL
);
