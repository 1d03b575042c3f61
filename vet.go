package payonce

import (
	"bytes"
	"cmp"
	"fmt"
)

// maxValues is several times a page of 100 full objects. A reply of tiny list
// items would otherwise decode to a hundred times its size.
const maxValues = 100_000

// crowded reports whether a body has more than maxValues commas outside its strings.
func crowded(body []byte) bool {
	if bytes.Count(body, []byte(",")) <= maxValues {
		return false
	}
	commas, quoted := 0, false
	for i := 0; i < len(body) && commas <= maxValues; i++ {
		switch c := body[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			commas++
		}
	}
	return commas > maxValues
}

// vet turns a reply that does not hold what its verdict claims into doubt, so
// that no Gateway can report an empty success.
func vet(call *Call, status int, r Reply) Reply {
	sound := true
	switch r.Verdict {
	case VerdictAnswered:
		switch call.Op {
		case OpCharge:
			sound = r.Charge != nil && r.Charge.Status.rank() > 0 &&
				(r.Charge.ID != "" || r.Charge.Status == StatusRequiresAction || r.Charge.Status == StatusPending)
		case OpCapture, OpCancel, OpGetCharge:
			sound = r.Charge != nil && r.Charge.Status.rank() > 0 && r.Charge.ID == call.ID
		case OpRefund:
			sound = r.Refund.sound()
		case OpGetRefund:
			sound = r.Refund.sound() && r.Refund.ID == call.ID
		}
	case VerdictDeclined:
		sound = call.Op != OpCharge || r.Charge == nil || r.Charge.Status.Dead()
	case VerdictDoubt, VerdictBusy, VerdictInProgress:
		r.Verdict = stuckIfStored(status, r)
	}
	if !sound {
		return Reply{RequestID: r.RequestID}
	}
	r.Charge.fillIn()
	for _, c := range r.Charges {
		c.fillIn()
	}
	return r
}

// stuckIfStored returns the verdict of a reply that asks for a resend. If it is
// a replay, the work began and the reply will never change. A result that
// cannot be read, though, may only have been damaged on its way.
func stuckIfStored(status int, r Reply) Verdict {
	if r.Replayed && (status >= 500 || r.Verdict != VerdictDoubt) {
		return VerdictStuck
	}
	return r.Verdict
}

// fillIn gives a dead charge, and no other, its successor.
func (c *Charge) fillIn() {
	switch {
	case c == nil:
	case c.Status.Dead():
		c.NextAttempt = cmp.Or(c.NextAttempt, c.ID)
	default:
		c.NextAttempt = ""
	}
}

func (r *Refund) sound() bool {
	return r != nil && r.ID != "" && (r.Status == StatusSucceeded || r.Status == StatusPending || r.Status == StatusFailed)
}

// differs describes how a reported value departs from the one asked for. A
// value that the gateway did not report cannot differ.
func differs[T string | int64](field string, got, want T) error {
	var unreported T
	if got == unreported || got == want {
		return nil
	}
	return fmt.Errorf("its %s is %#v, not %#v", field, got, want)
}

// otherOrder says how c shows that it is not for the call's order.
func (c *Charge) otherOrder(call *Call) error {
	return cmp.Or(differs("Namespace", c.Namespace, call.Namespace), differs("OrderID", c.OrderID, call.OrderID))
}
