package orders

import (
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
)

// ExpectParams describes an order that is paid on a hosted page.
type ExpectParams struct {
	// OrderID, Amount and Currency are required, and are as in payonce.ChargeParams.
	OrderID  string
	Amount   int64
	Currency string
	// ChargeID is the gateway's ID of the charge, if you know it. Without it, the
	// charge must carry the namespace and the order ID, as the client's own do.
	// It is read at once, so Adyen takes none. Never take it from the shopper's browser.
	ChargeID string
}

// Expect records an order that the shopper pays elsewhere, and applies the
// events that came before it. The reconciler looks for its payment for three
// days, in case the webhook is lost. Calling again is safe, and changes the
// amount while no charge is live.
func (s *Service) Expect(ctx context.Context, p ExpectParams) (*Order, error) {
	c, currency := s.call(payonce.OpCharge, "expect"), normalCurrency(p.Currency)
	if _, known := payonce.MinorUnits(currency); !known || p.Amount <= 0 {
		return nil, c.reject(fmt.Errorf("an Amount above zero and an ISO 4217 Currency are required, not %d %.8q", p.Amount, p.Currency))
	}
	if p.ChargeID != "" {
		if err := c.vouch(ctx, p.OrderID, p.ChargeID); err != nil {
			return nil, err
		}
	}
	return c.drive(ctx, p.OrderID, blank(p.OrderID), func(r *record) (step, error) {
		priced := r.Amount == p.Amount && r.Currency == currency
		switch {
		case r.Canceled:
			return nil, c.reject(fmt.Errorf("%w: the order is cancelled", ErrState))
		case r.Claimed && !priced && (r.current() != nil || r.attempt().unsettled()):
			return nil, c.fail(payonce.ErrKeyMismatch, fmt.Errorf("the order has a charge for %s", payonce.FormatAmount(r.Amount, r.Currency)))
		}
		if r.Payment == "" {
			r.Claimed, r.Amount, r.Currency, r.Expected, r.Watch = true, p.Amount, currency, r.now, watch{}
		}
		if p.ChargeID != "" && r.charge(p.ChargeID) == nil {
			r.learn(fact{Kind: chargeFact, ChargeID: p.ChargeID, Status: payonce.StatusRequiresAction})
		}
		return nil, nil
	})
}

// vouch refuses a charge that the gateway does not show, or shows as another order's.
func (c *call) vouch(ctx context.Context, orderID, chargeID string) error {
	if !c.traits.Reads {
		return c.reject(fmt.Errorf("%w: field ChargeID cannot be checked at %s; mark the payment instead", errors.ErrUnsupported, c.traits.Name))
	}
	charge, err := c.client.Charges.Get(ctx, chargeID)
	if c.foreign(blank(orderID), charge) {
		return c.reject(errors.New("field ChargeID names another order's charge"))
	}
	return err
}
