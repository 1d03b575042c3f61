package paytest_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/paytest"
)

func TestFaults(t *testing.T) {
	const ok = 2 // any 2xx
	cases := []struct {
		fault  paytest.Fault
		status int // 0 for no reply
		broken bool
		debits int
		stored bool
	}{
		{fault: paytest.Pass(), status: ok, debits: 1},
		{fault: paytest.RequestLost(), broken: true},
		{fault: paytest.ReplyLost(), broken: true, debits: 1},
		{fault: paytest.Silence(time.Millisecond), broken: true, debits: 1},
		{fault: paytest.CutBody(), status: ok, broken: true, debits: 1},
		{fault: paytest.HTML(), status: ok, debits: 1},
		{fault: paytest.InProgress(0), status: 409},
		{fault: paytest.RateLimited(time.Second), status: 429},
		{fault: paytest.Unavailable(), status: 503},
		{fault: paytest.Unauthorized(), status: 401},
		{fault: paytest.Redirect(), status: 302},
		{fault: paytest.Stored500(), status: 500, stored: true},
		{fault: paytest.Stored500AfterWork(), status: 500, debits: 1, stored: true},
	}
	eachDialect(t, func(t *testing.T, d paytest.Dialect) {
		for _, cfg := range []paytest.Config{{Dialect: d}, {Dialect: d, TLS: true}, {Dialect: d, HTTP2: true}} {
			srv := paytest.Start(t, cfg)
			for _, c := range cases {
				name, before := fmt.Sprint(c.fault, cfg.TLS, cfg.HTTP2), srv.Debits("1001")
				parsed, err := paytest.ParseFault(c.fault.String())
				require.NoError(t, err)
				require.Equal(t, c.fault, parsed)

				srv.Script(c.fault)
				got := pay(t, srv, name, 1000, paytest.CardOK)
				if got.status/100 == ok {
					got.status = ok
				}
				assert.Equal(t, c.status, got.status, name)
				assert.Equal(t, c.broken, got.err != nil, name)
				assert.Equal(t, c.debits, srv.Debits("1001")-before, name)

				resent := pay(t, srv, name, 1000, paytest.CardOK)
				if c.stored {
					assert.Equal(t, 500, resent.status, name)
					assert.Equal(t, c.debits, srv.Debits("1001")-before, name)
				} else {
					assert.Equal(t, ok, resent.status/100, name)
					assert.Equal(t, 1, srv.Debits("1001")-before, name)
				}
			}
		}
	})
}

func TestFaultDetails(t *testing.T) {
	srv := paytest.Start(t, paytest.Config{})
	srv.Script(paytest.RateLimited(1500*time.Millisecond), paytest.Redirect(), paytest.HTML(), paytest.Unavailable().OnReads())
	assert.Equal(t, 503, get(t, srv, "/v1/charges/x").status)
	assert.Equal(t, 404, get(t, srv, "/v1/charges/x").status, "a read must not use up a write's fault")
	assert.Equal(t, "2", pay(t, srv, "k", 1000, paytest.CardOK).header.Get("Retry-After"))
	page := get(t, srv, pay(t, srv, "k", 1000, paytest.CardOK).header.Get("Location"))
	assert.Equal(t, 200, page.status)
	assert.Contains(t, page.at("message"), "moved")
	assert.Contains(t, pay(t, srv, "k", 1000, paytest.CardOK).body, "<html>")

	for _, text := range []string{"", "gremlins", "html:1s", "silence:-1s", "silence:long"} {
		_, err := paytest.ParseFault(text)
		assert.Error(t, err, text)
	}
}

func TestInProgressEnds(t *testing.T) {
	srv := paytest.Start(t, paytest.Config{})
	srv.Script(paytest.InProgress(50 * time.Millisecond))
	assert.Equal(t, 409, pay(t, srv, "k", 1000, paytest.CardOK).status)
	require.Eventually(t, func() bool { return pay(t, srv, "k", 1000, paytest.CardOK).status == 201 }, patience, 10*time.Millisecond)
	assert.Equal(t, 1, srv.Debits("1001"))
}

func TestRandomFaultsFollowTheSeed(t *testing.T) {
	run := func(seed uint64) (statuses []int) {
		srv := paytest.Start(t, paytest.Config{Seed: seed})
		srv.SetFaultRate(0.3, paytest.Unavailable(), paytest.RateLimited(0))
		for i := range 200 {
			statuses = append(statuses, pay(t, srv, strconv.Itoa(i), 1000, paytest.CardOK).status)
		}
		assert.InDelta(t, 60, srv.Traffic().Faults, 20)
		assert.Equal(t, 200-srv.Traffic().Faults, srv.Debits("1001"))
		return statuses
	}
	first := run(1)
	assert.Subset(t, first, []int{201, 429, 503})
	assert.Subset(t, []int{201, 429, 503}, first)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first, run(2))
}

func TestCloseEndsEveryWait(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		srv := paytest.Start(t, paytest.Config{HTTP2: http2, SlowCard: time.Hour})
		require.NoError(t, srv.SendWebhooksTo(srv.URL+"/_sandbox/nowhere"))
		srv.ScriptWebhooks(paytest.Delay(time.Hour))
		srv.Script(paytest.InProgress(time.Hour), paytest.Silence(0), paytest.Silence(0))
		pay(t, srv, "held", 1000, paytest.CardOK)
		ended := make(chan error)
		for _, card := range []string{paytest.CardOK, paytest.CardSlow} {
			go func() { ended <- pay(t, srv, card, 1000, card).err }()
		}
		require.Eventually(t, func() bool { return srv.Requests() == 3 && srv.Debits("1001") == 2 }, patience, time.Millisecond)
		srv.Close()
		assert.Error(t, <-ended)
		assert.Error(t, <-ended)
		assert.ErrorContains(t, srv.WaitWebhooks(t.Context()), "undelivered")
	}
}
