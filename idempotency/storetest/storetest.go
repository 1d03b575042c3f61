// Package storetest checks that an [idempotency.Store] keeps its contract.
package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	// long never passes during a test, and short is waited out. The suite never
	// relies on finishing anything within short, so a slow store passes too.
	long  = time.Hour
	short = 20 * time.Millisecond
	// patience is how long the suite waits for short to pass on the store's clock.
	patience = 30 * time.Second
)

// Run tests store, in subtests of t. It uses random IDs, so the store need not be
// empty, and leaves a few hundred records that expire within three hours. It
// waits for leases and TTLs of some milliseconds, so the store's clock must run.
func Run(t *testing.T, store idempotency.Store) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"Lifecycle", suite.lifecycle},
		{"Mismatch", suite.mismatch},
		{"IDsAreDistinct", suite.idsAreDistinct},
		{"ResponsesAreExact", suite.responsesAreExact},
		{"RepeatsAreHarmless", suite.repeatsAreHarmless},
		{"StrangersAreFenced", suite.strangersAreFenced},
		{"Release", suite.release},
		{"LateOwner", suite.lateOwner},
		{"Renew", suite.renew},
		{"TakeOver", suite.takeOver},
		{"ReleaseAfterTakeOver", suite.releaseAfterTakeOver},
		{"Expiry", suite.expiry},
		{"ExpiryIsRestarted", suite.expiryIsRestarted},
		{"OneWinner", suite.oneWinner},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, store}) })
	}
}

type suite struct {
	*testing.T
	store idempotency.Store
}

func (s suite) lifecycle() {
	c := s.acquire(long, long)
	s.claim(rival(c), idempotency.InProgress)
	s.claim(rescuer(c), idempotency.InProgress)
	s.complete(c, "reply", nil)
	s.replays(c, "reply")
	s.claim(rescuer(c), idempotency.Completed)
}

func (s suite) mismatch() {
	running, completed := s.acquire(long, long), s.acquire(long, long)
	s.complete(completed, "reply", nil)
	for _, c := range []idempotency.Claim{running, completed, s.abandoned()} {
		other := rescuer(c)
		other.Fingerprint[31]++
		if result := s.claim(other, idempotency.Mismatch); result.Response != nil {
			s.Fatal("a mismatch came with the response")
		}
	}
}

func (s suite) idsAreDistinct() {
	c := s.acquire(long, long)
	for i := range c.ID {
		other := rival(c)
		other.ID[i] ^= 0x20
		s.claim(other, idempotency.Acquired)
	}
}

func (s suite) responsesAreExact() {
	large := make([]byte, 1<<20)
	rand.Read(large)
	for _, response := range []string{"\x00", "'; --\x00\xff\r\né", string(large)} {
		c := s.acquire(long, long)
		s.complete(c, response, nil)
		s.replays(c, response)
	}
}

func (s suite) repeatsAreHarmless() {
	first := s.acquire(long, long)
	s.claim(first, idempotency.Acquired)
	lapsed := s.abandoned()
	lapsed.TakeOver = true
	s.claim(lapsed, idempotency.Acquired)
	second := rescuer(lapsed)
	s.claim(second, idempotency.TakenOver)
	s.claim(second, idempotency.TakenOver)
	for _, c := range []idempotency.Claim{first, second} {
		s.complete(c, "reply", nil)
		c.TTL = short
		s.complete(c, "other", nil)
		s.claim(c, idempotency.Completed)
		s.is("Renew after Complete", s.store.Renew(s.Context(), c), idempotency.ErrNotOwner)
		s.is("Release after Complete", s.store.Release(s.Context(), c), nil)
		s.waitOutShort()
		s.replays(c, "reply")
	}
}

func (s suite) strangersAreFenced() {
	c := s.acquire(long, long)
	s.fenced(rival(c))
	s.claim(rival(c), idempotency.InProgress)
	s.complete(c, "reply", nil)
	s.fenced(rival(c))
	s.replays(c, "reply")

	absent := newClaim(long, long)
	s.fenced(absent)
	s.claim(rival(absent), idempotency.Acquired)
}

func (s suite) release() {
	c := s.acquire(long, long)
	s.is("Release", s.store.Release(s.Context(), c), nil)
	next := rival(c)
	next.Fingerprint[0]++
	s.claim(next, idempotency.Acquired)
	s.fenced(c)
	s.claim(rival(next), idempotency.InProgress)
}

// An owner whose lease lapsed still owns the key until someone takes over.
func (s suite) lateOwner() {
	c := s.abandoned()
	s.claim(rival(c), idempotency.Abandoned)
	s.complete(c, "late", nil)
	s.claim(rescuer(c), idempotency.Completed)
	s.replays(c, "late")
}

func (s suite) renew() {
	c := s.abandoned()
	c.Lease = long
	s.is("Renew", s.store.Renew(s.Context(), c), nil)
	s.claim(rescuer(c), idempotency.InProgress)
}

func (s suite) takeOver() {
	first := s.abandoned()
	second := rescuer(first)
	second.Lease = short
	s.claim(second, idempotency.TakenOver)
	s.await(rival(first), idempotency.Abandoned)
	third := rescuer(first)
	s.claim(third, idempotency.TakenOver)
	s.fenced(first)
	s.fenced(second)
	s.claim(rescuer(first), idempotency.InProgress)
	s.complete(third, "recovered", nil)
	s.fenced(first)
	s.replays(first, "recovered")
}

// The first run may have had effect, so its key must not become free.
func (s suite) releaseAfterTakeOver() {
	c := rescuer(s.abandoned())
	s.claim(c, idempotency.TakenOver)
	s.is("Release", s.store.Release(s.Context(), c), nil)
	s.fenced(c)
	s.claim(rival(c), idempotency.Abandoned)
	s.claim(rescuer(c), idempotency.TakenOver)
}

func (s suite) expiry() {
	completed := s.acquire(long, short)
	s.complete(completed, "old", nil)
	unfinished := s.acquire(short, short)
	s.waitOutShort()
	for _, c := range []idempotency.Claim{completed, unfinished} {
		s.fenced(c)
		next := rescuer(c)
		next.Fingerprint[0]++
		s.claim(next, idempotency.Acquired)
		s.claim(rival(next), idempotency.InProgress)
		s.is("Release", s.store.Release(s.Context(), next), nil)
		s.claim(rival(c), idempotency.Acquired)
	}
}

func (s suite) expiryIsRestarted() {
	running := s.acquire(long, short)
	completed := s.acquire(long, short)
	completed.TTL = long
	s.complete(completed, "reply", nil)
	renewed := s.acquire(long, short)
	renewed.Lease = short
	s.is("Renew", s.store.Renew(s.Context(), renewed), nil)
	s.waitOutShort()
	s.claim(rescuer(running), idempotency.InProgress)
	s.replays(completed, "reply")
	s.claim(rival(renewed), idempotency.Acquired)
}

func (s suite) oneWinner() {
	for range 5 {
		expired := s.acquire(short, short)
		s.waitOutShort()
		s.race(expired, idempotency.Acquired)
		s.race(newClaim(long, long), idempotency.Acquired)
		s.race(s.abandoned(), idempotency.TakenOver)
	}
}

func (s suite) race(c idempotency.Claim, win idempotency.State) {
	s.Helper()
	var results [32]idempotency.Result
	var errs [len(results)]error
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range results {
		wg.Go(func() {
			<-start
			results[i], errs[i] = s.store.Claim(s.Context(), rescuer(c))
		})
	}
	close(start)
	wg.Wait()
	s.is("concurrent Claim", errors.Join(errs[:]...), nil)
	counts := map[idempotency.State]int{}
	for _, result := range results {
		counts[result.State]++
	}
	if counts[win] != 1 || counts[idempotency.InProgress] != len(results)-1 {
		s.Fatalf("concurrent claims gave %v; want one %v and the rest in progress", counts, win)
	}
}

func newClaim(lease, ttl time.Duration) idempotency.Claim {
	c := idempotency.Claim{Lease: lease, TTL: ttl}
	rand.Read(c.ID[:])
	rand.Read(c.Fingerprint[:])
	rand.Read(c.Owner[:])
	return c
}

// rival is another request for c's key.
func rival(c idempotency.Claim) idempotency.Claim {
	other := newClaim(long, long)
	other.ID, other.Fingerprint = c.ID, c.Fingerprint
	return other
}

// rescuer is a rival that would take over.
func rescuer(c idempotency.Claim) idempotency.Claim {
	other := rival(c)
	other.TakeOver = true
	return other
}

func (s suite) acquire(lease, ttl time.Duration) idempotency.Claim {
	s.Helper()
	c := newClaim(lease, ttl)
	s.claim(c, idempotency.Acquired)
	return c
}

func (s suite) abandoned() idempotency.Claim {
	s.Helper()
	c := s.acquire(short, long)
	s.await(rival(c), idempotency.Abandoned)
	return c
}

// waitOutShort returns once a short lease and TTL have passed on the store's clock.
func (s suite) waitOutShort() {
	s.Helper()
	s.await(rival(s.acquire(short, 2*short)), idempotency.Acquired)
}

func (s suite) await(c idempotency.Claim, want idempotency.State) {
	s.Helper()
	for start := time.Now(); ; time.Sleep(short / 2) {
		result, err := s.store.Claim(s.Context(), c)
		s.is("Claim", err, nil)
		if result.State == want {
			return
		}
		if time.Since(start) > patience {
			s.Fatalf("Claim is still %v after %v; want %v", result.State, patience, want)
		}
	}
}

func (s suite) claim(c idempotency.Claim, want idempotency.State) idempotency.Result {
	s.Helper()
	result, err := s.store.Claim(s.Context(), c)
	s.is("Claim", err, nil)
	if result.State != want {
		s.Fatalf("Claim is %v; want %v", result.State, want)
	}
	return result
}

func (s suite) replays(c idempotency.Claim, want string) {
	s.Helper()
	if got := s.claim(rival(c), idempotency.Completed).Response; !bytes.Equal(got, []byte(want)) {
		s.Fatalf("the response is %.40q (%d bytes); want %.40q (%d bytes)", got, len(got), want, len(want))
	}
}

func (s suite) complete(c idempotency.Claim, response string, want error) {
	s.Helper()
	s.is("Complete", s.store.Complete(s.Context(), c, []byte(response)), want)
}

// fenced tries every write as c, which must not be the owner.
func (s suite) fenced(c idempotency.Claim) {
	s.Helper()
	s.is("Renew", s.store.Renew(s.Context(), c), idempotency.ErrNotOwner)
	s.complete(c, "intruder", idempotency.ErrNotOwner)
	s.is("Release", s.store.Release(s.Context(), c), nil)
}

func (s suite) is(op string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("%s returned %v; want %v", op, got, want)
	}
}
