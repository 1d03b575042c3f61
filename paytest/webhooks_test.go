package paytest_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/webhook"
)

// A receiver keeps the events that it accepts, after refusing some deliveries.
type receiver struct {
	url     string
	mu      sync.Mutex
	refuses int
	events  []webhook.Event
}

func receive(t *testing.T, srv *paytest.Server, refuses int) *receiver {
	r := &receiver{refuses: refuses}
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.refuses--; r.refuses >= 0 {
			http.Error(w, "not now", http.StatusInternalServerError)
			return
		}
		events, err := srv.WebhookSource().Verify(req.Header, body)
		assert.NoError(t, err)
		r.events = append(r.events, events...)
	}))
	t.Cleanup(shop.Close)
	r.url = shop.URL
	require.NoError(t, srv.SendWebhooksTo(r.url))
	return r
}

// seen returns the orders of the events so far, and how many IDs those have.
func (r *receiver) seen() (orders []string, ids int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	distinct := map[string]bool{}
	for _, e := range r.events {
		orders, distinct[e.ID] = append(orders, e.Charge.OrderID), true
	}
	return orders, len(distinct)
}

func delivered(t *testing.T, srv *paytest.Server) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, srv.WaitWebhooks(ctx))
}

func TestWebhooksVerifyAfterTheClockMoves(t *testing.T) {
	eachDialect(t, func(t *testing.T, d paytest.Dialect) {
		srv := paytest.Start(t, paytest.Config{Dialect: d})
		srv.HoldWebhooks()
		srv.Advance(100 * time.Hour)
		hosted(t, srv, "1", paytest.CardDeclined)
		id := hosted(t, srv, "1", paytest.CardOK)
		refundID, err := srv.RefundFromDashboard(id, 300)
		require.NoError(t, err)
		require.NoError(t, srv.Fail(refundID))
		disputeID, err := srv.Dispute(id)
		require.NoError(t, err)

		var got []string
		for _, w := range srv.TakeWebhooks() {
			events, err := srv.WebhookSource().Verify(w.Header, w.Body)
			require.NoError(t, err)
			switch e := events[0]; {
			case e.Charge != nil:
				got = append(got, e.Charge.Namespace+"/"+e.Charge.OrderID+" "+string(e.Charge.Status))
			case e.Refund != nil:
				got = append(got, e.Refund.ID+" "+string(e.Refund.Status))
			case e.Dispute != nil:
				got = append(got, e.Dispute.ID+" "+e.Dispute.ChargeID)
			}
		}
		want := []string{"paytest/1 failed", "paytest/1 succeeded", refundID + " succeeded", refundID + " failed", disputeID + " " + id}
		assert.Subset(t, got, want)
		assert.Subset(t, want, got)
		assert.Empty(t, srv.TakeWebhooks())
	})
}

func TestWebhookFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault       paytest.WebhookFault
		events, ids int
	}{
		"deliver":   {paytest.Deliver(), 1, 1},
		"duplicate": {paytest.Duplicate(), 2, 1},
		"reissue":   {paytest.Reissue(), 2, 2},
		"delay":     {paytest.Delay(20 * time.Millisecond), 1, 1},
		"reorder":   {paytest.Reorder(), 1, 1},
		"drop":      {paytest.Drop(), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := paytest.Start(t, paytest.Config{Dialect: paytest.Stripe})
			shop := receive(t, srv, 2)
			srv.ScriptWebhooks(c.fault)
			hosted(t, srv, "1", paytest.CardOK)
			delivered(t, srv)
			orders, ids := shop.seen()
			assert.Len(t, orders, c.events)
			assert.Equal(t, c.ids, ids)
		})
	}
}

func TestWebhookOrder(t *testing.T) {
	srv := paytest.Start(t, paytest.Config{})
	shop := receive(t, srv, 0)
	srv.ScriptWebhooks(paytest.BeforeReply(), paytest.Reorder())
	pay(t, srv, "k", 1000, paytest.CardOK)
	orders, _ := shop.seen()
	assert.Equal(t, []string{"1001"}, orders)

	hosted(t, srv, "first", paytest.CardOK)
	hosted(t, srv, "second", paytest.CardOK)
	srv.HoldWebhooks()
	hosted(t, srv, "held", paytest.CardOK)
	delivered(t, srv)
	srv.ReleaseWebhooks()
	delivered(t, srv)
	orders, _ = shop.seen()
	assert.Equal(t, []string{"1001", "second", "first", "held"}, orders)
}

func TestEveryURLGetsEveryEvent(t *testing.T) {
	srv := paytest.Start(t, paytest.Config{Seed: 3})
	one, broken, two := receive(t, srv, 5), receive(t, srv, 1<<30), receive(t, srv, 0)
	require.NoError(t, srv.SendWebhooksTo(one.url, broken.url))
	srv.SetWebhookFaultRate(0.5, paytest.Duplicate(), paytest.Reorder(), paytest.BeforeReply())
	var want []string
	for i := range 40 {
		want = append(want, strconv.Itoa(100+i))
		hosted(t, srv, want[i], paytest.CardOK)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorContains(t, srv.WaitWebhooks(ctx), "not now")

	require.NoError(t, srv.SendWebhooksTo(one.url, two.url))
	delivered(t, srv)
	for _, shop := range []*receiver{one, two} {
		orders, _ := shop.seen()
		assert.Greater(t, len(orders), len(want))
		slices.Sort(orders)
		assert.Equal(t, want, slices.Compact(orders))
	}
}
