package orders

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/sqldb"
)

// An Admin lets an operator's tool work on one namespace's orders with only the
// database at hand. It never changes an order's state: it records a decision, and
// a running Service makes the change, with its hooks, within about a second.
// Until then the order is Busy.
type Admin struct{ store *store }

// NewAdmin checks the database and returns an Admin for the namespace.
func NewAdmin(ctx context.Context, db *sql.DB, namespace string) (*Admin, error) {
	if err := checkID("the namespace", namespace); err != nil {
		return nil, wrap(err)
	}
	s, err := openStore(ctx, db, namespace)
	if err != nil {
		return nil, wrap(err)
	}
	return &Admin{s}, nil
}

// Namespaces lists the namespaces that have orders or parked events in the database.
func Namespaces(ctx context.Context, db *sql.DB) ([]string, error) {
	if _, err := sqldb.Check(ctx, db, component, Migrations()); err != nil {
		return nil, wrap(err)
	}
	names, err := (&store{db: db}).texts(ctx, `WITH RECURSIVE n (name) AS (
		SELECT min(namespace) FROM payonce_orders
		UNION ALL SELECT (SELECT min(namespace) FROM payonce_orders WHERE namespace > name) FROM n WHERE name IS NOT NULL)
		SELECT name FROM n WHERE name IS NOT NULL
		UNION SELECT namespace FROM payonce_charges WHERE order_id IS NULL ORDER BY 1`)
	return names, wrap(err)
}

func wrap(err error) error {
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrState) {
		return err
	}
	return fmt.Errorf("orders: %w", err)
}

// Get returns an order, or ErrNotFound.
func (a *Admin) Get(ctx context.Context, orderID string) (*Order, error) {
	r, err := a.store.read(ctx, orderID)
	if err != nil {
		return nil, wrap(err)
	}
	if o := r.order(); o != nil {
		return o, nil
	}
	return nil, fmt.Errorf("%w: order %q", ErrNotFound, orderID)
}

// ListParams selects a page of orders. An order must pass every filter that is set.
type ListParams struct {
	// State keeps the orders in that state. Unclaimed ones are listed only by
	// this filter or by Review.
	State State
	// Review keeps the orders with an open review.
	Review bool
	// DeadTask keeps the orders with a dead task.
	DeadTask bool
	// After is the Page.Next of the page before, and empty at first.
	After string
	// Limit is the most orders on the page. The default is 100, and the most 1,000.
	Limit int
}

// A Page is part of a list of orders.
type Page struct {
	Orders []*Order `json:"orders"`
	// Next is the ListParams.After of the next page, and empty on the last.
	Next string `json:"next,omitempty"`
}

func checkPage(after string, limit int) (int, error) {
	if limit < 0 || limit > 1000 {
		return 0, fmt.Errorf("the limit must be between 0 and 1,000, not %d", limit)
	}
	if after != "" {
		return cmp.Or(limit, 100), checkID("the cursor", after)
	}
	return cmp.Or(limit, 100), nil
}

// query names each partial index's condition as a literal, so that both engines use it.
func (p ListParams) query() string {
	where := "namespace = $1 AND id > $2"
	switch {
	case p.State == "" && !p.Review:
		where += " AND state || '' <> 'unclaimed'"
	case p.State == "":
	case p.State == Paid || p.Review || p.DeadTask:
		where += " AND state || '' = '" + string(p.State) + "'"
	default:
		where += " AND state <> 'paid' AND state = '" + string(p.State) + "'"
	}
	if p.Review {
		where += " AND review"
	}
	if p.DeadTask {
		where += " AND dead_task"
	}
	return "SELECT id, version, due_at, doc FROM payonce_orders WHERE " + where + " ORDER BY id LIMIT $3"
}

// List returns one page of orders, in byte order of their IDs. A late page is as
// quick as the first.
func (a *Admin) List(ctx context.Context, p ListParams) (Page, error) {
	limit, err := checkPage(p.After, p.Limit)
	if err != nil {
		return Page{}, wrap(err)
	}
	if p.State != "" && successors(p.State) == nil { // which also keeps users' text out of the query
		return Page{}, fmt.Errorf("orders: there is no state %.40q", p.State)
	}
	page := Page{Orders: []*Order{}}
	err = a.store.each(ctx, func(rows *sql.Rows) error {
		if len(page.Orders) == limit {
			page.Next = page.Orders[limit-1].ID
			return nil
		}
		r := blank("")
		if err := rows.Scan(&r.id, &r.version, &r.due, &r.doc); err != nil {
			return err
		}
		if err := r.decode(); err != nil {
			return err
		}
		page.Orders = append(page.Orders, r.snapshot())
		return nil
	}, p.query(), a.store.namespace, p.After, limit+1)
	if err != nil {
		return Page{}, wrap(err)
	}
	return page, nil
}

// A ParkedCharge is a charge that events have named, but that no order has.
type ParkedCharge struct {
	ChargeID string    `json:"charge_id"`
	Since    time.Time `json:"since"`
	// Events describes each event on one line.
	Events []string `json:"events"`
}

func (s *store) selectParked() string {
	return "SELECT id, parked_at, parked " + s.fromParked() + " AND id > $2 ORDER BY id LIMIT $3"
}

// Parked lists the charges whose events await an order, by ID, from the one
// after the given ID. The limit is as in ListParams. Each is dropped after 35
// days, with a warning in the log. Events that name an order are kept as an
// Unclaimed order instead.
func (a *Admin) Parked(ctx context.Context, after string, limit int) ([]ParkedCharge, error) {
	limit, err := checkPage(after, limit)
	if err != nil {
		return nil, wrap(err)
	}
	parked := []ParkedCharge{}
	err = a.store.each(ctx, func(rows *sql.Rows) error {
		var id, lines string
		var since instant
		if err := rows.Scan(&id, &since, &lines); err != nil {
			return err
		}
		facts, err := decodeFacts(lines)
		c := ParkedCharge{ChargeID: id, Since: since.time()}
		for _, f := range facts {
			c.Events = append(c.Events, fmt.Sprintf("%s: %s %s, %s",
				f.Event, f.Kind, cmp.Or(string(f.Status), string(f.Op)), payonce.FormatAmount(max(f.Amount, f.Captured), f.Currency)))
		}
		parked = append(parked, c)
		return err
	}, a.store.selectParked(), a.store.namespace, after, limit)
	if err != nil {
		return nil, wrap(err)
	}
	return parked, nil
}

// RetryTask gives the order's dead task a fresh set of tries, under the same key.
func (a *Admin) RetryTask(ctx context.Context, orderID string) (*Order, error) {
	revived := false // by an earlier try of this update, whose commit was not confirmed
	return a.edit(ctx, orderID, func(r *record) error {
		switch t := r.head(); {
		case t != nil && t.Dead:
			t.revive(r.now)
			revived = true
		case !revived:
			return fmt.Errorf("%w: order %q has no dead task", ErrNotFound, orderID)
		}
		return nil
	})
}

func (a *Admin) edit(ctx context.Context, orderID string, edit func(*record) error) (*Order, error) {
	if err := cmp.Or(checkID("the order ID", orderID), ctx.Err()); err != nil {
		return nil, wrap(err)
	}
	r, err := a.store.update(ctx, orderID, nil, "resolve", edit)
	return r.order(), wrap(err)
}

// ResolveParams is an operator's answer to a review. All but GatewayID are required.
type ResolveParams struct {
	OrderID string
	// ReviewID is the Review.ID.
	ReviewID int
	Decision Decision
	// Note says who decided and why, in at most 1,000 characters. It is kept with the review.
	Note string
	// GatewayID is the ID of the charge or refund, from the gateway's dashboard.
	// It is needed to Accept an Unsettled request for one.
	GatewayID string
}

// Resolve closes a review. Repeating it is safe. The error is ErrNotFound for a
// review that does not exist, and ErrState for a decision that does not fit it.
func (a *Admin) Resolve(ctx context.Context, p ResolveParams) (*Order, error) {
	switch {
	case p.Decision != Dismiss && p.Decision != Accept && p.Decision != Void:
		return nil, fmt.Errorf("orders: field Decision must be %s, %s or %s, not %.40q", Dismiss, Accept, Void, p.Decision)
	case strings.TrimSpace(p.Note) == "" || !utf8.ValidString(p.Note) || utf8.RuneCountInString(p.Note) > 1000:
		return nil, errors.New("orders: field Note must give the reason, in at most 1,000 characters")
	}
	return a.edit(ctx, p.OrderID, func(r *record) error {
		if p.ReviewID < 1 || p.ReviewID > len(r.Reviews) {
			return fmt.Errorf("%w: review %d of order %q", ErrNotFound, p.ReviewID, p.OrderID)
		}
		v := r.Reviews[p.ReviewID-1]
		var err error
		switch {
		case v.Decision == p.Decision && v.Note == p.Note:
			return nil
		case !v.open():
			err = errors.New("the review is already closed")
		case v.Reason == Unsettled:
			err = r.settleByHand(v.Subject, p)
		default:
			err = r.judge(v, p.Decision)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrState, err)
		}
		v.Closed, v.Decision, v.Note = r.now, p.Decision, p.Note
		return nil
	})
}

// judge applies a decision on a review of something that is known to have happened.
func (r *record) judge(v *review, decision Decision) error {
	c := r.charge(v.Subject)
	if v.Reason == Disputed || v.Reason == RefundFailed || v.Reason == RequestFailed {
		c = nil
	}
	switch {
	case decision == Void:
		return errors.New("only an unsettled review can be voided")
	case decision == Dismiss:
		// A reversed capture may leave a good hold behind, and an unknown order may yet appear.
		if c != nil && secured(c.Status) && v.Reason != UnknownOrder && (v.Reason != Reversed || c.Status == payonce.StatusSucceeded) {
			c.Aside = c.Status
		}
		return nil
	case v.Reason == Reversed && c != nil && c.ID == r.Payment:
		c.Accepted = true
		if t := r.head(); t != nil && t.Dead && t.Name == fulfilTask {
			t.revive(r.now)
		}
		return nil
	case c == nil || r.Payment != "" || !secured(c.Status) || !r.live(c) || r.Canceled && c.Status != payonce.StatusSucceeded:
		return errors.New("only a live charge of an unpaid order can be accepted")
	case r.goingBack(c):
		return errors.New("the charge is being refunded in full")
	case !r.Claimed:
		r.Amount = cmp.Or(c.Amount, c.Captured)
	}
	r.Claimed, r.Canceled, r.Currency, c.Accepted = true, false, c.Currency, true
	return nil
}

// goingBack reports whether refunds, if they all succeed, leave nothing of a charge.
func (r *record) goingBack(c *charge) bool {
	done, underWay := r.refunded(c.ID)
	return underWay > 0 && done+underWay >= r.captured(c)
}

// settleByHand records the result of a request, charge or refund on an operator's word.
func (r *record) settleByHand(subject string, p ResolveParams) error {
	if p.Decision == Dismiss {
		return errors.New("an unsettled review needs accept or void, once the gateway's dashboard shows which is true")
	}
	status := payonce.StatusFailed
	if p.Decision == Accept {
		status = payonce.StatusSucceeded
	}
	q := r.request(subject)
	switch f := r.refund(subject); {
	case f != nil:
		r.learn(fact{Kind: refundFact, ID: f.ID, Status: status})
	case q == nil:
		r.learn(fact{Kind: chargeFact, ChargeID: subject, Status: status})
	case p.Decision == Void:
		q.fail("")
		q.Told, q.Card = true, ""
	case q.Op == payonce.OpCapture:
		r.learn(fact{Kind: chargeFact, ChargeID: q.ChargeID, Status: status, Captured: q.Amount})
	case q.Op == payonce.OpCancel:
		r.learn(fact{Kind: chargeFact, ChargeID: q.ChargeID, Status: payonce.StatusCanceled})
	case checkID("", p.GatewayID) != nil:
		return fmt.Errorf("field GatewayID must be the gateway's ID of the %s", q.Op)
	case q.Op == payonce.OpRefund:
		unheard := r.refund(p.GatewayID) == nil
		r.learn(fact{Kind: refundFact, ID: p.GatewayID, ChargeID: q.ChargeID, RefundID: q.RefundID, Status: status, Amount: q.Amount})
		r.refund(p.GatewayID).ByHand = unheard
	default:
		if q.AuthorizeOnly {
			status = payonce.StatusAuthorized
		}
		unheard := r.charge(p.GatewayID) == nil
		r.learn(fact{Kind: chargeFact, ChargeID: p.GatewayID, Key: q.Key, Status: status, Amount: q.Amount, Currency: q.Currency})
		r.charge(p.GatewayID).ByHand = unheard
	}
	if r.closeRequests(); r.unsettled(subject) {
		return errors.New("field GatewayID names what another request made")
	}
	return nil
}
