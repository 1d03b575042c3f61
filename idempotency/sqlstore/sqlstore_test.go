package sqlstore

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/storetest"
	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/internal/testdb"
)

func open(t testing.TB, db *sql.DB) *Store {
	t.Helper()
	require.NoError(t, Migrate(t.Context(), db))
	s, err := New(t.Context(), db)
	require.NoError(t, err)
	return s
}

func newClaim(ttl time.Duration) idempotency.Claim {
	c := idempotency.Claim{Lease: time.Minute, TTL: ttl}
	rand.Read(c.ID[:])
	rand.Read(c.Owner[:])
	return c
}

func state(t *testing.T, s *Store, c idempotency.Claim) idempotency.State {
	t.Helper()
	result, err := s.Claim(t.Context(), c)
	require.NoError(t, err)
	return result.State
}

// age moves every record into the past.
func age(t *testing.T, db *sql.DB, d time.Duration) {
	t.Helper()
	by := fmt.Sprint(d.Milliseconds())
	if path.Base(t.Name()) == "postgres" {
		by = "interval '" + by + " milliseconds'"
	}
	_, err := db.Exec("UPDATE payonce_idempotency SET expires_at = expires_at - " + by + ", lease_ends_at = lease_ends_at - " + by)
	require.NoError(t, err)
}

func count(t *testing.T, db *sql.DB) (n int) {
	t.Helper()
	assert.NoError(t, db.QueryRow("SELECT count(*) FROM payonce_idempotency").Scan(&n))
	return n
}

func TestConformance(t *testing.T) {
	for name, db := range map[string]func(testing.TB) *sql.DB{
		"sqlite":      testdb.SQLite,
		"sqlite pool": func(t testing.TB) *sql.DB { return testdb.Open(t, "sqlite", testdb.SQLiteDSN(t), 8) },
		"postgres":    testdb.Postgres,
		"postgres serializable": func(t testing.TB) *sql.DB {
			t.Setenv("PGOPTIONS", "-c default_transaction_isolation=serializable")
			db := testdb.Postgres(t)
			var level string
			require.NoError(t, db.QueryRow("SHOW transaction_isolation").Scan(&level))
			require.Equal(t, "serializable", level)
			return db
		},
	} {
		t.Run(name, func(t *testing.T) { storetest.Run(t, open(t, db(t))) })
	}
}

func TestNewNeedsMigrations(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		_, err := New(t.Context(), db)
		require.ErrorContains(t, err, "run Migrate")

		text, err := fs.ReadFile(Migrations(), path.Base(t.Name())+"/0001_keys.sql")
		require.NoError(t, err)
		_, err = db.Exec(string(text)) // as a user's own migrator would
		require.NoError(t, err)
		s, err := New(t.Context(), db)
		require.NoError(t, err)
		assert.Equal(t, idempotency.Acquired, state(t, s, newClaim(time.Hour)))
	})
}

func TestNewRefusesUnsafeSQLite(t *testing.T) {
	db := testdb.Open(t, "sqlite", filepath.Join(t.TempDir(), "db"), 4)
	require.NoError(t, Migrate(t.Context(), db))
	_, err := New(t.Context(), db)
	require.ErrorContains(t, err, "SQLITE_BUSY")
}

func TestReleasedMigrationsNeverChange(t *testing.T) {
	for name, want := range map[string]string{
		"postgres/0001_keys.sql": "78f8b1dbc2784354",
		"sqlite/0001_keys.sql":   "8ce82b2ecd2ae88e",
	} {
		text, err := fs.ReadFile(Migrations(), name)
		require.NoError(t, err)
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		assert.Equal(t, want, fmt.Sprintf("%.8x", sha256.Sum256(text)), name)
	}
}

func TestTTLOf72Hours(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		s, c := open(t, db), newClaim(72*time.Hour)
		require.Equal(t, idempotency.Acquired, state(t, s, c))
		require.NoError(t, s.Complete(t.Context(), c, []byte("reply")))
		age(t, db, 71*time.Hour)
		assert.Equal(t, idempotency.Completed, state(t, s, c))
		age(t, db, time.Hour+time.Second)
		assert.Equal(t, idempotency.Acquired, state(t, s, c))
	})
}

func TestPrune(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *sql.DB) {
		s, live := open(t, db), newClaim(3*time.Hour)
		state(t, s, live)
		const expired = 2*pruneBatch + 1
		fill(t, db, 0, expired, nil)
		age(t, db, 2*time.Hour)

		n, err := s.Prune(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, expired, n)
		assert.Equal(t, 1, count(t, db))
		require.NoError(t, s.Complete(t.Context(), live, []byte("reply")))

		age(t, db, 4*time.Hour)
		s.nextPrune.Store(new(time.Now()))
		state(t, s, newClaim(time.Hour))
		require.Eventually(t, func() bool { return s.nextPrune.Load() != nil }, time.Minute, time.Millisecond)
		assert.Equal(t, 1, count(t, db), "a claim starts the prune that is due")
	})
}

// fill adds the records numbered from up to to, which expire in an hour.
func fill(t testing.TB, db *sql.DB, from, to int, response []byte) {
	t.Helper()
	engine, err := sqldb.Detect(t.Context(), db)
	require.NoError(t, err)
	id, expiry := "randomblob(32)", "(unixepoch() + 3600) * 1000"
	if engine == sqldb.Postgres {
		id, expiry = "sha256(int8send(i))", "now() + interval '1 hour'"
	}
	_, err = db.Exec(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d)
		INSERT INTO payonce_idempotency (id, fingerprint, taken_over, lease_ends_at, expires_at, response)
		SELECT %[3]s, %[3]s, false, %[4]s, %[4]s, $1 FROM n`, from, to, id, expiry), response)
	require.NoError(t, err)
}

func TestPostgresReplayWritesNothing(t *testing.T) {
	db := testdb.Postgres(t)
	s, c := open(t, db), newClaim(time.Hour)
	state(t, s, c)
	require.NoError(t, s.Complete(t.Context(), c, []byte("reply")))
	version := func() (v string) {
		require.NoError(t, db.QueryRow("SELECT concat_ws(' ', xmin, xmax, ctid) FROM payonce_idempotency").Scan(&v))
		return v
	}
	before := version()
	c.Owner[0]++
	require.Equal(t, idempotency.Completed, state(t, s, c))
	assert.Equal(t, before, version())
}
