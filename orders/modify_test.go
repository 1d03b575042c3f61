package orders

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
)

func TestRefund(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{
		{"in parts, each once", func(t *testing.T, s *shop) {
			s.paid("1")
			for range 2 {
				o := s.finish(s.refund("1", "a", 500))
				assert.Equal(t, PartiallyRefunded, o.State)
				assert.EqualValues(t, 500, o.AmountRefunded)
			}
			_, err := s.refund("1", "a", 600)
			requireOutcome(t, err, payonce.ErrKeyMismatch)
			_, err = s.refund("1", "b", 1501)
			assert.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrOverRefund)
			assert.Equal(t, Refunded, s.finish(s.refund("1", "b", 1500)).State)
			assert.Equal(t, []State{Paid, PartiallyRefunded, Refunded}, s.changes("1"))
			assert.EqualValues(t, 2000, s.gateway.Tally("1").Refunded)
		}},
		{"at once, never over the payment", func(t *testing.T, s *shop) {
			s.paid("1")
			writes := s.gateway.Traffic().Writes
			instances := []*Service{s.Service, s.instance()}
			var refused atomic.Int32
			atOnce(20, func(i int) {
				_, err := instances[i%2].Refund(s.ctx, "1", payonce.RefundParams{RefundID: fmt.Sprint(i), Amount: 600})
				if errors.Is(err, ErrOverRefund) {
					refused.Add(1)
				}
			})
			s.deliver()
			assert.EqualValues(t, 17, refused.Load())
			assert.Equal(t, writes+3, s.gateway.Traffic().Writes, "the gateway is not even asked")
			assert.EqualValues(t, 1800, s.gateway.Tally("1").Refunded)
			assert.EqualValues(t, 1800, s.get("1").AmountRefunded)
		}},
		{"in doubt, it is reserved and then settled", func(t *testing.T, s *shop) {
			s.paid("1")
			s.gateway.Script(paytest.ReplyLost())
			_, err := s.refund("1", "a", 1500)
			requireOutcome(t, err, payonce.ErrUnknown)
			_, err = s.refund("1", "b", 1500)
			require.ErrorIs(t, err, ErrOverRefund)
			if s.later(time.Minute, "1"); !s.traits.Reads {
				s.deliver()
			}
			assert.EqualValues(t, 1500, s.later(time.Minute, "1").AmountRefunded)
			assert.Equal(t, 1, s.gateway.Tally("1").Refunds)
		}},
		{"in doubt past the key window", func(t *testing.T, s *shop) {
			s.paid("1")
			s.gateway.Script(paytest.ReplyLost(), paytest.RequestLost())
			for _, id := range []string{"made", "lost"} {
				_, err := s.refund("1", id, 500)
				requireOutcome(t, err, payonce.ErrUnknown)
			}
			s.gateway.Advance(8 * 24 * time.Hour)
			o := s.later(8*24*time.Hour, "1")
			if s.traits.LookUp {
				assert.EqualValues(t, 500, o.AmountRefunded)
				assert.Equal(t, []Reason{RefundFailed}, reasons(o))
			} else {
				assert.Equal(t, []Reason{Unsettled, Unsettled}, reasons(o))
				p := ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "seen in the dashboard"}
				_, err := s.Resolve(s.ctx, p)
				require.ErrorContains(t, err, "GatewayID")
				p.GatewayID = s.gateway.Refunds("1")[0].ID
				_, err = s.Resolve(s.ctx, p)
				require.NoError(t, err)
				s.deliver()
				assert.EqualValues(t, 500, s.get("1").AmountRefunded)
			}
			assert.Equal(t, 1, s.gateway.Tally("1").Refunds)
		}},
		{"refused, it frees its amount", func(t *testing.T, s *shop) {
			s.paid("1")
			s.gateway.Script(paytest.RateLimited(0))
			o, err := s.refund("1", "a", 2000)
			requireOutcome(t, err, payonce.ErrUnavailable)
			assert.Empty(t, o.Reviews)
			s.later(time.Minute, "1")
			assert.Empty(t, s.gateway.Refunds("1"))
			assert.Equal(t, Refunded, s.finish(s.refund("1", "a", 2000)).State)
		}},
		{"failing later goes to review and ships nothing more", func(t *testing.T, s *shop) {
			s.paid("1")
			o := s.finish(s.refund("1", "a", 2000))
			require.NoError(t, s.gateway.Fail(o.Refunds[0].ID))
			s.deliver()
			o = s.get("1")
			assert.Equal(t, []State{Paid, Refunded, Paid}, s.changes("1"))
			assert.Equal(t, []Reason{RefundFailed}, reasons(o))
			assert.Len(t, o.Tasks, 1)
			assert.False(t, o.History[2].BecamePaid())
			_, err := s.refund("1", "a", 2000)
			requireOutcome(t, err, payonce.ErrDeclined)
			assert.Equal(t, Refunded, s.finish(s.refund("1", "b", 2000)).State)
		}},
		{"pending, it is reserved and watched", func(t *testing.T, s *shop) {
			_, err := s.pay("1", paytest.CardPendingRefund)
			require.NoError(t, err)
			var ids []string
			for _, refundID := range []string{"a", "a", "b"} {
				o, err := s.refund("1", refundID, 1000)
				ids = append(ids, outcome(t, err, payonce.ErrPending).Refund.ID)
				assert.Equal(t, Paid, o.State)
			}
			_, err = s.refund("1", "c", 1)
			require.ErrorIs(t, err, ErrOverRefund)
			require.NoError(t, s.gateway.Settle(ids[0]))
			if !s.traits.Reads {
				s.deliver()
			}
			assert.EqualValues(t, 1000, s.later(time.Minute, "1").AmountRefunded)
			o := s.later(horizon, "1")
			assert.True(t, o.NeedsReview())
			assert.Equal(t, ids[2], o.Reviews[0].Subject)
			o, err = s.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "the bank has it"})
			require.NoError(t, err)
			assert.Equal(t, Refunded, o.State)
		}},
		{"from the dashboard, it counts", func(t *testing.T, s *shop) {
			_, err := s.gateway.RefundFromDashboard(s.paid("1").ChargeID, 1200)
			require.NoError(t, err)
			s.deliver()
			assert.EqualValues(t, 1200, s.get("1").AmountRefunded)
			_, err = s.refund("1", "a", 801)
			require.ErrorIs(t, err, ErrOverRefund)
		}},
		{"bad calls", func(t *testing.T, s *shop) {
			_, err := s.refund("none", "a", 1)
			assert.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrNotFound)
			s.authorised("held")
			_, err = s.refund("held", "a", 1)
			assert.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrState)
			s.paid("1")
			for _, p := range []payonce.RefundParams{
				{Amount: 1}, {RefundID: "a"}, {RefundID: "a", Amount: -1},
				{RefundID: "a", Amount: 1, Currency: "EUR"}, {RefundID: "a", Amount: 1, ChargeID: "other"},
			} {
				o, err := s.Refund(s.ctx, "1", p)
				requireOutcome(t, err, payonce.ErrRejected)
				assert.Len(t, o.Requests, 1)
			}
		}},
	})
}

func TestCaptureAndCancel(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{
		{"capture", func(t *testing.T, s *shop) {
			assert.Empty(t, s.authorised("1").Tasks)
			_, err := s.Capture(s.ctx, "1", payonce.CaptureParams{Amount: 2001})
			requireOutcome(t, err, payonce.ErrRejected)
			for range 2 {
				assert.Equal(t, Paid, s.finish(s.Capture(s.ctx, "1", payonce.CaptureParams{})).State)
			}
			_, err = s.Cancel(s.ctx, "1")
			assert.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrState)
			s.once("1")
			assert.False(t, s.get("1").Busy)
		}},
		{"partial capture", func(t *testing.T, s *shop) {
			s.authorised("1")
			o, err := s.Capture(s.ctx, "1", payonce.CaptureParams{Amount: 1500})
			if s.gateway.Dialect() == paytest.Square {
				assert.ErrorIs(t, outcome(t, err, payonce.ErrRejected), errors.ErrUnsupported)
				assert.Equal(t, Paid, s.finish(s.Capture(s.ctx, "1", payonce.CaptureParams{})).State)
				return
			}
			o = s.finish(o, err)
			assert.EqualValues(t, 1500, o.AmountPaid)
			assert.Empty(t, o.Reviews)
			_, err = s.Capture(s.ctx, "1", payonce.CaptureParams{})
			requireOutcome(t, err, payonce.ErrKeyMismatch)
			_, err = s.refund("1", "a", 1501)
			require.ErrorIs(t, err, ErrOverRefund)
		}},
		{"a capture in doubt is finished unasked", func(t *testing.T, s *shop) {
			s.authorised("1")
			s.gateway.Script(paytest.RequestLost())
			_, err := s.Capture(s.ctx, "1", payonce.CaptureParams{})
			requireOutcome(t, err, payonce.ErrUnknown)
			_, err = s.Cancel(s.ctx, "1")
			require.ErrorIs(t, err, ErrState)
			s.later(time.Minute, "1")
			s.deliver()
			s.once("1")
		}},
		{"cancel releases the hold", func(t *testing.T, s *shop) {
			s.authorised("1")
			for range 2 {
				assert.Equal(t, Canceled, s.finish(s.Cancel(s.ctx, "1")).State)
			}
			assert.Zero(t, s.gateway.Tally("1").Holds)
			assert.False(t, s.get("1").Busy)
			_, err := s.pay("1", paytest.CardOK)
			require.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrState)
			_, err = s.Capture(s.ctx, "1", payonce.CaptureParams{})
			require.ErrorIs(t, err, ErrState)
		}},
		{"cancel outlasts an outage", func(t *testing.T, s *shop) {
			s.authorised("1")
			s.gateway.Script(paytest.RateLimited(0))
			o, err := s.Cancel(s.ctx, "1")
			requireOutcome(t, err, payonce.ErrUnknown)
			assert.Equal(t, Canceled, o.State)
			s.later(time.Minute, "1")
			assert.Zero(t, s.gateway.Tally("1").Holds)
		}},
		{"cancel stops the resends, and a late Pay", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.RequestLost())
			_, err := s.Cancel(s.ctx, "1")
			requireOutcome(t, err, payonce.ErrUnknown)
			s.later(time.Minute, "1")
			_, err = s.Cancel(s.ctx, "2")
			require.NoError(t, err)
			_, err = s.pay("2", paytest.CardOK)
			require.ErrorIs(t, err, ErrState)
			assert.Zero(t, s.gateway.Totals().Charges)
		}},
		{"a hold that arrives after the cancel is released", func(t *testing.T, s *shop) {
			var sends atomic.Int32
			svc := s.through(func(send func() (*http.Response, error)) (*http.Response, error) {
				if sends.Add(1) == 1 {
					_, err := s.Cancel(s.ctx, "1")
					assert.ErrorIs(t, err, payonce.ErrUnknown)
				}
				return send()
			})
			p := card("1", paytest.CardOK)
			p.AuthorizeOnly = true
			_, err := svc.Pay(s.ctx, p)
			require.ErrorIs(t, err, ErrState)
			assert.Empty(t, s.later(0, "1").Reviews)
			assert.Equal(t, paytest.Tally{Charges: 1}, s.gateway.Tally("1"))
		}},
		{"an expired hold can be paid again", func(t *testing.T, s *shop) {
			require.NoError(t, s.gateway.Expire(s.authorised("1").ChargeID))
			if !s.traits.Reads {
				s.deliver()
			}
			assert.Equal(t, Failed, s.later(10*time.Minute, "1").State)
			s.paid("1")
			s.once("1")
		}},
	})
}

func TestCaptureThatFailsLater(t *testing.T) {
	captured := func(s *shop) string {
		id := s.authorised("1").ChargeID
		_, err := s.Capture(s.ctx, "1", payonce.CaptureParams{})
		requireOutcome(s.t, err, payonce.ErrPending)
		return id
	}
	runScenarios(t, []paytest.Dialect{paytest.Adyen}, []scenario{
		{"after its success", func(t *testing.T, s *shop) {
			id := captured(s)
			s.deliver()
			require.NoError(t, s.gateway.Fail(id))
			s.deliver()
			assert.Equal(t, []Reason{Reversed}, reasons(s.get("1")))
		}},
		{"heard before its success", func(t *testing.T, s *shop) {
			id := captured(s)
			late := s.gateway.TakeWebhooks()
			require.NoError(t, s.gateway.Fail(id))
			s.deliver()
			s.deliver(late...)
			o := s.get("1")
			assert.Equal(t, Held, o.State)
			assert.Equal(t, []Reason{Reversed}, reasons(o))
			assert.Empty(t, o.Tasks)
		}},
		{"refused, and then tried under a new key", func(t *testing.T, s *shop) {
			id := captured(s)
			s.tell(failure(payonce.OpCapture, id))
			assert.Equal(t, []Reason{RequestFailed}, reasons(s.get("1")))
			o, err := s.Capture(s.ctx, "1", payonce.CaptureParams{})
			requireOutcome(t, err, payonce.ErrPending)
			assert.NotEqual(t, o.Requests[1].Key, o.Requests[2].Key)
		}},
		{"never heard of", func(t *testing.T, s *shop) {
			captured(s)
			assert.Empty(t, s.later(time.Hour, "1").Reviews)
			assert.Equal(t, []Reason{Unsettled}, reasons(s.later(silence, "1")))
			_, err := s.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Accept, Note: "settled"})
			require.NoError(t, err)
			s.once("1")
		}},
	})
}
