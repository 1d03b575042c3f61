package paytest

import (
	"cmp"
	"errors"

	"github.com/payonce/payonce"
)

// Test cards: payment method tokens that work in every dialect. Any other
// token behaves like CardOK.
const (
	// CardOK is approved at once.
	CardOK = "pm_card_visa"
	// CardDeclined is declined for lack of funds.
	CardDeclined = "pm_card_chargeDeclined"
	// Card3DS awaits the shopper until Settle or Fail. Off session, and on
	// Square, it is declined for want of authentication.
	Card3DS = "pm_card_threeDSecure2Required"
	// CardSlow is approved after Config.SlowCard, and holds its key meanwhile.
	CardSlow = "pm_card_slow"
	// CardPending stays pending until Settle or Fail.
	CardPending = "pm_card_pending"
	// CardPendingRefund is approved, but its refunds stay pending until Settle or Fail.
	CardPendingRefund = "pm_card_pendingRefund"
)

const (
	insufficientFunds      = "insufficient_funds"
	authenticationRequired = "authentication_required"
)

// Why the bank refuses a step.
var (
	errState    = errors.New("the charge's status does not allow this")
	errAmount   = errors.New("the amount is more than the charge has left")
	errCurrency = errors.New("the currency is not the charge's")
)

// A change is something that happened to a charge, for webhooks to report.
type change struct {
	what     changeKind
	charge   *charge
	refund   *refund
	dispute  string // the ID of a new dispute
	rejected *modification
	cause    *request // nil unless an API call made the change
}

type changeKind int

const (
	chargeCreated changeKind = iota
	chargeSettled
	chargeCaptured
	chargeCanceled
	chargeExpired
	captureUndone
	stepRejected
	refundCreated
	refundSettled
	refundUndone
	disputeOpened
)

// The methods below move the money. The server is locked while they run.

func (s *Server) open(e *entity, prefix string, req *request) {
	e.id = s.newID(prefix)
	e.serial, e.created = s.serial, s.now()
	if req != nil {
		e.key = req.key
	}
}

// record notes the time of a change and raises its webhooks.
func (s *Server) record(ch change) {
	ch.charge.updated = s.now()
	if ch.refund != nil {
		ch.refund.updated = ch.charge.updated
	}
	s.raise(ch)
}

// createCharge puts a new charge to its card's bank.
func (s *Server) createCharge(req *request, c *charge) {
	if c.card == CardSlow {
		s.mu.Unlock() // nothing has changed yet
		s.sleep(s.cfg.SlowCard)
		s.mu.Lock()
	}
	prefix, _, _ := s.dialect.prefixes()
	s.open(&c.entity, prefix, req)
	s.book.add(c)
	c.present()
	s.record(change{what: chargeCreated, charge: c, cause: req})
}

// present sets the status that the charge's card earns.
func (c *charge) present() {
	c.declineCode = ""
	switch {
	case c.card == CardDeclined:
		c.decline(insufficientFunds)
	case c.card == Card3DS && c.offSession:
		c.decline(authenticationRequired)
	case c.card == Card3DS:
		c.status = payonce.StatusRequiresAction
	case c.card == CardPending:
		c.status = payonce.StatusPending
	default:
		c.approve()
	}
}

func (c *charge) decline(code string) { c.status, c.declineCode = payonce.StatusFailed, code }

func (c *charge) approve() {
	c.status, c.declineCode, c.approved = payonce.StatusAuthorized, "", true
	if !c.manual {
		c.status, c.captured = payonce.StatusSucceeded, c.amount
	}
}

// undecided reports whether the charge awaits the shopper or the bank.
func (c *charge) undecided() bool {
	return c.status == payonce.StatusPending || c.status == payonce.StatusRequiresAction
}

// reopens reports whether the charge was declined, yet can still be paid.
func (s *Server) reopens(c *charge) bool {
	return c.status == payonce.StatusFailed && s.cfg.Dialect == Stripe
}

// allows checks a capture or refund, whose amount and currency may be zero.
func (c *charge) allows(status payonce.Status, left, amount int64, currency string) error {
	switch {
	case c.status != status:
		return errState
	case currency != "" && currency != c.currency:
		return errCurrency
	case amount > left || left == 0:
		return errAmount
	}
	return nil
}

// capture takes the amount, or all if it is zero, and releases the rest.
func (s *Server) capture(req *request, c *charge, amount int64, currency string) error {
	if err := c.allows(payonce.StatusAuthorized, c.amount, amount, currency); err != nil {
		return err
	}
	c.status, c.captured = payonce.StatusSucceeded, cmp.Or(amount, c.amount)
	s.record(change{what: chargeCaptured, charge: c, cause: req})
	return nil
}

func (s *Server) cancel(req *request, c *charge, what changeKind) error {
	if c.status != payonce.StatusAuthorized && c.status != payonce.StatusRequiresAction && !s.reopens(c) {
		return errState
	}
	c.status, c.declineCode = payonce.StatusCanceled, ""
	s.record(change{what: what, charge: c, cause: req})
	return nil
}

// createRefund returns r's amount, or all that is left if that is zero. A
// refund that comes in as pending stays so.
func (s *Server) createRefund(req *request, r *refund, currency string) error {
	c := r.charge
	if err := c.allows(payonce.StatusSucceeded, c.refundable(), r.amount, currency); err != nil {
		return err
	}
	_, prefix, _ := s.dialect.prefixes()
	s.open(&r.entity, prefix, req)
	r.amount, r.status = cmp.Or(r.amount, c.refundable()), cmp.Or(r.status, payonce.StatusSucceeded)
	if c.card == CardPendingRefund {
		r.status = payonce.StatusPending
	}
	c.refunds = append(c.refunds, r)
	s.book.refunds[r.id] = r
	s.book.allRefunds = append(s.book.allRefunds, r)
	s.record(change{what: refundCreated, charge: c, refund: r, cause: req})
	return nil
}

func (s *Server) settleRefund(r *refund, status payonce.Status) {
	what := refundSettled
	if r.status == payonce.StatusSucceeded {
		what = refundUndone
	}
	r.status = status
	s.record(change{what: what, charge: r.charge, refund: r})
}
