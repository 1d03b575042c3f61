package idempotency_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/idempotency"
)

func account(r *http.Request) string { return r.Header.Get("Account") }

// guard wraps h in a new middleware.
func guard(t testing.TB, cfg idempotency.Config, h http.HandlerFunc) http.Handler {
	t.Helper()
	return newMiddleware(t, cfg).Wrap(h)
}

// newMiddleware fills in what cfg leaves out.
func newMiddleware(t testing.TB, cfg idempotency.Config) *idempotency.Middleware {
	t.Helper()
	if cfg.Store == nil {
		cfg.Store = idempotency.NewMemoryStore()
	}
	if cfg.Scope == nil {
		cfg.Scope = account
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	mw, err := idempotency.New(cfg)
	require.NoError(t, err)
	return mw
}

// A counter is a handler whose every run gives another reply.
type counter struct{ atomic.Int64 }

func (c *counter) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "run %d: %s", c.Add(1), body)
}

func request(key, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/charges", strings.NewReader(body))
	r.Header.Set("Account", "alice")
	r.Header.Set("Idempotency-Key", key)
	return r
}

type reply struct {
	status int
	header http.Header
	body   string
}

func serve(h http.Handler, r *http.Request) reply {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return reply{w.Code, w.Result().Header, w.Body.String()}
}

func post(h http.Handler, key, body string) reply { return serve(h, request(key, body)) }

// String is the status, then the problem's code or else the body, then a mark
// if the reply is a replay.
func (r reply) String() string {
	text := r.body
	var problem struct{ Code string }
	if r.header.Get("Content-Type") == "application/problem+json" && json.Unmarshal([]byte(text), &problem) == nil {
		text = problem.Code
	}
	if r.header.Get("Idempotent-Replayed") == "true" {
		text += " (replay)"
	}
	return fmt.Sprint(r.status, " ", text)
}

func expect(t testing.TB, want string, got reply) {
	t.Helper()
	assert.Equal(t, want, got.String())
}
