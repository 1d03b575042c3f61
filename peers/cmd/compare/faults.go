package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
	"github.com/payonce/payonce/peers/internal/faults"
)

func (b *bench) faults(ctx context.Context) error {
	rows := faults.Table()
	all := []callers.Caller{
		callers.StripeGo(callers.Defaults), callers.StripeGoWithKey(callers.Defaults),
		callers.Retryable(callers.Defaults), callers.Resty(callers.Defaults), callers.Payonce(),
		callers.StripeGoWithKey(callers.ForFaults), callers.Retryable(callers.ForFaults), callers.Resty(callers.ForFaults),
		callers.StripeGoOverPayonce(0),
	}
	const us, tuned = 4, 5

	// The cells mostly wait, so they overlap, each with a sandbox and a start of its own.
	results := make([]faults.Result, len(rows)*len(all)*b.rounds)
	errs := make([]error, len(results))
	var cells sync.WaitGroup
	for i := range results {
		cell := i / b.rounds
		cells.Go(func() { results[i], errs[i] = rows[cell/len(all)].Run(ctx, all[cell%len(all)], b.hang) })
		time.Sleep(5 * time.Millisecond)
	}
	cells.Wait()
	if err := cmp.Or(ctx.Err(), cmp.Or(errs...)); err != nil {
		return err
	}
	result := func(row, caller int) faults.Result {
		return overall(results[(row*len(all)+caller)*b.rounds:][:b.rounds])
	}

	right := make([]int, len(all))
	table := func(from, to int) {
		head, totals := []string{"Fault"}, []string{"Right"}
		for _, caller := range all[from:to] {
			head = append(head, caller.Name)
		}
		b.head(head...)
		for r, row := range rows {
			line := []string{row.Name}
			for c := from; c < to; c++ {
				res := result(r, c)
				if line = append(line, describe(res)); res.Right {
					right[c]++
				}
			}
			b.row(line...)
		}
		for _, n := range right[from:to] {
			totals = append(totals, fmt.Sprint(n, " of ", len(rows)))
		}
		b.row(totals...)
	}
	b.say("Each cell: debits in the ledger, what the caller is told, and the time to that answer. A tick is a right answer in every round; "+
		"bold is a double debit or a misleading answer. \"+ key\" means a key that is stable for the order. Waiting stops after %v.", b.hang)
	table(0, tuned)
	b.say("Tuned peers have a 5 s timeout and seven retries. retryablehttp and resty also wait from 50 ms, and retry 409, 429 and 5xx.")
	table(tuned, len(all))

	targets := []target{judge("Rows right", strconv.Itoa(right[us]), strconv.Itoa(len(rows)), right[us] == len(rows))}
	for r, row := range rows {
		if !slices.Contains([]string{faults.ReplyLost, faults.Silence, faults.Unavailable}, row.Name) {
			continue
		}
		sooner := func(than string, needed float64, from, to int) target {
			name, best, hung := row.Name+": sooner than "+than, time.Duration(0), false
			for c := from; c < to; c++ {
				res := result(r, c)
				if hung = hung || slices.Contains(res.Told, faults.NoAnswer); res.Right && (best == 0 || res.Took < best) {
					best = res.Took
				}
			}
			switch {
			case !result(r, us).Right:
				return judge(name, "payonce is wrong", "at least "+times(needed), false)
			case best > 0:
				return speedUp(name, float64(result(r, us).Took), float64(best), needed)
			case hung:
				return target{name, "over " + times(float64(b.hang)/float64(result(r, us).Took)), "at least " + times(needed), "raise -hang to see"}
			}
			return target{name, "it is never right", "", ""}
		}
		beside := sooner("the best tuned peer", 0, tuned, len(all)-1)
		beside.needed, beside.met = "", ""
		targets = append(targets, sooner("the best peer", 2, 0, us), sooner("stripe-go", 10, 0, 2), beside)
	}
	b.targets(targets...)
	return nil
}

// overall returns a cell's worst outcome, with its median time.
func overall(rounds []faults.Result) faults.Result {
	res := faults.Result{Right: true, Took: time.Duration(median(rounds, func(r faults.Result) float64 { return float64(r.Took) }))}
	for _, r := range rounds {
		res.Debits, res.Told = max(res.Debits, r.Debits), append(res.Told, r.Told...)
		res.Right, res.Harmful = res.Right && r.Right, res.Harmful || r.Harmful
	}
	slices.Sort(res.Told)
	res.Told = slices.Compact(res.Told)
	return res
}

func describe(res faults.Result) string {
	text := fmt.Sprintf("%d, %s, %.2f s", res.Debits, strings.Join(res.Told, " and "), res.Took.Seconds())
	switch {
	case res.Harmful:
		return "**" + text + "**"
	case res.Right:
		return "✓ " + text
	}
	return text
}

// An outage is one fault on every request, while calls begin at a steady rate.
type outage struct {
	name  string
	fault paytest.Fault
	every time.Duration
}

func (b *bench) outages(ctx context.Context) error {
	all := []callers.Caller{
		callers.Payonce(), callers.StripeGo(callers.Defaults), callers.Retryable(callers.Defaults), callers.Resty(callers.Defaults),
		callers.StripeGo(callers.ForFaults), callers.Retryable(callers.ForFaults), callers.Resty(callers.ForFaults),
	}
	outages := []outage{
		{"503, 20 calls a second", paytest.Unavailable(), 50 * time.Millisecond},
		{"Connections cut, 20 calls a second", paytest.RequestLost(), 50 * time.Millisecond},
		{"503, a call a second", paytest.Unavailable(), time.Second},
		{"503, a call in 10 seconds", paytest.Unavailable(), 10 * time.Second},
	}
	perCall := make([]float64, len(outages)*len(all))
	errs := make([]error, len(perCall))
	var cells sync.WaitGroup
	for i := range perCall {
		cells.Go(func() { perCall[i], errs[i] = outages[i/len(all)].run(ctx, all[i%len(all)], b.outage) })
	}
	cells.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	b.say("Requests that reach the gateway for each call begun in one outage of %v, with those sent after it ends.", b.outage)
	head := []string{"Outage"}
	for _, caller := range all {
		head = append(head, caller.Name)
	}
	b.head(head...)
	var targets []target
	for i, o := range outages {
		line := []string{o.name}
		for _, n := range perCall[i*len(all):][:len(all)] {
			line = append(line, fmt.Sprintf("%.2f", n))
		}
		b.row(line...)
		targets = append(targets, judge(o.name, line[1], "at most 3", perCall[i*len(all)] <= 3))
	}
	b.targets(targets...)
	return nil
}

func (o outage) run(ctx context.Context, caller callers.Caller, length time.Duration) (perCall float64, err error) {
	srv, err := paytest.New(paytest.Config{Dialect: paytest.Stripe})
	if err != nil {
		return 0, err
	}
	defer srv.Close()
	srv.SetFaultRate(1, o.fault)
	charge := caller.New(callers.Endpoint{URL: srv.URL})
	var calls sync.WaitGroup
	n := steadily(ctx, o.every, length, func(i int) {
		calls.Go(func() { _, _ = charge(ctx, callers.NewOrder(strconv.Itoa(i))) }) // most fail
	})
	srv.ClearFaults()
	calls.Wait()
	return float64(srv.Requests()) / float64(n), ctx.Err()
}

// steadily calls f at each interval until length has passed, and returns how often.
func steadily(ctx context.Context, interval, length time.Duration, f func(i int)) (n int) {
	start := time.Now()
	for due := time.Duration(0); due < length && ctx.Err() == nil; n++ {
		f(n)
		due = min(due+interval, length)
		select {
		case <-time.After(time.Until(start.Add(due))):
		case <-ctx.Done():
		}
	}
	return n
}
