package payonce

import (
	"errors"

	"github.com/google/uuid"
)

// checkHistory makes sure that no earlier attempt has paid the order, or still
// can. It returns the charge that answers the call, or nothing if the call may be sent.
func (j job) checkHistory(call *Call) (*Charge, *Error) {
	found, e := j.lookUpIfForgotten(call)
	if e != nil {
		return nil, e
	}
	switch c := standing(found); {
	case c == nil:
	case !c.Status.Dead():
		return c, nil
	case !c.precedes(call.Params.Attempt):
		e = call.fail(ErrDeclined, errors.New("the order's last charge failed, and only its NextAttempt may be sent"))
		e.Charge, e.NextAttempt, e.DeclineCode = c, c.NextAttempt, c.DeclineCode
		return nil, e
	}
	if !j.traits.OpenDeclines {
		return nil, nil
	}
	if len(found) == 0 {
		if found, e = j.predecessor(call); e != nil {
			return nil, e
		}
	}
	for _, c := range found {
		if live, e := j.closeDecline(call, c); live != nil || e != nil {
			return live, e
		}
	}
	return nil, nil
}

// lookUpIfForgotten returns the order's charges if the gateway may have forgotten the key.
func (j job) lookUpIfForgotten(call *Call) ([]*Charge, *Error) {
	p := call.Params
	switch {
	case j.remembers(p.OrderedAt), p.OrderID == "" && (p.IdempotencyKey == "" || p.OrderedAt.IsZero()):
		return nil, nil
	case p.OrderID == "":
		return nil, j.noLookUp(call, "OrderedAt", "there is no OrderID to look up")
	case !j.traits.LookUp:
		return nil, j.noLookUp(call, "OrderedAt", "it has no look-up")
	}
	found, e := j.findCharges(p.OrderID, p.OrderedAt)
	if e != nil {
		return nil, call.failAt("nothing was sent, because OrderedAt is not within the key window and the look-up failed; call again", ErrUnknown, e)
	}
	return found, nil
}

// predecessor reads the charge that the call's Attempt names, if it names one.
func (j job) predecessor(call *Call) ([]*Charge, *Error) {
	id := call.Params.Attempt
	if id == "" || uuid.Validate(id) == nil { // a key stands for a failure with no charge
		return nil, nil
	}
	c, e := j.getCharge(id)
	switch {
	case e != nil && e.Is(ErrRejected):
		return nil, call.failAt("field Attempt names no charge that can be read", ErrRejected, e)
	case e != nil:
		return nil, call.failAt("nothing was sent, because the attempt before could not be read; call again", ErrUnknown, e)
	case c.Namespace != call.Namespace || c.OrderID != call.OrderID:
		return nil, call.fail(ErrRejected, errors.New("field Attempt names a charge that is not this order's"))
	}
	return []*Charge{c}, nil
}

// closeDecline cancels a declined charge, which a browser could still pay. It
// returns the charge if it has come to life.
func (j job) closeDecline(call *Call, c *Charge) (live *Charge, e *Error) {
	switch {
	case !c.Status.Dead():
		return c, nil
	case c.Status == StatusCanceled:
		return nil, nil
	}
	p := CancelParams{ChargeID: c.ID}
	for range maxChain {
		if _, e = j.cancel(&p); e == nil {
			return nil, nil
		}
		if e.Charge != nil && !e.Charge.Status.Dead() {
			return e.Charge, nil
		}
		// Go past keys that failed in earlier calls, but spend only one more.
		if p.Attempt = e.NextAttempt; p.Attempt == "" || !e.replayed || e.Tries > 1 {
			break
		}
	}
	return nil, call.failAt("nothing was sent, because the attempt before could not be cancelled; call again", ErrUnknown, e)
}
