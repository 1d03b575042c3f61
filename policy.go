package payonce

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A RetryPolicy says how long and how often a call is tried. Zero fields take
// the defaults.
type RetryPolicy struct {
	// MaxTries bounds the sends of one request; 1 turns retries off. Polls
	// after a 409 do not count, nor does the one resend that shows whether a
	// rejection was stored. The default is 8.
	MaxTries int
	// InitialInterval is the first wait. Every wait is varied by up to half its
	// length. The default is 50 ms.
	InitialInterval time.Duration
	// MaxInterval caps the waits, except one that the gateway asks for. The
	// default is 5 s.
	MaxInterval time.Duration
	// Multiplier grows each wait, and is at least 1. The default is 2.
	Multiplier float64
	// MaxElapsed bounds the whole call, look-ups included. The default is 60 s.
	MaxElapsed time.Duration
	// TryTimeout bounds the first try, and doubles after each timeout, so that
	// a lost reply is noticed soon and a slow bank still finishes. The default is 5 s.
	TryTimeout time.Duration
	// PollInterval is the first wait after a 409. It grows by half each time,
	// to one second or itself if that is longer. The default is 100 ms.
	PollInterval time.Duration
	// NoBudget gives every call all its tries during an outage. By default the
	// client holds most of them back until the gateway answers someone.
	NoBudget bool
}

// resolve checks the policy and fills in the defaults.
func (p RetryPolicy) resolve() (RetryPolicy, error) {
	if err := p.check(); err != nil {
		return p, fmt.Errorf("payonce: RetryPolicy: %w", err)
	}
	p.MaxTries = cmp.Or(p.MaxTries, 8)
	p.MaxInterval = cmp.Or(p.MaxInterval, max(5*time.Second, p.InitialInterval))
	p.InitialInterval = cmp.Or(p.InitialInterval, min(50*time.Millisecond, p.MaxInterval))
	p.Multiplier = cmp.Or(p.Multiplier, 2)
	p.MaxElapsed = cmp.Or(p.MaxElapsed, time.Minute)
	p.TryTimeout = cmp.Or(p.TryTimeout, 5*time.Second)
	p.PollInterval = cmp.Or(p.PollInterval, 100*time.Millisecond)
	return p, nil
}

func (p RetryPolicy) check() error {
	const longest = 24 * time.Hour // far beyond use, and far from overflow
	for _, f := range []struct {
		name  string
		value time.Duration
	}{
		{"InitialInterval", p.InitialInterval}, {"MaxInterval", p.MaxInterval}, {"MaxElapsed", p.MaxElapsed},
		{"TryTimeout", p.TryTimeout}, {"PollInterval", p.PollInterval},
	} {
		if f.value < 0 || f.value > longest {
			return fmt.Errorf("field %s must be between 0 and %v, not %v", f.name, longest, f.value)
		}
	}
	switch {
	case p.MaxTries < 0:
		return fmt.Errorf("field MaxTries must not be negative, as %d is", p.MaxTries)
	case p.Multiplier != 0 && (p.Multiplier < 1 || math.IsNaN(p.Multiplier) || math.IsInf(p.Multiplier, 0)):
		return fmt.Errorf("field Multiplier must be a number of at least 1, not %v", p.Multiplier)
	case p.MaxInterval != 0 && p.InitialInterval > p.MaxInterval:
		return fmt.Errorf("field InitialInterval %v is above MaxInterval %v", p.InitialInterval, p.MaxInterval)
	case p.MaxElapsed != 0 && p.InitialInterval > p.MaxElapsed:
		return fmt.Errorf("field InitialInterval %v is above MaxElapsed %v, so nothing would be retried", p.InitialInterval, p.MaxElapsed)
	case p.MaxElapsed != 0 && p.PollInterval > p.MaxElapsed:
		return fmt.Errorf("field PollInterval %v is above MaxElapsed %v, so nothing would be polled", p.PollInterval, p.MaxElapsed)
	}
	return nil
}

// retryWaits is the schedule after failures.
func (p *RetryPolicy) retryWaits() backoff.BackOff {
	return schedule(p.InitialInterval, p.MaxInterval, p.Multiplier, 0.5)
}

// pollWaits is the schedule after 409s.
func (p *RetryPolicy) pollWaits() backoff.BackOff {
	return schedule(p.PollInterval, max(time.Second, p.PollInterval), 1.5, 0.2)
}

func schedule(first, most time.Duration, growth, jitter float64) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(most), backoff.WithMultiplier(growth),
		backoff.WithRandomizationFactor(jitter), backoff.WithMaxElapsedTime(0))
}
