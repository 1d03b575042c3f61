package orders

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

const (
	// maxAttempts bounds the cards that one order may try.
	maxAttempts = 100
	// echo is how long the same card gets the same decline, and no new attempt.
	echo = time.Minute
)

// Pay charges an order at most once. The error is nil only when the record shows
// the order as paid (even if since refunded), or authorised if that was asked;
// any other is a *payonce.Error with the client's outcomes.
// The order comes with the error too, unless the database failed or
// nothing was recorded.
//
// Call it again, from any process, with the same card or another. It returns the
// payment of an order that is paid, settles an attempt that is in doubt before it
// starts another, and returns a waiting charge's Action again. After ErrUnknown
// or ErrPending, Run settles whatever was sent; after any other error, this
// call's card is never charged later.
//
// OrderID is required, and Pay keeps OrderedAt and Attempt by itself. The same
// card within a minute of its decline gets that decline again, as a double click
// should, unless Attempt is the decline's NextAttempt.
func (s *Service) Pay(ctx context.Context, p payonce.ChargeParams) (*Order, error) {
	c := &payment{call: s.call(payonce.OpCharge, "pay"), p: p}
	switch {
	case p.OrderID == "":
		return nil, c.reject(errors.New("field OrderID is required"))
	case p.IdempotencyKey != "":
		return nil, c.reject(errors.New("field IdempotencyKey must be empty: Pay derives its keys"))
	}
	p.Attempt = ""
	if err := s.cfg.Client.Charges.Validate(p); err != nil {
		return nil, err
	}
	c.p.Currency, c.card = normalCurrency(p.Currency), cardDigest(p.OrderID, p.PaymentMethod)
	return c.drive(ctx, p.OrderID, blank(p.OrderID), c.plan)
}

// cardDigest is a stored format.
func cardDigest(orderID, token string) string {
	sum := sha256.Sum256([]byte(orderID + "\x00" + token))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func normalCurrency(currency string) string { return strings.ToUpper(strings.TrimSpace(currency)) }

// A payment is one call of Pay.
type payment struct {
	*call
	p    payonce.ChargeParams
	card string
}

// same reports whether q asks for what this call asks for.
func (c *payment) same(q *request) bool {
	return q != nil && q.Card == c.card && q.Amount == c.p.Amount && q.Currency == c.p.Currency
}

func (c *payment) plan(r *record) (step, error) {
	if !r.Claimed {
		r.Claimed, r.Amount, r.Currency, r.Watch = true, c.p.Amount, c.p.Currency, watch{}
		r.choosePayment()
	}
	current, q := r.current(), r.attempt()
	own := last(r.Requests, func(q *request) bool { return c.same(q) && c.sent(q) })
	priced := r.Amount == c.p.Amount && r.Currency == c.p.Currency
	switch {
	case r.reversed():
		return nil, c.takenBack(r)
	case r.Payment != "" && priced:
		return nil, nil
	case r.Canceled && own.unsettled():
		return nil, c.unknown(own)
	case r.Canceled:
		return nil, c.withCharge(c.reject(fmt.Errorf("%w: the order is cancelled", ErrState)), r, current)
	case !priced && (r.Expected != 0 || current != nil && current.Status != payonce.StatusRequiresAction):
		return nil, c.withCharge(c.fail(payonce.ErrKeyMismatch, fmt.Errorf("the order is for %s", payonce.FormatAmount(r.Amount, r.Currency))), r, current)
	case current != nil && secured(current.Status):
		return nil, c.secured(r, current)
	case own != nil && r.dead(own):
		return nil, c.declined(r, own)
	case current != nil:
		return c.await(r, current)
	case own != nil && own.Phase == PhaseUnsent && c.results[own.Key] != nil:
		return nil, c.results[own.Key]
	case q == nil:
		return c.start(r, "")
	case q.Phase == PhaseUnknown:
		return c.settle(r, q)
	case q.Phase == PhaseAccepted:
		return c.awaitNameless(r, q)
	case q.Phase == PhaseUnsent && c.same(q) && c.sent(q):
		return nil, c.answer(payonce.ErrUnavailable, q, "the request did not run")
	case q.Phase == PhaseUnsent:
		return c.start(r, q.Attempt)
	case c.same(q) && r.now < q.Sent.add(echo) && c.p.Attempt != c.next(r, q):
		return nil, c.declined(r, q)
	}
	return c.start(r, c.next(r, q))
}

// next returns the Attempt that follows a dead one.
func (c *payment) next(r *record, q *request) string {
	made := r.charge(q.ChargeID)
	switch {
	case !c.serves(q.Gateway):
		return q.Key
	case made == nil || !made.Status.Dead():
		return cmp.Or(q.Next, q.Key)
	case c.traits.LookUp:
		return cmp.Or(q.Next, made.Next, made.ID)
	}
	return cmp.Or(q.Next, made.Next, q.Key)
}

// start records a new attempt with the caller's card.
func (c *payment) start(r *record, attempt string) (step, error) {
	if len(r.Requests) >= maxAttempts {
		return nil, c.reject(fmt.Errorf("%w: the order has had %d attempts", ErrState, maxAttempts))
	}
	// A payment on a hosted page has no key, and its webhook may be late or lost.
	if hosted := r.hostedPayment(); r.Expected != 0 && c.traits.LookUp {
		if !c.done[hosted.Key] {
			return c.lookUp(hosted), nil
		}
		if c.miss != "" {
			return nil, c.fail(payonce.ErrUnavailable, errors.New("nothing was sent, because the look-up for a payment made elsewhere failed: "+c.miss))
		}
	}
	// The client cancels its own declines, but knows nothing of a hosted page's.
	for _, x := range r.Charges {
		if r.requestOn(payonce.OpCharge, x.ID) == nil && c.openDecline(r, x) {
			return c.giveWay(r, x)
		}
	}
	key := payonce.ChargeKey(c.store.namespace, r.id, attempt)
	for old := r.request(key); old != nil && old.Phase != PhaseUnsent; old = r.request(key) {
		attempt, key = key, payonce.ChargeKey(c.store.namespace, r.id, key)
	}
	p := &c.p
	q := &request{
		Op: payonce.OpCharge, Key: key, Attempt: attempt, Amount: p.Amount, Currency: p.Currency,
		Token: p.PaymentMethod, Card: c.card, Customer: p.Customer, Description: p.Description, Metadata: maps.Clone(p.Metadata),
		AuthorizeOnly: p.AuthorizeOnly, OffSession: p.OffSession, ReturnURL: p.ReturnURL,
	}
	// The order may have been charged before this database knew it.
	if attempt == "" && c.traits.LookUp && p.OrderedAt.UnixMilli() > 0 {
		q.Since = min(instant(p.OrderedAt.UnixMilli()), r.now)
	}
	r.Amount, r.Currency = p.Amount, p.Currency
	return c.place(r, q), nil
}

// settle tries to learn the outcome of an attempt that is in doubt, by sending
// it again as it was frozen, or else by a look-up.
func (c *payment) settle(r *record, q *request) (step, error) {
	if c.sent(q) || !c.serves(q.Gateway) {
		return nil, c.unknown(q)
	}
	if c.same(q) {
		q.Token, q.Until = c.p.PaymentMethod, r.now.add(c.cfg.Checkout)
	}
	switch {
	case q.Token != "" && r.now < q.Until:
		return c.begin(r, q), nil
	case c.canLookUp(q) && !c.done[q.Key]:
		return c.lookUp(*q), nil
	}
	return nil, c.unknown(q)
}

// takenBack answers for an order whose payment the gateway has reversed.
func (c *call) takenBack(r *record) error {
	return c.withCharge(c.fail(payonce.ErrKeyMismatch, errors.New("the gateway took the order's payment back; see its reviews")), r, r.current())
}

// secured answers for an order whose charge has money, but has not paid it.
func (c *payment) secured(r *record, held *charge) error {
	q := r.requestOn(payonce.OpCharge, held.ID)
	switch {
	case held.Status == payonce.StatusSucceeded || !r.fits(held):
		return c.withCharge(c.answer(payonce.ErrKeyMismatch, q, "the order has a charge that does not pay it; see its reviews"), r, held)
	case c.p.AuthorizeOnly:
		return nil
	}
	return c.withCharge(c.answer(payonce.ErrPending, q, "the charge is authorised but not captured"), r, held)
}

// await deals with a charge that waits for the bank or the shopper. One that
// waits for the shopper gives way to another card, once it is cancelled.
func (c *payment) await(r *record, waiting *charge) (step, error) {
	q := r.requestOn(payonce.OpCharge, waiting.ID)
	heard := c.done[waiting.ID] || c.seen != nil && c.seen.ID == waiting.ID
	switch acts := waiting.Status == payonce.StatusRequiresAction; {
	case c.canRead(waiting) && !heard:
		return c.readCharge(waiting.ID), nil
	case acts && !c.same(q):
		return c.giveWay(r, waiting)
	case acts && !heard && !c.sent(q) && c.serves(q.Gateway):
		return c.replay(q), nil
	}
	return nil, c.pending(r, q, waiting)
}

// giveWay cancels a charge that the shopper could still pay, ahead of another card.
func (c *payment) giveWay(r *record, payable *charge) (step, error) {
	if next := c.release(r, payable); next != nil {
		return next, nil
	}
	return nil, c.withCharge(c.fail(payonce.ErrPending, errors.New("the shopper can still pay an earlier charge, which is not yet cancelled")), r, payable)
}

// awaitNameless is await for a charge that has no ID yet, so cannot be read or cancelled.
func (c *payment) awaitNameless(r *record, q *request) (step, error) {
	if !c.same(q) {
		return nil, c.fail(payonce.ErrPending, errors.New("an earlier attempt awaits the shopper or the bank"))
	}
	if !c.sent(q) && c.serves(q.Gateway) {
		return c.replay(q), nil
	}
	return nil, c.pending(r, q, nil)
}

// replay sends an accepted request again, for the Action that is never stored.
func (c *payment) replay(q *request) step {
	again := *q
	again.Token = c.p.PaymentMethod
	return c.send(again)
}

func (c *payment) pending(r *record, q *request, waiting *charge) error {
	if seen := c.seen; seen != nil && seen.Status == payonce.StatusRequiresAction && (waiting == nil || waiting.Status == seen.Status) {
		e := c.answer(payonce.ErrActionRequired, q, "")
		e.Charge = seen
		return e
	}
	return c.withCharge(c.answer(payonce.ErrPending, q, ""), r, waiting)
}

func (c *payment) declined(r *record, q *request) error {
	if sent := c.results[q.Key]; sent != nil && sent.NextAttempt != "" {
		return sent // a rejection that was stored under the key stays a rejection
	}
	e := c.withCharge(c.answer(payonce.ErrDeclined, q, ""), r, r.charge(q.ChargeID))
	e.NextAttempt, e.DeclineCode = c.next(r, q), cmp.Or(e.DeclineCode, q.DeclineCode)
	if e.Charge != nil {
		e.DeclineCode = cmp.Or(e.DeclineCode, e.Charge.DeclineCode)
	}
	return e
}

// withCharge gives an error the charge on record, unless it has the gateway's own.
func (c *call) withCharge(e *payonce.Error, r *record, known *charge) *payonce.Error {
	if known != nil && (e.Charge == nil || e.Charge.ID != known.ID) {
		e.Charge = &payonce.Charge{
			ID: known.ID, Namespace: c.store.namespace, OrderID: r.id, Status: known.Status, Key: e.Key,
			Amount: known.Amount, AmountCaptured: r.captured(known), Currency: known.Currency, DeclineCode: known.DeclineCode,
		}
	}
	return e
}
