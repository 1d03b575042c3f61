package paytest

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// An entity is what charges and refunds share.
type entity struct {
	id       string
	serial   int // rises with created
	status   payonce.Status
	amount   int64
	key      string
	metadata map[string]string
	// reference and note are the merchant's free text on Adyen and Square.
	reference, note  string
	created, updated time.Time
}

func (e *entity) base() *entity { return e }

type charge struct {
	entity
	account, namespace, orderID string
	currency                    string // upper case
	card, customer, description string
	returnURL, location         string
	manual, offSession          bool
	declineCode                 string
	captured                    int64
	refunds                     []*refund
	approved                    bool          // the bank has said yes, whatever came after
	modified                    *modification // Adyen's latest capture or cancel
}

type refund struct {
	entity
	charge   *charge
	refundID string
}

// refunded sums the charge's refunds that have one of the statuses.
func (c *charge) refunded(statuses ...payonce.Status) (sum int64) {
	for _, r := range c.refunds {
		if slices.Contains(statuses, r.status) {
			sum += r.amount
		}
	}
	return sum
}

func (c *charge) refundable() int64 {
	return c.captured - c.refunded(payonce.StatusSucceeded, payonce.StatusPending)
}

// A book holds every object. Its lists are oldest first.
type book struct {
	charges    map[string]*charge
	refunds    map[string]*refund
	byAccount  map[string][]*charge
	byOrder    map[string][]*charge
	byMetadata map[pair][]*charge
	allRefunds []*refund
}

// A pair is one item of metadata, with its value in lower case.
type pair struct{ name, value string }

func newBook() book {
	return book{
		charges: map[string]*charge{}, refunds: map[string]*refund{},
		byAccount: map[string][]*charge{}, byOrder: map[string][]*charge{}, byMetadata: map[pair][]*charge{},
	}
}

func (b *book) add(c *charge) {
	b.charges[c.id] = c
	b.byAccount[c.account] = append(b.byAccount[c.account], c)
	b.byOrder[c.orderID] = append(b.byOrder[c.orderID], c)
	for name, value := range c.metadata {
		p := pair{name, strings.ToLower(value)}
		b.byMetadata[p] = append(b.byMetadata[p], c)
	}
}

// charge returns the account's charge, or nil.
func (b *book) charge(account, id string) *charge {
	if c := b.charges[id]; c != nil && c.account == account {
		return c
	}
	return nil
}

// refund returns the account's refund, or nil.
func (b *book) refund(account, id string) *refund {
	if r := b.refunds[id]; r != nil && r.charge.account == account {
		return r
	}
	return nil
}

// A window selects one page of a list. Zero bounds are open.
type window struct {
	after       int       // the serial of the last object on the page before
	from, until time.Time // from is included, until is not
	limit       int
	ascending   bool
}

// window starts a page after the object with the ID, if there is one. It
// reports false for an unknown ID.
func (s *Server) window(afterID string, limit int) (window, bool) {
	w := window{limit: min(limit, s.cfg.PageSize)}
	if c := s.book.charges[afterID]; c != nil {
		w.after = c.serial
	} else if r := s.book.refunds[afterID]; r != nil {
		w.after = r.serial
	}
	return w, afterID == "" || w.after > 0
}

// before narrows the window to what was created before t.
func (w *window) before(t time.Time) {
	if w.until.IsZero() || t.Before(w.until) {
		w.until = t
	}
}

// lag hides what the search index has not yet seen.
func (s *Server) lag(w *window) {
	if s.cfg.SearchLag > 0 {
		w.before(s.now().Add(-s.cfg.SearchLag))
	}
}

// page renders the objects in the window that keep accepts, newest first
// unless the window says otherwise. If more follow, next is the last one's ID.
func page[T interface{ base() *entity }](list []T, w window, keep func(T) bool, render func(T) object) (data []object, next string) {
	first := func(is func(*entity) bool) int {
		return sort.Search(len(list), func(i int) bool { return is(list[i].base()) })
	}
	list = list[first(func(e *entity) bool { return !e.created.Before(w.from) }):]
	if !w.until.IsZero() {
		list = list[:first(func(e *entity) bool { return !e.created.Before(w.until) })]
	}
	items := slices.Backward(list)
	if w.ascending {
		items = slices.All(list[first(func(e *entity) bool { return e.serial > w.after }):])
	} else if w.after > 0 {
		items = slices.Backward(list[:first(func(e *entity) bool { return e.serial >= w.after })])
	}
	data = []object{}
	last := ""
	for _, item := range items {
		if !keep(item) {
			continue
		}
		if len(data) == w.limit {
			return data, last
		}
		data, last = append(data, render(item)), item.base().id
	}
	return data, ""
}
