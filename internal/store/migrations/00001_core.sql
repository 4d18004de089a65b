-- Times are microseconds since 1970. Columns named spec or quota hold JSON.

-- +goose Up
CREATE TABLE installation (
    singleton BIGINT PRIMARY KEY CHECK (singleton = 1),
    id        TEXT NOT NULL
);

CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    quota      TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX teams_by_name ON teams (lower(name));

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    hint       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE secrets (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams,
    name       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    metadata   TEXT NOT NULL,
    sealed     BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (team_id, name)
);

-- No foreign key names a node: a paused sandbox outlives the one that it ran on.
CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    address    TEXT NOT NULL,
    draining   BOOLEAN NOT NULL,
    lost_at    BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

-- The control instances that are taken to be alive.
CREATE TABLE instances (
    id           TEXT PRIMARY KEY,
    beat         BIGINT NOT NULL,
    silent_nodes TEXT NOT NULL
);

-- Whatever needs a saved state has a foreign key to it, so that the database
-- itself refuses to drop one that is in use.
CREATE TABLE states (
    id        TEXT PRIMARY KEY,
    cpu_level TEXT NOT NULL DEFAULT ''
);

CREATE TABLE holds (
    holder   TEXT PRIMARY KEY,
    image    TEXT NOT NULL,
    state_id TEXT REFERENCES states,
    used_at  BIGINT NOT NULL
);
CREATE INDEX holds_by_state ON holds (state_id);

-- A built-in template has no team, and an unnamed snapshot has no name.
CREATE TABLE templates (
    id         TEXT PRIMARY KEY,
    team_id    TEXT REFERENCES teams,
    name       TEXT,
    public     BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX templates_by_name ON templates (name, COALESCE(team_id, ''));
CREATE INDEX templates_by_team ON templates (team_id);

CREATE TABLE builds (
    id          TEXT PRIMARY KEY,
    template_id TEXT NOT NULL REFERENCES templates ON DELETE CASCADE,
    status      TEXT NOT NULL,
    image       TEXT NOT NULL,
    state_id    TEXT REFERENCES states,
    sandbox_id  TEXT NOT NULL,
    spec        TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);
CREATE INDEX builds_by_template ON builds (template_id);
CREATE INDEX builds_by_state ON builds (state_id);
CREATE INDEX builds_by_sandbox ON builds (sandbox_id);

CREATE TABLE tags (
    template_id TEXT NOT NULL REFERENCES templates ON DELETE CASCADE,
    tag         TEXT NOT NULL,
    build_id    TEXT NOT NULL REFERENCES builds ON DELETE CASCADE,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (template_id, tag)
);
CREATE INDEX tags_by_build ON tags (build_id);

CREATE TABLE sandboxes (
    id             TEXT PRIMARY KEY,
    team_id        TEXT NOT NULL REFERENCES teams,
    template_id    TEXT REFERENCES templates,
    hidden         BOOLEAN NOT NULL,
    version        BIGINT NOT NULL,
    owner          TEXT NOT NULL,
    phase          TEXT NOT NULL,
    suspension     TEXT NOT NULL,
    node_id        TEXT NOT NULL,
    former_nodes   TEXT NOT NULL,
    run            BIGINT NOT NULL,
    started_at     BIGINT NOT NULL,
    deadline       BIGINT NOT NULL,
    paused_at      BIGINT NOT NULL,
    origin_image   TEXT NOT NULL,
    origin_state   TEXT REFERENCES states,
    origin_reboot  BOOLEAN NOT NULL,
    saved_state    TEXT REFERENCES states,
    saved_memory   BOOLEAN NOT NULL,
    pending_state  TEXT REFERENCES states,
    pending_memory BOOLEAN NOT NULL,
    -- What a list shows: running, paused, or empty if it is not listed.
    listed_as      TEXT NOT NULL,
    spec           TEXT NOT NULL
);
CREATE INDEX sandboxes_by_start ON sandboxes (team_id, started_at, id);
CREATE INDEX sandboxes_by_listing ON sandboxes (team_id, listed_as, started_at, id);
CREATE INDEX sandboxes_by_template ON sandboxes (template_id);
CREATE INDEX sandboxes_active ON sandboxes (node_id) WHERE phase <> 'paused';
CREATE INDEX sandboxes_active_by_team ON sandboxes (team_id) WHERE phase <> 'paused';
CREATE INDEX sandboxes_running ON sandboxes (started_at) WHERE listed_as = 'running';
CREATE INDEX sandboxes_by_origin ON sandboxes (origin_state) WHERE origin_state IS NOT NULL;
CREATE INDEX sandboxes_by_saved ON sandboxes (saved_state) WHERE saved_state IS NOT NULL;
CREATE INDEX sandboxes_by_pending ON sandboxes (pending_state) WHERE pending_state IS NOT NULL;

-- A label is the hash of one pair of metadata, which may be too long to index.
CREATE TABLE labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    label      TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, label)
);
CREATE INDEX labels_by_label ON labels (label, sandbox_id);

CREATE TABLE lost_sandboxes (
    id       TEXT PRIMARY KEY,
    team_id  TEXT NOT NULL,
    nodes    TEXT NOT NULL,
    cause    TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    lost_at  BIGINT NOT NULL
);

CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams,
    name       TEXT NOT NULL,
    -- The node, or the storage that nodes share, that holds its files.
    home       TEXT NOT NULL,
    -- The node that last used it. Only one at a time can.
    node_id    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (team_id, name)
);

-- Volumes that a node may have though no team does: being made, or deleted.
CREATE TABLE stray_volumes (
    id    TEXT PRIMARY KEY,
    home  TEXT NOT NULL,
    since BIGINT NOT NULL
);

CREATE TABLE mounts (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    volume_id  TEXT NOT NULL REFERENCES volumes,
    PRIMARY KEY (sandbox_id, volume_id)
);
CREATE INDEX mounts_by_volume ON mounts (volume_id);

-- Requests that came with an idempotency key. The status is 0 until one is answered.
CREATE TABLE requests (
    team_id     TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    name        TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    owner       TEXT NOT NULL,
    effect      TEXT NOT NULL,
    status      BIGINT NOT NULL,
    body        BYTEA,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, name)
);
CREATE INDEX requests_by_age ON requests (created_at);

-- Life-cycle events that the webhook's receiver has yet to accept.
CREATE TABLE events (
    sandbox_id TEXT NOT NULL,
    version    BIGINT NOT NULL,
    body       TEXT NOT NULL,
    attempts   BIGINT NOT NULL,
    -- When any instance may next try it.
    due_at     BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, version)
);
CREATE INDEX events_by_due ON events (due_at);
CREATE INDEX events_by_age ON events (created_at);
