package idempotency_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/payonce/payonce/idempotency"
)

const benchBody = `{"namespace":"acme-live","order_id":"1001","amount":1999,"currency":"USD","payment_method":"pm_card_visa"}`

var benchReply = bytes.Repeat([]byte("x"), 2048)

func benchHandler(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(benchReply)
}

// A caller sends requests with as little work of its own as it can.
type caller struct {
	b      *testing.B
	r      *http.Request
	body   strings.Reader
	header http.Header
	status int
	sink   []byte
}

func newCaller(b *testing.B) *caller {
	c := &caller{b: b, r: request("", benchBody), header: http.Header{}}
	c.r.Body = io.NopCloser(&c.body)
	return c
}

func (c *caller) Header() http.Header    { return c.header }
func (c *caller) WriteHeader(status int) { c.status = status }

func (c *caller) Write(p []byte) (int, error) {
	c.sink = append(c.sink[:0], p...)
	return len(p), nil
}

func (c *caller) call(h http.Handler, key int) {
	c.r.Header["Idempotency-Key"][0] = strconv.Itoa(key)
	c.body.Reset(benchBody)
	clear(c.header)
	if h.ServeHTTP(c, c.r); c.status != http.StatusCreated {
		c.b.Fatalf("status %d: %s", c.status, c.sink)
	}
}

// BenchmarkMemory measures whole requests with a 2 KB reply. With a million keys
// it takes about 5 GB of memory.
func BenchmarkMemory(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		for c := newCaller(b); b.Loop(); {
			c.call(http.HandlerFunc(benchHandler), 0)
		}
	})
	for _, keys := range []int{1, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			store := idempotency.NewMemoryStore(idempotency.WithMaxKeys(math.MaxInt), idempotency.WithMaxBytes(math.MaxInt64))
			h, c := guard(b, idempotency.Config{Store: store}, benchHandler), newCaller(b)
			next := 0
			for ; next < keys; next++ {
				c.call(h, next)
			}
			b.Run("replay", func(b *testing.B) {
				for c := newCaller(b); b.Loop(); {
					c.call(h, rand.IntN(keys))
				}
			})
			b.Run("first", func(b *testing.B) {
				for c := newCaller(b); b.Loop(); next++ {
					c.call(h, next)
				}
			})
		})
	}
}
