package orders

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/webhook"
)

func failure(op payonce.Op, chargeID string) webhook.Event {
	return webhook.Event{Failure: &webhook.Failure{Op: op, ChargeID: chargeID}}
}

func (s *shop) charged(orderID, chargeID string, status payonce.Status) webhook.Event {
	return webhook.Event{Charge: &payonce.Charge{ID: chargeID, Namespace: s.namespace, OrderID: orderID, Status: status, Amount: 2000, Currency: "USD"}}
}

func (s *shop) underReview() (ids []string) {
	page, err := s.List(s.ctx, ListParams{Review: true})
	require.NoError(s.t, err)
	for _, o := range page.Orders {
		ids = append(ids, o.ID)
	}
	return ids
}

func TestWebhook(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{
		{"twenty deliveries at once to two instances", func(t *testing.T, s *shop) {
			s.expect("1")
			s.hosted("1", 2000)
			source := s.gateway.WebhookSource()
			handlers := []http.Handler{s.Webhook(source), s.instance().Webhook(source)}
			for _, w := range s.gateway.TakeWebhooks() {
				atOnce(20, func(i int) { assert.Equal(t, http.StatusOK, post(handlers[i%2], w)) })
			}
			s.once("1")
		}},
		{"a hook that fails or panics leaves nothing behind", func(t *testing.T, s *shop) {
			before := s.expect("1")
			s.hosted("1", 2000)
			hooks := s.gateway.TakeWebhooks()
			for mode := range int32(2) {
				s.broken.Store(mode + 1)
				assert.Equal(t, http.StatusInternalServerError, post(s.Webhook(s.gateway.WebhookSource()), hooks[len(hooks)-1]))
				assert.Equal(t, before, s.get("1"))
				assert.Empty(t, s.changes("1"))
			}
			s.broken.Store(0)
			s.deliver(hooks[len(hooks)-1])
			s.once("1")
		}},
		{"races the reply", func(t *testing.T, s *shop) {
			server := httptest.NewServer(s.instance().Webhook(s.gateway.WebhookSource()))
			defer server.Close()
			require.NoError(t, s.gateway.SendWebhooksTo(server.URL))
			s.gateway.ReleaseWebhooks()
			faults := []paytest.WebhookFault{paytest.BeforeReply(), paytest.Delay(20 * time.Millisecond), paytest.Reissue(), paytest.Duplicate(), paytest.Deliver()}
			var ids []string
			for i, fault := range faults {
				s.gateway.ScriptWebhooks(fault)
				ids = append(ids, fmt.Sprint(i))
				s.paid(ids[i])
			}
			require.NoError(t, s.gateway.WaitWebhooks(s.ctx))
			assert.Contains(t, s.get("0").History[0].Cause, "webhook")
			for _, id := range ids {
				assert.Equal(t, []State{Paid}, s.changes(id))
			}
			s.once(ids...)
		}},
		{"any order of arrival gives the same result", func(t *testing.T, s *shop) {
			rng := rand.New(rand.NewPCG(4, 4))
			for i := range 6 {
				id := fmt.Sprint(i)
				chargeID, err := s.gateway.PayHosted(paytest.Payment{Namespace: s.namespace, OrderID: id, Amount: 2000, Currency: "USD", Card: paytest.CardPending})
				require.NoError(t, err)
				require.NoError(t, s.gateway.Settle(chargeID))
				for range 2 {
					_, err = s.gateway.RefundFromDashboard(chargeID, 500)
					require.NoError(t, err)
				}
				hooks := slices.Repeat(s.gateway.TakeWebhooks(), 2)
				rng.Shuffle(len(hooks), func(a, b int) { hooks[a], hooks[b] = hooks[b], hooks[a] })
				cut := 1 + rng.IntN(len(hooks)-1)
				s.deliver(hooks[:cut]...)
				s.expect(id)
				s.deliver(hooks[cut:]...)
				o := s.get(id)
				assert.Equal(t, []any{PartiallyRefunded, int64(2000), int64(1000), 1, 0}, []any{o.State, o.AmountPaid, o.AmountRefunded, len(o.Tasks), len(o.Reviews)})
			}
		}},
		{"before its order, across a restart", func(t *testing.T, s *shop) {
			s.hosted("1", 2000)
			s.hosted("2", 2000)
			s.deliver()
			_, err := s.Get(s.ctx, "1")
			require.ErrorIs(t, err, ErrNotFound)
			s.Service = s.instance()
			assert.Equal(t, Paid, s.expect("1").State)
			s.paid("2")
			assert.Zero(t, s.gateway.Requests())
			s.once("1", "2")
		}},
		{"before its charge is known", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.ReplyLost())
			s.gateway.TakeWebhooks()
			chargeID := s.gateway.Charges("1")[0].ID
			_, err := s.gateway.RefundFromDashboard(chargeID, 500)
			require.NoError(t, err)
			s.tell(webhook.Event{Refund: &payonce.Refund{ID: s.gateway.Refunds("1")[0].ID, ChargeID: chargeID, Status: payonce.StatusSucceeded, Amount: 500}})
			parked, err := s.Parked(s.ctx, "", 0)
			require.NoError(t, err)
			require.Len(t, parked, 1)
			s.Service = s.instance()
			assert.EqualValues(t, 500, s.later(time.Minute, "1").AmountRefunded)
			parked, err = s.Parked(s.ctx, "", 0)
			require.NoError(t, err)
			assert.Empty(t, parked)
		}},
		{"lost, for an order on a hosted page", func(t *testing.T, s *shop) {
			s.expect("1")
			s.hosted("1", 2000)
			if !s.traits.LookUp {
				s.deliver()
			}
			assert.Equal(t, Paid, s.later(10*time.Minute, "1").State)
		}},
		{"two namespaces, one gateway account", func(t *testing.T, s *shop) {
			staging := &shop{t: t, ctx: s.ctx, db: s.db, gateway: s.gateway, namespace: s.namespace + "-test"}
			staging.Service = staging.instance()
			s.expect("1")
			staging.expect("1")
			_, err := s.gateway.RefundFromDashboard(staging.hosted("1", 2000), 500) // which names no namespace
			require.NoError(t, err)
			hooks := s.gateway.TakeWebhooks()
			s.deliver(hooks...)
			staging.deliver(hooks...)
			assert.Equal(t, Open, s.later(10*time.Minute, "1").State)
			assert.EqualValues(t, 500, staging.get("1").AmountRefunded)
			run(t, s.Service)
			staging.once("1")
			assert.Empty(t, s.ran("1"))
		}},
	})
}

func TestReview(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{
		{"a payment after a cancel", func(t *testing.T, s *shop) {
			s.expect("1")
			s.finish(s.Cancel(s.ctx, "1"))
			s.hosted("1", 2000)
			s.deliver()
			o := s.get("1")
			assert.Equal(t, Canceled, o.State)
			assert.Equal(t, []Reason{PaidAfterCancel}, reasons(o))
			assert.Empty(t, o.Tasks)
			assert.Equal(t, []string{"1"}, s.underReview())
			assert.Contains(t, s.logs.String(), "review needed")

			o, err := s.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "still in stock"})
			require.NoError(t, err)
			assert.Equal(t, "still in stock", o.Reviews[0].Note)
			assert.Empty(t, s.underReview())
			s.once("1")
		}},
		{"a wrong amount", func(t *testing.T, s *shop) {
			s.expect("1")
			wrong := s.hosted("1", 1999)
			s.deliver()
			o, err := s.pay("1", paytest.CardOK)
			requireOutcome(t, err, payonce.ErrKeyMismatch)
			assert.Equal(t, Held, o.State)
			assert.Equal(t, []Reason{WrongAmount}, reasons(o))
			assert.Empty(t, o.Tasks)
			assert.Equal(t, []string{"1"}, s.underReview())

			o = s.finish(s.Refund(s.ctx, "1", payonce.RefundParams{ChargeID: wrong, RefundID: "a", Amount: 1999}))
			assert.Equal(t, Failed, o.State)
			o, err = s.Expect(s.ctx, ExpectParams{OrderID: "1", Amount: 1999, Currency: "USD"})
			require.NoError(t, err)
			assert.Equal(t, Failed, o.State, "a refunded charge does not pay the new amount")
			s.expect("1")
			assert.Len(t, s.paid("1").Tasks, 1)
		}},
		{"a second charge", func(t *testing.T, s *shop) {
			first := s.paid("1").ChargeID
			s.hosted("1", 2000)
			hooks := s.gateway.TakeWebhooks()
			s.deliver(hooks...)
			o := s.get("1")
			assert.Equal(t, []Reason{SecondCharge}, reasons(o))
			assert.Equal(t, first, o.ChargeID)
			assert.Len(t, o.Tasks, 1)
			assert.Equal(t, []State{Paid}, s.changes("1"))
			assert.Equal(t, []string{"1"}, s.underReview())

			p := ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "refunded by hand"}
			_, err := s.Resolve(s.ctx, p)
			require.ErrorIs(t, err, ErrState)
			p.Decision = Dismiss
			for range 2 {
				_, err = s.Resolve(s.ctx, p)
				require.NoError(t, err)
			}
			s.tell(s.charged("1", o.Charges[1].ID, payonce.StatusSucceeded))
			assert.Empty(t, s.underReview())
		}},
		{"a dispute", func(t *testing.T, s *shop) {
			_, err := s.gateway.Dispute(s.paid("1").ChargeID)
			require.NoError(t, err)
			s.deliver()
			assert.Equal(t, []Reason{Disputed}, reasons(s.get("1")))
		}},
		{"an Admin's decision runs the hooks", func(t *testing.T, s *shop) {
			s.expect("1")
			s.hosted("1", 1999)
			s.deliver()
			admin, err := NewAdmin(s.ctx, s.db, s.namespace)
			require.NoError(t, err)
			o, err := admin.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "a cent"})
			require.NoError(t, err)
			assert.Equal(t, Held, o.State)
			assert.True(t, o.Busy)
			s.once("1")

			s.expect("2")
			s.hosted("2", 1999)
			s.deliver()
			_, err = admin.Resolve(s.ctx, ResolveParams{OrderID: "2", ReviewID: 1, Decision: Accept, Note: "a cent"})
			require.NoError(t, err)
			s.paid("2") // before Run has come to it
			assert.EqualValues(t, 1999, s.get("1").AmountPaid)
		}},
	})
}

func TestStrayEvents(t *testing.T) {
	runScenarios(t, []paytest.Dialect{paytest.Standard}, []scenario{
		{"money with no order goes to review", func(t *testing.T, s *shop) {
			s.hosted("1", 2000)
			s.deliver()
			assert.Nil(t, s.later(time.Minute, "1"))
			assert.Equal(t, []Reason{UnknownOrder}, reasons(s.later(claimWait, "1")))
			assert.NotNil(t, s.later(2*retention, "1"))
			assert.Equal(t, []string{"1"}, s.underReview())
			assert.Empty(t, reasons(s.expect("1")))
			s.once("1")
		}},
		{"the rest is dropped in the end, aloud", func(t *testing.T, s *shop) {
			s.tell(s.charged("1", "ch_failed", payonce.StatusFailed), failure(payonce.OpCapture, "ch_stray"))
			rows := func() []string {
				ids, err := s.store.texts(s.ctx, `SELECT id FROM payonce_orders WHERE namespace = $1
					UNION ALL SELECT id FROM payonce_charges WHERE namespace = $1`, s.namespace)
				require.NoError(t, err)
				return ids
			}
			s.later(retention-24*time.Hour, "1")
			require.NoError(t, s.pruneParked(s.ctx))
			assert.Len(t, rows(), 3)
			s.later(48*time.Hour, "1")
			require.NoError(t, s.pruneParked(s.ctx))
			assert.Empty(t, rows())
			assert.Contains(t, s.logs.String(), "charge=ch_stray")
			assert.Contains(t, s.logs.String(), "order=1")
		}},
		{"parking races linking", func(t *testing.T, s *shop) {
			for i := range 30 {
				id := fmt.Sprint(i)
				s.expect(id)
				events := []webhook.Event{
					s.charged(id, "ch_"+id, payonce.StatusSucceeded),
					{Refund: &payonce.Refund{ID: "re_" + id, ChargeID: "ch_" + id, Status: payonce.StatusSucceeded, Amount: 2000}},
				}
				atOnce(2, func(i int) { s.tell(events[i]) })
				assert.Equal(t, Refunded, s.get(id).State)
			}
		}},
		{"an order ID without a namespace is not ours", func(t *testing.T, s *shop) {
			s.expect("1")
			orderless, err := s.gateway.PayHosted(paytest.Payment{Namespace: s.namespace, Amount: 2000, Currency: "USD"})
			require.NoError(t, err)
			e := s.charged("1", orderless, payonce.StatusSucceeded)
			e.Charge.Namespace = ""
			s.tell(e, webhook.Event{Type: "customer.created"})
			assert.Equal(t, Open, s.get("1").State)
			o, err := s.Expect(s.ctx, ExpectParams{OrderID: "1", Amount: 2000, Currency: "usd", ChargeID: orderless})
			require.NoError(t, err)
			assert.Equal(t, Paid, o.State)
			_, err = s.Expect(s.ctx, ExpectParams{OrderID: "2", Amount: 2000, Currency: "usd", ChargeID: orderless})
			requireOutcome(t, err, payonce.ErrRejected)
		}},
		{"another order's charge pays nothing", func(t *testing.T, s *shop) {
			_, err := s.Expect(s.ctx, ExpectParams{OrderID: "1", Amount: 2000, Currency: "USD", ChargeID: s.hosted("2", 2000)})
			requireOutcome(t, err, payonce.ErrRejected)
			s.deliver()
			assert.Equal(t, Paid, s.expect("2").State)
		}},
		{"a failure after a success is checked", func(t *testing.T, s *shop) {
			id := s.paid("1").ChargeID
			s.tell(s.charged("1", id, payonce.StatusFailed))
			requests := s.gateway.Requests()
			o := s.later(time.Minute, "1")
			assert.Equal(t, requests+1, s.gateway.Requests())
			assert.Equal(t, Paid, o.State)
			assert.Empty(t, o.Reviews)
		}},
	})
}
