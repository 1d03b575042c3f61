package idempotency

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"
)

// Config sets up a [Middleware]. Store and Scope are required; any other zero
// field takes its default.
type Config struct {
	// Store keeps the keys. Servers that share a store share its keys.
	Store Store

	// Scope names the authenticated caller, such as an account ID. Keys are per
	// scope, so one caller never sees another's reply. A request whose scope is
	// empty gets 401. The name must outlast the TTL: a credential that is rotated
	// between two tries makes the second look new.
	Scope func(r *http.Request) string

	// TTL is how long a reply is replayed. After it the key is free, and a
	// repeat runs again. The default is 24 hours.
	TTL time.Duration

	// Lease is how long a silent server keeps its keys before they count as
	// abandoned. A live server renews it every third of that time, so it does not
	// limit the handler. The default is 30 seconds.
	Lease time.Duration

	// Fingerprint returns the part of a request's payload that must be equal in
	// a repeat; see [JSONFields]. The method, path and query always count too.
	// It reads body, not r.Body, and must not keep or modify it. An error gives
	// 400, and its text is sent to the caller. By default the whole body counts,
	// byte for byte.
	Fingerprint func(r *http.Request, body []byte) ([]byte, error)

	// Recover settles a key whose owner died. It runs in place of the handler on
	// the next repeat, one runner at a time, and should find out what the first
	// run did (see [Key]) and answer accordingly. That answer is stored. If it
	// writes nothing, answers 5xx, panics or calls [DidNothing], the caller gets
	// 500 outcome_unknown and the next repeat runs Recover again.
	//
	// An owner may be stalled rather than dead. It can no longer store a reply,
	// but its handler may still act, so work that Recover does or rules out needs
	// a guard of its own, such as a unique constraint on the key.
	//
	// Without Recover, an abandoned key answers 500 outcome_unknown until it
	// expires or its owner comes back with a reply.
	Recover http.Handler

	// MaxKeyBytes limits a key; a longer one gets 400. The default is 255.
	MaxKeyBytes int

	// MaxRequestBytes limits a request's body; a larger one gets 413. The default
	// is 1 MiB.
	MaxRequestBytes int

	// MaxResponseBytes limits a stored reply, headers included. A larger one is
	// sent to the first caller only, and repeats get 500 response_too_large. The
	// default is 1 MiB.
	MaxResponseBytes int

	// StoreTimeout limits each call to the store. The default is 5 seconds.
	StoreTimeout time.Duration

	// Logger receives store failures and the handler's panics. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// maxDuration keeps sums of durations far from overflow.
const maxDuration = 10 * 365 * 24 * time.Hour

func (c Config) withDefaults() (Config, error) {
	c.TTL = cmp.Or(c.TTL, 24*time.Hour)
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.StoreTimeout = cmp.Or(c.StoreTimeout, 5*time.Second)
	c.MaxKeyBytes = cmp.Or(c.MaxKeyBytes, 255)
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, 1<<20)
	c.MaxResponseBytes = cmp.Or(c.MaxResponseBytes, 1<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.Store == nil:
		return c, errors.New("idempotency: Config.Store is required")
	case c.Scope == nil:
		return c, errors.New("idempotency: Config.Scope is required, so that callers do not share keys")
	case min(c.MaxKeyBytes, c.MaxRequestBytes, c.MaxResponseBytes) < 0:
		return c, errors.New("idempotency: Config.MaxKeyBytes, MaxRequestBytes and MaxResponseBytes must not be negative")
	}
	return c, errors.Join(
		checkDuration("TTL", c.TTL), checkDuration("Lease", c.Lease), checkDuration("StoreTimeout", c.StoreTimeout))
}

func checkDuration(name string, d time.Duration) error {
	if d < time.Millisecond || d > maxDuration {
		return fmt.Errorf("idempotency: Config.%s is %v; it must be between 1ms and 10 years", name, d)
	}
	return nil
}
