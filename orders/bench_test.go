package orders

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/webhook"
)

const benchCallers = 16

func eachDatabase(b *testing.B, bench func(b *testing.B, db *sql.DB)) {
	b.Run("sqlite", func(b *testing.B) { bench(b, migrated(b, testdb.SQLite(b))) })
	b.Run("postgres", func(b *testing.B) {
		bench(b, migrated(b, testdb.Open(b, "pgx", testdb.PostgresURL(b), benchCallers)))
	})
}

// A benchShop has a gateway in memory, so that the figures are those of this package.
type benchShop struct {
	*Service
	hook http.Handler
	next atomic.Int64
}

func benchCharge(id string) string {
	return `{"id":"ch_` + id + `","namespace":"bench","order_id":"` + id + `","status":"succeeded","amount":2000,"currency":"USD"}`
}

const benchSecret = "a secret for the benchmarks only"

func newBenchShop(b *testing.B, db *sql.DB, fulfil func(Task)) *benchShop {
	client, err := payonce.NewClient(payonce.Config{
		Gateway: payonce.Standard("http://127.0.0.1:1", "key"), Namespace: "bench",
		HTTPClient: &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			var body struct {
				OrderID string `json:"order_id"`
			}
			err := json.NewDecoder(r.Body).Decode(&body)
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewBufferString(benchCharge(body.OrderID)))}, err
		})},
	})
	require.NoError(b, err)
	svc, err := New(b.Context(), Config{DB: db, Client: client, Fulfil: func(_ context.Context, t Task) error { fulfil(t); return nil }})
	require.NoError(b, err)
	source, err := webhook.Standard(base64.StdEncoding.EncodeToString([]byte(benchSecret)))
	require.NoError(b, err)
	return &benchShop{Service: svc, hook: svc.Webhook(source)}
}

// order pays a new order and delivers its signed webhook.
func (s *benchShop) order(b *testing.B) {
	id := strconv.FormatInt(s.next.Add(1), 10)
	_, err := s.Pay(b.Context(), card(id, paytest.CardOK))
	assert.NoError(b, err)
	body, now := `{"type":"charge.succeeded","data":`+benchCharge(id)+`}`, strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, []byte(benchSecret))
	mac.Write([]byte(id + "." + now + "." + body))
	assert.Equal(b, http.StatusOK, post(s.hook, paytest.Webhook{Body: []byte(body), Header: http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}}))
}

// rate calls start n times from several goroutines, waits until the query finds
// nothing unfinished, and returns how long that took.
func rate(b *testing.B, db *sql.DB, n int, worked *sync.WaitGroup, unfinished string, start func()) time.Duration {
	began := time.Now()
	worked.Add(n)
	var started atomic.Int64
	atOnce(benchCallers, func(int) {
		for started.Add(1) <= int64(n) {
			start()
		}
	})
	worked.Wait()
	took := time.Since(began)
	for busy := true; busy; time.Sleep(time.Millisecond) {
		require.NoError(b, db.QueryRow("SELECT EXISTS ("+unfinished+")").Scan(&busy))
		took = time.Since(began)
	}
	return took
}

// benchOrders reports the rate of whole orders (pay, webhook, fulfil) beside its
// floor: bare River jobs, each inserted in a transaction of its own and run by an
// empty worker, on the same database with the same settings. The two take turns.
func benchOrders(b *testing.B, db *sql.DB, stored int) {
	var worked sync.WaitGroup
	s := newBenchShop(b, db, func(Task) { worked.Done() })
	home, err := findQueue(b.Context(), db)
	require.NoError(b, err)
	jobs := "river_job"
	if home.schema != "" {
		jobs = home.schema + "." + jobs
	}
	unfinished := "SELECT 1 FROM " + jobs + " WHERE state IN ('available', 'running')"
	bare, err := river.NewClient(home.driver, s.queueConfig(home, func(context.Context, *river.Job[jobArgs]) error { worked.Done(); return nil }))
	require.NoError(b, err)

	ours := func(n int) time.Duration {
		defer run(b, s.Service)()
		return rate(b, db, n, &worked, unfinished, func() { s.order(b) })
	}
	floor := func(n int) time.Duration {
		require.NoError(b, bare.Start(context.Background()))
		defer func() { require.NoError(b, bare.Stop(context.Background())) }()
		return rate(b, db, n, &worked, unfinished, func() {
			tx, err := db.Begin()
			if assert.NoError(b, err) {
				_, err = bare.InsertTx(b.Context(), tx, jobArgs{"1"}, s.jobOpts)
				assert.NoError(b, err)
				assert.NoError(b, tx.Commit())
			}
		})
	}
	ours(benchCallers)
	if stored > 0 {
		fill(b, s.Service, "1", stored)
	}
	const burst = 2000
	var oursTook, floorTook time.Duration
	for b.Loop() {
		floorTook += floor(burst)
		oursTook += ours(burst)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*burst)/oursTook.Seconds(), "orders/s")
	b.ReportMetric(float64(b.N*burst)/floorTook.Seconds(), "floor-jobs/s")
	b.ReportMetric(floorTook.Seconds()/oursTook.Seconds(), "of-floor")
}

// One iteration is a burst of 2,000 bare jobs and one of 2,000 orders.
func BenchmarkWholeOrders(b *testing.B) {
	eachDatabase(b, func(b *testing.B, db *sql.DB) { benchOrders(b, db, 0) })
}

// It writes about a gigabyte to each database.
func BenchmarkMillionStored(b *testing.B) {
	eachDatabase(b, func(b *testing.B, db *sql.DB) { benchOrders(b, db, 1_000_000) })
}

// One iteration is one order, at 50 a second. The time runs from the move into
// Paid, before its commit, to the start of Fulfil.
func BenchmarkPaidToFulfilment(b *testing.B) {
	eachDatabase(b, func(b *testing.B, db *sql.DB) {
		waited := make(chan time.Duration, 1<<20)
		s := newBenchShop(b, db, func(t Task) { waited <- time.Since(t.Change.At) })
		defer run(b, s.Service)()
		var wg sync.WaitGroup
		tick := time.NewTicker(time.Second / 50)
		defer tick.Stop()
		for b.Loop() {
			<-tick.C
			wg.Go(func() { s.order(b) })
		}
		wg.Wait()
		waits := make([]time.Duration, b.N)
		for i := range waits {
			waits[i] = <-waited
		}
		slices.Sort(waits)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(waits[b.N/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(waits[b.N*99/100].Seconds()*1000, "p99-ms")
	})
}

func BenchmarkList(b *testing.B) {
	eachDatabase(b, func(b *testing.B, db *sql.DB) {
		s := newBenchShop(b, db, func(Task) {})
		s.order(b)
		fill(b, s.Service, "1", 100_000)
		for i, p := range []ListParams{{}, {After: "old-99"}, {Review: true}, {State: Failed}} {
			b.Run(fmt.Sprint([]string{"first", "late", "review", "state"}[i]), func(b *testing.B) {
				for b.Loop() {
					_, err := s.List(b.Context(), p)
					require.NoError(b, err)
				}
			})
		}
	})
}
