package orders

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce"
)

// maxSenders bounds a request's list of senders. Past it, doubt is assumed.
const maxSenders = 64

// A call is one caller's, or the reconciler's, turn at an order.
type call struct {
	*Service
	client *payonce.Client
	op     payonce.Op
	cause  string
	// name marks this call's sends in the record.
	name string
	// results has the result of every send so far, by key, and done the IDs of
	// what has been read. Nothing is done twice in one call.
	results map[string]*payonce.Error
	done    map[string]bool
	// seen is the latest charge from the gateway, with its Action.
	seen *payonce.Charge
	// miss says why the latest read failed, if one has.
	miss string
}

const byReconciler = "reconciler"

func (s *Service) call(op payonce.Op, cause string) *call {
	c := &call{
		Service: s, client: s.cfg.Client, op: op, cause: cause, name: rand.Text()[:13],
		results: map[string]*payonce.Error{}, done: map[string]bool{},
	}
	if cause == byReconciler {
		c.client = s.brief
	}
	return c
}

// A step talks to the gateway outside any transaction, and records what it hears.
type step func(ctx context.Context, r *record) (*record, error)

// A plan looks at the record and returns the next step, or else the call's
// answer. What it writes to the record is committed before the step runs.
type plan func(r *record) (step, error)

// drive records, calls and records until the plan has an answer.
func (c *call) drive(ctx context.Context, id string, r *record, plan plan) (*Order, error) {
	if err := checkID("the order ID", id); err != nil {
		return nil, c.reject(err)
	}
	if err := outsideHook(ctx); err != nil {
		return nil, c.reject(err)
	}
	if err := ctx.Err(); err != nil {
		return nil, c.fail(payonce.ErrUnavailable, err)
	}
	for doubt := false; ; doubt = true {
		var next step
		var answer, err error
		r, err = c.store.update(ctx, id, r, c.cause, func(r *record) error {
			doubt = doubt || last(r.Requests, func(q *request) bool { return q.Op == c.op && q.unsettled() }) != nil
			r.choosePayment() // an Admin's decision may be waiting
			next, answer = plan(r)
			return nil
		})
		if err == nil && next == nil {
			return r.order(), answer
		}
		if err == nil {
			doubt = true
			r, err = next(ctx, r)
		}
		// What is on record may yet be sent by the reconciler, so it is no failure.
		var failed dbError
		switch {
		case err == nil:
		case doubt || errors.As(err, &failed) && failed.unsure:
			e := c.fail(payonce.ErrUnknown, fmt.Errorf("the order could not be written: %w", err))
			e.Charge = c.seen
			return nil, e
		case errors.Is(err, errTaken):
			return nil, c.reject(err)
		default:
			return nil, c.fail(payonce.ErrUnavailable, fmt.Errorf("nothing was sent, because the order could not be written: %w", err))
		}
	}
}

func (c *call) fail(outcome, cause error) *payonce.Error {
	return &payonce.Error{Outcome: outcome, Cause: cause, Op: c.op}
}

func (c *call) reject(cause error) *payonce.Error { return c.fail(payonce.ErrRejected, cause) }

// answer returns an outcome of the request q, with the details of this call's
// own send if there was one.
func (c *call) answer(outcome error, q *request, why string) *payonce.Error {
	e := c.fail(outcome, nil)
	if q == nil {
		q = &request{}
	}
	sent := c.results[q.Key]
	if sent != nil && sent.Is(outcome) {
		return sent
	}
	if why != "" {
		e.Cause = errors.New(why)
	}
	if e.Key = q.Key; sent != nil {
		e.Tries, e.StatusCode, e.Code, e.Message = sent.Tries, sent.StatusCode, sent.Code, sent.Message
		e.RequestID, e.RetryAt = sent.RequestID, sent.RetryAt
		if sent.Cause != nil && why != "" { // the cause alone, so that the error matches one outcome
			e.Cause = fmt.Errorf("%s: %w", why, sent.Cause)
		}
	}
	return e
}

func (c *call) unknown(q *request) error {
	if sent := c.results[q.Key]; sent != nil && sent.Is(payonce.ErrKeyMismatch) && sent.Op == c.op {
		return sent
	}
	return c.answer(payonce.ErrUnknown, q, "an earlier send may have run, and nothing has settled it")
}

func (c *call) sent(q *request) bool {
	if q == nil {
		return false
	}
	_, sent := c.results[q.Key]
	return sent
}

// place puts a new request on record. It replaces an unsent one with its key.
func (c *call) place(r *record, q *request) step {
	q.Gateway, q.Phase, q.Created, q.Since = c.traits.Name, PhaseUnknown, r.now, cmp.Or(q.Since, r.now)
	if i := slices.IndexFunc(r.Requests, func(old *request) bool { return old.Key == q.Key }); i >= 0 {
		old := r.Requests[i]
		if q.Refused = old.Refused && !old.Doubt; old.Doubt { // only a look-up said that it did not run
			q.Since, q.Doubt = min(q.Since, old.Since), true
		}
		r.Requests = slices.Delete(r.Requests, i, i+1)
	}
	if q.Until = r.now.add(c.traits.KeyWindow); q.Op == payonce.OpCharge {
		q.Until = r.now.add(c.cfg.Checkout)
	}
	r.Requests = append(r.Requests, q)
	return c.begin(r, q)
}

// begin records that this call is about to send q, and returns the step that does.
func (c *call) begin(r *record, q *request) step {
	if len(q.Senders) >= maxSenders {
		q.Doubt = true
	}
	if q.Doubt {
		q.Senders = nil
	} else if !slices.Contains(q.Senders, c.name) {
		q.Senders = append(q.Senders, c.name)
	}
	if q.Sent = r.now; c.cause != byReconciler { // which has put its own next look off
		q.Watch = watch{Due: r.now.add(c.cfg.Lease)}
	}
	return c.send(*q)
}

func (c *call) send(q request) step {
	return func(ctx context.Context, r *record) (*record, error) {
		charge, refund, err := c.transmit(ctx, r.id, &q)
		var e *payonce.Error
		if err != nil {
			if !errors.As(err, &e) {
				e = c.fail(payonce.ErrUnknown, err)
			}
			charge, refund = e.Charge, e.Refund
		}
		if c.foreign(r, charge) {
			charge = nil
		}
		c.results[q.Key], c.seen = e, cmp.Or(charge, c.seen)
		return c.note(ctx, r, func(r *record, fresh bool) {
			sent := r.request(q.Key)
			if charge != nil && charge.ID != "" {
				c.learnReply(r, &q, charge, e, fresh)
			}
			if refund != nil && refund.ID != "" && (refund.ChargeID == "" || refund.ChargeID == q.ChargeID) {
				f := factOfRefund(refund)
				f.ChargeID, f.RefundID = q.ChargeID, cmp.Or(f.RefundID, q.RefundID)
				r.learn(f)
			}
			c.conclude(r, sent, charge, e)
		})
	}
}

// note records what a step has heard. It is fresh if nothing was written since
// the step began.
func (c *call) note(ctx context.Context, r *record, edit func(r *record, fresh bool)) (*record, error) {
	version, guess := r.version, r
	if last(r.Requests, func(q *request) bool { return slices.Contains(q.Senders, c.name) }) == nil {
		guess = nil // the edit may change nothing, and then no write would show that r is stale
	}
	return c.store.update(ctx, r.id, guess, c.cause, func(r *record) error {
		edit(r, r.version == version && c.traits.Reads)
		return nil
	})
}

// foreign reports whether the gateway shows a charge as some other order's.
func (c *call) foreign(r *record, charge *payonce.Charge) bool {
	return charge != nil && (charge.Namespace != "" && charge.Namespace != c.store.namespace || charge.OrderID != "" && charge.OrderID != r.id)
}

// transmit sends a frozen request.
func (c *call) transmit(ctx context.Context, orderID string, q *request) (charge *payonce.Charge, refund *payonce.Refund, err error) {
	ctx, cancel := context.WithTimeout(ctx, quiet/2)
	defer cancel()
	switch q.Op {
	case payonce.OpCharge:
		charge, err = c.client.Charges.Create(ctx, payonce.ChargeParams{
			OrderID: orderID, OrderedAt: q.Since.time(), Attempt: q.Attempt, Amount: q.Amount, Currency: q.Currency,
			PaymentMethod: q.Token, Customer: q.Customer, Description: q.Description, Metadata: q.Metadata,
			AuthorizeOnly: q.AuthorizeOnly, OffSession: q.OffSession, ReturnURL: q.ReturnURL,
		})
	case payonce.OpCapture:
		charge, err = c.client.Charges.Capture(ctx, payonce.CaptureParams{ChargeID: q.ChargeID, Attempt: q.Attempt, Amount: q.Amount, Currency: q.Currency})
	case payonce.OpCancel:
		charge, err = c.client.Charges.Cancel(ctx, payonce.CancelParams{ChargeID: q.ChargeID, Attempt: q.Attempt})
	default:
		refund, err = c.client.Refunds.Create(ctx, payonce.RefundParams{
			ChargeID: q.ChargeID, RefundID: q.RefundID, RequestedAt: q.Since.time(), Amount: q.Amount, Currency: q.Currency,
		})
	}
	return charge, refund, err
}

func (c *call) learnCharge(r *record, f fact, fresh bool) {
	if fresh {
		r.learnFresh(f, c.traits.OpenDeclines)
	} else {
		r.learn(f)
	}
}

// learnReply records the charge in the result of a send.
func (c *call) learnReply(r *record, q *request, charge *payonce.Charge, e *payonce.Error, fresh bool) {
	f := factOfCharge(charge)
	switch {
	case q.Op != payonce.OpCharge:
		if f.ChargeID != q.ChargeID {
			return
		}
	case e != nil && e.Is(payonce.ErrRejected) && e.NextAttempt == "":
	case e == nil || !e.Is(payonce.ErrKeyMismatch) && e.Tries > 0:
		f.Key = q.Key
	}
	c.learnCharge(r, f, fresh)
}

// conclude records what one send proves of its request, beyond the object in its reply.
func (c *call) conclude(r *record, q *request, charge *payonce.Charge, e *payonce.Error) {
	q.Senders = slices.DeleteFunc(q.Senders, func(name string) bool { return name == c.name })
	alone := !q.Doubt && len(q.Senders) == 0
	if e == nil {
		e = &payonce.Error{}
	}
	mismatch := e.Is(payonce.ErrKeyMismatch)
	switch {
	case e.NextAttempt != "" || e.Is(payonce.ErrDeclined), mismatch && charge == nil && e.Refund == nil && q.Refused && alone:
		if mismatch || e.Tries == 0 && alone {
			q.Card = "" // the key was spent before this card could be tried
		}
		q.DeclineCode = cmp.Or(q.DeclineCode, e.DeclineCode)
		q.fail(e.NextAttempt)
	case q.Phase != PhaseUnknown:
	case e.Is(payonce.ErrPending) && (q.Op != payonce.OpCharge || charge != nil && charge.ID == ""):
		q.enter(PhaseAccepted)
	case mismatch: // no resend can help
		q.Doubt, q.Senders, q.Token, q.Until = true, nil, "", 0
	case e.Is(payonce.ErrUnknown), q.Op == payonce.OpCancel && e.Is(payonce.ErrUnavailable):
		q.Doubt, q.Senders = true, nil
	case alone && (e.Outcome != nil || q.Op == payonce.OpCharge):
		// This send did not run, or an earlier attempt's charge answered in its place.
		q.Refused = q.Refused || e.Is(payonce.ErrRejected) && e.StatusCode != 0
		q.enter(PhaseUnsent)
	case errors.Is(e, errors.ErrUnsupported):
		q.Token, q.Until = "", 0
	}
	if q.Phase == PhaseUnknown && len(q.Senders) == 0 {
		q.Watch.Due = r.now.add(doubling(c.cfg.Lease/10, q.Watch.Looks, quiet))
	}
	failed := q.Phase == PhaseUnsent || q.Phase == PhaseFailed || e.Is(payonce.ErrDeclined) || e.Is(payonce.ErrRejected) && e.Charge != nil
	if failed && c.cause != byReconciler && q.Op != payonce.OpCharge && !e.Is(payonce.ErrPending) {
		q.Told = true
	}
}

// doubling returns first, doubled n times, up to most.
func doubling(first time.Duration, n int, most time.Duration) time.Duration {
	for ; n > 0 && first < most; n-- {
		first *= 2
	}
	return min(first, most)
}
