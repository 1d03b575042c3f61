// Package paytest is a stateful sandbox gateway for tests. It speaks the
// standard protocol, Stripe's, Adyen's or Square's on a loopback port, keeps a
// ledger of the money that it really moved, sends signed webhooks, and fails
// on demand:
//
//	srv := paytest.Start(t, paytest.Config{Dialect: paytest.Stripe})
//	srv.Script(paytest.ReplyLost())
//	// ... run the checkout against srv ...
//	if srv.Debits("1001") != 1 { ... }
//
// All methods of a Server are safe for concurrent use.
package paytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
)

// A Dialect is the API that a Server speaks.
type Dialect string

// The dialects.
const (
	Standard Dialect = "standard"
	Stripe   Dialect = "stripe"
	Adyen    Dialect = "adyen"
	Square   Dialect = "square"
)

// The account that a Server stands for.
const (
	// APIKey is the only key or access token that a Server accepts.
	APIKey = "sk_test_paytest"
	// MerchantAccount is the only Adyen merchant account.
	MerchantAccount = "PaytestShop"
	// LocationID is Square's main location.
	LocationID = "LPAYTEST"
)

// Config sets up a Server. The zero value serves the standard protocol on a
// free port, without faults.
type Config struct {
	// Dialect is Standard by default.
	Dialect Dialect
	// Addr is a loopback address to listen on. The default is a free port.
	Addr string
	// TLS serves HTTPS, with a certificate that Server.HTTPClient trusts.
	TLS bool
	// HTTP2 serves HTTP/2, and implies TLS.
	HTTP2 bool
	// Seed fixes the sequence of random faults.
	Seed uint64

	// Store keeps the idempotency keys; the default is in memory. Servers that
	// share a store do not see each other's keys, since each has its own ledger.
	Store idempotency.Store
	// KeyTTL is how long a key is kept, by the server's clock. The default is
	// 24 hours, and 7 days on Adyen.
	KeyTTL time.Duration
	// StartAt is where the server's clock starts. The default is now.
	StartAt time.Time

	// PageSize is the most objects on one page of a list. The default is 100.
	PageSize int
	// SearchLag is how long, by the server's clock, a new object is missing
	// from Stripe's search and Square's lists. The default is no lag.
	SearchLag time.Duration
	// SlowCard is how long the bank takes over CardSlow: 500 ms by default.
	SlowCard time.Duration

	// ManualCapture makes the Adyen account hold every payment until it is captured.
	ManualCapture bool
	// OmitAmount leaves the amount out of Adyen's replies to payments.
	OmitAmount bool
	// InProgressAs422 sends Adyen's error 704 with status 422 instead of 409.
	InProgressAs422 bool
	// OmitDeclinedPayment leaves the failed payment out of Square's declines.
	OmitDeclinedPayment bool
	// NotificationURL is the URL that Square's webhook signatures cover,
	// wherever they are sent. The default is "https://shop.example/webhooks".
	NotificationURL string
}

// A Server is a running sandbox gateway.
type Server struct {
	// URL is the base URL, such as "http://127.0.0.1:4242". It has no version
	// in it: paths start with /v1, /v72 or /v2.
	URL string

	cfg     Config
	tag     string // sets this server's IDs and keys apart from any other's
	started time.Time
	dialect dialect
	http    *httptest.Server
	keyed   http.Handler
	hooks   *outbox

	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	advanced time.Duration
	serial   int
	book     book
	keys     map[string]keyLife
	faults   [2]picker[Fault] // for writes and for reads
	traffic  Traffic
	early    []delivery // to send before the running request is answered
}

// Start starts a Server and closes it when the test ends.
func Start(t testing.TB, cfg Config) *Server {
	t.Helper()
	s, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// New starts a Server outside a test. The caller must close it.
func New(cfg Config) (*Server, error) {
	if cfg.KeyTTL < 0 || cfg.PageSize < 0 || cfg.SearchLag < 0 || cfg.SlowCard < 0 {
		return nil, errors.New("paytest: KeyTTL, PageSize, SearchLag and SlowCard must not be negative")
	}
	s := &Server{tag: rand.Text()[:8], started: time.Now(), book: newBook(), keys: map[string]keyLife{}}
	cfg.Dialect = cmp.Or(cfg.Dialect, Standard)
	switch cfg.Dialect {
	case Standard:
		s.dialect = standardAPI{s}
	case Stripe:
		s.dialect = stripeAPI{s}
	case Adyen:
		s.dialect = adyenAPI{s}
		cfg.KeyTTL = cmp.Or(cfg.KeyTTL, 7*24*time.Hour)
	case Square:
		s.dialect = squareAPI{s}
	default:
		return nil, fmt.Errorf("paytest: unknown Dialect %q: use standard, stripe, adyen or square", cfg.Dialect)
	}
	cfg.KeyTTL = cmp.Or(cfg.KeyTTL, 24*time.Hour)
	cfg.PageSize = cmp.Or(cfg.PageSize, 100)
	cfg.SlowCard = cmp.Or(cfg.SlowCard, 500*time.Millisecond)
	cfg.NotificationURL = cmp.Or(cfg.NotificationURL, "https://shop.example/webhooks")
	if cfg.StartAt.IsZero() {
		cfg.StartAt = s.started
	}
	s.cfg = cfg
	s.faults = [2]picker[Fault]{newPicker[Fault](cfg.Seed, 0), newPicker[Fault](cfg.Seed, 1)}
	if err := s.keepKeys(); err != nil {
		return nil, fmt.Errorf("paytest: %w", err)
	}
	listener, err := listen(cmp.Or(cfg.Addr, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("paytest: Addr: %w", err)
	}

	s.ctx, s.stop = context.WithCancel(context.Background())
	s.hooks = newOutbox(s)
	s.http = &httptest.Server{Listener: listener, EnableHTTP2: cfg.HTTP2, Config: &http.Server{
		Handler:  s.handler(),
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // broken connections are the point
	}}
	if cfg.TLS || cfg.HTTP2 {
		s.http.StartTLS()
	} else {
		s.http.Start()
	}
	s.URL = s.http.URL
	return s, nil
}

// listen refuses all but loopback, since the control API has no credentials.
func listen(addr string) (net.Listener, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, err
	}
	if !tcp.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address such as 127.0.0.1:4242", addr)
	}
	return net.ListenTCP("tcp", tcp)
}

// Close cuts every connection, drops undelivered webhooks and waits for the
// server's goroutines. The ledger stays readable. Close may be called twice.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.http.Config.Close()
	s.http.Close()
	s.running.Wait()
	s.hooks.close()
}

// enter counts a goroutine that Close must wait for, unless it is too late.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// Dialect returns the API that the server speaks.
func (s *Server) Dialect() Dialect { return s.cfg.Dialect }

// HTTPClient returns a client that trusts the server's certificate.
func (s *Server) HTTPClient() *http.Client { return s.http.Client() }

// Now reads the server's clock, which runs at real speed.
func (s *Server) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now()
}

func (s *Server) now() time.Time { return s.cfg.StartAt.Add(time.Since(s.started) + s.advanced) }

// Advance moves the server's clock forward, which expires keys and ends search
// lag. Webhook signatures keep to real time. A negative d does nothing.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advanced += max(d, 0)
}

// sleep waits in real time, and no longer than the server runs.
func (s *Server) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// newID returns the prefix and 16 characters that no other object has.
func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%s%08X", prefix, s.tag, s.serial)
}
