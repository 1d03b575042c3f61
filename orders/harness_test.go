package orders

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/webhook"
)

const patient = 60 * time.Second

// migrated returns an empty, migrated database with the merchant's own table.
func migrated(t testing.TB, db *sql.DB) *sql.DB {
	t.Helper()
	require.NoError(t, Migrate(t.Context(), db))
	_, err := db.Exec(`CREATE TABLE shop_changes (namespace TEXT, order_id TEXT, seq INTEGER, state TEXT)`)
	require.NoError(t, err)
	return db
}

// A shop is a merchant with a sandbox and a namespace of its own.
type shop struct {
	*Service
	t         *testing.T
	ctx       context.Context
	db        *sql.DB
	gateway   *paytest.Server
	namespace string
	// broken makes OnChange fail, or panic if it is 2.
	broken atomic.Int32
	logs   lockedBuffer

	mu    sync.Mutex
	tasks []Task
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func newShop(t *testing.T, db *sql.DB, cfg paytest.Config) *shop {
	t.Helper()
	s := &shop{t: t, ctx: t.Context(), db: db, gateway: paytest.Start(t, cfg), namespace: "shop-" + rand.Text()[:8]}
	s.gateway.HoldWebhooks()
	s.Service = s.instance()
	t.Cleanup(func() {
		if t.Failed() {
			page, _ := s.List(context.Background(), ListParams{})
			orders, _ := json.Marshal(page)
			t.Logf("orders: %s\nlog:\n%s", orders, s.logs.String())
		}
	})
	return s
}

// instance returns another service on the shop's database, as another process would have.
func (s *shop) instance(edits ...func(*Config)) *Service {
	s.t.Helper()
	clientCfg := s.gateway.ClientConfig()
	clientCfg.Namespace = s.namespace
	clientCfg.Retry = payonce.RetryPolicy{MaxTries: 1, TryTimeout: patient, PollInterval: 5 * time.Millisecond}
	// A fresh connection for each send, so that net/http resends nothing by itself.
	clientCfg.HTTPClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	client, err := payonce.NewClient(clientCfg)
	require.NoError(s.t, err)
	cfg := Config{
		DB: s.db, Client: client, Logger: slog.New(slog.NewTextHandler(&s.logs, nil)), Fulfil: s.work,
		OnChange: func(ctx context.Context, tx *sql.Tx, c Change) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO shop_changes VALUES ($1, $2, $3, $4)`, s.namespace, c.OrderID, c.Seq, string(c.To))
			switch s.broken.Load() {
			case 1:
				return errors.New("the shop's table is away")
			case 2:
				panic("the shop's hook has a bug")
			}
			return err
		},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	svc, err := New(s.ctx, cfg)
	require.NoError(s.t, err)
	return svc
}

func (s *shop) work(_ context.Context, t Task) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = append(s.tasks, t)
	return nil
}

// run starts a service's background work, and returns the function that stops it.
func run(t testing.TB, svc *Service) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- svc.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// pass ages every time that the shop has on record, as if d had passed.
func (s *shop) pass(d time.Duration) {
	s.t.Helper()
	ids, err := s.store.texts(s.ctx, `SELECT id FROM payonce_orders WHERE namespace = $1`, s.namespace)
	require.NoError(s.t, err)
	for _, id := range ids {
		doc := regexp.MustCompile(`:1\d{12}\b`).ReplaceAllStringFunc(s.stored(id), func(text string) string {
			t, _ := strconv.ParseInt(text[1:], 10, 64)
			return fmt.Sprint(":", t-d.Milliseconds())
		})
		_, err = s.db.Exec(`UPDATE payonce_orders SET doc = $3, due_at = CASE due_at WHEN 0 THEN 0 ELSE due_at - $4 END
			WHERE namespace = $1 AND id = $2`, s.namespace, id, doc, d.Milliseconds())
		require.NoError(s.t, err)
	}
	_, err = s.db.Exec(`UPDATE payonce_charges SET parked_at = parked_at - $2 WHERE namespace = $1`, s.namespace, d.Milliseconds())
	require.NoError(s.t, err)
}

// later lets time pass, and has the reconciler visit the order if that makes it due.
func (s *shop) later(d time.Duration, id string) *Order {
	s.t.Helper()
	s.pass(d)
	r, err := s.store.read(s.ctx, id)
	require.NoError(s.t, err)
	if r.due != 0 && r.due <= clock() {
		s.visit(s.ctx, id)
	}
	o, _ := s.Get(s.ctx, id)
	return o
}

func card(id, token string) payonce.ChargeParams {
	return payonce.ChargeParams{OrderID: id, Amount: 2000, Currency: "usd", PaymentMethod: token, ReturnURL: "https://shop.example/back"}
}

func (s *shop) pay(id, token string) (*Order, error) { return s.Pay(s.ctx, card(id, token)) }

func (s *shop) paid(id string) *Order {
	s.t.Helper()
	o, err := s.pay(id, paytest.CardOK)
	require.NoError(s.t, err)
	require.Equal(s.t, Paid, o.State)
	return o
}

func (s *shop) authorised(id string) *Order {
	s.t.Helper()
	p := card(id, paytest.CardOK)
	p.AuthorizeOnly = true
	o, err := s.Pay(s.ctx, p)
	require.NoError(s.t, err)
	require.Equal(s.t, Authorized, o.State)
	return o
}

func (s *shop) refund(id, refundID string, amount int64) (*Order, error) {
	return s.Refund(s.ctx, id, payonce.RefundParams{RefundID: refundID, Amount: amount})
}

// finish expects a change to be done, or pending where only a webhook can tell,
// and delivers the webhooks.
func (s *shop) finish(o *Order, err error) *Order {
	s.t.Helper()
	if !errors.Is(err, payonce.ErrPending) {
		require.NoError(s.t, err)
	}
	s.deliver()
	return s.get(o.ID)
}

func (s *shop) hosted(id string, amount int64) string {
	s.t.Helper()
	chargeID, err := s.gateway.PayHosted(paytest.Payment{Namespace: s.namespace, OrderID: id, Amount: amount, Currency: "USD"})
	require.NoError(s.t, err)
	return chargeID
}

func (s *shop) expect(id string) *Order {
	s.t.Helper()
	o, err := s.Expect(s.ctx, ExpectParams{OrderID: id, Amount: 2000, Currency: "USD"})
	require.NoError(s.t, err)
	return o
}

func (s *shop) get(id string) *Order {
	s.t.Helper()
	o, err := s.Get(s.ctx, id)
	require.NoError(s.t, err)
	return o
}

func post(h http.Handler, w paytest.Webhook) int {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(w.Body))
	r.Header = w.Header.Clone()
	rec := httptest.NewRecorder()
	h.ServeHTTP(rec, r)
	return rec.Code
}

// deliver hands over the given webhooks, or else all that the gateway has raised.
func (s *shop) deliver(hooks ...paytest.Webhook) {
	s.t.Helper()
	if hooks == nil {
		hooks = s.gateway.TakeWebhooks()
	}
	h := s.Webhook(s.gateway.WebhookSource())
	for _, w := range hooks {
		require.Equal(s.t, http.StatusOK, post(h, w), w.Type)
	}
}

// scripted is a source whose deliveries are events as they are, unsigned.
type scripted struct{}

func (scripted) Name() string { return "scripted" }

func (scripted) Verify(_ http.Header, body []byte) (events []webhook.Event, err error) {
	return events, json.Unmarshal(body, &events)
}

// tell delivers events that the sandbox cannot be made to raise.
func (s *shop) tell(events ...webhook.Event) {
	s.t.Helper()
	for i := range events {
		events[i].ID = rand.Text()
	}
	body, err := json.Marshal(events)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, post(s.Webhook(scripted{}), paytest.Webhook{Header: http.Header{}, Body: body}))
}

// changes returns what OnChange has committed for an order.
func (s *shop) changes(id string) (states []State) {
	s.t.Helper()
	texts, err := s.store.texts(s.ctx, `SELECT state FROM shop_changes WHERE namespace = $1 AND order_id = $2 ORDER BY seq`, s.namespace, id)
	require.NoError(s.t, err)
	for _, text := range texts {
		states = append(states, State(text))
	}
	return states
}

func (s *shop) ran(id string) (tasks []Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.tasks), func(t Task) bool { return t.OrderID != id })
}

func (s *shop) await(id, what string, holds func(*Order) bool) *Order {
	s.t.Helper()
	for deadline := time.Now().Add(patient); ; time.Sleep(5 * time.Millisecond) {
		if o, err := s.Get(s.ctx, id); err == nil && holds(o) {
			return o
		}
		require.True(s.t, time.Now().Before(deadline), "order %s never %s", id, what)
	}
}

func tasksDone(o *Order) bool {
	return len(o.Tasks) > 0 && !slices.ContainsFunc(o.Tasks, func(t TaskInfo) bool { return !t.Done })
}

// once checks the whole promise: one debit, one move into Paid, one fulfilment.
func (s *shop) once(ids ...string) {
	s.t.Helper()
	defer run(s.t, s.Service)()
	for _, id := range ids {
		s.await(id, "was fulfilled", tasksDone)
		assert.Equal(s.t, 1, s.gateway.Debits(id), "debits")
		assert.Len(s.t, slices.DeleteFunc(s.changes(id), func(to State) bool { return to != Paid }), 1, "moves into Paid")
		assert.Len(s.t, s.ran(id), 1, "fulfilments")
	}
}

func reasons(o *Order) (open []Reason) {
	for _, v := range o.Reviews {
		if v.Open() {
			open = append(open, v.Reason)
		}
	}
	return open
}

// outcome checks that an error matches the one outcome, and no other.
func outcome(t testing.TB, err, want error) *payonce.Error {
	t.Helper()
	var e *payonce.Error
	require.ErrorAs(t, err, &e)
	require.ErrorIs(t, err, want)
	matches := 0
	for _, o := range []error{payonce.ErrDeclined, payonce.ErrPending, payonce.ErrRejected, payonce.ErrUnavailable, payonce.ErrKeyMismatch, payonce.ErrUnknown} {
		if errors.Is(err, o) {
			matches++
		}
	}
	require.Equal(t, 1, matches, "outcomes of %v", err)
	return e
}

func requireOutcome(t testing.TB, err, want error) {
	t.Helper()
	_ = outcome(t, err, want)
}

func atOnce(n int, f func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	wg.Wait()
}

type scenario struct {
	name string
	test func(t *testing.T, s *shop)
}

// runScenarios runs each scenario on both databases and on each gateway. They share
// a database, as namespaces may.
func runScenarios(t *testing.T, dialects []paytest.Dialect, scenarios []scenario) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		t.Parallel()
		migrated(t, db)
		for _, dialect := range dialects {
			for _, sc := range scenarios {
				t.Run(fmt.Sprintf("%s/%s", dialect, sc.name), func(t *testing.T) {
					sc.test(t, newShop(t, db, paytest.Config{Dialect: dialect, OmitDeclinedPayment: true, OmitAmount: true}))
				})
			}
		}
	})
}

func everyGateway() []paytest.Dialect {
	return []paytest.Dialect{paytest.Standard, paytest.Stripe, paytest.Adyen, paytest.Square}
}
