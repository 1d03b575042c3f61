// Package sqldb is what every package that takes a *sql.DB shares: it tells
// SQLite from PostgreSQL, runs and checks migrations, and checks SQLite's
// settings. It links no driver, and its errors carry no package prefix.
//
// # Migrations
//
// A component's migrations are plain SQL files named postgres/0001_name.sql and
// sqlite/0001_name.sql, numbered from 1 without gaps. A user's own migrator may
// run them instead of [Migrate], so each file does its own bookkeeping. The first
// begins with
//
//	CREATE TABLE IF NOT EXISTS payonce_migrations (
//	    component TEXT NOT NULL,
//	    version   INTEGER NOT NULL,
//	    PRIMARY KEY (component, version)
//	);
//
// and every one ends by recording its number:
//
//	INSERT INTO payonce_migrations (component, version) VALUES ('webhook', 1);
//
// A file has no BEGIN or COMMIT, and only statements that can share a
// transaction. A released file never changes, and a later one must keep earlier
// releases working: versions that this release does not know are ignored.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// An Engine is a database that payonce knows. Its value names its folder of
// migrations.
type Engine string

// The known engines.
const (
	SQLite   Engine = "sqlite"
	Postgres Engine = "postgres"
)

// Detect asks the database what it is, since a driver's type may be hidden by a
// wrapper. It refuses any engine but SQLite and PostgreSQL.
func Detect(ctx context.Context, db *sql.DB) (Engine, error) {
	if db == nil {
		return "", errors.New("the *sql.DB is nil")
	}
	var version string
	pgErr := db.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	if pgErr == nil {
		if !strings.HasPrefix(version, "PostgreSQL ") {
			return "", fmt.Errorf("unsupported database %q: use SQLite or PostgreSQL", version)
		}
		return Postgres, nil
	}
	// Switching a new file to WAL fails at once if another process is doing the same.
	sqliteErr := RetryBusy(ctx, func() error {
		return db.QueryRowContext(ctx, "SELECT sqlite_version()").Scan(&version)
	})
	if sqliteErr == nil {
		return SQLite, nil
	}
	if err := db.PingContext(ctx); err != nil {
		return "", fmt.Errorf("cannot reach the database: %w", err)
	}
	return "", fmt.Errorf("unsupported database: it answers neither as PostgreSQL (%w) nor as SQLite (%w)", pgErr, sqliteErr)
}
