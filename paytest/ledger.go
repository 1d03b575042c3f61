package paytest

import (
	"cmp"
	"slices"

	"github.com/payonce/payonce"
)

// A Tally is the money that some charges really moved. Amounts are in the
// dialect's own minor units, summed whatever their currency.
type Tally struct {
	// Charges counts every charge, failed ones too.
	Charges int `json:"charges"`
	// Debits counts the charges that took money. A refund does not undo one.
	Debits int `json:"debits"`
	// Holds counts the charges that are authorised now. They are not debits.
	Holds int `json:"holds"`
	// Captures counts the debits that began as holds.
	Captures int `json:"captures"`
	// Refunds counts the refunds that have succeeded.
	Refunds int `json:"refunds"`
	// Debited, Held and Refunded are the amounts of the Debits, Holds and Refunds.
	Debited  int64 `json:"debited"`
	Held     int64 `json:"held"`
	Refunded int64 `json:"refunded"`
}

func (t *Tally) add(c *charge) {
	t.Charges++
	switch c.status {
	case payonce.StatusAuthorized:
		t.Holds++
		t.Held += c.amount
	case payonce.StatusSucceeded:
		t.Debits++
		t.Debited += c.captured
		if c.manual {
			t.Captures++
		}
	}
	for _, r := range c.refunds {
		if r.status == payonce.StatusSucceeded {
			t.Refunds++
			t.Refunded += r.amount
		}
	}
}

// An Entry is one order's line in the ledger. Charges with no order share the
// empty OrderID.
type Entry struct {
	Namespace string `json:"namespace"`
	OrderID   string `json:"order_id"`
	Tally
}

// Traffic counts the API requests that a Server has received.
type Traffic struct {
	// Requests counts all of them, Writes those other than GET, and Faults
	// those that met a fault.
	Requests int `json:"requests"`
	Writes   int `json:"writes"`
	Faults   int `json:"faults"`
}

// Debits returns how many times the order's money was taken, in any namespace.
func (s *Server) Debits(orderID string) int { return s.Tally(orderID).Debits }

// Tally sums the order's charges in all namespaces.
func (s *Server) Tally(orderID string) (t Tally) {
	s.eachCharge(orderID, t.add)
	return t
}

// TallyIn sums the order's charges in one namespace.
func (s *Server) TallyIn(namespace, orderID string) (t Tally) {
	s.eachCharge(orderID, func(c *charge) {
		if c.namespace == namespace {
			t.add(c)
		}
	})
	return t
}

// Charges returns the order's charges in all namespaces, oldest first.
func (s *Server) Charges(orderID string) (charges []payonce.Charge) {
	s.eachCharge(orderID, func(c *charge) {
		charges = append(charges, payonce.Charge{
			ID: c.id, Namespace: c.namespace, OrderID: c.orderID, Status: c.status,
			Amount: c.amount, AmountCaptured: c.captured, AmountRefunded: c.refunded(payonce.StatusSucceeded),
			Currency: c.currency, Created: c.created, Key: c.key, DeclineCode: c.declineCode,
		})
	})
	return charges
}

// Refunds returns the refunds of the order's charges, each charge's oldest first.
func (s *Server) Refunds(orderID string) (refunds []payonce.Refund) {
	s.eachCharge(orderID, func(c *charge) {
		for _, r := range c.refunds {
			refunds = append(refunds, payonce.Refund{
				ID: r.id, Namespace: c.namespace, ChargeID: c.id, RefundID: r.refundID,
				Status: r.status, Amount: r.amount, Currency: c.currency, Key: r.key,
			})
		}
	})
	return refunds
}

func (s *Server) eachCharge(orderID string, f func(*charge)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.book.byOrder[orderID] {
		f(c)
	}
}

// Ledger returns an entry for every order, sorted by namespace and order ID.
func (s *Server) Ledger() []Entry {
	entries := []Entry{}
	s.mu.Lock()
	for orderID, charges := range s.book.byOrder {
		first := len(entries)
		for _, c := range charges {
			i := slices.IndexFunc(entries[first:], func(e Entry) bool { return e.Namespace == c.namespace })
			if i < 0 {
				i = len(entries) - first
				entries = append(entries, Entry{Namespace: c.namespace, OrderID: orderID})
			}
			entries[first+i].add(c)
		}
	}
	s.mu.Unlock()
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.OrderID, b.OrderID))
	})
	return entries
}

// Totals sums every charge.
func (s *Server) Totals() (t Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.book.charges {
		t.add(c)
	}
	return t
}

// Traffic counts the requests so far, less those to the control API.
func (s *Server) Traffic() Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.traffic
}

// Requests is short for Traffic().Requests.
func (s *Server) Requests() int { return s.Traffic().Requests }
