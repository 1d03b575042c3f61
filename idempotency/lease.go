package idempotency

import (
	"context"
	"errors"
	"sync"
	"time"
)

// leases renews the claims of all running handlers from one timer, which is
// armed only while there are any.
type leases struct {
	every time.Duration
	renew func(*run)

	mu    sync.Mutex
	runs  []*run
	armed bool
}

func (l *leases) add(r *run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.slot = len(l.runs)
	l.runs = append(l.runs, r)
	if !l.armed {
		l.armed = true
		time.AfterFunc(l.every, l.tick)
	}
}

func (l *leases) remove(r *run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.runs) - 1
	l.runs[r.slot] = l.runs[last]
	l.runs[r.slot].slot = r.slot
	l.runs[last] = nil
	l.runs = l.runs[:last]
}

func (l *leases) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.runs {
		// One slow renewal must neither delay the others nor pile up.
		if r.renewing.CompareAndSwap(false, true) {
			go func() {
				defer r.renewing.Store(false)
				l.renew(r)
			}()
		}
	}
	if l.armed = len(l.runs) > 0; l.armed {
		time.AfterFunc(l.every, l.tick)
	}
}

func (m *Middleware) renew(r *run) {
	// ErrNotOwner is normal for a run that has just ended, and any other run
	// meets it again when it completes.
	if err := m.store.Renew(r, r.claim); err != nil && !errors.Is(err, ErrNotOwner) {
		m.cfg.Logger.WarnContext(r, "idempotency: cannot renew a lease", "error", err)
	}
}

func (m *Middleware) release(ctx context.Context, c Claim) {
	release := func() error { return m.store.Release(ctx, c) }
	if err := release(); err != nil {
		m.cfg.Logger.WarnContext(ctx, "idempotency: cannot release a key; retrying in the background", "error", err)
		m.retry(ctx, release, func() {})
	}
}

// maxReleases bounds the background work that a store outage can cause.
const maxReleases = 4096

// claimFailed cleans up after a claim that may have been written although its
// answer was lost. Left alone, that key would end as outcome_unknown. A delayed
// claim can land after its release, so that is repeated for one lease.
func (m *Middleware) claimFailed(ctx context.Context, c Claim, err error) {
	m.cfg.Logger.ErrorContext(ctx, "idempotency: cannot claim a key", "error", err)
	if errors.Is(err, ErrFull) {
		return
	}
	done := func() { m.releases.Add(-1) }
	if m.releases.Add(1) > maxReleases {
		done()
		return
	}
	until := time.Now().Add(min(c.Lease, retryFor/2))
	m.retry(ctx, func() error {
		if err := m.store.Release(ctx, c); err != nil || time.Now().After(until) {
			return err
		}
		return errOnceMore
	}, done)
}

var errOnceMore = errors.New("the claim may still be on its way")

const (
	firstRetry = 25 * time.Millisecond
	maxRetry   = 5 * time.Second
	retryFor   = 10 * time.Minute
)

// retry repeats a write in the background until it succeeds, is fenced off or
// has failed for retryFor. Then it calls done.
func (m *Middleware) retry(ctx context.Context, write func() error, done func()) {
	start, wait := time.Now(), firstRetry
	var try func()
	try = func() {
		err := write()
		if err != nil && !errors.Is(err, ErrNotOwner) && time.Since(start) < retryFor {
			wait = min(2*wait, maxRetry)
			time.AfterFunc(wait, try)
			return
		}
		if err != nil {
			m.cfg.Logger.ErrorContext(ctx, "idempotency: gave up on a write to the store", "error", err)
		}
		done()
	}
	time.AfterFunc(wait, try)
}

// A timeoutStore bounds each call by its own timeout instead of the request's
// context: a client that hangs up must not leave a claim half made.
type timeoutStore struct {
	store   Store
	timeout time.Duration
}

func (s timeoutStore) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
}

func (s timeoutStore) Claim(ctx context.Context, c Claim) (Result, error) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.store.Claim(ctx, c)
}

func (s timeoutStore) Renew(ctx context.Context, c Claim) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.store.Renew(ctx, c)
}

func (s timeoutStore) Complete(ctx context.Context, c Claim, response []byte) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.store.Complete(ctx, c, response)
}

func (s timeoutStore) Release(ctx context.Context, c Claim) error {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	return s.store.Release(ctx, c)
}
