package orders

import (
	"context"
	"slices"

	"github.com/payonce/payonce"
)

// readCharge returns the step that reads a charge afresh. A failed read teaches nothing.
func (c *call) readCharge(id string) step {
	return func(ctx context.Context, r *record) (*record, error) {
		c.done[id] = true
		charge, err := c.client.Charges.Get(ctx, id)
		if err != nil {
			c.missed(ctx, r, err)
			return r, nil
		}
		f := factOfCharge(charge)
		if c.foreign(r, charge) { // marked as another order's since Expect was given it
			f = fact{Kind: chargeFact, ChargeID: id, Status: payonce.StatusCanceled}
		} else {
			c.seen = charge
		}
		return c.note(ctx, r, func(r *record, fresh bool) { c.learnCharge(r, f, fresh) })
	}
}

func (c *call) readRefund(id string) step {
	return func(ctx context.Context, r *record) (*record, error) {
		c.done[id] = true
		refund, err := c.client.Refunds.Get(ctx, id)
		if err != nil {
			c.missed(ctx, r, err)
			return r, nil
		}
		return c.note(ctx, r, func(r *record, _ bool) { r.learn(factOfRefund(refund)) })
	}
}

// lookUp returns the step that asks the gateway what became of a request,
// without sending it. If that shows nothing long after the last send, it did not run.
func (c *call) lookUp(q request) step {
	return func(ctx context.Context, r *record) (*record, error) {
		c.done[q.Key] = true
		began := clock()
		facts, err := c.find(ctx, r.id, &q)
		if err != nil {
			c.missed(ctx, r, err)
			return r, nil
		}
		return c.note(ctx, r, func(r *record, _ bool) {
			for _, f := range facts {
				r.learn(f)
			}
			r.closeRequests()
			if q := r.request(q.Key); q != nil && q.Phase == PhaseUnknown && began >= q.Sent.add(quiet) {
				q.Doubt = true
				q.enter(PhaseUnsent)
			}
		})
	}
}

func (c *call) find(ctx context.Context, orderID string, q *request) (facts []fact, err error) {
	var charges []*payonce.Charge
	switch q.Op {
	case payonce.OpCharge:
		charges, err = c.client.Charges.FindSince(ctx, orderID, q.Since.time())
	case payonce.OpRefund:
		var refunds []*payonce.Refund
		refunds, err = c.client.Refunds.Find(ctx, q.ChargeID)
		for _, refund := range slices.Backward(refunds) {
			f := factOfRefund(refund)
			if f.ChargeID = q.ChargeID; refund.Namespace != "" && refund.Namespace != c.store.namespace {
				f.RefundID = ""
			}
			facts = append(facts, f)
		}
	default:
		charges = make([]*payonce.Charge, 1)
		charges[0], err = c.client.Charges.Get(ctx, q.ChargeID)
	}
	if err != nil {
		return nil, err
	}
	for _, charge := range slices.Backward(charges) {
		facts = append(facts, factOfCharge(charge))
	}
	return facts, nil
}

// canLookUp and canRead report whether this service's gateway can be asked.
func (s *Service) canLookUp(q *request) bool {
	if q.Op == payonce.OpCharge || q.Op == payonce.OpRefund {
		return s.traits.LookUp && s.serves(q.Gateway)
	}
	return s.traits.Reads && s.serves(q.Gateway)
}

func (s *Service) canRead(c *charge) bool { return c != nil && s.traits.Reads && s.serves(c.Gateway) }

// serves is false for what was made before the merchant changed gateway. Its key
// means nothing to the new one, so a resend would move the money again.
func (s *Service) serves(gateway string) bool { return gateway == "" || gateway == s.traits.Name }

func (c *call) missed(ctx context.Context, r *record, err error) {
	if c.miss = err.Error(); ctx.Err() == nil {
		c.cfg.Logger.InfoContext(ctx, "orders: the gateway could not be read", "order", r.id, "error", err)
	}
}
