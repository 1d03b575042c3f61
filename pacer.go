package payonce

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A pacer decides how long one exchange waits between its tries.
type pacer struct {
	policy   *RetryPolicy
	budget   *budget
	deadline time.Time

	retries, polls backoff.BackOff
	failures       int
	recovered      <-chan struct{} // closed when the outage that this exchange met ends
	scout          bool
	skipped        bool // the budget has left this exchange one last try
	heldBack       bool // the next try waits for the outage to end
}

func (p *pacer) afterConflict() time.Duration {
	p.budget.answered()
	if p.polls == nil {
		p.polls = p.policy.pollWaits()
	}
	return p.polls.NextBackOff()
}

// afterFailure returns the wait before the next try, if one is left.
func (p *pacer) afterFailure(t *try) (wait time.Duration, more bool) {
	if p.failures++; p.failures >= p.policy.MaxTries {
		return 0, false
	}
	if p.retries == nil {
		p.retries = p.policy.retryWaits()
	}
	wait = p.next(p.retries)
	if p.failures == 1 && t.Verdict == VerdictDoubt && t.err != nil {
		wait /= 10 // one broken connection is no sign of overload
	}
	if !p.policy.NoBudget {
		if p.recovered == nil || closed(p.recovered) {
			p.recovered, p.scout = p.budget.join(max(p.policy.MaxTries-2, 0))
		}
		p.heldBack = !p.scout
	}
	return wait, true
}

func (p *pacer) next(waits backoff.BackOff) time.Duration {
	return min(waits.NextBackOff(), p.policy.MaxInterval)
}

// sleep waits until the next try is due, or the context ends.
func (p *pacer) sleep(ctx context.Context, wait time.Duration) {
	pause(ctx, wait, nil)
	if !p.heldBack {
		return
	}
	p.heldBack = false
	// Skip to the last try, and leave it time to finish.
	left := time.Until(p.deadline)
	room := left - min(p.policy.TryTimeout, left/4)
	var hold time.Duration
	for n, waits := 1, p.policy.retryWaits(); n < p.policy.MaxTries && hold < room; n++ {
		if wait := p.next(waits); n > p.failures {
			hold += wait
		}
	}
	if !closed(p.recovered) {
		if pause(ctx, min(hold, room), p.recovered); !closed(p.recovered) {
			p.failures, p.skipped = p.policy.MaxTries-1, true
			return
		}
		pause(ctx, rand.N(p.policy.InitialInterval), nil) // so that the held calls do not all wake at once
	}
}

func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
