// Package storebench holds the benchmarks that the stores share. Each operation
// is a whole request through the middleware, with a 2 KB reply.
package storebench

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	requestBody = `{"namespace":"acme-live","order_id":"1001","amount":1999,"currency":"USD","payment_method":"pm_card_visa"}`
	// replayed is how many keys the replays are spread over.
	replayed = 1000
)

// Reply returns a 2 KB body that does not compress away.
func Reply() []byte {
	random := make([]byte, 1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return hex.AppendEncode(nil, random)
}

// A Floor does a first call's and a replay's work with bare statements.
type Floor struct {
	First, Replay func(id []byte) error
}

// Throughput runs 8, then 64, callers through the middleware and on the floor. The two
// take turns, so that drift hits both. It reports each rate and "of-floor", their ratio.
func Throughput(b *testing.B, store idempotency.Store, floor Floor) {
	h := guard(b, store)
	bare := func(statements func([]byte) error, key int) error {
		id := sha256.Sum256([]byte(strconv.Itoa(key)))
		return statements(id[:])
	}
	var last atomic.Int64
	fresh := func() int { return int(last.Add(1)) }
	for range replayed {
		key := fresh()
		check(b, errors.Join(newCaller(h).call(key), bare(floor.First, key)))
	}
	compare := func(callers int, key func() int, statements func([]byte) error) func(*testing.B) {
		return func(b *testing.B) {
			var ours, theirs time.Duration
			for left := b.N; left > 0; left -= turn {
				n := min(left, turn)
				ours += parallel(b, callers, n, h, func(c *caller) error { return c.call(key()) })
				theirs += parallel(b, callers, n, h, func(*caller) error { return bare(statements, key()) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N)/ours.Seconds(), "requests/s")
			b.ReportMetric(float64(b.N)/theirs.Seconds(), "floor/s")
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "of-floor")
		}
	}
	for _, callers := range []int{8, 64} {
		b.Run(fmt.Sprint("first/callers=", callers), compare(callers, fresh, floor.First))
		b.Run(fmt.Sprint("replay/callers=", callers), compare(callers, func() int { return 1 + rand.IntN(replayed) }, floor.Replay))
	}
}

// turn is how many operations one side does before the other.
const turn = 2000

func parallel(b *testing.B, callers, n int, h http.Handler, op func(*caller) error) time.Duration {
	var taken atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for c := newCaller(h); taken.Add(1) <= int64(n); {
				if err := op(c); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

// Scale measures one caller's latency with 100,000 and 1,000,000 stored keys.
// The replayed keys lie evenly among the rest, which fill adds by number; if fill
// is nil, requests add them all.
func Scale(b *testing.B, store idempotency.Store, fill func(from, to int)) {
	const stride = 100
	c, stored, next := newCaller(guard(b, store)), 0, -1
	if fill == nil {
		fill = func(from, to int) {
			for key := from; key < to; key++ {
				check(b, c.call(key))
			}
		}
	}
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			const batch = 50_000
			for ; stored < keys; stored += batch {
				fill(stored, stored+batch)
				for key := stored; key < stored+batch; key += stride {
					check(b, c.call(key))
				}
			}
			runtime.GC()
			b.Run("replay", func(b *testing.B) {
				for b.Loop() {
					check(b, c.call(rand.IntN(keys/stride)*stride))
				}
			})
			b.Run("first", func(b *testing.B) {
				for ; b.Loop(); next-- {
					check(b, c.call(next))
				}
			})
		})
	}
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func guard(b *testing.B, store idempotency.Store) http.Handler {
	mw, err := idempotency.New(idempotency.Config{
		Store: store, TTL: time.Hour, StoreTimeout: time.Minute,
		Scope: func(*http.Request) string { return "acct_1" },
	})
	check(b, err)
	reply := Reply()
	return mw.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(reply)
	}))
}

// A caller sends requests with as little work of its own as it can.
type caller struct {
	handler http.Handler
	request *http.Request
	body    strings.Reader
	header  http.Header
	status  int
	reply   []byte
}

func newCaller(h http.Handler) *caller {
	c := &caller{handler: h, header: http.Header{}}
	c.request = &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/v1/charges"},
		Header: http.Header{"Idempotency-Key": {""}}, Body: io.NopCloser(&c.body),
	}
	return c
}

func (c *caller) Header() http.Header    { return c.header }
func (c *caller) WriteHeader(status int) { c.status = status }

func (c *caller) Write(p []byte) (int, error) {
	c.reply = append(c.reply[:0], p...)
	return len(p), nil
}

func (c *caller) call(key int) error {
	c.request.Header["Idempotency-Key"][0] = strconv.Itoa(key)
	c.body.Reset(requestBody)
	clear(c.header)
	if c.handler.ServeHTTP(c, c.request); c.status != http.StatusCreated {
		return fmt.Errorf("status %d: %s", c.status, c.reply)
	}
	return nil
}
