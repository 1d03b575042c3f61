package orders

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
)

// Refund returns part or all of an order's payment, at most once for each
// RefundID, with the outcomes of Pay. Refunds never exceed what was paid, counting
// those that are pending or in doubt: one that would is ErrOverRefund.
//
// RefundID and Amount are required. ChargeID and Currency default to the
// payment's; name another of the order's charges to refund one under review.
// RequestedAt is not used.
func (s *Service) Refund(ctx context.Context, orderID string, p payonce.RefundParams) (*Order, error) {
	c := s.call(payonce.OpRefund, "refund")
	return c.drive(ctx, orderID, nil, func(r *record) (step, error) {
		paid := r.charge(cmp.Or(p.ChargeID, r.Payment))
		if err := c.actable(r, paid, paid != nil && paid.Status == payonce.StatusSucceeded, "captured"); err != nil {
			return nil, err
		}
		p := p
		p.ChargeID, p.Currency = paid.ID, cmp.Or(normalCurrency(p.Currency), paid.Currency)
		if err := c.client.Refunds.Validate(p); err != nil {
			return nil, err
		}
		if p.Currency != paid.Currency {
			return nil, c.reject(fmt.Errorf("field Currency must be the charge's, %s", paid.Currency))
		}
		return c.planRefund(r, paid, p)
	})
}

// actable refuses a call on a charge that is missing, unfit, or at another gateway.
func (c *call) actable(r *record, target *charge, fit bool, wanted string) error {
	switch {
	case !r.Claimed && len(r.Reviews) == 0:
		return c.reject(fmt.Errorf("%w: order %q", ErrNotFound, r.id))
	case !fit:
		return c.reject(fmt.Errorf("%w: the order is %s, and has no such %s charge", ErrState, r.State, wanted))
	case !c.serves(target.Gateway):
		return c.reject(fmt.Errorf("%w: the charge was made through %s", ErrState, target.Gateway))
	}
	return nil
}

func (c *call) planRefund(r *record, paid *charge, p payonce.RefundParams) (step, error) {
	q, made := r.refundRequest(paid.ID, p.RefundID), r.ownRefund(paid.ID, p.RefundID)
	elsewhere := last(r.Requests, func(q *request) bool {
		return q.Op == payonce.OpRefund && q.RefundID == p.RefundID && q.ChargeID != paid.ID && q.Phase != PhaseUnsent
	})
	switch {
	case elsewhere != nil:
		return nil, c.answer(payonce.ErrKeyMismatch, elsewhere, "the RefundID was first used for charge "+elsewhere.ChargeID)
	case made != nil && made.Amount != p.Amount, q.unsettled() && q.Amount != p.Amount:
		return nil, c.answer(payonce.ErrKeyMismatch, q, "the RefundID was first used for another amount")
	case made != nil && made.Status == payonce.StatusSucceeded:
		return nil, nil
	case made != nil && made.Status == payonce.StatusPending && c.canRead(paid) && !c.sent(q) && !c.done[made.ID]:
		return c.readRefund(made.ID), nil
	case made != nil:
		outcome := payonce.ErrPending
		if made.Status == payonce.StatusFailed {
			outcome = payonce.ErrDeclined
		}
		e := c.answer(outcome, q, "")
		e.Refund = &payonce.Refund{
			ID: made.ID, Namespace: c.store.namespace, ChargeID: paid.ID, RefundID: p.RefundID,
			Status: made.Status, Amount: made.Amount, Currency: p.Currency, Key: e.Key,
		}
		return nil, e
	case q != nil && q.Phase == PhaseFailed:
		return nil, c.answer(payonce.ErrDeclined, q, "the refund failed; another try takes a new RefundID")
	case q.unsettled(), c.sent(q):
		return c.resume(r, q)
	}
	if last(r.Reviews, func(v *review) bool { return v.Reason == Disputed && v.open() }) != nil {
		return nil, c.reject(fmt.Errorf("%w: the order is disputed, so a refund could pay the shopper twice; dismiss the review first", ErrState))
	}
	if done, underWay := r.refunded(paid.ID); p.Amount > r.captured(paid)-done-underWay {
		return nil, c.reject(fmt.Errorf("%w: of %s, %s is refunded and %s is under way",
			ErrOverRefund, r.money(r.captured(paid), paid.ID), r.money(done, paid.ID), r.money(underWay, paid.ID)))
	}
	return c.place(r, &request{
		Op: payonce.OpRefund, Key: payonce.RefundKey(c.store.namespace, paid.ID, p.RefundID),
		ChargeID: paid.ID, RefundID: p.RefundID, Amount: p.Amount, Currency: p.Currency,
	}), nil
}

// resume sends a request that is in doubt, once, or else says where it stands.
func (c *call) resume(r *record, q *request) (step, error) {
	switch sent := c.results[q.Key]; {
	case q.Phase == PhaseUnknown && !c.sent(q):
		return c.begin(r, q), nil
	case q.Phase == PhaseUnknown:
		return nil, c.unknown(q)
	case q.Phase == PhaseAccepted && c.canLookUp(q) && !c.sent(q) && !c.done[q.Key]:
		return c.lookUp(*q), nil
	case q.Phase == PhaseAccepted:
		return nil, c.withCharge(c.answer(payonce.ErrPending, q, ""), r, r.charge(q.ChargeID))
	case sent != nil && !sent.Is(payonce.ErrPending) && !sent.Is(payonce.ErrUnknown):
		return nil, sent
	}
	return nil, c.answer(payonce.ErrDeclined, q, "the request did not take effect")
}

// change records a new capture or cancel of a charge, after the one before.
func (c *call) change(r *record, q *request) step {
	if before := r.requestOn(q.Op, q.ChargeID); before != nil {
		if q.Attempt = before.Attempt; before.Phase != PhaseUnsent {
			q.Attempt = cmp.Or(before.Next, before.Key)
		}
	}
	if q.Key = payonce.CancelKey(c.store.namespace, q.ChargeID, q.Attempt); q.Op == payonce.OpCapture {
		q.Key = payonce.CaptureKey(c.store.namespace, q.ChargeID, q.Attempt)
	}
	return c.place(r, q)
}

// Capture takes the money that an Authorized order holds, with the outcomes of
// Pay. The zero params take all of it; an Amount takes less and releases the rest.
// ChargeID and Currency default to the order's, and Attempt is not used.
func (s *Service) Capture(ctx context.Context, orderID string, p payonce.CaptureParams) (*Order, error) {
	c := s.call(payonce.OpCapture, "capture")
	return c.drive(ctx, orderID, nil, func(r *record) (step, error) {
		held := r.current()
		fit := held != nil && (r.State == Authorized || r.State.WasPaid()) && cmp.Or(p.ChargeID, held.ID) == held.ID
		if tried := last(r.Requests, c.sent); tried != nil && !fit {
			return c.resume(r, tried)
		}
		if err := c.actable(r, held, fit, "authorised"); err != nil {
			return nil, err
		}
		whole := cmp.Or(held.Amount, r.Amount)
		amount, q := cmp.Or(p.Amount, whole), r.requestOn(payonce.OpCapture, held.ID)
		switch {
		case amount < 0 || amount > whole || cmp.Or(normalCurrency(p.Currency), held.Currency) != held.Currency:
			return nil, c.reject(fmt.Errorf("fields Amount and Currency must be within the %s that is held", r.money(whole, held.ID)))
		case r.reversed():
			return nil, c.takenBack(r)
		case r.Payment != "" && r.captured(held) == amount:
			return nil, nil
		case r.Payment != "", q.unsettled() && cmp.Or(q.Amount, whole) != amount:
			return nil, c.withCharge(c.answer(payonce.ErrKeyMismatch, q, "the charge has a capture of another amount"), r, held)
		case q.unsettled(), c.sent(q):
			return c.resume(r, q)
		}
		q = &request{Op: payonce.OpCapture, ChargeID: held.ID}
		if amount < whole || !c.traits.Reads { // a gateway that cannot be read must be told
			q.Amount, q.Currency = amount, held.Currency
		}
		return c.change(r, q), nil
	})
}

// Cancel closes an order that is not paid, and releases whatever it holds. From
// the moment that this is on record the order is Canceled: nothing more is
// charged, and a payment that still arrives goes to review. An order that is not
// yet known is recorded as Canceled too, which stops a Pay that is running late.
//
// The error is nil only when no money is held or in doubt. After ErrPending or
// ErrUnknown, Run carries on. A paid order is ErrState: refund it instead.
func (s *Service) Cancel(ctx context.Context, orderID string) (*Order, error) {
	c := s.call(payonce.OpCancel, "cancel")
	return c.drive(ctx, orderID, nil, func(r *record) (step, error) {
		capturing := func(q *request) bool { return q.Op == payonce.OpCapture && q.unsettled() }
		if r.Payment != "" || last(r.Requests, capturing) != nil {
			return nil, c.reject(fmt.Errorf("%w: the order is paid, or is being captured", ErrState))
		}
		r.Claimed, r.Canceled = true, true
		attempt := r.attempt()
		if attempt != nil {
			attempt.Token = ""
		}
		if attempt.unsettled() && c.canLookUp(attempt) && !c.done[attempt.Key] {
			return c.lookUp(*attempt), nil
		}
		return c.planCancel(r, attempt)
	})
}

func (c *call) planCancel(r *record, attempt *request) (step, error) {
	var answer error
	for _, held := range r.Charges {
		switch {
		case held.Status == payonce.StatusSucceeded && r.live(held):
			answer = c.withCharge(c.reject(fmt.Errorf("%w: a charge has taken money; see the order's reviews", ErrState)), r, held)
		case !c.releasable(r, held):
		case !c.serves(held.Gateway):
			answer = c.actable(r, held, true, "")
		default:
			if next := c.release(r, held); next != nil {
				return next, nil
			}
			next, err := c.resume(r, r.requestOn(payonce.OpCancel, held.ID))
			if next != nil {
				return next, nil
			}
			if held.Status == payonce.StatusPending && errors.Is(err, payonce.ErrRejected) {
				err = c.withCharge(c.fail(payonce.ErrPending, errors.New("a charge cannot be cancelled until the bank has answered")), r, held)
			}
			answer = cmp.Or(answer, err)
		}
	}
	switch {
	case answer != nil || !attempt.unsettled():
		return nil, answer
	case attempt.Phase == PhaseAccepted:
		return nil, c.fail(payonce.ErrPending, errors.New("an attempt awaits the shopper, and has no ID to cancel it by"))
	}
	return nil, c.unknown(attempt)
}

// releasable reports whether a charge holds money, or could still be paid.
func (s *Service) releasable(r *record, c *charge) bool {
	return c.Status != payonce.StatusSucceeded && r.live(c) || s.openDecline(r, c)
}

// openDecline reports whether a browser could still pay a failed charge. The
// client cancels each of its own before it sends the next, so of those only the last counts.
func (s *Service) openDecline(r *record, c *charge) bool {
	if !s.traits.OpenDeclines || c.Status != payonce.StatusFailed || !s.serves(c.Gateway) {
		return false
	}
	own := r.requestOn(payonce.OpCharge, c.ID)
	return own == nil || own == r.attempt() || c == r.Charges[len(r.Charges)-1]
}

// release returns the step that cancels a charge, or nil if this call can do no more.
func (c *call) release(r *record, held *charge) step {
	switch q := r.requestOn(payonce.OpCancel, held.ID); {
	case c.sent(q), !c.serves(held.Gateway), q != nil && q.Phase == PhaseAccepted:
		return nil
	case q.unsettled():
		return c.begin(r, q)
	}
	return c.change(r, &request{Op: payonce.OpCancel, ChargeID: held.ID, From: held.Status})
}
