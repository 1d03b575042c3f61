// Package faults runs a caller through the fault table, and judges it by the
// sandbox's ledger.
package faults

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
)

// What a caller can be told, besides an HTTP status.
const (
	OK           = "ok"
	EmptySuccess = "empty success"
	Unknown      = "unknown"
	NoAnswer     = "no answer"
	Unexplained  = "error"
)

// The rows whose time to the answer has a target.
const (
	ReplyLost   = "Reply lost after the charge"
	Silence     = "Reply never comes"
	Unavailable = "503 three times"
)

const pastKeyExpiry = 25 * time.Hour

// A Row is one fault.
type Row struct {
	Name   string
	Script []paytest.Fault
	// Also holds the right answers other than OK.
	Also []string
	// NoDebit says that the fault keeps the request from the gateway.
	NoDebit bool
	// play makes the calls. The default is one.
	play func(srv *paytest.Server, order callers.Order, call func(callers.Order))
}

// Table returns the eleven rows.
func Table() []Row {
	return []Row{
		{Name: ReplyLost, Script: paytest.ReplyLost().Times(1)},
		{Name: Silence, Script: paytest.Silence(0).Times(1)},
		{Name: "200 cut short", Script: paytest.CutBody().Times(1)},
		{Name: "200 with HTML", Script: paytest.HTML().Times(1)},
		{Name: "409 for 5 s", Script: paytest.InProgress(5 * time.Second).Times(1)},
		{Name: "429, Retry-After: 2", Script: paytest.RateLimited(2 * time.Second).Times(1)},
		{Name: Unavailable, Script: paytest.Unavailable().Times(3)},
		{Name: "Reply lost, then 401", Script: append(paytest.ReplyLost().Times(1), paytest.Unauthorized().Times(20)...), Also: []string{Unknown}},
		{Name: "302 to a JSON page", Script: paytest.Redirect().Times(1), Also: []string{Unknown, Unexplained}, NoDebit: true},
		{Name: "Double click", play: func(_ *paytest.Server, order callers.Order, call func(callers.Order)) {
			order.Card = paytest.CardSlow
			var clicks sync.WaitGroup
			clicks.Go(func() { call(order) })
			clicks.Go(func() { call(order) })
			clicks.Wait()
		}},
		{Name: "Retry after key expiry", play: func(srv *paytest.Server, order callers.Order, call func(callers.Order)) {
			call(order)
			// The caller's clock cannot move on, so its order moves back.
			srv.Advance(pastKeyExpiry)
			order.At = order.At.Add(-pastKeyExpiry)
			call(order)
		}},
	}
}

// A Result is what came of a row.
type Result struct {
	Debits int
	// Told holds the different answers that the calls got, sorted.
	Told []string
	Took time.Duration
	// Right says that the order was resolved, or doubt owned up to where it cannot be.
	Right bool
	// Harmful says that the order was debited twice, or the answer was misleading.
	Harmful bool
}

// Run plays the row on a sandbox of its own, and stops waiting after limit.
func (r Row) Run(ctx context.Context, caller callers.Caller, limit time.Duration) (Result, error) {
	srv, err := paytest.New(paytest.Config{Dialect: paytest.Stripe})
	if err != nil {
		return Result{}, err
	}
	defer srv.Close()
	srv.Script(r.Script...)
	charge := caller.New(callers.Endpoint{URL: srv.URL})
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var res Result
	var mu sync.Mutex
	call := func(order callers.Order) {
		told := answer(charge(ctx, order))
		if ctx.Err() != nil {
			told = NoAnswer
		}
		mu.Lock()
		defer mu.Unlock()
		res.Told = append(res.Told, told)
	}
	start := time.Now()
	if order := callers.NewOrder("1001"); r.play != nil {
		r.play(srv, order, call)
	} else {
		call(order)
	}
	res.Took, res.Debits = min(time.Since(start), limit), srv.Totals().Debits
	slices.Sort(res.Told)
	res.Told = slices.Compact(res.Told)

	res.Right = true
	for _, told := range res.Told {
		refused := strings.HasPrefix(told, "4") && told != "409"
		res.Harmful = res.Harmful || res.Debits > 1 || told == EmptySuccess || told == OK && res.Debits == 0 || refused && res.Debits > 0
		res.Right = res.Right && (told == OK || slices.Contains(r.Also, told) && r.NoDebit == (res.Debits == 0))
	}
	res.Right = res.Right && !res.Harmful
	return res, nil
}

func answer(id string, err error) string {
	if e, ok := errors.AsType[*stripego.Error](err); ok {
		return strconv.Itoa(e.HTTPStatusCode)
	}
	if status, ok := errors.AsType[callers.StatusError](err); ok {
		return strconv.Itoa(int(status))
	}
	switch {
	case errors.Is(err, payonce.ErrUnknown):
		return Unknown
	case err != nil:
		return Unexplained
	case id == "":
		return EmptySuccess
	}
	return OK
}
