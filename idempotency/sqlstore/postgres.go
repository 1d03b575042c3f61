package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/payonce/payonce/idempotency"
)

// postgresClaimSQL reads the record and writes only if the claim can win, so a
// replay takes no lock and no transaction ID. ON CONFLICT checks again on the
// newest version of the row; if another claim came first, no row is returned.
//
// $1 id, $2 owner, $3 fingerprint, $4 lease, $5 lifetime, $6 take over
const postgresClaimSQL = `WITH final AS (
		SELECT * FROM (` + findSQL + `) found
		WHERE NOT ($6 AND same AND response IS NULL AND NOT mine AND NOT leased)
	), won AS (
		INSERT INTO payonce_idempotency AS k (id, owner, fingerprint, taken_over, lease_ends_at, expires_at)
		SELECT $1, $2, $3, false, {now} + $4{ms}, {now} + $5{ms} WHERE NOT EXISTS (SELECT FROM final)
		ON CONFLICT (id) DO UPDATE SET owner = $2, fingerprint = $3, taken_over = k.expires_at > {now},
			lease_ends_at = excluded.lease_ends_at, expires_at = excluded.expires_at, response = NULL
		WHERE k.expires_at <= {now} OR ($6 AND k.fingerprint = $3 AND k.response IS NULL
			AND k.owner IS DISTINCT FROM $2 AND k.lease_ends_at <= {now})
		RETURNING taken_over
	)
	SELECT * FROM final UNION ALL SELECT true, true, taken_over, true, NULL FROM won`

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
	plain := func(query string) statement {
		query = postgresSQL(query)
		return func(ctx context.Context, args ...any) (sql.Result, error) { return db.ExecContext(ctx, query, args...) }
	}
	claimSQL := postgresSQL(postgresClaimSQL)
	return dialect{
		renew: plain(renewSQL), complete: plain(completeSQL), remove: plain(removeSQL), yield: plain(yieldSQL),
		prune: plain(postgresPruneSQL), retry: retrySerialization,
		claim: func(ctx context.Context, c *idempotency.Claim) (result idempotency.Result, err error) {
			rows, err := db.QueryContext(ctx, claimSQL,
				c.ID[:], c.Owner[:], c.Fingerprint[:], c.Lease.Milliseconds(), lifetime(c), c.TakeOver)
			if err != nil {
				return result, err
			}
			defer rows.Close()
			for rows.Next() { // To the end: the commit comes after the row, and can fail.
				var r row
				if err := rows.Scan(r.fields()...); err != nil {
					return result, err
				}
				result = r.result()
			}
			return result, rows.Err()
		},
	}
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
