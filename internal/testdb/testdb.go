// Package testdb gives each test a database of its own, and removes it when the
// test ends. PostgreSQL and Redis are found through PAYONCE_TEST_POSTGRES and
// PAYONCE_TEST_REDIS, both URLs; a test that needs a missing one is skipped.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // registers the driver "sqlite"

	"github.com/payonce/payonce/internal/sqldb"
)

// Each runs test on an empty database of each engine, as the subtests "sqlite"
// and "postgres".
func Each(t *testing.T, test func(t *testing.T, db *sql.DB)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite returns an empty database in a file, with a pool of one connection.
func SQLite(t testing.TB) *sql.DB {
	t.Helper()
	return Open(t, "sqlite", SQLiteDSN(t), 1)
}

// SQLiteDSN returns the data source name of an empty database in a file, for
// the driver "sqlite".
func SQLiteDSN(t testing.TB) string {
	t.Helper()
	return sqldb.SQLiteDSN(filepath.Join(t.TempDir(), "test.db"))
}

// Postgres returns an empty database, with a pool of eight connections.
func Postgres(t testing.TB) *sql.DB {
	t.Helper()
	return Open(t, "pgx", PostgresURL(t), 8)
}

// PostgresURL creates an empty database and returns its URL, for the driver
// "pgx". Each call makes another.
func PostgresURL(t testing.TB) string {
	t.Helper()
	server := env(t, "PAYONCE_TEST_POSTGRES")
	u, err := url.Parse(server)
	require.NoError(t, err)
	admin := func(statement string) {
		db, err := sql.Open("pgx", server)
		require.NoError(t, err)
		defer db.Close()
		_, err = db.ExecContext(context.Background(), statement)
		require.NoError(t, err)
	}
	name := uniqueName()
	admin("CREATE DATABASE " + name + " TEMPLATE template0")
	t.Cleanup(func() { admin("DROP DATABASE " + name + " WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

// Open opens a pool of at most conns connections, and closes it when the test ends.
func Open(t testing.TB, driver, dsn string, conns int) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Redis returns a client and a key prefix that is the test's alone. The keys
// under that prefix are deleted when the test ends.
func Redis(t testing.TB) (client *redis.Client, prefix string) {
	t.Helper()
	options, err := redis.ParseURL(RedisURL(t))
	require.NoError(t, err)
	client, prefix = redis.NewClient(options), uniqueName()+":"
	t.Cleanup(func() {
		defer client.Close()
		ctx := context.Background()
		for cursor := uint64(0); ; {
			keys, next, err := client.Scan(ctx, cursor, prefix+"*", 1000).Result()
			require.NoError(t, err)
			if len(keys) > 0 {
				require.NoError(t, client.Del(ctx, keys...).Err())
			}
			if cursor = next; cursor == 0 {
				return
			}
		}
	})
	return client, prefix
}

// RedisURL returns the URL of the shared server. Use it with a prefix from [Redis].
func RedisURL(t testing.TB) string {
	t.Helper()
	return env(t, "PAYONCE_TEST_REDIS")
}

func env(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Skip(name + " is not set")
	}
	return value
}

func uniqueName() string { return "payonce_test_" + strings.ToLower(rand.Text()[:12]) }
