package orders

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/payonce/payonce"
)

// A fact is one thing that the gateway said, in a reply, a read or an event. It
// holds no secret. It is a stored format: the lines of payonce_charges.parked.
type fact struct {
	Kind     factKind `json:"kind"`
	ChargeID string   `json:"charge_id"`
	// ID is the gateway's ID of a refund or a dispute.
	ID       string `json:"id,omitempty"`
	RefundID string `json:"refund_id,omitempty"`
	// Key is that of the request that made the charge, or that failed.
	Key         string         `json:"key,omitempty"`
	Op          payonce.Op     `json:"op,omitempty"`
	Status      payonce.Status `json:"status,omitempty"`
	Amount      int64          `json:"amount,omitempty"`
	Captured    int64          `json:"captured,omitempty"`
	Currency    string         `json:"currency,omitempty"`
	Next        string         `json:"next,omitempty"`
	DeclineCode string         `json:"decline_code,omitempty"`
	Undone      bool           `json:"undone,omitempty"`
	// Event is the ID of the event that was parked.
	Event string `json:"event,omitempty"`

	// named says that the gateway itself gave the order's ID.
	named bool
}

type factKind string

const (
	chargeFact  factKind = "charge"
	refundFact  factKind = "refund"
	disputeFact factKind = "dispute"
	failureFact factKind = "failure"
)

func factOfCharge(c *payonce.Charge) fact {
	return fact{
		Kind: chargeFact, ChargeID: c.ID, Key: c.Key, Status: c.Status, Amount: c.Amount, Captured: c.AmountCaptured,
		Currency: c.Currency, Next: c.NextAttempt, DeclineCode: c.DeclineCode, named: c.Namespace != "" && c.OrderID != "",
	}
}

func factOfRefund(f *payonce.Refund) fact {
	return fact{
		Kind: refundFact, ChargeID: f.ChargeID, ID: f.ID, RefundID: f.RefundID,
		Status: f.Status, Amount: f.Amount, Currency: f.Currency,
	}
}

// chargeRank and refundRank order the statuses so that the higher one can
// follow the lower. Keeping the highest gives one result for any order of arrival.
func chargeRank(s payonce.Status) int {
	return slices.Index([]payonce.Status{
		payonce.StatusRequiresAction, payonce.StatusPending, payonce.StatusFailed,
		payonce.StatusAuthorized, payonce.StatusCanceled, payonce.StatusSucceeded,
	}, s)
}

func refundRank(s payonce.Status) int {
	return slices.Index([]payonce.Status{payonce.StatusPending, payonce.StatusSucceeded, payonce.StatusFailed}, s)
}

// learn adds a fact to the record. Learning it again changes nothing.
func (r *record) learn(f fact) {
	switch f.Kind {
	case chargeFact:
		r.learnCharge(f)
	case refundFact:
		r.learnRefund(f)
	case disputeFact:
		r.flag(Disputed, f.ID, string(f.Status),
			fmt.Sprintf("charge %s is disputed for %s: %s", f.ChargeID, payonce.FormatAmount(f.Amount, f.Currency), f.Status))
	case failureFact:
		r.learnFailure(f)
	}
}

func (r *record) learnCharge(f fact) {
	if chargeRank(f.Status) < 0 {
		return
	}
	c := r.charge(f.ChargeID)
	if c == nil {
		c = r.correctByHand(f)
	}
	if c == nil {
		c = &charge{ID: f.ChargeID, Gateway: r.gateway, Created: r.now}
		r.Charges, r.unlinked = append(r.Charges, c), append(r.unlinked, link{c.ID, f.named})
	}
	c.ByHand = false
	pair := func(a, b payonce.Status) bool {
		return c.Status == a && f.Status == b || c.Status == b && f.Status == a
	}
	if pair(payonce.StatusSucceeded, payonce.StatusCanceled) {
		c.Reversed = true
	}
	if f.Status == payonce.StatusFailed && secured(c.Status) || c.Status == payonce.StatusFailed && f.Status == payonce.StatusPending {
		c.Recheck, c.Watch = true, watch{}
	}
	if chargeRank(f.Status) >= chargeRank(c.Status) {
		c.set(f.Status)
		c.Amount, c.Currency = cmp.Or(f.Amount, c.Amount), cmp.Or(f.Currency, c.Currency)
	}
	c.Amount, c.Currency = cmp.Or(c.Amount, f.Amount), cmp.Or(c.Currency, f.Currency)
	if f.Status == payonce.StatusSucceeded {
		c.Captured = max(c.Captured, f.Captured)
	}
	if f.Status.Dead() {
		c.Next, c.DeclineCode = cmp.Or(c.Next, f.Next), cmp.Or(c.DeclineCode, f.DeclineCode)
	}
	r.attribute(c, f.Key)
}

// correctByHand gives the gateway's own ID to the charge that an operator
// recorded for the same key, and returns that charge, if there is one.
func (r *record) correctByHand(f fact) *charge {
	q := r.request(f.Key)
	if q == nil || q.Op != payonce.OpCharge || !secured(f.Status) {
		return nil
	}
	c := r.charge(q.ChargeID)
	if c == nil || !c.ByHand {
		return nil
	}
	if r.Payment == c.ID {
		r.Payment = f.ChargeID
	}
	c.ID, q.ChargeID, r.unlinked = f.ChargeID, f.ChargeID, append(r.unlinked, link{f.ChargeID, f.named})
	return c
}

func (c *charge) set(status payonce.Status) {
	if c.Status != status {
		c.Status, c.Watch = status, watch{}
	}
}

func secured(s payonce.Status) bool {
	return s == payonce.StatusSucceeded || s == payonce.StatusAuthorized
}

// attribute answers the attempt that made a charge. Without a key, only a live
// charge is taken for that of an attempt which the gateway accepted with no ID.
func (r *record) attribute(c *charge, key string) {
	q := r.request(key)
	if a := r.attempt(); key == "" && a != nil && a.Phase == PhaseAccepted && !c.Status.Dead() {
		q = a
	}
	if q != nil && q.Op == payonce.OpCharge && q.ChargeID == "" && r.requestOn(payonce.OpCharge, c.ID) == nil {
		q.ChargeID = c.ID
		q.enter(PhaseAnswered)
	}
}

// learnFresh is learn for a charge that was read after the record's last write,
// and so can move it down the ranks as well.
func (r *record) learnFresh(f fact, openDeclines bool) {
	if c := r.charge(f.ChargeID); c != nil {
		failed := chargeRank(payonce.StatusFailed)
		switch {
		case f.Status == payonce.StatusFailed && secured(c.Status) && !openDeclines:
			f.Status = payonce.StatusCanceled
		case chargeRank(f.Status) < failed && (chargeRank(c.Status) < failed || c.Status == payonce.StatusFailed && openDeclines):
			c.set(f.Status)
		}
		defer func() { c.Recheck = false }()
	}
	r.learn(f)
}

func (r *record) learnRefund(f fact) {
	if refundRank(f.Status) < 0 {
		return
	}
	x := r.refund(f.ID)
	if typed := r.ownRefund(f.ChargeID, f.RefundID); x == nil && typed != nil && typed.ByHand {
		x, typed.ID = typed, f.ID // the gateway's own ID for what an operator recorded
	}
	if x == nil {
		x = &refund{ID: f.ID, ChargeID: f.ChargeID, Created: r.now}
		r.Refunds = append(r.Refunds, x)
	}
	x.RefundID, x.Amount, x.ByHand = cmp.Or(x.RefundID, f.RefundID), cmp.Or(f.Amount, x.Amount), false
	q := r.refundRequest(x.ChargeID, x.RefundID)
	if refundRank(f.Status) > refundRank(x.Status) {
		x.Status, x.Watch = f.Status, watch{}
	}
	if q != nil {
		x.Amount = cmp.Or(x.Amount, q.Amount)
		q.enter(PhaseAnswered)
	}
}

func (r *record) learnFailure(f fact) {
	c, q := r.charge(f.ChargeID), r.request(f.Key)
	if f.Key == "" {
		q = r.requestOn(f.Op, f.ChargeID)
	}
	switch {
	case f.Undone && f.Op == payonce.OpCapture && c != nil:
		c.Reversed = true
		if q.unsettled() {
			q.Told = true // the charge's own review says it
		}
	case f.Undone || q == nil:
		r.flag(RequestFailed, cmp.Or(f.Key, f.ChargeID), "", fmt.Sprintf("the %s of charge %s failed", f.Op, f.ChargeID))
	}
	if q.unsettled() {
		q.fail("")
	}
}

// enter moves a request out of PhaseUnknown, and wipes its payment token.
func (q *request) enter(phase Phase) {
	if q.Phase != phase {
		q.Phase, q.Token, q.Until, q.Senders, q.Watch = phase, "", 0, nil, watch{}
	}
}

// fail records that the request's key is spent, and no money moved.
func (q *request) fail(next string) {
	q.Next = cmp.Or(q.Next, next, q.Key)
	if q.Phase != PhaseAnswered {
		q.enter(PhaseFailed)
	}
}

// flag opens a review, unless one is open for the subject or was closed in the same status.
func (r *record) flag(reason Reason, subject, status, detail string) {
	v := last(r.Reviews, func(v *review) bool {
		return v.Reason == reason && v.Subject == subject && (v.open() || v.Status == status && v.Decision != "")
	})
	switch {
	case v == nil:
		v = &review{Reason: reason, Subject: subject, Status: status, Detail: detail, Opened: r.now}
		r.Reviews, r.opened = append(r.Reviews, v), append(r.opened, v)
	case v.open():
		v.Status, v.Detail = status, detail
	}
}

// money writes an amount of a charge for people to read.
func (r *record) money(amount int64, chargeID string) string {
	currency := r.Currency
	if c := r.charge(chargeID); c != nil {
		currency = cmp.Or(c.Currency, currency)
	}
	return payonce.FormatAmount(amount, currency)
}

// captured returns how much a charge has taken.
func (r *record) captured(c *charge) int64 {
	if c.Status != payonce.StatusSucceeded {
		return 0
	}
	if q := r.requestOn(payonce.OpCapture, c.ID); q != nil && (q.unsettled() || q.Phase == PhaseAnswered) {
		return cmp.Or(c.Captured, q.Amount, c.Amount)
	}
	return cmp.Or(c.Captured, c.Amount)
}

// refunded returns how much of a charge has gone back, and how much more may be on its way.
func (r *record) refunded(chargeID string) (done, underWay int64) {
	for _, f := range r.Refunds {
		switch {
		case f.ChargeID != chargeID:
		case f.Status == payonce.StatusSucceeded:
			done += f.Amount
		case f.Status == payonce.StatusPending:
			underWay += f.Amount
		}
	}
	for _, q := range r.Requests {
		if q.Op == payonce.OpRefund && q.ChargeID == chargeID && q.unsettled() {
			underWay += q.Amount
		}
	}
	return done, underWay
}

// fits reports whether a charge is for the order's amount and currency. It may
// have captured less only if the service asked for that.
func (r *record) fits(c *charge) bool {
	amount, captured := cmp.Or(c.Amount, c.Captured), r.captured(c)
	asked := func(q *request) bool { return q.Op == payonce.OpCapture && q.ChargeID == c.ID && q.Amount == captured }
	return c.Accepted || amount == r.Amount && c.Currency == r.Currency &&
		(captured == 0 || captured == amount || last(r.Requests, asked) != nil)
}

// live reports whether a charge has, or may get, money that counts for the order.
func (r *record) live(c *charge) bool {
	refunded, underWay := r.refunded(c.ID)
	switch {
	case c.Aside == c.Status, c.Status == payonce.StatusCanceled:
		return false
	case c.Status == payonce.StatusFailed:
		return refunded+underWay > 0 // a refund shows a success that has yet to be heard of
	}
	return c.Status != payonce.StatusSucceeded || refunded == 0 || refunded < r.captured(c)
}

// reversed reports whether the gateway has taken the order's payment back, and
// no operator has said that the money is there after all.
func (r *record) reversed() bool {
	c := r.charge(r.Payment)
	return c != nil && c.Reversed && !c.Accepted
}

// current returns the payment, or else the live charge that secures the most.
func (r *record) current() *charge {
	if r.Payment != "" {
		return r.charge(r.Payment)
	}
	var best *charge
	for _, c := range r.Charges {
		if r.live(c) && (best == nil || chargeRank(c.Status) > chargeRank(best.Status)) {
			best = c
		}
	}
	return best
}

// dead reports whether a request to charge is proven to have taken nothing that counts.
func (r *record) dead(q *request) bool {
	return q.Phase == PhaseFailed || q.Phase == PhaseAnswered && !r.live(r.charge(q.ChargeID))
}
