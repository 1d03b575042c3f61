package payonce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// RetryInfo describes a try that is about to be repeated. It holds no secret.
type RetryInfo struct {
	Op Op
	// Key is the idempotency key, and empty for a read.
	Key string
	// Try counts the sends so far, from 1.
	Try int
	// StatusCode is the HTTP status of the reply, or 0 if none came.
	StatusCode int
	// Err is why the try settled nothing.
	Err error
	// Polling says that the gateway is still working on the key.
	Polling bool
	// Wait is the least time until the next try.
	Wait time.Duration
}

// An exchange is one request, to be sent until its result is known.
type exchange struct {
	op                Op
	key               string // empty for a read
	method, url, host string
	header            http.Header
	body              []byte
	decode            func(Response) Reply
	secrets           func() []Secret // to keep out of errors
	// doubt says that the request may have run before this exchange began.
	doubt bool
	// marksReplays lets one resend show whether a refusal is the key's stored
	// result. It is made to settle doubt, and with probe always.
	marksReplays, probe bool
}

// A result is the last try of an exchange, and what the ones before it left open.
type result struct {
	try
	tries int
	// doubt says that a write may have run, and that no reply has settled it.
	doubt bool
	// polled says that the gateway was last seen working on the key.
	polled  bool
	retryAt time.Time
}

// A retrier is the one retry loop, which serves every gateway and operation.
type retrier struct {
	policy        RetryPolicy
	sender        *sender
	reads, writes *budget // apart, since one can fail while the other works
	logger        *slog.Logger
	onRetry       func(RetryInfo)
}

func newRetrier(policy RetryPolicy, client *http.Client, logger *slog.Logger, onRetry func(RetryInfo)) (retrier, error) {
	policy, err := policy.resolve()
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return retrier{policy, newSender(client), new(budget), new(budget), logger, onRetry}, err
}

// deadline returns when a call that starts now must end.
func (r *retrier) deadline(ctx context.Context) time.Time {
	deadline := time.Now().Add(r.policy.MaxElapsed)
	if d, ok := ctx.Deadline(); ok && d.Before(deadline) {
		return d
	}
	return deadline
}

// run sends x until a reply ends it, its tries are used up or time runs out.
func (r *retrier) run(ctx context.Context, deadline time.Time, x *exchange) result {
	res := result{doubt: x.doubt}
	pace := pacer{policy: &r.policy, budget: r.writes, deadline: deadline}
	if x.key == "" {
		pace.budget = r.reads
	}
	timeout, probed := r.policy.TryTimeout, false
	var around *detour
	defer func() { r.sender.endDetour(around) }()
	for {
		began := time.Now()
		left := deadline.Sub(began)
		if ctx.Err() != nil || left <= 0 {
			return res.outOfTime(ctx)
		}
		if res.timedOut && pace.skipped {
			timeout = left // the tries that the budget took would have doubled it
		}
		res.record(r.sender.send(ctx, x, min(timeout, left), around), x.key != "")
		if res.timedOut {
			timeout = 2 * min(timeout, left)
			r.sender.endDetour(around)
			around = r.sender.beginDetour(began)
		}

		var wait time.Duration
		switch res.Verdict {
		case VerdictDoubt, VerdictBusy:
			if ctx.Err() != nil {
				return res.outOfTime(ctx)
			}
			var more bool
			if wait, more = pace.afterFailure(&res.try); !more {
				return res
			}
		case VerdictInProgress:
			wait = pace.afterConflict()
		case VerdictStuck:
			return res
		default:
			pace.budget.answered()
			if res.Verdict != VerdictInvalid || res.Replayed || probed || !x.marksReplays || !x.probe && !res.doubt {
				return res
			}
			probed = true
			continue
		}

		wait = max(wait, time.Until(res.retryAt))
		if wait >= time.Until(deadline) {
			return res.outOfTime(ctx)
		}
		r.report(ctx, x, &res, wait)
		pace.sleep(ctx, wait)
	}
}

// record takes in a try. Doubt is sticky: only the key's own result clears it.
func (res *result) record(t try, write bool) {
	res.try, res.retryAt = t, parseRetryAfter(t.retryAfter)
	res.tries++
	res.polled = t.Verdict == VerdictInProgress || res.polled && t.Verdict == VerdictDoubt && t.status == 0
	switch {
	case !write, res.settled():
		res.doubt = false
	case t.resent, t.Verdict == VerdictDoubt, t.Verdict == VerdictInProgress, t.Verdict == VerdictStuck:
		res.doubt = true
	}
}

// settled reports whether the last reply shows what the key holds.
func (res *result) settled() bool {
	return res.Verdict == VerdictAnswered || res.Verdict == VerdictDeclined || res.Verdict == VerdictMismatch || res.storedRefusal()
}

// storedRefusal reports whether the last reply is a refusal that has spent the key.
func (res *result) storedRefusal() bool {
	return res.Replayed && (res.Verdict == VerdictInvalid || res.Verdict == VerdictRefused || res.Verdict == VerdictNotFound)
}

// outOfTime ends an exchange whose context is done, or that has no time for another try.
func (res result) outOfTime(ctx context.Context) result {
	cause := ctx.Err()
	if cause == nil {
		cause = context.DeadlineExceeded
	}
	switch {
	case res.err == nil:
		res.err = cause
	case !errors.Is(res.err, cause):
		res.err = fmt.Errorf("%w, after: %w", cause, res.err)
	}
	return res
}

// outcome returns the sentinel for an exchange that brought no object.
func (res *result) outcome() error {
	switch {
	case res.doubt && res.polled:
		return ErrInProgress
	case res.doubt:
		return ErrUnknown
	}
	switch res.Verdict {
	case VerdictDeclined:
		return ErrDeclined
	case VerdictMismatch:
		return ErrKeyMismatch
	case VerdictNotFound:
		return ErrNotFound
	case VerdictRefused, VerdictInvalid:
		return ErrRejected
	}
	return ErrUnavailable
}

// reason says why the last try settled nothing, and is nil if its reply speaks for itself.
func (res *result) reason() error {
	switch {
	case res.err != nil:
		return res.err
	case res.status/100 == 3:
		return errors.New("the reply is a redirect, which is never followed")
	case res.Verdict == VerdictDoubt && res.status/100 == 2:
		return errors.New("the reply is not the expected object")
	case res.Verdict == VerdictStuck:
		return errors.New("the gateway would give this reply to every resend")
	case res.doubt && res.Verdict != VerdictDoubt && res.Verdict != VerdictInProgress:
		return errors.New("an earlier try may have run, and the last reply says nothing of it")
	}
	return nil
}

func (r *retrier) report(ctx context.Context, x *exchange, res *result, wait time.Duration) {
	info := RetryInfo{
		Op: x.op, Key: x.key, Try: res.tries, StatusCode: res.status,
		Err: res.reason(), Polling: res.Verdict == VerdictInProgress, Wait: wait,
	}
	if info.Err == nil {
		info.Err = fmt.Errorf("HTTP %d", res.status)
	}
	r.logger.LogAttrs(ctx, slog.LevelInfo, "payonce: retrying",
		slog.String("op", string(x.op)), slog.String("key", x.key), slog.Int("try", info.Try),
		slog.Int("status", info.StatusCode), slog.String("error", info.Err.Error()), slog.Duration("wait", wait))
	if r.onRetry != nil {
		r.onRetry(info)
	}
}

// logged warns of the outcomes that need someone's attention, and returns e.
func (r *retrier) logged(ctx context.Context, e *Error) *Error {
	if e != nil && (e.Is(ErrUnknown) || e.Is(ErrKeyMismatch)) {
		r.logger.LogAttrs(ctx, slog.LevelWarn, "payonce: money may have moved",
			slog.String("op", string(e.Op)), slog.String("key", e.Key), slog.String("error", e.Error()))
	}
	return e
}

// parseRetryAfter returns the time that a Retry-After value names, or zero for junk.
func parseRetryAfter(value string) time.Time {
	if value = strings.TrimSpace(value); value == "" {
		return time.Time{}
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	at, _ := http.ParseTime(value)
	return at
}
