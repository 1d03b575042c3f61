package crashtest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/orders"
)

// settle ends the gateway's faults, lets the bank decide what shoppers left
// waiting, and waits until no order is busy. What is left then, audit reports.
func (r *run) settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r.gateway.ClearFaults()
	aged := map[string]bool{}
	defer func() { r.aged = len(aged) }()
	for {
		if err := r.gateway.WaitWebhooks(ctx); err != nil {
			r.t.Error(err)
			return
		}
		busy := r.ids(`SELECT id FROM payonce_orders WHERE due_at > 0`)
		for _, id := range busy {
			approve := id[0]%2 == 0
			for _, charge := range r.gateway.Charges(id) {
				switch charge.Status {
				case payonce.StatusPending, payonce.StatusRequiresAction:
					r.gateway.decide(charge.ID, approve)
				case payonce.StatusFailed:
					// A declined Stripe intent can still be paid, so it is watched until
					// it is cancelled. Other dialects refuse this.
					_ = r.gateway.Expire(charge.ID)
				}
			}
			r.gateway.decideRefunds(id, approve)
			if r.awaitsStored500(id) && r.age(id) {
				aged[id] = true
			}
		}
		if len(busy) == 0 || !sleep(ctx, time.Second/4) {
			return
		}
	}
}

// awaitsStored500 reports whether the order is in doubt only over keys under
// which the gateway has stored a 500 and done nothing. No resend or look-up can
// settle those until hours have passed.
func (r *run) awaitsStored500(id string) bool {
	o, err := r.admin.Get(context.Background(), id)
	if err != nil {
		return false
	}
	var made []string
	for _, charge := range r.gateway.Charges(id) {
		made = append(made, charge.Key)
	}
	for _, refund := range r.gateway.Refunds(id) {
		made = append(made, refund.Key)
	}
	doubts := slices.DeleteFunc(o.Requests, func(q orders.Request) bool { return q.Phase != orders.PhaseUnknown })
	return len(doubts) > 0 && !slices.ContainsFunc(doubts, func(q orders.Request) bool {
		return !r.gateway.stuck.has(q.Key) || slices.Contains(made, q.Key) || time.Since(q.CreatedAt) > day
	})
}

const day = 25 * time.Hour

var instants = regexp.MustCompile(`"(created|since|sent|until|due)":(\d+)`)

// age moves an order's stored times back by a day, since a process's clock
// cannot be moved forward. It reports whether the order was written.
func (r *run) age(id string) bool {
	var doc string
	var version int64
	require.NoError(r.t, r.db.QueryRow(`SELECT version, doc FROM payonce_orders WHERE namespace = $1 AND id = $2`,
		namespace, id).Scan(&version, &doc))
	doc = instants.ReplaceAllStringFunc(doc, func(field string) string {
		parts := instants.FindStringSubmatch(field)
		at, _ := strconv.ParseInt(parts[2], 10, 64) // the pattern has only digits
		return fmt.Sprintf("%q:%d", parts[1], at-day.Milliseconds())
	})
	result, err := r.db.Exec(`UPDATE payonce_orders SET version = version + 1, due_at = 1, doc = $4
		WHERE namespace = $1 AND id = $2 AND version = $3`, namespace, id, version, doc)
	require.NoError(r.t, err)
	n, err := result.RowsAffected()
	require.NoError(r.t, err)
	return n == 1
}
