package orders

import (
	"cmp"
	"slices"
	"time"

	"github.com/payonce/payonce"
)

// The types in this file are a stored format: the JSON in payonce_orders.doc.
// A tag never changes its meaning.

// format is the newest layout that this release may read, and so rewrite.
const format = 1

// An instant is a time in Unix milliseconds. Zero is none.
type instant int64

func clock() instant { return instant(time.Now().UnixMilli()) }

func (t instant) add(d time.Duration) instant { return t + instant(d.Milliseconds()) }

func (t instant) time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(t)).UTC()
}

// A record is all that is known of one order. It is read and written whole.
type record struct {
	Format   int     `json:"format"`
	State    State   `json:"state"`
	Amount   int64   `json:"amount,omitempty"`
	Currency string  `json:"currency,omitempty"`
	Created  instant `json:"created"`
	// Claimed is false while only events have named the order.
	Claimed  bool    `json:"claimed,omitempty"`
	Expected instant `json:"expected,omitempty"`
	Canceled bool    `json:"canceled,omitempty"`
	// Payment is the charge that paid the order. It is set once.
	Payment  string     `json:"payment,omitempty"`
	Watch    watch      `json:"watch,omitzero"`
	Requests []*request `json:"requests,omitempty"`
	Charges  []*charge  `json:"charges,omitempty"`
	Refunds  []*refund  `json:"refunds,omitempty"`
	Reviews  []*review  `json:"reviews,omitempty"`
	Tasks    []*task    `json:"tasks,omitempty"`
	History  []*entry   `json:"history,omitempty"`

	id string
	// The row as it was last read or written. The version is 0 if there is none.
	version int64
	due     instant
	doc     string
	// What the update under way knows and has done.
	now      instant
	gateway  string
	unlinked []link
	opened   []*review
}

// A watch is the reconciler's schedule for one thing.
type watch struct {
	Due   instant `json:"due,omitempty"`
	Looks int     `json:"looks,omitempty"`
	Over  bool    `json:"over,omitempty"`
}

// A request is frozen before its first send, so that every send is the same.
type request struct {
	Op       payonce.Op `json:"op"`
	Key      string     `json:"key"`
	Gateway  string     `json:"gateway"`
	Phase    Phase      `json:"phase"`
	Attempt  string     `json:"attempt,omitempty"`
	ChargeID string     `json:"charge_id,omitempty"`
	RefundID string     `json:"refund_id,omitempty"`
	Amount   int64      `json:"amount,omitempty"`
	Currency string     `json:"currency,omitempty"`
	// From is the status in which a cancel found its charge.
	From payonce.Status `json:"from,omitempty"`
	// A charge's other params. Token is kept only while a resend may need it;
	// Card is a digest that tells whether a caller has brought the same one.
	Token         string            `json:"token,omitempty"`
	Card          string            `json:"card,omitempty"`
	Customer      string            `json:"customer,omitempty"`
	Description   string            `json:"description,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	AuthorizeOnly bool              `json:"authorize_only,omitempty"`
	OffSession    bool              `json:"off_session,omitempty"`
	ReturnURL     string            `json:"return_url,omitempty"`

	// Since is no later than the key's first send, and Sent is its latest. After
	// Until the reconciler only looks up.
	Since   instant `json:"since"`
	Created instant `json:"created"`
	Sent    instant `json:"sent"`
	Until   instant `json:"until,omitempty"`
	// Senders names each send that has begun and not reported back; a crash
	// leaves its name for good. Doubt says that one ended in ErrUnknown. With
	// neither, no send can have run.
	Senders []string `json:"senders,omitempty"`
	Doubt   bool     `json:"doubt,omitempty"`
	// Refused says that the gateway has rejected a send under the key.
	Refused bool `json:"refused,omitempty"`
	// Next is the Attempt that follows a failure, and Told says that no one
	// needs a review to learn of it.
	Next        string `json:"next,omitempty"`
	DeclineCode string `json:"decline_code,omitempty"`
	Told        bool   `json:"told,omitempty"`
	Watch       watch  `json:"watch,omitzero"`
}

type charge struct {
	ID          string         `json:"id"`
	Gateway     string         `json:"gateway,omitempty"`
	Status      payonce.Status `json:"status"`
	Amount      int64          `json:"amount,omitempty"`
	Captured    int64          `json:"captured,omitempty"`
	Currency    string         `json:"currency,omitempty"`
	Next        string         `json:"next,omitempty"`
	DeclineCode string         `json:"decline_code,omitempty"`
	Created     instant        `json:"created"`
	// Reversed says that the gateway took a success back. Recheck says that
	// events disagree, and only a read can tell which came last.
	Reversed bool `json:"reversed,omitempty"`
	Recheck  bool `json:"recheck,omitempty"`
	// An operator took the charge as it is, or set it aside in that status.
	Accepted bool           `json:"accepted,omitempty"`
	Aside    payonce.Status `json:"aside,omitempty"`
	// ByHand says that only an operator has given the ID, so it may be mistyped.
	ByHand bool  `json:"by_hand,omitempty"`
	Watch  watch `json:"watch,omitzero"`
}

type refund struct {
	ID       string         `json:"id"`
	RefundID string         `json:"refund_id,omitempty"`
	ChargeID string         `json:"charge_id"`
	Status   payonce.Status `json:"status"`
	Amount   int64          `json:"amount"`
	Created  instant        `json:"created"`
	ByHand   bool           `json:"by_hand,omitempty"`
	Watch    watch          `json:"watch,omitzero"`
}

type review struct {
	Reason   Reason   `json:"reason"`
	Subject  string   `json:"subject"`
	Detail   string   `json:"detail"`
	Opened   instant  `json:"opened"`
	Closed   instant  `json:"closed,omitempty"`
	Decision Decision `json:"decision,omitempty"`
	Note     string   `json:"note,omitempty"`
	// Status is the subject's own. A closed review opens anew when it changes.
	Status string `json:"status,omitempty"`
}

type task struct {
	Key    string `json:"key"`
	Name   string `json:"name"`
	Change int    `json:"change"`
	// Job is the one River job that may run the task, and Due is when its lease
	// ends. With no job, Due is when to enqueue one.
	Job      int64   `json:"job,omitempty"`
	Due      instant `json:"due,omitempty"`
	Failures int     `json:"failures,omitempty"`
	Error    string  `json:"error,omitempty"`
	Done     bool    `json:"done,omitempty"`
	Dead     bool    `json:"dead,omitempty"`
}

type entry struct {
	From     State   `json:"from"`
	To       State   `json:"to"`
	Cause    string  `json:"cause"`
	At       instant `json:"at"`
	ChargeID string  `json:"charge_id,omitempty"`
	Paid     int64   `json:"paid,omitempty"`
	Refunded int64   `json:"refunded,omitempty"`
	Currency string  `json:"currency,omitempty"`
}

// last returns the last item that matches, or nil.
func last[T any](items []*T, match func(*T) bool) *T {
	for _, item := range slices.Backward(items) {
		if match(item) {
			return item
		}
	}
	return nil
}

func (r *record) request(key string) *request {
	return last(r.Requests, func(q *request) bool { return q.Key == key })
}

// attempt returns the latest request to charge the order.
func (r *record) attempt() *request {
	return last(r.Requests, func(q *request) bool { return q.Op == payonce.OpCharge })
}

// requestOn returns the latest request of a kind that made, or acts on, a charge.
func (r *record) requestOn(op payonce.Op, chargeID string) *request {
	return last(r.Requests, func(q *request) bool { return q.Op == op && q.ChargeID == chargeID })
}

func (r *record) refundRequest(chargeID, refundID string) *request {
	return last(r.Requests, func(q *request) bool {
		return q.Op == payonce.OpRefund && q.ChargeID == chargeID && q.RefundID == refundID
	})
}

func (r *record) charge(id string) *charge {
	return last(r.Charges, func(c *charge) bool { return c.ID == id })
}

// refund finds a refund by the gateway's ID, and ownRefund by the merchant's.
func (r *record) refund(id string) *refund {
	return last(r.Refunds, func(f *refund) bool { return f.ID == id })
}

func (r *record) ownRefund(chargeID, refundID string) *refund {
	return last(r.Refunds, func(f *refund) bool { return f.ChargeID == chargeID && f.RefundID == refundID })
}

// head returns the only task that may run: the first that is not done.
func (r *record) head() *task {
	if i := slices.IndexFunc(r.Tasks, func(t *task) bool { return !t.Done }); i >= 0 {
		return r.Tasks[i]
	}
	return nil
}

// unsettled reports whether the request's result is still to come.
func (q *request) unsettled() bool {
	return q != nil && (q.Phase == PhaseUnknown || q.Phase == PhaseAccepted)
}

func (v *review) open() bool { return v.Closed == 0 }

// change returns the history's entry with the given number.
func (r *record) change(seq int) Change {
	e := r.History[seq-1]
	return Change{
		OrderID: r.id, Seq: seq, From: e.From, To: e.To, Cause: e.Cause, At: e.At.time(),
		ChargeID: e.ChargeID, AmountPaid: e.Paid, AmountRefunded: e.Refunded, Currency: e.Currency,
	}
}

// order returns the record as users see it, or nil if they should not.
func (r *record) order() *Order {
	if r == nil || !r.Claimed && len(r.Reviews) == 0 {
		return nil
	}
	return r.snapshot()
}

func (r *record) snapshot() *Order {
	o := &Order{
		ID: r.id, State: r.State, Amount: r.Amount, Currency: r.Currency,
		Busy: r.due != 0, Version: r.version, CreatedAt: r.Created.time(),
	}
	if c := r.current(); c != nil {
		o.ChargeID = c.ID
	}
	for i := range r.History {
		c := r.change(i + 1)
		o.History, o.AmountPaid, o.AmountRefunded = append(o.History, c), c.AmountPaid, c.AmountRefunded
	}
	for _, q := range r.Requests {
		o.Requests = append(o.Requests, Request{q.Op, q.Key, q.Phase, q.ChargeID, q.RefundID, q.Amount, q.Created.time()})
	}
	for _, c := range r.Charges {
		o.Charges = append(o.Charges, Charge{c.ID, c.Status, cmp.Or(c.Amount, c.Captured), r.captured(c), c.Currency, c.DeclineCode})
	}
	for _, f := range r.Refunds {
		o.Refunds = append(o.Refunds, Refund{f.ID, f.RefundID, f.ChargeID, f.Status, f.Amount})
	}
	for i, v := range r.Reviews {
		o.Reviews = append(o.Reviews, Review{i + 1, v.Reason, v.Subject, v.Detail, v.Opened.time(), v.Closed.time(), v.Decision, v.Note})
	}
	for _, t := range r.Tasks {
		o.Tasks = append(o.Tasks, TaskInfo{t.Key, t.Name, t.Done, t.Dead, t.Failures, t.Error})
	}
	return o
}
