package idempotency

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"sync/atomic"
)

// A run is one execution of a handler under a claim. It is also that handler's
// context, with the request's values and none of its cancellation.
type run struct {
	context.Context
	m          *Middleware
	claim      Claim
	key        string
	recovering bool
	didNothing atomic.Bool
	nested     atomic.Bool // a request under this key has passed through the middleware again
	hasParts   atomic.Bool // one that was not merely this request, wrapped twice
	renewing   atomic.Bool
	slot       int // in leases.runs
	request    http.Request
	body       bodyReader
	rec        recorder
}

type runKey struct{}

func runOf(ctx context.Context) *run {
	run, _ := ctx.Value(runKey{}).(*run)
	return run
}

func (run *run) Value(key any) any {
	if key == (runKey{}) {
		return run
	}
	return run.Context.Value(key)
}

// String keeps the request and the reply out of a printed context.
func (*run) String() string { return "idempotency.Context" }

type bodyReader struct{ bytes.Reader }

func (*bodyReader) Close() error { return nil }

// fill copies body, since a handler's goroutines may read it at any later time.
func (b *bodyReader) fill(body []byte) *bodyReader {
	b.Reset(bytes.Clone(body))
	return b
}

func (run *run) serve(w http.ResponseWriter, r *http.Request, body []byte, h http.Handler) {
	run.Context = context.WithoutCancel(r.Context())
	run.request = *r.WithContext(run)
	run.request.Body = run.body.fill(body)
	run.rec.start(w)
	run.m.leases.add(run)
	defer run.m.leases.remove(run)

	returned := false
	defer func() { // Deferred, so that a panic or runtime.Goexit settles the key too.
		if v := recover(); v != nil && v != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			run.m.cfg.Logger.ErrorContext(run, "idempotency: the handler panicked", "panic", v, "stack", string(debug.Stack()))
		}
		run.finish(w, returned)
	}()
	h.ServeHTTP(&run.rec, &run.request)
	returned = true
}

// finish stores or releases the key, and then answers.
func (run *run) finish(w http.ResponseWriter, returned bool) {
	m, rec := run.m, &run.rec
	didNothing := run.didNothing.Load() && (run.recovering || !run.hasParts.Load())
	settled := returned && !didNothing && rec.status != 0 && rec.status < 500
	if run.recovering && !settled {
		rec.resetHeader()
		m.release(run, run.claim)
		answerFor(w, Result{State: Abandoned})
		return
	}
	if returned {
		rec.WriteHeader(http.StatusOK)
	} else {
		rec.stored, rec.once = outcomeUnknown("the handler was interrupted"), nil
	}
	rec.resetHeader()

	if returned && didNothing {
		m.release(run, run.claim)
	} else if winner, lost := run.complete(run.toStore(returned)); lost {
		answerFor(w, winner)
		return
	}
	maps.Copy(rec.header, rec.once)
	send(w, rec.stored, false)
}

// toStore returns what repeats will get.
func (run *run) toStore(returned bool) []byte {
	rec, limit := &run.rec, run.m.cfg.MaxResponseBytes
	if !returned || len(rec.stored) <= limit {
		return rec.stored
	}
	run.m.cfg.Logger.ErrorContext(run, "idempotency: the reply is too large to replay", "bytes", len(rec.stored), "limit", limit)
	return problem(http.StatusInternalServerError, "response_too_large",
		fmt.Sprintf("the request ran and was answered with status %d, but that reply was too large to keep", rec.status))
}

// complete stores the response. If the key has passed to another owner, it
// returns what that owner has made of it. If the store is down, the write is
// retried in the background: the reply is still true, so the caller gets it.
func (run *run) complete(response []byte) (winner Result, lost bool) {
	m := run.m
	err := m.store.Complete(run, run.claim, response)
	if errors.Is(err, ErrNotOwner) {
		m.cfg.Logger.ErrorContext(run, "idempotency: the key was taken over or lost while its handler ran", "status", run.rec.status)
		// If the store has merely lost the record, or Recover has given up on it,
		// this reply is still the best that there is.
		c := run.claim
		c.TakeOver = true
		if winner, err = m.store.Claim(run, c); err != nil {
			return Result{State: Abandoned}, true
		}
		if winner.State != Acquired && winner.State != TakenOver {
			return winner, true
		}
		err = m.store.Complete(run, c, response)
	}
	if err != nil {
		m.cfg.Logger.ErrorContext(run, "idempotency: cannot store the reply; retrying in the background", "error", err)
		m.retry(run, func() error { return m.store.Complete(run, run.claim, response) }, func() {})
	}
	return Result{}, false
}
