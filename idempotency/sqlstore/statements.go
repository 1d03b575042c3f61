package sqlstore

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
	findSQL = `SELECT fingerprint = $3 AS same, coalesce(owner = $2, false) AS mine, taken_over,
			lease_ends_at > {now} AS leased, response
		FROM payonce_idempotency WHERE id = $1 AND expires_at > {now}`
)
