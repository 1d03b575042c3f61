package webhook_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/webhook"
)

func prepare(t *testing.T, db *sql.DB) {
	for range 2 {
		require.NoError(t, webhook.Migrate(t.Context(), db))
	}
	_, err := db.Exec(`CREATE TABLE effects (event TEXT)`)
	require.NoError(t, err)
}

func effect(ctx context.Context, tx *sql.Tx, e webhook.Event) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, e.ID)
	return err
}

func newHandler(t *testing.T, cfg webhook.Config) http.Handler {
	cfg.Source, cfg.Logger = source(t), slog.New(slog.DiscardHandler)
	if cfg.Handle == nil {
		cfg.Handle = effect
	}
	h, err := webhook.NewHandler(t.Context(), cfg)
	require.NoError(t, err)
	return h
}

func delivery(id, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header = sign("new", id, time.Now(), body)
	return r
}

func serve(h http.Handler, r *http.Request) int {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Code
}

func count(t *testing.T, db *sql.DB, table string) (n int) {
	require.NoError(t, db.QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
	return n
}

func TestTwentyDeliveriesToTwoInstancesHaveOneEffect(t *testing.T) {
	for driver, dsn := range map[string]func(testing.TB) string{"sqlite": testdb.SQLiteDSN, "pgx": testdb.PostgresURL} {
		t.Run(driver, func(t *testing.T) {
			dsn, conns := dsn(t), map[string]int{"sqlite": 1, "pgx": 5}[driver]
			db := testdb.Open(t, driver, dsn, conns)
			prepare(t, db)
			instances := []http.Handler{newHandler(t, webhook.Config{DB: db}), newHandler(t, webhook.Config{DB: testdb.Open(t, driver, dsn, conns)})}
			var wg sync.WaitGroup
			for i := range 20 {
				wg.Go(func() { assert.Equal(t, 200, serve(instances[i%2], delivery("e'1", paidEvent))) })
			}
			wg.Wait()
			assert.Equal(t, 1, count(t, db, "effects"))

			assert.Equal(t, 200, serve(newHandler(t, webhook.Config{DB: db, Name: "other work"}), delivery("e'1", paidEvent)))
			assert.Equal(t, 2, count(t, db, "effects"))
		})
	}
}

func TestFailureLeavesNothingAndRedeliveryWorks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		prepare(t, db)
		for _, fail := range []func(context.Context) error{
			func(context.Context) error { return errors.New("no") },
			func(context.Context) error { panic("no") },
			func(ctx context.Context) error { <-ctx.Done(); return nil },
		} {
			h := newHandler(t, webhook.Config{DB: db, Timeout: 300 * time.Millisecond, Handle: func(ctx context.Context, tx *sql.Tx, e webhook.Event) error {
				return errors.Join(effect(ctx, tx, e), fail(ctx))
			}})
			assert.Equal(t, 500, serve(h, delivery("e1", paidEvent)))
			assert.Zero(t, count(t, db, "effects")+count(t, db, "payonce_webhook_events"))
		}
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		assert.Equal(t, 200, serve(newHandler(t, webhook.Config{DB: db}), delivery("e1", paidEvent).WithContext(gone)))
		assert.Equal(t, 1, count(t, db, "effects"))
	})
}

func TestRefusals(t *testing.T) {
	db := testdb.SQLite(t)
	prepare(t, db)
	h := newHandler(t, webhook.Config{DB: db})
	large := paidEvent + strings.Repeat(" ", webhook.MaxBody)
	consume := func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	for name, tc := range map[string]struct {
		id, body string
		spoil    func(*http.Request)
		status   int
		err      error
	}{
		"unsigned":          {"e1", paidEvent, func(r *http.Request) { r.Header = nil }, 400, webhook.ErrSignature},
		"long ID":           {strings.Repeat("e", 513), paidEvent, func(*http.Request) {}, 400, webhook.ErrMalformed},
		"large":             {"e1", large, func(*http.Request) {}, 413, webhook.ErrTooLarge},
		"large, chunked":    {"e1", large, func(r *http.Request) { r.ContentLength = -1 }, 413, webhook.ErrTooLarge},
		"consumed":          {"e1", paidEvent, consume, 500, webhook.ErrBodyConsumed},
		"consumed, chunked": {"e1", paidEvent, func(r *http.Request) { consume(r); r.ContentLength = -1 }, 500, webhook.ErrBodyConsumed},
	} {
		r, again := delivery(tc.id, tc.body), delivery(tc.id, tc.body)
		tc.spoil(r)
		tc.spoil(again)
		assert.Equal(t, tc.status, serve(h, r), name)
		_, err := webhook.Receive(source(t), again)
		assert.ErrorIs(t, err, tc.err, name)
	}
	assert.Equal(t, 405, serve(h, httptest.NewRequest(http.MethodGet, "/", nil)))
	assert.Zero(t, count(t, db, "effects"))
}

func TestIDsAreKept35DaysThenPruned(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		prepare(t, db)
		for _, id := range []string{"old", "recent"} {
			require.Equal(t, 200, serve(newHandler(t, webhook.Config{DB: db}), delivery(id, paidEvent)))
		}
		_, err := db.Exec(`UPDATE payonce_webhook_events SET expires_at = expires_at - 86400 * CASE event_id WHEN 'old' THEN 36 ELSE 34 END`)
		require.NoError(t, err)
		require.Equal(t, 200, serve(newHandler(t, webhook.Config{DB: db}), delivery("recent", paidEvent)))
		var kept string
		require.NoError(t, db.QueryRow(`SELECT min(event_id) FROM payonce_webhook_events`).Scan(&kept))
		assert.Equal(t, "recent", kept)
		assert.Equal(t, 2, count(t, db, "effects"))
	})
}

func TestBadSetUp(t *testing.T) {
	db := testdb.SQLite(t)
	for want, cfg := range map[string]webhook.Config{
		"Source":    {DB: db, Handle: effect},
		"DB":        {Source: source(t), Handle: effect},
		"Handle":    {Source: source(t), DB: db},
		"Retention": {Source: source(t), DB: db, Handle: effect, Retention: time.Hour},
		"Migrate":   {Source: source(t), DB: db, Handle: effect},
	} {
		_, err := webhook.NewHandler(t.Context(), cfg)
		assert.ErrorContains(t, err, want)
	}
}
