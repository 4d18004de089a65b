-- What quotas count. Triggers keep it, so it is right whoever changes a sandbox,
-- even an instance that is not yet upgraded. A team's count is the sum of its
-- parts. Each connection adds to one, so that few wait for another's commit.

-- +goose Up
CREATE TABLE sandbox_counts (
    team_id TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    part    BIGINT NOT NULL,
    running BIGINT NOT NULL,
    total   BIGINT NOT NULL,
    PRIMARY KEY (team_id, part)
);

-- +goose StatementBegin
CREATE FUNCTION add_to_counts(team TEXT, more_running BIGINT, more_total BIGINT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO sandbox_counts AS c VALUES (team, pg_backend_pid() % 64, more_running, more_total)
    ON CONFLICT (team_id, part) DO UPDATE SET running = c.running + more_running, total = c.total + more_total;
END $$;

-- Once for a statement, since each change of a row slows the next in that transaction.
CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE each_row BIGINT := TG_ARGV[0];
BEGIN
    PERFORM add_to_counts(team_id, each_row * count(*) FILTER (WHERE phase <> 'paused'), each_row * count(*))
    FROM changed WHERE NOT hidden GROUP BY team_id;
    RETURN NULL;
END $$;

CREATE FUNCTION count_phase() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM add_to_counts(new.team_id, CASE new.phase WHEN 'paused' THEN -1 ELSE 1 END, 0);
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER count_insert AFTER INSERT ON sandboxes REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_rows(1);
CREATE TRIGGER count_delete AFTER DELETE ON sandboxes REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_rows('-1');
CREATE TRIGGER count_update AFTER UPDATE OF phase ON sandboxes FOR EACH ROW
    WHEN (NOT new.hidden AND (old.phase = 'paused') <> (new.phase = 'paused')) EXECUTE FUNCTION count_phase();

-- Making the triggers has locked other writers out, so this misses nothing.
INSERT INTO sandbox_counts
SELECT team_id, 0, count(*) FILTER (WHERE phase <> 'paused'), count(*) FROM sandboxes WHERE NOT hidden GROUP BY team_id;
