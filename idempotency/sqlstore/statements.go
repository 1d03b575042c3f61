package sqlstore

import (
	"context"
	"database/sql"

	"github.com/payonce/payonce/idempotency"
)

// Statements that both engines share. Each dialect spells out {now}, the
// database's clock, and {ms}, which turns a number into that many milliseconds.
const (
	// $1 id, $2 owner, $3 lease, $4 lifetime
	renewSQL = `UPDATE payonce_idempotency SET lease_ends_at = {now} + $3{ms}, expires_at = {now} + $4{ms}
		WHERE id = $1 AND owner = $2 AND response IS NULL AND expires_at > {now}`

	// $1 id, $2 owner, $3 TTL, $4 response. A repeat matches, and changes nothing.
	completeSQL = `UPDATE payonce_idempotency SET response = coalesce(response, $4),
			expires_at = CASE WHEN response IS NULL THEN {now} + $3{ms} ELSE expires_at END
		WHERE id = $1 AND owner = $2 AND expires_at > {now}`

	// $1 id, $2 owner
	removeSQL = `DELETE FROM payonce_idempotency WHERE id = $1 AND owner = $2 AND response IS NULL AND NOT taken_over`

	// $1 id, $2 owner. The lease ends far back, out of reach of any step of the clock.
	yieldSQL = `UPDATE payonce_idempotency SET owner = NULL, lease_ends_at = {epoch}
		WHERE id = $1 AND owner = $2 AND response IS NULL AND taken_over`

	// $1 id, $2 owner, $3 fingerprint. It gives a row.
	findSQL = `SELECT fingerprint = $3, owner IS NOT DISTINCT FROM $2, taken_over, lease_ends_at > {now}, response
		FROM payonce_idempotency WHERE id = $1 AND expires_at > {now}`

	// From here on: $1 id, $2 owner, $3 fingerprint, $4 lease, $5 lifetime.
	insertSQL = `INSERT INTO payonce_idempotency AS k (id, owner, fingerprint, taken_over, lease_ends_at, expires_at)
		SELECT $1, $2, $3, false, {now} + $4{ms}, {now} + $5{ms}`

	// SQLite's parser needs the WHERE.
	acquireSQL = insertSQL + ` WHERE true ON CONFLICT (id) DO UPDATE SET owner = $2, fingerprint = $3, taken_over = false,
			lease_ends_at = excluded.lease_ends_at, expires_at = excluded.expires_at, response = NULL
		WHERE k.expires_at <= {now}`

	takeOverSQL = `UPDATE payonce_idempotency
		SET owner = $2, taken_over = true, lease_ends_at = {now} + $4{ms}, expires_at = {now} + $5{ms}
		WHERE id = $1 AND fingerprint = $3 AND response IS NULL AND lease_ends_at <= {now} AND expires_at > {now}`
)

// A dialect is what differs between the engines.
type dialect struct {
	// find reads the claim's live record, or returns sql.ErrNoRows. It may also
	// create an absent one, to save a round trip.
	find func(ctx context.Context, c *idempotency.Claim, r *row) error
	// retry repeats f while it fails for contention alone.
	retry func(ctx context.Context, f func() error) error

	acquire, takeOver, renew, complete, remove, yield, prune statement
}

type statement func(ctx context.Context, args ...any) (sql.Result, error)

func (d *dialect) prepare(prepare func(query string) statement, pruneSQL string) {
	d.acquire, d.takeOver = prepare(acquireSQL), prepare(takeOverSQL)
	d.renew, d.complete = prepare(renewSQL), prepare(completeSQL)
	d.remove, d.yield, d.prune = prepare(removeSQL), prepare(yieldSQL), prepare(pruneSQL)
}

func claimArgs(c *idempotency.Claim) []any {
	return []any{c.ID[:], c.Owner[:], c.Fingerprint[:], c.Lease.Milliseconds(), lifetime(c)}
}
