package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/payonce/payonce/idempotency"
)

// postgresFindSQL also inserts the record if it is absent. It returns no row if
// an expired record, or a claim that came a moment earlier, is in the way.
const postgresFindSQL = `WITH found AS (` + findSQL + `),
	won AS (` + insertSQL + ` WHERE NOT EXISTS (SELECT FROM found) ON CONFLICT DO NOTHING RETURNING 1)
	SELECT * FROM found UNION ALL SELECT true, true, false, true, NULL FROM won`

// FOR UPDATE checks the expiry again, so a key that was just claimed anew stays.
const postgresPruneSQL = `DELETE FROM payonce_idempotency WHERE id = ANY (ARRAY (
	SELECT id FROM payonce_idempotency WHERE expires_at <= {now} ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))`

func postgresSQL(query string) string {
	return strings.NewReplacer(
		"{now}", "statement_timestamp()", "{ms}", "::bigint * interval '1 millisecond'", "{epoch}", "'epoch'",
	).Replace(query)
}

// postgres leaves preparing to the driver, whose settings suit the user's pooler.
func postgres(db *sql.DB) dialect {
	query := postgresSQL(postgresFindSQL)
	d := dialect{retry: retrySerialization}
	d.find = func(ctx context.Context, c *idempotency.Claim, r *row) error {
		rows, err := db.QueryContext(ctx, query, claimArgs(c)...)
		if err != nil {
			return err
		}
		defer rows.Close()
		err = sql.ErrNoRows
		for rows.Next() { // To the end: the commit comes after the row, and can fail.
			err = rows.Scan(r.fields()...)
		}
		return cmp.Or(rows.Err(), err)
	}
	d.prepare(func(query string) statement {
		query = postgresSQL(query)
		return func(ctx context.Context, args ...any) (sql.Result, error) { return db.ExecContext(ctx, query, args...) }
	}, postgresPruneSQL)
	return d
}

// retrySerialization matters where the server's default isolation level is
// stricter than READ COMMITTED: there a lost race is an error.
func retrySerialization(_ context.Context, f func() error) error {
	type stateError interface {
		error
		SQLState() string
	}
	for {
		err := f()
		if state, ok := errors.AsType[stateError](err); !ok || state.SQLState() != "40001" {
			return err
		}
	}
}
