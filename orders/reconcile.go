package orders

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/payonce/payonce"
)

const (
	// quiet is how long after its last send a request that no look-up shows is
	// taken not to have run. Its key is then used again, never a new one.
	quiet = time.Hour
	// claimWait is how long money may wait for its order before it goes to review.
	claimWait = time.Hour
	// silence is how long a webhook is awaited where nothing can be read, and how
	// long a payment is looked for where none is under way.
	silence = 72 * time.Hour
	// horizon is how long anything is polled.
	horizon = 30 * 24 * time.Hour
	// retention is how long events that never find an order are kept.
	retention = 35 * 24 * time.Hour

	reconcilers = 32
)

// A chore is one thing that the reconciler watches. Its looks double from first.
type chore struct {
	*watch
	first time.Duration
	// plan returns the step to take when the chore is due, if any.
	plan func(c *call) step
}

// chores lists what is still open about an order.
func (s *Service) chores(r *record) (all []chore) {
	add := func(w *watch, first time.Duration, plan func(*call) step) {
		if !w.Over {
			all = append(all, chore{w, first, plan})
		}
	}
	lease := s.cfg.Lease
	switch {
	case !r.Claimed && len(r.Reviews) == 0:
		add(&r.Watch, claimWait, func(c *call) step { return c.planUnclaimed(r) })
	case r.Expected != 0 && (r.Payment == "" || r.attempt() != nil) && s.traits.LookUp: // the page may be paid as well
		add(&r.Watch, 10*lease, func(c *call) step { return c.planExpected(r) })
	}
	for _, q := range r.Requests {
		if q.unsettled() {
			add(&q.Watch, lease, func(c *call) step { return c.planRequest(r, q) })
		}
	}
	for _, x := range r.Charges {
		switch waits := r.unsettled(x.ID); {
		case !r.Claimed:
		case s.unwanted(r, x):
			add(&x.Watch, 0, func(c *call) step { return c.release(r, x) })
		case x.Recheck && s.canRead(x), waits:
			add(&x.Watch, lease, func(c *call) step { return c.planCharge(r, x) })
		case s.canRead(x) && s.releasable(r, x):
			add(&x.Watch, 10*lease, func(c *call) step { return c.planCharge(r, x) })
		}
	}
	for _, f := range r.Refunds {
		if f.Status == payonce.StatusPending {
			add(&f.Watch, lease, func(c *call) step { return c.planPendingRefund(r, f) })
		}
	}
	return all
}

// unwanted reports whether a charge should be released, and that has not been
// tried in its present status: its order is cancelled, or paid by another.
func (s *Service) unwanted(r *record, x *charge) bool {
	surplus := r.Payment != "" && r.Payment != x.ID && x.Status != payonce.StatusPending
	q := r.requestOn(payonce.OpCancel, x.ID)
	return (r.Canceled || surplus) && s.releasable(r, x) && s.serves(x.Gateway) && (q == nil || !q.unsettled() && q.From != x.Status)
}

// schedule returns when the order next needs the reconciler, or 0 for never.
func (s *Service) schedule(r *record) (due instant) {
	sooner := func(t instant) {
		if due == 0 || t < due {
			due = t
		}
	}
	for _, c := range s.chores(r) {
		if c.Due == 0 || c.first == 0 && c.Due > r.now {
			c.Due = r.now.add(c.first)
		}
		sooner(c.Due)
	}
	if q := r.attempt(); q != nil && q.Token != "" {
		if r.now >= q.Until {
			q.Token = ""
		} else {
			sooner(q.Until)
		}
	}
	if t := r.head(); t != nil && !t.Dead {
		sooner(t.Due)
	}
	return due
}

// planChores claims the first chore that is due, by putting its next look off.
func (c *call) planChores(r *record) (step, error) {
	for _, due := range c.chores(r) {
		if due.Due > r.now {
			continue
		}
		due.Looks++
		due.Due = r.now.add(doubling(max(due.first, c.cfg.Lease), due.Looks, 24*time.Hour))
		if next := due.plan(c); next != nil {
			return next, nil
		}
	}
	if t := r.head(); t != nil && t.Job != 0 && t.Due <= r.now && !c.done[t.Key] {
		return c.checkJob(*t), nil
	}
	return nil, nil
}

// planRequest resends a request while it may, then looks it up, and asks for a
// review when neither tells.
func (c *call) planRequest(r *record, q *request) step {
	resend := q.Phase == PhaseUnknown && r.now < q.Until && c.serves(q.Gateway)
	if q.Op == payonce.OpCharge {
		resend = resend && q.Token != "" && !r.Canceled && r.current() == nil
	}
	look := !resend && c.canLookUp(q)
	patience := 2 * quiet
	switch {
	case q.Phase == PhaseAccepted:
		patience = silence
	case !resend && !look, q.Until == 0:
		patience = 0
	}
	if r.now >= q.Created.add(patience) {
		r.flag(Unsettled, q.Key, "", fmt.Sprintf("the %s under key %s at %s has no known result", q.Op, q.Key, q.Gateway))
		q.Watch.Over = !resend && (!look || r.now >= q.Created.add(horizon))
	}
	switch {
	case resend:
		return c.begin(r, q)
	case look:
		if end := q.Sent.add(quiet); r.now < end {
			q.Watch.Due = min(q.Watch.Due, end)
		}
		return c.lookUp(*q)
	}
	return nil
}

// outwaited reports whether a pending thing has been awaited for as long as is useful.
func (r *record) outwaited(since instant, readable bool) bool {
	return r.now >= since.add(horizon) || !readable && r.now >= since.add(silence)
}

func (c *call) planCharge(r *record, x *charge) step {
	readable := c.canRead(x)
	if r.outwaited(x.Created, readable && x.Status != payonce.StatusFailed) && (x.Watch.Looks > 1 || !readable) {
		x.Watch.Over = true
		// A shopper who walked away needs no review, as long as Pay can cancel the charge.
		if x.Status == payonce.StatusPending {
			r.flag(Unsettled, x.ID, "", fmt.Sprintf("charge %s is still pending", x.ID))
		}
	}
	if readable {
		return c.readCharge(x.ID)
	}
	return nil
}

func (c *call) planPendingRefund(r *record, f *refund) step {
	readable := c.canRead(r.charge(f.ChargeID))
	if r.outwaited(f.Created, readable) {
		f.Watch.Over = true
		r.flag(Unsettled, f.ID, "", fmt.Sprintf("refund %s of %s on charge %s is still pending", f.ID, r.money(f.Amount, f.ChargeID), f.ChargeID))
	}
	if readable {
		return c.readRefund(f.ID)
	}
	return nil
}

func (c *call) planExpected(r *record) step {
	r.Watch.Over = r.now >= r.Expected.add(silence)
	return c.lookUp(r.hostedPayment())
}

// hostedPayment stands, in a look-up, for the payment that Expect announced.
func (r *record) hostedPayment() request {
	return request{Op: payonce.OpCharge, Since: r.Created.add(-claimWait)}
}

// planUnclaimed drops, in the end, an order that only failures have named.
func (c *call) planUnclaimed(r *record) step {
	if r.audit(); len(r.Reviews) > 0 || r.now < r.Created.add(retention) {
		return nil
	}
	return func(ctx context.Context, r *record) (*record, error) {
		in := executor{store: c.store}
		if err := in.begin(ctx); err != nil {
			return nil, err
		}
		defer in.tx.Rollback()
		gone, err := in.exec(ctx, `DELETE FROM payonce_orders WHERE namespace = $1 AND id = $2 AND version = $3`, in.namespace, r.id, r.version)
		for i := 0; gone && err == nil && i < len(r.Charges); i++ {
			_, err = in.exec(ctx, `DELETE FROM payonce_charges WHERE namespace = $1 AND id = $2 AND order_id = $3`, in.namespace, r.Charges[i].ID, r.id)
		}
		if !gone || err != nil {
			return nil, err
		}
		c.cfg.Logger.WarnContext(ctx, "orders: dropped the events of an order that never appeared; they show no money taken", "order", r.id)
		return nil, in.tx.Commit()
	}
}

const selectDue = `SELECT id FROM payonce_orders WHERE namespace = $1 AND due_at > 0 AND due_at <= $2 ORDER BY due_at LIMIT $3`

// reconcile visits the orders that are due, until ctx ends.
func (s *Service) reconcile(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	tick := time.NewTicker(s.pace())
	defer tick.Stop()
	visiting, finished := map[string]bool{}, make(chan string, reconcilers)
	for pruned := instant(0); ctx.Err() == nil; {
		// A statement that is cut short can cost its connection, so ctx ends none.
		sweep, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
		now := clock()
		ids, err := s.store.texts(sweep, selectDue, s.store.namespace, int64(now), 2*reconcilers)
		if err == nil && now >= pruned.add(time.Hour) {
			pruned, err = now, s.pruneParked(sweep)
		}
		if cancel(); err != nil {
			s.cfg.Logger.ErrorContext(ctx, "orders: the reconciler cannot use the database", "error", err)
		}
		backlog := false
		for _, id := range ids {
			if backlog = len(visiting) == reconcilers; !backlog && !visiting[id] {
				visiting[id] = true
				wg.Go(func() {
					s.visit(ctx, id)
					finished <- id
				})
			}
		}
		for waiting := true; waiting; {
			select {
			case id := <-finished:
				delete(visiting, id)
				waiting = !backlog || len(visiting) > reconcilers/2
			case <-tick.C:
				waiting = false
			case <-ctx.Done():
				waiting = false
			}
		}
	}
}

// visit does all that is due on one order.
func (s *Service) visit(ctx context.Context, id string) {
	c := s.call("", byReconciler)
	_, err := c.drive(ctx, id, nil, func(r *record) (step, error) {
		if ctx.Err() != nil {
			return nil, nil
		}
		return c.planChores(r)
	})
	if err == nil || ctx.Err() != nil {
		return
	}
	s.cfg.Logger.ErrorContext(ctx, "orders: an order could not be reconciled", "order", id, "error", err)
	// An order that always fails must not keep its place at the front.
	now := clock()
	_, _ = (&executor{store: s.store}).exec(ctx, `UPDATE payonce_orders SET due_at = $3
		WHERE namespace = $1 AND id = $2 AND due_at > 0 AND due_at <= $4`, s.store.namespace, id, int64(now.add(s.cfg.Lease)), int64(now))
}
