// Package idempotency is net/http middleware that runs a request once per
// Idempotency-Key and answers every repeat with the first reply.
//
// A request's key is claimed in a [Store] by one atomic operation. The handler
// then runs to its end, even if the client hangs up, and its reply is stored
// before it is sent. A repeat gets that reply, byte for byte, with the header
// "Idempotent-Replayed: true", until the TTL has passed. Errors and panics are
// stored too, unless the handler calls [DidNothing].
//
// The middleware's own answers are application/problem+json with a "code":
//
//	400 invalid             bad key or unreadable body; the handler did not run
//	401 unauthenticated     Config.Scope named no caller; the handler did not run
//	413 too_large           body over the limit; the handler did not run
//	500 body_consumed       other middleware had read the body; the handler did not run
//	503 unavailable         store down or full; the handler did not run
//	409 in_progress         the key's request is still running
//	422 key_reused          the key was used for another request
//	500 outcome_unknown     the key's request died or panicked, and may have had effect
//	500 response_too_large  the key's request ran, but its reply could not be kept
//
// [MemoryStore] serves one process. Packages sqlstore and redisstore share keys
// between servers, and package storetest checks a store of your own.
package idempotency
