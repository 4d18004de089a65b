-- What quotas count. Triggers keep it, so it is right whoever changes a sandbox.
-- A team's count is the sum of its parts, of which SQLite needs only one.

-- +goose Up
CREATE TABLE sandbox_counts (
    team_id TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    part    BIGINT NOT NULL,
    running BIGINT NOT NULL,
    total   BIGINT NOT NULL,
    PRIMARY KEY (team_id, part)
) WITHOUT ROWID;

-- +goose StatementBegin
CREATE TRIGGER count_team AFTER INSERT ON teams BEGIN
    INSERT INTO sandbox_counts VALUES (new.id, 0, 0, 0);
END;
CREATE TRIGGER count_insert AFTER INSERT ON sandboxes WHEN NOT new.hidden BEGIN
    UPDATE sandbox_counts SET running = running + (new.phase <> 'paused'), total = total + 1 WHERE team_id = new.team_id;
END;
CREATE TRIGGER count_delete AFTER DELETE ON sandboxes WHEN NOT old.hidden BEGIN
    UPDATE sandbox_counts SET running = running - (old.phase <> 'paused'), total = total - 1 WHERE team_id = old.team_id;
END;
CREATE TRIGGER count_update AFTER UPDATE OF phase ON sandboxes WHEN NOT new.hidden AND (old.phase = 'paused') <> (new.phase = 'paused') BEGIN
    UPDATE sandbox_counts SET running = running + iif(new.phase = 'paused', -1, 1) WHERE team_id = new.team_id;
END;
-- +goose StatementEnd

INSERT INTO sandbox_counts
SELECT t.id, 0, count(*) FILTER (WHERE s.phase <> 'paused'), count(s.id)
FROM teams t LEFT JOIN sandboxes s ON s.team_id = t.id AND NOT s.hidden GROUP BY t.id;
