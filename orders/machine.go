package orders

import (
	"fmt"
	"slices"

	"github.com/payonce/payonce"
)

// successors is the table of transitions. It is nil for a state that does not exist.
func successors(from State) []State {
	switch from {
	case Unclaimed:
		return []State{Open, Processing} // creation, which is not a Change
	case Open:
		return []State{Processing, Pending, Authorized, Failed, Held, Canceled, Paid}
	case Processing:
		return []State{Open, Pending, Authorized, Failed, Held, Canceled, Paid}
	case Pending:
		return []State{Processing, Authorized, Failed, Held, Canceled, Paid}
	case Authorized:
		return []State{Processing, Pending, Failed, Held, Canceled, Paid}
	case Failed:
		return []State{Processing, Pending, Authorized, Held, Canceled, Paid}
	case Held:
		return []State{Processing, Pending, Authorized, Failed, Canceled, Paid}
	case Canceled:
		return []State{Paid}
	case Paid:
		return []State{PartiallyRefunded, Refunded}
	case PartiallyRefunded:
		return []State{Paid, PartiallyRefunded, Refunded}
	case Refunded:
		return []State{Paid, PartiallyRefunded, Refunded}
	}
	return nil
}

// advance brings the state, the history and the reviews in line with the facts.
// Every write by a Service goes through it. It returns the changes, if any.
func (r *record) advance(cause string) ([]Change, error) {
	r.closeRequests()
	r.choosePayment()
	r.audit()
	to, paid, refunded := r.derive()
	if r.State == Unclaimed && to != Unclaimed {
		if r.State = Open; to == Processing {
			r.State = Processing
		}
	}

	var changes []Change
	move := func(to State, refunded int64) error {
		if to == r.State && (!to.WasPaid() || refunded == r.History[len(r.History)-1].Refunded) {
			return nil
		}
		if !slices.Contains(successors(r.State), to) {
			return fmt.Errorf("order %q cannot move from %s to %s", r.id, r.State, to)
		}
		e := &entry{From: r.State, To: to, Cause: cause, At: r.now, Paid: paid, Refunded: refunded, Currency: r.Currency}
		if c := r.current(); c != nil {
			e.ChargeID = c.ID
		}
		r.State, r.History = to, append(r.History, e)
		changes = append(changes, r.change(len(r.History)))
		return nil
	}
	if to.WasPaid() && !r.State.WasPaid() { // a refund that was heard of first does not skip Paid
		if err := move(Paid, 0); err != nil {
			return nil, err
		}
	}
	err := move(to, refunded)
	return changes, err
}

// derive returns the state and the totals that follow from the facts.
func (r *record) derive() (state State, paid, refunded int64) {
	c, q := r.current(), r.attempt()
	switch {
	case !r.Claimed:
		state = Unclaimed
	case r.Payment != "":
		paid, state = r.captured(c), Paid
		if refunded, _ = r.refunded(c.ID); refunded >= paid {
			state = Refunded
		} else if refunded > 0 {
			state = PartiallyRefunded
		}
	case r.Canceled:
		state = Canceled
	case c != nil && c.Status == payonce.StatusAuthorized && r.fits(c):
		state = Authorized
	case c != nil && secured(c.Status):
		state = Held
	case c != nil, q != nil && q.Phase == PhaseAccepted:
		state = Pending
	case q.unsettled():
		state = Processing
	case len(r.Charges) > 0, last(r.Requests, func(q *request) bool { return q.Phase == PhaseFailed }) != nil:
		state = Failed
	default:
		state = Open
	}
	return state, paid, refunded
}

// choosePayment takes the first charge that pays the order, for good.
func (r *record) choosePayment() {
	if !r.Claimed || r.Canceled || r.Payment != "" {
		return
	}
	for _, c := range r.Charges {
		// A charge that was once wrong stays wrong, even if the order's amount changes.
		wrong := last(r.Reviews, func(v *review) bool { return v.Reason == WrongAmount && v.Subject == c.ID }) != nil
		if c.Status == payonce.StatusSucceeded && (c.Accepted || r.fits(c) && !wrong && !c.Reversed && c.Aside != c.Status) {
			r.Payment = c.ID
			return
		}
	}
}

// closeRequests settles the captures and cancels whose charge shows their
// result, and forgets the params of attempts that can never be sent again.
func (r *record) closeRequests() {
	for _, q := range r.Requests {
		if q.Op == payonce.OpCharge && !q.unsettled() && !r.unsettled(q.ChargeID) {
			q.Customer, q.Description, q.Metadata, q.ReturnURL = "", "", nil, ""
		}
		if !q.unsettled() || q.Op != payonce.OpCapture && q.Op != payonce.OpCancel {
			continue
		}
		switch status := r.charge(q.ChargeID).Status; {
		case status != payonce.StatusSucceeded && status != payonce.StatusCanceled:
		case (status == payonce.StatusSucceeded) == (q.Op == payonce.OpCapture):
			q.enter(PhaseAnswered)
		default:
			q.fail("")
		}
	}
}

// audit opens the reviews that the facts call for, and closes those that they answer.
func (r *record) audit() {
	for _, c := range r.Charges {
		if reason, detail := r.fault(c); reason != "" {
			r.flag(reason, c.ID, string(c.Status),
				fmt.Sprintf("charge %s of %s is %s, %s", c.ID, r.money(max(c.Amount, c.Captured), c.ID), c.Status, detail))
		}
	}
	for _, f := range r.Refunds {
		if f.Status != payonce.StatusFailed {
			continue
		}
		if q := r.refundRequest(f.ChargeID, f.RefundID); q == nil || !q.Told {
			r.flag(RefundFailed, f.ID, "", fmt.Sprintf("refund %s of %s on charge %s failed", f.ID, r.money(f.Amount, f.ChargeID), f.ChargeID))
		}
	}
	for _, q := range r.Requests {
		switch {
		case q.Op == payonce.OpCharge, q.Told, q.Phase != PhaseFailed && q.Phase != PhaseUnsent:
		case q.Op == payonce.OpRefund:
			r.flag(RefundFailed, q.Key, "", fmt.Sprintf("refund %q of %s on charge %s was not made", q.RefundID, r.money(q.Amount, q.ChargeID), q.ChargeID))
		case q.Op == payonce.OpCapture, r.Canceled && r.charge(q.ChargeID).Status != payonce.StatusSucceeded:
			r.flag(RequestFailed, q.Key, "", fmt.Sprintf("the %s of charge %s failed", q.Op, q.ChargeID))
		}
	}
	for _, v := range r.Reviews {
		if v.open() && (v.Reason == UnknownOrder && r.Claimed || v.Reason == Unsettled && !r.unsettled(v.Subject)) {
			v.Closed, v.Note = r.now, "settled by later facts"
		}
	}
}

// fault says what is wrong with a charge that has money, if anything.
func (r *record) fault(c *charge) (Reason, string) {
	switch {
	case !r.Claimed:
		if secured(c.Status) && r.now >= r.Created.add(claimWait) {
			return UnknownOrder, "but no Pay or Expect has named the order"
		}
	case !secured(c.Status):
	case r.Canceled:
		if c.Status == payonce.StatusSucceeded { // a hold is released unasked
			return PaidAfterCancel, "but the order was cancelled"
		}
	case !r.fits(c), r.Payment == "" && c.Status == payonce.StatusSucceeded && !c.Reversed:
		return WrongAmount, fmt.Sprintf("with %s captured, but the order is for %s", r.money(r.captured(c), c.ID), payonce.FormatAmount(r.Amount, r.Currency))
	case r.Payment != "" && r.Payment != c.ID && !c.Reversed:
		return SecondCharge, "but charge " + r.Payment + " has paid the order"
	case c.Reversed:
		return Reversed, "but the gateway also reports that it was undone"
	}
	return "", ""
}

// unsettled reports whether the request, charge or refund that a review names awaits its result.
func (r *record) unsettled(subject string) bool {
	c, f := r.charge(subject), r.refund(subject)
	return r.request(subject).unsettled() ||
		c != nil && !c.Status.Dead() && !secured(c.Status) ||
		f != nil && f.Status == payonce.StatusPending
}
