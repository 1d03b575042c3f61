package paytest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/payonce/payonce"
)

// This file holds what shoppers, banks and staff do behind the merchant's back.

// Settle lets something succeed: a pending or 3-D Secure charge, a pending
// refund, or a declined Stripe intent, which a browser can confirm again.
func (s *Server) Settle(id string) error {
	return s.act("settle", id, func(c *charge, r *refund) bool {
		switch {
		case r != nil && r.status == payonce.StatusPending:
			s.settleRefund(r, payonce.StatusSucceeded)
		case c != nil && (c.undecided() || s.reopens(c)):
			c.approve()
			s.record(change{what: chargeSettled, charge: c})
		default:
			return false
		}
		return true
	})
}

// Fail lets something fail: a pending or 3-D Secure charge, a refund (even one
// that had succeeded), or an Adyen capture, which leaves the charge authorised.
func (s *Server) Fail(id string) error {
	return s.act("fail", id, func(c *charge, r *refund) bool {
		switch {
		case r != nil && r.status != payonce.StatusFailed:
			s.settleRefund(r, payonce.StatusFailed)
		case c != nil && c.undecided():
			c.decline("generic_decline")
			s.record(change{what: chargeSettled, charge: c})
		case c != nil && s.cfg.Dialect == Adyen && c.manual && c.captured > 0 && len(c.refunds) == 0:
			s.record(change{what: captureUndone, charge: c})
			c.status, c.captured = payonce.StatusAuthorized, 0
		default:
			return false
		}
		return true
	})
}

// Expire cancels a hold or an unfinished 3-D Secure charge, as time would.
func (s *Server) Expire(chargeID string) error {
	return s.act("expire", chargeID, func(c *charge, _ *refund) bool {
		return c != nil && s.cancel(nil, c, chargeExpired) == nil
	})
}

// Dispute opens a dispute over all of a paid charge, and returns its ID.
func (s *Server) Dispute(chargeID string) (id string, err error) {
	err = s.act("dispute", chargeID, func(c *charge, _ *refund) bool {
		if c == nil || c.status != payonce.StatusSucceeded {
			return false
		}
		_, _, prefix := s.dialect.prefixes()
		id = s.newID(prefix)
		s.record(change{what: disputeOpened, charge: c, dispute: id})
		return true
	})
	return id, err
}

// RefundFromDashboard refunds the amount with no RefundID, as staff would, and
// returns the refund's ID. An amount of zero refunds all that is left.
func (s *Server) RefundFromDashboard(chargeID string, amount int64) (string, error) {
	r := &refund{entity: entity{amount: amount}}
	err := s.act(fmt.Sprint("refund ", amount, " of"), chargeID, func(c *charge, _ *refund) bool {
		r.charge = c
		return c != nil && amount >= 0 && s.createRefund(nil, r, "") == nil
	})
	return r.id, err
}

// act runs do on the charge or refund with the ID; the other is nil. It turns
// false into an error.
func (s *Server) act(verb, id string, do func(*charge, *refund) bool) (err error) {
	s.transact(func() {
		c, r := s.book.charges[id], s.book.refunds[id]
		switch {
		case c == nil && r == nil:
			err = fmt.Errorf("paytest: no charge or refund has the ID %q", id)
		case do(c, r):
		case c != nil:
			err = fmt.Errorf("paytest: cannot %s charge %s: its status is %s, with %d to refund", verb, id, c.status, c.refundable())
		default:
			err = fmt.Errorf("paytest: cannot %s refund %s: its status is %s", verb, id, r.status)
		}
	})
	return err
}

// A Payment is what a shopper pays on a hosted page.
type Payment struct {
	Namespace string `json:"namespace"`
	OrderID   string `json:"order_id"`
	// Amount is in the dialect's own minor units of Currency.
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	// Card is a test card. The default is CardOK.
	Card string `json:"card"`
}

// PayHosted charges for an order with no API call and no key, as a hosted page
// would, and returns the charge's ID. The charge is marked with the namespace
// and the order as payonce's client would mark it.
func (s *Server) PayHosted(p Payment) (string, error) {
	if p.Namespace == "" || p.Amount <= 0 || !isCurrency(p.Currency) {
		return "", errors.New("paytest: a Payment needs a Namespace, a positive Amount and a three-letter Currency")
	}
	c := &charge{
		entity:    entity{amount: p.Amount},
		namespace: p.Namespace, orderID: p.OrderID,
		currency: strings.ToUpper(p.Currency), card: cmp.Or(p.Card, CardOK),
	}
	if err := s.dialect.mark(c); err != nil {
		return "", fmt.Errorf("paytest: %w", err)
	}
	s.transact(func() { s.createCharge(nil, c) })
	return c.id, nil
}

// isMoney is for APIs that want the currency in upper case.
func isMoney(amount int64, currency string) bool {
	return amount > 0 && isCurrency(currency) && currency == strings.ToUpper(currency)
}

func isCurrency(code string) bool {
	return len(code) == 3 && strings.Trim(strings.ToUpper(code), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}
