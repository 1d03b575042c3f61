package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/paytest"
)

const patience = time.Minute

// A fixture is a running shop, with its gateway and warehouse.
type fixture struct {
	*testing.T
	url     string
	cfg     config
	gateway *paytest.Server
	stop    func() error

	mu      sync.Mutex
	shipped map[string]instruction // by key
}

// start runs a shop until stop, or the end of the test.
func start(t *testing.T, cfg config) *fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f := &fixture{T: t, url: "http://" + listener.Addr().String(), shipped: map[string]instruction{}}
	warehouse := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var todo instruction
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&todo))
		f.mu.Lock()
		defer f.mu.Unlock()
		f.shipped[r.Header.Get("Idempotency-Key")] = todo
	}))
	t.Cleanup(warehouse.Close)
	cfg.namespace, cfg.warehouseURL, cfg.sandboxAddr = "shop-test", warehouse.URL, "127.0.0.1:0"
	f.cfg = cfg

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		defer listener.Close()
		done <- serve(ctx, cfg, listener)
	}()
	f.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { assert.NoError(t, f.stop()) })
	require.Equal(t, http.StatusUnauthorized, f.do("", "GET /orders/A", "", "").status) // waits until it serves
	return f
}

func sqliteFile(t testing.TB) string { return filepath.Join(t.TempDir(), "shop.db") }

func startWith(t *testing.T, db string, dialect paytest.Dialect) *fixture {
	gateway := paytest.Start(t, paytest.Config{Dialect: dialect})
	cfg := config{db: db, gatewayURL: gateway.URL, gatewayKey: paytest.APIKey, webhookSecret: gateway.WebhookSecret()}
	if dialect == paytest.Stripe {
		cfg.stripeKey, cfg.gatewayKey = paytest.APIKey, ""
	}
	f := start(t, cfg)
	f.gateway = gateway
	require.NoError(t, gateway.SendWebhooksTo(f.url+"/webhooks"))
	return f
}

type response struct {
	reply
	header http.Header
}

func (f *fixture) do(shopper, route, key, body string) (r response) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, f.url+path, strings.NewReader(body))
	require.NoError(f, err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+shopper)
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(f, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(f, err)
	require.NoError(f, json.Unmarshal(text, &r.reply), "%s", text)
	r.status, r.header = resp.StatusCode, resp.Header
	return r
}

// post sends a request as Alice, under a key that is the running test's own.
func (f *fixture) post(path, key, body string) response {
	return f.do("alice", "POST "+path, f.Name()+key, body)
}

func (f *fixture) checkout(card string) response {
	return f.post("/checkout", "", fmt.Sprintf(`{"item":"mug","quantity":3,"price":1,"card":%q}`, card))
}

func (f *fixture) is(r response, status int, code string) *order {
	f.Helper()
	require.Equal(f, fmt.Sprint(status, " ", code), fmt.Sprint(r.status, " ", r.Code), r.Detail)
	return r.Order
}

func (f *fixture) await(what string, ok func() bool) {
	f.Helper()
	for began := time.Now(); !ok(); time.Sleep(10 * time.Millisecond) {
		require.Less(f, time.Since(began), patience, "waiting for "+what)
	}
}

func (f *fixture) awaitState(id, state string) {
	f.Helper()
	f.await(state, func() bool { return f.do("alice", "GET /orders/"+id, "", "").Order.State == state })
}

// awaitWarehouse waits until the instruction has come, and checks that it has one key.
func (f *fixture) awaitWarehouse(want instruction) {
	f.Helper()
	var keys []string
	f.await(want.Action, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for key, got := range f.shipped {
			if got == want {
				keys = append(keys, key)
			}
		}
		return len(keys) > 0
	})
	require.Len(f, keys, 1)
	require.NotEmpty(f, keys[0])
}

func TestShop(t *testing.T) {
	stories := []struct {
		name string
		run  func(*fixture)
	}{
		{"double click", doubleClick}, {"second card", secondCard}, {"3-D Secure", threeDSecure}, {"pending", pending},
		{"refunds", refunds}, {"another shopper", anotherShopper}, {"bad input", badInput},
		{"unknown is not pinned", unknownIsNotPinned}, {"outage is not pinned", outageIsNotPinned}, {"recover", recovers},
	}
	for engine, database := range map[string]func(testing.TB) string{"sqlite": sqliteFile, "postgres": testdb.PostgresURL} {
		for _, dialect := range []paytest.Dialect{paytest.Standard, paytest.Stripe} {
			t.Run(engine+"/"+string(dialect), func(t *testing.T) {
				f := startWith(t, database(t), dialect)
				for _, story := range stories {
					t.Run(story.name, func(t *testing.T) {
						f.T = t
						f.gateway.ClearFaults()
						story.run(f)
					})
				}
			})
		}
	}
}

func doubleClick(f *fixture) {
	f.gateway.Script(paytest.ReplyLost())
	var statuses [4]int
	var wg sync.WaitGroup
	for i := range statuses {
		wg.Go(func() { statuses[i] = f.checkout(paytest.CardOK).status })
	}
	wg.Wait()
	require.Subset(f, []int{http.StatusOK, http.StatusConflict}, statuses[:])
	require.True(f, slices.Contains(statuses[:], http.StatusOK))

	again := f.checkout(paytest.CardOK)
	o := f.is(again, http.StatusOK, "succeeded")
	require.Equal(f, "true", again.header.Get("Idempotent-Replayed"))
	require.Equal(f, paytest.Tally{Charges: 1, Debits: 1, Debited: 3 * prices["mug"]}, f.gateway.Tally(o.ID))
	f.awaitState(o.ID, "paid")
	f.awaitWarehouse(instruction{"ship", o.ID, "mug", 3})
	f.is(f.checkout("pm_other"), http.StatusUnprocessableEntity, "key_reused")
}

func secondCard(f *fixture) {
	o := f.is(f.checkout(paytest.CardDeclined), http.StatusPaymentRequired, "declined")
	f.awaitState(o.ID, "failed")
	f.is(f.post("/orders/"+o.ID+"/refunds", "r", `{"quantity":1}`), http.StatusConflict, "wrong_state")
	for _, card := range []string{"pm_two", "pm_three"} {
		paid := f.is(f.post("/orders/"+o.ID+"/pay", card, `{"card":"`+card+`"}`), http.StatusOK, "succeeded")
		require.Equal(f, "paid", paid.State)
	}
	require.Equal(f, 1, f.gateway.Debits(o.ID))
}

func threeDSecure(f *fixture) {
	r := f.checkout(paytest.Card3DS)
	o := f.is(r, http.StatusAccepted, "action_required")
	require.Contains(f, r.Action.ClientSecret, "_secret_")
	require.Equal(f, "/orders/"+o.ID, r.header.Get("Location"))
	require.NoError(f, f.gateway.Settle(f.gateway.Charges(o.ID)[0].ID))
	f.awaitState(o.ID, "paid")
	f.awaitWarehouse(instruction{"ship", o.ID, "mug", 3})
}

func pending(f *fixture) {
	o := f.is(f.checkout(paytest.CardPending), http.StatusAccepted, "pending")
	require.NoError(f, f.gateway.Fail(f.gateway.Charges(o.ID)[0].ID))
	f.awaitState(o.ID, "failed")
}

func refunds(f *fixture) {
	o := f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded")
	refund := func(key string, quantity int) response {
		return f.post("/orders/"+o.ID+"/refunds", key, fmt.Sprintf(`{"quantity":%d}`, quantity))
	}
	f.is(refund("none", 0), http.StatusBadRequest, "invalid")
	f.is(refund("a", 2), http.StatusOK, "succeeded")
	f.is(refund("a", 2), http.StatusOK, "succeeded")
	f.is(refund("b", 2), http.StatusConflict, "over_refund")
	f.is(refund("c", 1), http.StatusOK, "succeeded")
	require.Equal(f, &order{o.ID, "mug", 3, 1200, "refunded", 3600}, f.do("alice", "GET /orders/"+o.ID, "", "").Order)
	require.EqualValues(f, 3600, f.gateway.Tally(o.ID).Refunded)
	f.awaitWarehouse(instruction{"return", o.ID, "mug", 2})
	f.awaitWarehouse(instruction{"return", o.ID, "mug", 3})
}

func anotherShopper(f *fixture) {
	o := f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded")
	for _, route := range []string{"GET /orders/%s", "POST /orders/%s/pay", "POST /orders/%s/refunds"} {
		route = fmt.Sprintf(route, o.ID)
		const body = `{"quantity":1,"card":"pm_bob"}`
		require.Nil(f, f.is(f.do("bob", route, route, body), http.StatusNotFound, "not_found"))
		f.is(f.do("", route, route, body), http.StatusUnauthorized, "unauthenticated")
	}
	require.Zero(f, f.gateway.Tally(o.ID).Refunds)
	own := f.is(f.do("bob", "POST /checkout", f.Name(), `{"item":"mug","quantity":3,"card":"pm_bob"}`), http.StatusOK, "succeeded")
	require.NotEqual(f, o.ID, own.ID, "keys are per shopper")
}

func badInput(f *fixture) {
	before := f.gateway.Traffic().Writes
	for i, body := range []string{
		`{`, `{"item":"yacht","quantity":1,"card":"pm_1"}`, `{"item":"mug","quantity":1}`,
		`{"item":"mug","quantity":-1,"card":"pm_1"}`, `{"item":"mug","quantity":9223372036854775807,"card":"pm_1"}`,
	} {
		f.is(f.post("/checkout", fmt.Sprint(i), body), http.StatusBadRequest, "invalid")
	}
	f.is(f.post("/checkout", "card", `{"item":"mug","quantity":1,"card":"pm\u0000"}`), http.StatusBadRequest, "rejected")
	f.is(f.do("alice", "POST /checkout", "", `{"item":"mug","quantity":1,"card":"pm_1"}`), http.StatusBadRequest, "invalid")
	f.is(f.do("alice", "GET /orders/A%00%ff", "", ""), http.StatusNotFound, "not_found")
	require.Equal(f, before, f.gateway.Traffic().Writes)
}

func unknownIsNotPinned(f *fixture) {
	f.gateway.ScriptWebhooks(paytest.Drop())
	f.gateway.Script(paytest.ReplyLost(), paytest.Unauthorized())
	o := f.is(f.checkout(paytest.CardOK), http.StatusAccepted, "outcome_unknown")
	require.Equal(f, 1, f.gateway.Debits(o.ID))
	f.is(f.post("/checkout", "", `{"item":"shirt","quantity":1,"card":"pm_1"}`), http.StatusUnprocessableEntity, "key_reused")

	require.Equal(f, o.ID, f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded").ID)
	require.Equal(f, 1, f.gateway.Debits(o.ID))
}

func outageIsNotPinned(f *fixture) {
	for _, fault := range []paytest.Fault{paytest.Unauthorized(), paytest.RateLimited(time.Hour)} {
		f.gateway.Script(fault)
		o := f.is(f.checkout(paytest.CardOK), http.StatusServiceUnavailable, "unavailable")
		require.Zero(f, f.gateway.Debits(o.ID))
	}
	f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded")
}

// recovers leaves a key as an instance does that dies just before it stores its reply.
func recovers(f *fixture) {
	o := f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded")
	db, err := openDB(f.Context(), f.cfg.db)
	require.NoError(f, err)
	defer db.Close()
	longAgo := "0"
	if strings.HasPrefix(f.cfg.db, "postgres") {
		longAgo = "'epoch'"
	}
	_, err = db.Exec(`UPDATE payonce_idempotency SET response = NULL, lease_ends_at = ` + longAgo)
	require.NoError(f, err)

	again := f.checkout(paytest.CardOK)
	require.Equal(f, o.ID, f.is(again, http.StatusOK, "succeeded").ID)
	require.Empty(f, again.header.Get("Idempotent-Replayed"))
	require.Equal(f, 1, f.gateway.Debits(o.ID))
}

func TestTheSandboxInside(t *testing.T) {
	f := start(t, config{db: sqliteFile(t)})
	o := f.is(f.checkout(paytest.CardOK), http.StatusOK, "succeeded")
	f.awaitWarehouse(instruction{"ship", o.ID, "mug", 3})
}

func TestShutdownLetsACheckoutFinish(t *testing.T) {
	f := startWith(t, sqliteFile(t), paytest.Standard)
	var wg sync.WaitGroup
	wg.Go(func() {
		assert.Eventually(t, func() bool { return f.gateway.Requests() > 0 }, patience, time.Millisecond)
		assert.NoError(t, f.stop())
	})
	defer wg.Wait()
	f.is(f.checkout(paytest.CardSlow), http.StatusOK, "succeeded")
}

func TestSettings(t *testing.T) {
	t.Setenv("SHOP_STRIPE_KEY", "sk_test_env")
	t.Setenv("SHOP_DB", "env.db")
	t.Setenv("SHOP_ADDR", "")
	cfg, err := parse([]string{"-db", "flag.db"})
	require.NoError(t, err)
	require.Equal(t, []string{"sk_test_env", "flag.db", "127.0.0.1:8080"}, []string{cfg.stripeKey, cfg.db, cfg.addr})

	t.Setenv("SHOP_LEASE", "soon")
	_, err = parse(nil)
	require.ErrorContains(t, err, "SHOP_LEASE")
}

// Half of a gateway's settings must not start the sandbox, which ships goods for no money.
func TestIncompleteGateway(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	for want, cfg := range map[string]config{
		"-webhook-secret": {stripeKey: "sk_test_1", gatewayURL: "http://" + listener.Addr().String()},
		"-stripe-key":     {webhookSecret: "whsec_c2VjcmV0"},
	} {
		cfg.namespace, cfg.db = "shop-test", sqliteFile(t)
		require.ErrorContains(t, serve(t.Context(), cfg, listener), want)
	}
}
