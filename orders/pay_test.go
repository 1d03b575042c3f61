package orders

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/paytest"
)

// inDoubt makes a Pay whose one send meets the fault.
func (s *shop) inDoubt(id, token string, fault paytest.Fault) {
	s.t.Helper()
	s.gateway.Script(fault)
	o, err := s.pay(id, token)
	requireOutcome(s.t, err, payonce.ErrUnknown)
	require.Equal(s.t, Processing, o.State)
}

// through returns an instance whose requests go through f.
func (s *shop) through(f func(send func() (*http.Response, error)) (*http.Response, error)) *Service {
	return s.instance(func(cfg *Config) {
		clientCfg := s.gateway.ClientConfig()
		clientCfg.Namespace, clientCfg.Retry = s.namespace, payonce.RetryPolicy{MaxTries: 1, TryTimeout: patient}
		clientCfg.HTTPClient = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			return f(func() (*http.Response, error) { return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r) })
		})}
		var err error
		cfg.Client, err = payonce.NewClient(clientCfg)
		require.NoError(s.t, err)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (s *shop) stored(id string) string {
	r, err := s.store.read(s.ctx, id)
	require.NoError(s.t, err)
	return r.doc
}

func TestPay(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{
		{"again returns the payment", func(t *testing.T, s *shop) {
			first := s.paid("1")
			requests := s.gateway.Requests()
			again, err := s.pay("1", "pm_other")
			require.NoError(t, err)
			assert.Equal(t, first, again)
			p := card("1", paytest.CardOK)
			p.Amount++
			_, err = s.Pay(s.ctx, p)
			assert.Equal(t, first.ChargeID, outcome(t, err, payonce.ErrKeyMismatch).Charge.ID)
			assert.Equal(t, requests, s.gateway.Requests())
			assert.EqualValues(t, 2000, first.AmountPaid)
			assert.Equal(t, []State{Paid}, s.changes("1"))
			s.once("1")
			assert.False(t, s.get("1").Busy)
		}},
		{"twenty clicks with four cards on two instances", func(t *testing.T, s *shop) {
			instances := []*Service{s.Service, s.instance()}
			atOnce(20, func(i int) {
				_, err := instances[i%2].Pay(s.ctx, card("1", fmt.Sprint("pm_card_", i%4)))
				assert.NoError(t, err)
			})
			s.once("1")
		}},
		{"another card after a decline", func(t *testing.T, s *shop) {
			o, err := s.pay("1", paytest.CardDeclined)
			declined := outcome(t, err, payonce.ErrDeclined)
			assert.Equal(t, Failed, o.State)
			_, err = s.pay("1", paytest.CardDeclined)
			assert.Equal(t, declined.NextAttempt, outcome(t, err, payonce.ErrDeclined).NextAttempt)
			assert.Equal(t, 1, s.gateway.Tally("1").Charges, "a double click is no new attempt")
			late := s.gateway.TakeWebhooks()

			p := card("1", paytest.CardDeclined)
			p.Attempt = declined.NextAttempt
			_, err = s.Pay(s.ctx, p)
			requireOutcome(t, err, payonce.ErrDeclined)
			assert.Equal(t, 2, s.gateway.Tally("1").Charges)

			s.paid("1")
			s.deliver()
			s.deliver(late...)
			o = s.get("1")
			assert.Equal(t, Paid, o.State, "a late failure of card one does not undo card three")
			assert.Empty(t, o.Reviews)
			s.once("1")
		}},
		{"a new amount after a decline", func(t *testing.T, s *shop) {
			_, err := s.pay("1", paytest.CardDeclined)
			requireOutcome(t, err, payonce.ErrDeclined)
			p := card("1", paytest.CardOK)
			p.Amount = 1500
			o, err := s.Pay(s.ctx, p)
			require.NoError(t, err)
			assert.EqualValues(t, 1500, o.AmountPaid)
		}},
		{"another card settles the doubt first", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.ReplyLost())
			o, err := s.pay("1", "pm_other")
			require.NoError(t, err)
			assert.Len(t, o.Requests, 1)

			s.inDoubt("2", paytest.CardDeclined, paytest.ReplyLost())
			assert.Len(t, s.paid("2").Requests, 2)
			s.once("1", "2")
		}},
		{"a refusal on a resend settles nothing", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.ReplyLost())
			for _, fault := range []paytest.Fault{paytest.Unauthorized(), paytest.RateLimited(0)} {
				s.gateway.Script(fault)
				o, err := s.pay("1", "pm_other")
				requireOutcome(t, err, payonce.ErrUnknown)
				assert.Equal(t, Processing, o.State)
			}
			s.later(time.Minute, "1")
			s.once("1")
		}},
		{"a refusal settles nothing while another is sending", func(t *testing.T, s *shop) {
			entered, proceed := make(chan struct{}), make(chan struct{})
			var sends atomic.Int32
			slow := s.through(func(send func() (*http.Response, error)) (*http.Response, error) {
				if sends.Add(1) == 1 {
					close(entered)
					<-proceed
				}
				return send()
			})
			done := make(chan error)
			go func() { _, err := slow.Pay(s.ctx, card("1", paytest.CardOK)); done <- err }()
			<-entered
			s.gateway.Script(paytest.Unauthorized())
			_, err := s.pay("1", paytest.CardOK)
			close(proceed)
			require.NoError(t, <-done)
			requireOutcome(t, err, payonce.ErrUnknown)
			s.once("1")
		}},
		{"a definite failure is never charged later", func(t *testing.T, s *shop) {
			for id, want := range map[string]error{"401": payonce.ErrRejected, "429": payonce.ErrUnavailable} {
				s.gateway.Script(map[string]paytest.Fault{"401": paytest.Unauthorized(), "429": paytest.RateLimited(0)}[id])
				o, err := s.pay(id, paytest.CardOK)
				requireOutcome(t, err, want)
				assert.Equal(t, Open, o.State)
				assert.False(t, o.Busy)
				assert.NotContains(t, s.stored(id), paytest.CardOK)
				s.visit(s.ctx, id)
				s.later(time.Minute, id)
				assert.Zero(t, s.gateway.Tally(id).Charges)
			}
			o, err := s.pay("401", "pm_other")
			require.NoError(t, err)
			assert.Equal(t, payonce.ChargeKey(s.namespace, "401", ""), o.Requests[0].Key)
		}},
		{"a failed write after the charge is repaired", func(t *testing.T, s *shop) {
			for i, id := range []string{"error", "panic"} {
				s.broken.Store(int32(i + 1))
				_, err := s.pay(id, paytest.CardOK)
				assert.Equal(t, payonce.StatusSucceeded, outcome(t, err, payonce.ErrUnknown).Charge.Status)
				assert.Equal(t, Processing, s.get(id).State)
				assert.Empty(t, s.changes(id))
				s.broken.Store(0)
				assert.Equal(t, Paid, s.later(time.Minute, id).State)
			}
			s.once("error", "panic")
		}},
		{"a lost reply or request with no webhook is repaired by Run", func(t *testing.T, s *shop) {
			s.inDoubt("reply", paytest.CardOK, paytest.ReplyLost())
			s.inDoubt("request", paytest.CardOK, paytest.RequestLost())
			assert.Contains(t, s.stored("reply"), paytest.CardOK)
			s.pass(time.Minute)
			s.once("reply", "request")
			assert.NotContains(t, s.stored("reply"), paytest.CardOK)
		}},
		{"a lost reply is repaired 25 hours later", func(t *testing.T, s *shop) {
			s.inDoubt("unasked", paytest.CardOK, paytest.ReplyLost())
			s.inDoubt("asked", paytest.CardOK, paytest.ReplyLost())
			s.gateway.Advance(25 * time.Hour)
			writes := s.gateway.Traffic().Writes
			o := s.later(25*time.Hour, "unasked")
			assert.Equal(t, writes, s.gateway.Traffic().Writes, "past the checkout deadline it only looks up")
			assert.NotContains(t, s.stored("unasked"), paytest.CardOK)
			if !s.traits.LookUp {
				assert.Equal(t, []Reason{Unsettled}, reasons(o))
				_, err := s.pay("unasked", "pm_other")
				requireOutcome(t, err, payonce.ErrUnknown)
				_, err = s.Resolve(s.ctx, ResolveParams{"unasked", 1, Accept, "seen in the dashboard", s.gateway.Charges("unasked")[0].ID})
				require.NoError(t, err)
			}
			s.paid("asked")
			s.once("unasked", "asked")
		}},
		{"a lost request is not sent after the deadline", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.RequestLost())
			assert.Equal(t, Processing, s.later(45*time.Minute, "1").State, "an empty look-up proves nothing yet")
			o := s.later(75*time.Minute, "1")
			assert.Zero(t, s.gateway.Tally("1").Charges)
			if s.traits.LookUp {
				assert.Equal(t, Open, o.State)
			} else {
				_, err := s.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Dismiss, Note: "?"})
				require.ErrorIs(t, err, ErrState)
				_, err = s.Resolve(s.ctx, ResolveParams{OrderID: "1", ReviewID: 1, Decision: Void, Note: "not in the dashboard"})
				require.NoError(t, err)
			}
			s.paid("1")
			s.once("1")
		}},
		{"past the key window there is no second debit", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.ReplyLost())
			s.gateway.Advance(8 * 24 * time.Hour)
			s.pass(8 * 24 * time.Hour)
			if _, err := s.pay("1", paytest.CardOK); !s.traits.LookUp {
				requireOutcome(t, err, payonce.ErrUnknown)
				assert.Equal(t, []Reason{Unsettled}, reasons(s.later(time.Minute, "1")))
				s.deliver()
			}
			assert.Empty(t, reasons(s.get("1")))
			s.once("1")
		}},
		{"a lost request is not sent once the order is paid elsewhere", func(t *testing.T, s *shop) {
			s.inDoubt("1", paytest.CardOK, paytest.RequestLost())
			s.hosted("1", 2000)
			s.deliver()
			assert.Equal(t, Paid, s.later(5*time.Second, "1").State)
			s.once("1")
		}},
		{"a stored 500 never leads to a new key", func(_ *testing.T, s *shop) {
			s.gateway.Script(paytest.Stored500AfterWork())
			_, _ = s.pay("1", paytest.CardOK)
			_, _ = s.pay("1", "pm_other")
			s.later(time.Minute, "1")
			s.deliver()
			s.once("1")
		}},
		{"a cancelled context loses no result", func(t *testing.T, s *shop) {
			ctx, cancel := context.WithCancel(s.ctx)
			svc := s.through(func(send func() (*http.Response, error)) (*http.Response, error) {
				defer cancel()
				return send()
			})
			if _, err := svc.Pay(ctx, card("1", paytest.CardOK)); err != nil {
				requireOutcome(t, err, payonce.ErrUnknown)
			}
			assert.Equal(t, Paid, s.later(5*time.Second, "1").State)
			_, err := svc.Pay(ctx, card("2", paytest.CardOK))
			requireOutcome(t, err, payonce.ErrUnavailable)
			s.once("1")
		}},
		{"a pending charge", func(t *testing.T, s *shop) {
			for _, token := range []string{paytest.CardPending, paytest.CardOK} {
				o, err := s.pay("1", token)
				requireOutcome(t, err, payonce.ErrPending)
				assert.Equal(t, Pending, o.State)
			}
			require.NoError(t, s.gateway.Settle(s.gateway.Charges("1")[0].ID))
			if !s.traits.Reads {
				assert.Equal(t, []Reason{Unsettled}, reasons(s.later(silence+time.Hour, "1")))
				s.deliver()
			}
			assert.Empty(t, reasons(s.later(time.Minute, "1")))
			s.once("1")
		}},
		{"an order charged before this database knew it", func(t *testing.T, s *shop) {
			p := card("1", paytest.CardOK)
			p.OrderedAt = time.Now()
			_, err := s.cfg.Client.Charges.Create(s.ctx, p)
			require.NoError(t, err)
			p.OrderID, p.PaymentMethod = "2", paytest.CardDeclined
			_, err = s.cfg.Client.Charges.Create(s.ctx, p)
			requireOutcome(t, err, payonce.ErrDeclined)

			_, err = s.pay("1", "pm_other")
			require.NoError(t, err)
			if _, err = s.pay("2", paytest.CardOK); err != nil { // Adyen replays the decline whatever the card
				requireOutcome(t, err, payonce.ErrDeclined)
				_, err = s.pay("2", "pm_other")
				require.NoError(t, err)
			}
			s.once("1", "2")
		}},
		{"bad params are not recorded", func(t *testing.T, s *shop) {
			for _, edit := range []func(*payonce.ChargeParams){
				func(p *payonce.ChargeParams) { p.Amount = 0 },
				func(p *payonce.ChargeParams) { p.OrderID = "" },
				func(p *payonce.ChargeParams) { p.OrderID = "a\x00" },
				func(p *payonce.ChargeParams) { p.IdempotencyKey = "mine" },
			} {
				p := card("1", paytest.CardOK)
				edit(&p)
				_, err := s.Pay(s.ctx, p)
				requireOutcome(t, err, payonce.ErrRejected)
			}
			_, err := s.Get(s.ctx, "1")
			require.ErrorIs(t, err, ErrNotFound)
			assert.Zero(t, s.gateway.Requests())
			s.paid("注文 '1'; --")
		}},
	})
}

func TestActionRequired(t *testing.T) {
	runScenarios(t, []paytest.Dialect{paytest.Standard, paytest.Stripe, paytest.Adyen}, []scenario{
		{"is returned again and never stored", func(t *testing.T, s *shop) {
			var actions []payonce.Action
			for range 2 {
				o, err := s.pay("1", paytest.Card3DS)
				action := outcome(t, err, payonce.ErrActionRequired).Charge.Action
				require.NotNil(t, action)
				assert.Equal(t, Pending, o.State)
				actions = append(actions, *action)
				s.deliver()
			}
			assert.Equal(t, actions[0], actions[1])
			for _, secret := range []string{actions[0].ClientSecret.Reveal(), actions[0].URL.Reveal(), paytest.Card3DS} {
				assert.True(t, secret == "" || !strings.Contains(s.stored("1"), secret))
			}
			require.NoError(t, s.gateway.Settle(s.gateway.Charges("1")[0].ID))
			s.deliver()
			s.once("1")
			assert.False(t, s.get("1").Busy)
		}},
		{"gives way to another card only once it is dead", func(t *testing.T, s *shop) {
			_, err := s.pay("1", paytest.Card3DS)
			requireOutcome(t, err, payonce.ErrActionRequired)
			first := s.gateway.Charges("1")[0].ID
			if !s.traits.Reads {
				_, err = s.pay("1", paytest.CardOK)
				requireOutcome(t, err, payonce.ErrPending)
				require.NoError(t, s.gateway.Fail(first))
				s.deliver()
			}
			s.paid("1")
			require.Error(t, s.gateway.Settle(first))
			s.deliver()
			assert.Empty(t, s.get("1").Reviews)
			s.once("1")
		}},
	})
}

func TestOpenDeclines(t *testing.T) {
	paidInBrowser := func(s *shop) {
		_, err := s.pay("1", paytest.CardDeclined)
		require.NoError(s.t, s.gateway.Settle(outcome(s.t, err, payonce.ErrDeclined).Charge.ID))
	}
	runScenarios(t, []paytest.Dialect{paytest.Stripe}, []scenario{
		{"found by webhook", func(_ *testing.T, s *shop) { paidInBrowser(s); s.deliver(); s.once("1") }},
		{"found by the reconciler", func(_ *testing.T, s *shop) { paidInBrowser(s); s.later(time.Hour, "1"); s.once("1") }},
		{"found by the next card", func(t *testing.T, s *shop) {
			paidInBrowser(s)
			s.paid("1")
			s.once("1")
			assert.False(t, s.get("1").Busy)
		}},
		{"closed by Cancel", func(t *testing.T, s *shop) {
			_, err := s.pay("1", paytest.CardDeclined)
			id := outcome(t, err, payonce.ErrDeclined).Charge.ID
			assert.False(t, s.finish(s.Cancel(s.ctx, "1")).Busy)
			require.Error(t, s.gateway.Settle(id))
		}},
		{"a stored rejection can be corrected", func(t *testing.T, s *shop) {
			p := card("1", paytest.CardOK)
			p.Amount = 1
			_, err := s.Pay(s.ctx, p)
			requireOutcome(t, err, payonce.ErrRejected)
			s.paid("1")
		}},
	})
}

func TestNoRecordNoCall(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		t.Parallel()
		migrated(t, db)
		var shops []*shop
		for _, dialect := range everyGateway() {
			s := newShop(t, db, paytest.Config{Dialect: dialect})
			s.paid("old")
			shops = append(shops, s)
		}
		refuse := "PRAGMA query_only = 1"
		if shops[0].store.prepared == nil {
			refuse = "ALTER TABLE payonce_orders ADD CHECK (false) NOT VALID"
		}
		_, err := db.Exec(refuse)
		require.NoError(t, err)
		atOnce(len(shops), func(i int) {
			s := shops[i]
			requests := s.gateway.Requests()
			_, err := s.pay("1", paytest.CardOK)
			assert.ErrorIs(t, err, payonce.ErrUnavailable)
			_, err = s.refund("old", "r", 100)
			assert.ErrorIs(t, err, payonce.ErrUnavailable)
			assert.Equal(t, requests, s.gateway.Requests())
		})
	})
}

func TestAttemptsAreBounded(t *testing.T) {
	t.Parallel()
	s := newShop(t, migrated(t, testdb.SQLite(t)), paytest.Config{})
	p := card("1", paytest.CardDeclined)
	for range maxAttempts {
		_, err := s.Pay(s.ctx, p)
		p.Attempt = outcome(t, err, payonce.ErrDeclined).NextAttempt
	}
	_, err := s.Pay(s.ctx, p)
	require.ErrorIs(t, outcome(t, err, payonce.ErrRejected), ErrState)
}

func TestAnotherGatewayNeverResends(t *testing.T) {
	t.Parallel()
	s := newShop(t, migrated(t, testdb.SQLite(t)), paytest.Config{})
	s.inDoubt("1", paytest.CardOK, paytest.ReplyLost())
	s.gateway = paytest.Start(t, paytest.Config{Dialect: paytest.Stripe})
	s.Service = s.instance()
	_, err := s.pay("1", paytest.CardOK)
	requireOutcome(t, err, payonce.ErrUnknown)
	assert.Equal(t, []Reason{Unsettled}, reasons(s.later(time.Minute, "1")))
	assert.Zero(t, s.gateway.Requests())
}

// A commit whose answer is lost may be on record, and then be sent by the reconciler.
func TestUnconfirmedCommitIsNoFailure(t *testing.T) {
	t.Parallel()
	db := migrated(t, testdb.Postgres(t))
	s := newShop(t, db, paytest.Config{})
	_, err := db.Exec(`CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(5); RETURN NEW; END';
		CREATE TRIGGER hang_up AFTER INSERT ON payonce_orders FOR EACH ROW EXECUTE FUNCTION hang_up()`)
	require.NoError(t, err)
	_, err = s.pay("1", paytest.CardOK)
	requireOutcome(t, err, payonce.ErrUnknown)
	assert.Zero(t, s.gateway.Requests())
}
