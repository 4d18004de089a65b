package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// postgresPatience turns a silent server into a failure that callers can report.
	postgresPatience = 15 * time.Second
	// hostPatience leaves time for the URL's other hosts when one is silent.
	hostPatience = postgresPatience / 3
)

func openPostgres(url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, hostPatience)
	// After a failover, the first host to answer may be a standby.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return stdlib.OpenDB(*config, stdlib.OptionAfterConnect(prepareSession)), nil
}

// prepareSession overrides two defaults. A commit must wait for the disk, since old
// states are deleted on its word. And an instance whose machine vanishes in
// mid-transaction would keep its locks until TCP gives up, after two hours.
func prepareSession(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, fmt.Sprintf(`SET idle_in_transaction_session_timeout = %d;
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`,
		2*postgresPatience.Milliseconds()))
	return err
}
