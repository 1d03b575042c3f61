package orders

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/paytest"
)

func plainConfig(t testing.TB, db *sql.DB) Config {
	return Config{DB: db, Client: paytest.Start(t, paytest.Config{}).Client(), Fulfil: func(context.Context, Task) error { return nil }}
}

func TestRunLeavesNothingRunning(t *testing.T) {
	s := newShop(t, migrated(t, testdb.SQLite(t)), paytest.Config{})
	s.paid("1")
	s.paid("2")
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s.once("1")
	s.once("2") // and it can run again
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	for driver, dsn := range map[string]func(testing.TB) string{"sqlite": testdb.SQLiteDSN, "pgx": testdb.PostgresURL} {
		t.Run(driver, func(t *testing.T) {
			dsn := dsn(t)
			cfg := plainConfig(t, testdb.Open(t, driver, dsn, 1))
			_, err := New(t.Context(), cfg)
			require.ErrorContains(t, err, "run Migrate")
			require.NoError(t, sqldb.Migrate(t.Context(), cfg.DB, component, Migrations()))
			_, err = New(t.Context(), cfg)
			require.ErrorContains(t, err, "run Migrate first, for the queue's tables")

			atOnce(4, func(int) { assert.NoError(t, Migrate(t.Context(), testdb.Open(t, driver, dsn, 1))) })
			require.NoError(t, Migrate(t.Context(), cfg.DB))
			_, err = New(t.Context(), cfg)
			require.NoError(t, err)
		})
	}
}

func TestQueueIsNotShared(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		db := testdb.SQLite(t)
		theirs, err := findQueue(t.Context(), db)
		require.NoError(t, err)
		require.NoError(t, theirs.migrate(t.Context()))
		require.ErrorContains(t, Migrate(t.Context(), db), "already has a River queue")
	})
	t.Run("postgres", func(t *testing.T) {
		url := testdb.PostgresURL(t)
		db := migrated(t, testdb.Open(t, "pgx", url, 2))
		_, err := db.Exec("CREATE SCHEMA other")
		require.NoError(t, err)
		separator := "?"
		if strings.Contains(url, "?") {
			separator = "&"
		}
		migrated(t, testdb.Open(t, "pgx", url+separator+"search_path=other", 2))
		schemas, err := (&store{db: db}).texts(t.Context(), `SELECT schemaname FROM pg_tables WHERE tablename = 'river_job' ORDER BY 1`)
		require.NoError(t, err)
		assert.Equal(t, []string{"payonce_river", "payonce_river_d9298a10d1b0"}, schemas)
	})
}

func TestSetUpErrors(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop #1.db")
	db, err := OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	defer db.Close()
	good := plainConfig(t, migrated(t, db))
	for want, edit := range map[string]func(*Config){
		"DB":           func(c *Config) { c.DB = nil },
		"Client":       func(c *Config) { c.Client = nil },
		"Fulfil":       func(c *Config) { c.Fulfil = nil },
		"Lease":        func(c *Config) { c.Lease = 30 },
		"negative":     func(c *Config) { c.Workers = -1 },
		"Follow":       func(c *Config) { c.Follow = map[State]func(context.Context, Task) error{"shipped": c.Fulfil} },
		"busy_timeout": func(c *Config) { c.DB = testdb.Open(t, "sqlite", path, 8) },
	} {
		cfg := good
		edit(&cfg)
		_, err := New(t.Context(), cfg)
		assert.ErrorContains(t, err, want)
	}
	for _, path := range []string{"", ":memory:", filepath.Join(path, "missing", "shop.db")} {
		_, err = OpenSQLite(t.Context(), path)
		assert.Error(t, err)
	}
}

func TestHookThatWouldDeadlock(t *testing.T) {
	t.Parallel()
	s := newShop(t, migrated(t, testdb.SQLite(t)), paytest.Config{})
	for id, tc := range map[string]struct {
		hook func(ctx context.Context) error
		want string
	}{
		"pool":       {func(ctx context.Context) error { return s.db.PingContext(ctx) }, "must use its tx"},
		"no context": {func(context.Context) error { return s.db.Ping() }, "must use its tx"},
		"service":    {func(ctx context.Context) error { _, err := s.Get(ctx, "1"); return err }, "must not call the Service"},
	} {
		svc := s.instance(func(cfg *Config) {
			cfg.OnChange = func(ctx context.Context, _ *sql.Tx, _ Change) error { return tc.hook(ctx) }
		})
		if id != "service" {
			svc.hookLimit = 20 * time.Millisecond
		}
		_, err := svc.Pay(s.ctx, card(id, paytest.CardOK))
		require.ErrorContains(t, outcome(t, err, payonce.ErrUnknown), tc.want)
		hooks := s.gateway.TakeWebhooks()
		assert.Equal(t, http.StatusInternalServerError, post(svc.Webhook(s.gateway.WebhookSource()), hooks[0]))
		assert.Equal(t, Processing, s.get(id).State)
	}
}

func TestList(t *testing.T) {
	runScenarios(t, []paytest.Dialect{paytest.Standard}, []scenario{{"pages and filters", func(t *testing.T, s *shop) {
		for _, id := range []string{"b", "é", "A", "a"} {
			s.expect(id)
		}
		s.paid("B")
		s.hosted("a", 1)
		s.hosted("stray", 1)
		s.deliver()
		all := func(p ListParams) (ids []string) {
			for p.Limit = 2; ; {
				page, err := s.List(s.ctx, p)
				require.NoError(t, err)
				for _, o := range page.Orders {
					ids = append(ids, o.ID)
				}
				if p.After = page.Next; p.After == "" {
					return ids
				}
			}
		}
		assert.Equal(t, []string{"A", "B", "a", "b", "é"}, all(ListParams{}))
		assert.Equal(t, []string{"A", "b", "é"}, all(ListParams{State: Open}))
		assert.Equal(t, []string{"B"}, all(ListParams{State: Paid}))
		assert.Equal(t, []string{"stray"}, all(ListParams{State: Unclaimed}))
		assert.Equal(t, []string{"a"}, all(ListParams{Review: true, State: Held}))
		for _, p := range []ListParams{{State: "x' OR 1 --"}, {Limit: 1001}, {After: "\x00"}} {
			_, err := s.List(s.ctx, p)
			require.Error(t, err)
		}
		names, err := Namespaces(s.ctx, s.db)
		require.NoError(t, err)
		assert.Equal(t, []string{s.namespace}, names)
	}}})
}

// fill stores n copies of a finished order, as a shop with a past would have.
func fill(t testing.TB, svc *Service, like string, n int) {
	const numbers = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) `
	for _, statement := range []string{
		`INSERT INTO payonce_orders SELECT namespace, 'old-' || i, version, state, review, dead_task, 0, doc
			FROM payonce_orders CROSS JOIN n WHERE id = $1`,
		`INSERT INTO payonce_charges (namespace, id, order_id) SELECT namespace, 'ch_old' || i, 'old-' || i
			FROM payonce_orders CROSS JOIN n WHERE id = $1`,
	} {
		_, err := svc.cfg.DB.Exec(fmt.Sprintf(numbers, n)+statement, like)
		require.NoError(t, err)
	}
}

func TestQueriesUseTheirIndexes(t *testing.T) {
	runScenarios(t, []paytest.Dialect{paytest.Standard}, []scenario{{"plans", func(t *testing.T, s *shop) {
		s.paid("1")
		fill(t, s.Service, "1", 5000)
		explain := "EXPLAIN QUERY PLAN "
		if s.store.engine == sqldb.Postgres {
			explain = "EXPLAIN "
			_, err := s.db.Exec("ANALYZE")
			require.NoError(t, err)
		}
		for index, q := range map[string]struct {
			query string
			from  any
		}{
			"payonce_orders_review":    {ListParams{Review: true}.query(), ""},
			"payonce_orders_dead_task": {ListParams{DeadTask: true}.query(), ""},
			"payonce_orders_state":     {ListParams{State: Failed}.query(), ""},
			"payonce_orders_due":       {selectDue, int64(clock())},
			"payonce_charges_parked":   {s.store.selectParked(), ""},
		} {
			var plan string
			require.NoError(t, s.store.each(s.ctx, func(rows *sql.Rows) error {
				var line string
				columns := []any{new(int), new(int), new(int), &line}
				if s.store.engine == sqldb.Postgres {
					columns = columns[3:]
				}
				defer func() { plan += line }()
				return rows.Scan(columns...)
			}, explain+q.query, s.namespace, q.from, 100))
			assert.Contains(t, plan, index)
		}
	}}})
}

// Two writers start from one version. Only the version check stops the second from
// overwriting the first, and so from paying and fulfilling the order again.
func TestVersionGuardsTransitions(t *testing.T) {
	runScenarios(t, []paytest.Dialect{paytest.Standard}, []scenario{{"a stale writer", func(t *testing.T, s *shop) {
		s.expect("1")
		f := factOfCharge(s.charged("1", s.hosted("1", 2000), payonce.StatusSucceeded).Charge)
		tries := 0
		_, err := s.store.update(s.ctx, "1", nil, "test", func(r *record) error {
			if tries++; tries == 1 {
				s.deliver()
			}
			r.learn(f)
			return nil
		})
		require.NoError(t, err)
		s.once("1")
	}}})
}

func TestRunOutlastsACutAtItsStart(t *testing.T) {
	url := testdb.PostgresURL(t)
	s := newShop(t, migrated(t, testdb.Open(t, "pgx", url, 1)), paytest.Config{})
	s.paid("1")
	_, err := testdb.Open(t, "pgx", url, 1).Exec(
		`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND usename = current_user`)
	require.NoError(t, err)
	defer run(t, s.Service)()
	require.Eventually(t, func() bool { return len(s.ran("1")) > 0 }, patient, 5*time.Millisecond)
}
