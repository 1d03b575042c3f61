package orders

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/webhook"
)

//go:embed migrations
var embedded embed.FS

const component = "orders"

// OpenSQLite opens the SQLite file at path, and creates it if need be, with the
// settings that a Service needs. The program must import the driver:
//
//	import _ "modernc.org/sqlite"
//
// The pool has one connection, so inside a transaction use only that transaction.
func OpenSQLite(ctx context.Context, path string) (*sql.DB, error) {
	if !slices.Contains(sql.Drivers(), "sqlite") {
		return nil, errors.New(`orders: no SQLite driver is linked: add import _ "modernc.org/sqlite"`)
	}
	if path == "" || path == ":memory:" {
		return nil, errors.New("orders: OpenSQLite needs the path of a file, since orders must outlive the process")
	}
	db, err := sql.Open("sqlite", sqldb.SQLiteDSN(path))
	if err == nil {
		db.SetMaxOpenConns(1)
		if err = sqldb.CheckSQLite(ctx, db); err == nil {
			return db, nil
		}
		_ = db.Close() // the first error is the one to report
	}
	return nil, fmt.Errorf("orders: open %s: %w", path, err)
}

// Migrate creates or updates all that a Service needs: its own tables, those of
// package webhook, and the queue's. It is safe to run twice, and at once from
// several processes.
func Migrate(ctx context.Context, db *sql.DB) error {
	q, err := findQueue(ctx, db)
	if err == nil {
		err = q.checkAlone(ctx)
	}
	if err == nil {
		err = sqldb.Migrate(ctx, db, component, Migrations())
	}
	if err == nil {
		err = q.migrate(ctx)
	}
	if err != nil {
		return fmt.Errorf("orders: %w", err)
	}
	return webhook.Migrate(ctx, db)
}

// Migrations returns the plain SQL of this package's own tables, in the folders
// postgres and sqlite. The queue's tables always need Migrate.
func Migrations() fs.FS {
	files, _ := fs.Sub(embedded, "migrations") // The path is valid.
	return files
}

// A queueHome is where River's tables are.
type queueHome struct {
	db     *sql.DB
	driver riverdriver.Driver[*sql.Tx]
	schema string // empty on SQLite
}

// findQueue gives River a schema of its own on PostgreSQL, since two users of
// one schema would discard each other's jobs.
func findQueue(ctx context.Context, db *sql.DB) (queueHome, error) {
	engine, err := sqldb.Detect(ctx, db)
	if err != nil || engine == sqldb.SQLite {
		return queueHome{db, riversqlite.New(db), ""}, err
	}
	q := queueHome{db, riverdatabasesql.New(db), "payonce_river"}
	// Beside our tables, wherever on the search path they are or will be.
	var home string
	err = db.QueryRowContext(ctx, `SELECT coalesce((SELECT n.nspname FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('payonce_orders')),
		current_schema(), 'public')`).Scan(&home)
	if home != "public" {
		q.schema += fmt.Sprintf("_%.6x", sha256.Sum256([]byte(home)))
	}
	return q, err
}

// checkAlone refuses an SQLite file in which someone else already runs River.
func (q queueHome) checkAlone(ctx context.Context) error {
	if q.schema != "" {
		return nil
	}
	var shared bool
	err := sqldb.RetryBusy(ctx, func() error {
		return q.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'river_migration')
			AND NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'payonce_orders')`).Scan(&shared)
	})
	if shared {
		return errors.New("this SQLite file already has a River queue, and two would discard each other's jobs: use another file")
	}
	return err
}

func (q queueHome) migrator() (*rivermigrate.Migrator[*sql.Tx], error) {
	return rivermigrate.New(q.driver, &rivermigrate.Config{Schema: q.schema, Logger: slog.New(slog.DiscardHandler)})
}

// check returns sqldb.ErrNotMigrated if one of River's migrations is missing.
func (q queueHome) check(ctx context.Context) error {
	m, err := q.migrator()
	if err != nil {
		return err
	}
	return sqldb.RetryBusy(ctx, func() error {
		res, err := m.Validate(ctx, nil)
		if err == nil && !res.OK {
			err = fmt.Errorf("%w: run Migrate first, for the queue's tables", sqldb.ErrNotMigrated)
		}
		return err
	})
}

// migrate takes one step per transaction, since some steps cannot share one, and
// under a lock, since River takes none.
func (q queueHome) migrate(ctx context.Context) error {
	if err := q.check(ctx); !errors.Is(err, sqldb.ErrNotMigrated) {
		return err
	}
	m, err := q.migrator()
	for done := false; err == nil && !done; {
		err = sqldb.RetryBusy(ctx, func() error {
			var opts sql.TxOptions
			if q.schema != "" {
				opts.Isolation = sql.LevelReadCommitted
			}
			tx, err := q.db.BeginTx(ctx, &opts)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if q.schema != "" {
				if _, err := tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock(31632371580035941); CREATE SCHEMA IF NOT EXISTS "+q.schema); err != nil {
					return err
				}
			}
			//nolint:staticcheck // deprecated for several steps at once; only it can run under our lock
			res, err := m.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1})
			if err != nil {
				return err
			}
			done = len(res.Versions) == 0
			return tx.Commit()
		})
	}
	if err != nil {
		return fmt.Errorf("migrate the queue: %w", err)
	}
	return nil
}
