package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/internal/sqldb"
)

// A claim reads first, so that a replay never waits for SQLite's one write lock.
// Each write then checks again what the read found.
//
// $1 id, $2 owner, $3 fingerprint, $4 lease, $5 lifetime
const (
	sqliteAcquireSQL = `INSERT INTO payonce_idempotency (id, owner, fingerprint, taken_over, lease_ends_at, expires_at)
		VALUES ($1, $2, $3, false, {now} + $4, {now} + $5)
		ON CONFLICT (id) DO UPDATE SET owner = $2, fingerprint = $3, taken_over = false,
			lease_ends_at = excluded.lease_ends_at, expires_at = excluded.expires_at, response = NULL
		WHERE expires_at <= {now}`

	sqliteTakeOverSQL = `UPDATE payonce_idempotency
		SET owner = $2, taken_over = true, lease_ends_at = {now} + $4, expires_at = {now} + $5
		WHERE id = $1 AND fingerprint = $3 AND response IS NULL AND lease_ends_at <= {now} AND expires_at > {now}`
)

const sqlitePruneSQL = `DELETE FROM payonce_idempotency WHERE rowid IN (
	SELECT rowid FROM payonce_idempotency WHERE expires_at <= {now} LIMIT $1)`

func sqlite(ctx context.Context, db *sql.DB) (dialect, error) {
	err := sqldb.CheckSQLite(ctx, db)
	spell := strings.NewReplacer(
		"{now}", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)", "{ms}", "", "{epoch}", "0", "$", "?")
	// Parsing would be most of a statement's cost. Closing db frees them.
	prepare := func(query string) (stmt *sql.Stmt) {
		if err == nil {
			err = sqldb.RetryBusy(ctx, func() (err error) {
				stmt, err = db.PrepareContext(ctx, spell.Replace(query))
				return err
			})
		}
		return stmt
	}
	claims := sqliteClaims{prepare(findSQL), prepare(sqliteAcquireSQL), prepare(sqliteTakeOverSQL)}
	d := dialect{
		renew: prepare(renewSQL).ExecContext, complete: prepare(completeSQL).ExecContext,
		remove: prepare(removeSQL).ExecContext, yield: prepare(yieldSQL).ExecContext,
		prune: prepare(sqlitePruneSQL).ExecContext, retry: sqldb.RetryBusy, claim: claims.claim,
	}
	return d, err
}

type sqliteClaims struct{ find, acquire, takeOver *sql.Stmt }

func (s sqliteClaims) claim(ctx context.Context, c *idempotency.Claim) (idempotency.Result, error) {
	var r row
	write, won := s.takeOver, idempotency.TakenOver
	switch err := s.find.QueryRowContext(ctx, c.ID[:], c.Owner[:], c.Fingerprint[:]).Scan(r.fields()...); {
	case errors.Is(err, sql.ErrNoRows):
		write, won = s.acquire, idempotency.Acquired
	case err != nil:
		return idempotency.Result{}, err
	case r.result().State != idempotency.Abandoned || !c.TakeOver:
		return r.result(), nil
	}
	n, err := affected(write.ExecContext(ctx, c.ID[:], c.Owner[:], c.Fingerprint[:], c.Lease.Milliseconds(), lifetime(c)))
	if n == 0 {
		return idempotency.Result{}, err
	}
	return idempotency.Result{State: won}, nil
}
