package idempotency

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// A Store keeps one record per key. Its methods are atomic and safe for
// concurrent use. They measure time by the store's own clock and treat an
// expired record as absent. Drivers resend commands unasked, so repeating any
// call must be harmless. Package storetest checks all of this.
type Store interface {
	// Claim takes the key if it can. The first case that applies decides:
	//
	//   - no record: it creates one, owned by c.Owner: [Acquired];
	//   - another fingerprint: [Mismatch];
	//   - a response is stored: [Completed], with that response;
	//   - c.Owner is the owner already: the state that made it so;
	//   - the lease is running: [InProgress];
	//   - c.TakeOver is set: c.Owner becomes the owner: [TakenOver];
	//   - otherwise: [Abandoned].
	//
	// A new owner's lease ends c.Lease from now, and the record expires c.TTL
	// after that. A store without room returns an error, such as [ErrFull]; it
	// never drops a live record.
	Claim(ctx context.Context, c Claim) (Result, error)

	// Renew restarts the lease and the expiry as Claim set them, even if the
	// lease has lapsed. It returns [ErrNotOwner] unless c.Owner owns the record
	// and has stored no response.
	Renew(ctx context.Context, c Claim) error

	// Complete stores the response, which is never empty, to expire c.TTL from
	// now. It returns [ErrNotOwner] unless c.Owner owns the record. If c.Owner
	// has stored a response already, it changes nothing and returns nil. The
	// store may keep the slice; nobody modifies it afterwards.
	Complete(ctx context.Context, c Claim, response []byte) error

	// Release gives up a claim. An acquired record is deleted. One that was taken
	// over loses its owner and its lease, and so is abandoned again. Unless
	// c.Owner owns the record and has stored no response, Release changes
	// nothing and returns nil.
	Release(ctx context.Context, c Claim) error
}

// A Claim is one request's bid for a key.
type Claim struct {
	// ID names the record. It is a hash of the caller's scope and the key.
	ID [32]byte
	// Fingerprint is a hash of the request.
	Fingerprint [32]byte
	// Owner is a random token of this request alone. It fences every write.
	Owner [16]byte
	// Lease is how long the owner counts as alive without a renewal.
	Lease time.Duration
	// TTL is how long the record outlives its completion or its lease.
	TTL time.Duration
	// TakeOver asks for the key even if an earlier owner abandoned it.
	TakeOver bool
}

// A Result is a store's answer to a [Claim].
type Result struct {
	State State
	// Response is the stored response if State is [Completed]. It is opaque to
	// the store, and must not be modified.
	Response []byte
}

// A State says what a [Claim] found.
type State int

// The states that [Store.Claim] reports.
const (
	Acquired   State = iota + 1 // The key was free, and is now the claimant's.
	TakenOver                   // The key was abandoned, and is now the claimant's.
	InProgress                  // Another owner's lease is running.
	Abandoned                   // The owner's lease lapsed with no response stored.
	Completed                   // A response is stored.
	Mismatch                    // The key belongs to a request with another fingerprint.
)

// String returns the state's name.
func (s State) String() string {
	if s < Acquired || s > Mismatch {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"acquired", "taken over", "in progress", "abandoned", "completed", "mismatch"}[s-Acquired]
}

var (
	// ErrNotOwner means that a write was fenced off: the record is gone or has
	// another owner.
	ErrNotOwner = errors.New("idempotency: not the owner of the key")
	// ErrFull means that a store has no room for a new key, and wrote nothing.
	ErrFull = errors.New("idempotency: store is full")
)
