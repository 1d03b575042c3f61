// Package sqlstore keeps idempotency keys in PostgreSQL or SQLite, in the table
// payonce_idempotency. It links no driver; it is tested with
// github.com/jackc/pgx/v5/stdlib and modernc.org/sqlite.
//
// Leases and expiry follow the database's clock. A key is as durable as the
// database's commits are.
package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/internal/sqldb"
)

const component = "idempotency"

//go:embed migrations
var migrations embed.FS

// Migrations returns the plain SQL files that [Migrate] runs, in the folders
// "postgres" and "sqlite", for use with a migration tool of your own.
func Migrations() fs.FS {
	files, _ := fs.Sub(migrations, "migrations") // The name is valid.
	return files
}

// Migrate creates or updates the store's table. It is safe to run twice, and at
// once from several processes.
func Migrate(ctx context.Context, db *sql.DB) error {
	return wrap("migrate", sqldb.Migrate(ctx, db, component, Migrations()))
}

// SQLiteDSN returns a modernc.org/sqlite data source name for the file at path,
// with which writers queue and every commit is durable.
func SQLiteDSN(path string) string { return sqldb.SQLiteDSN(path) }

// A Store is an [idempotency.Store] in a SQL database. It needs no closing; make
// one per database and keep it.
type Store struct {
	dialect
	nextPrune atomic.Pointer[time.Time] // nil while a prune runs
}

// New returns a store on db. It fails if db has not been migrated, or is SQLite
// with settings under which concurrent writes would fail (see [SQLiteDSN]).
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	engine, err := sqldb.Check(ctx, db, component, Migrations())
	if err != nil {
		return nil, wrap("open", err)
	}
	s := new(Store)
	if engine == sqldb.Postgres {
		s.dialect = postgres(db)
	} else if s.dialect, err = sqlite(ctx, db); err != nil {
		return nil, wrap("open", err)
	}
	s.schedulePrune()
	return s, nil
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Result, error) {
	for {
		result, err := s.claim(ctx, &c)
		if result.State == idempotency.Acquired {
			s.pruneIfDue()
		}
		if err != nil || result.State != 0 {
			return result, wrap("claim", err)
		}
	}
}

// claim reads first, so that a replay takes no lock. A write checks again what
// the read found; if another claim came between, claim returns no state.
func (s *Store) claim(ctx context.Context, c *idempotency.Claim) (idempotency.Result, error) {
	var r row
	write, won := s.takeOver, idempotency.TakenOver
	switch err := s.retry(ctx, func() error { return s.find(ctx, c, &r) }); {
	case errors.Is(err, sql.ErrNoRows):
		write, won = s.acquire, idempotency.Acquired
	case err != nil:
		return idempotency.Result{}, err
	case r.result().State != idempotency.Abandoned || !c.TakeOver:
		return r.result(), nil
	}
	if n, err := s.exec(ctx, write, claimArgs(c)...); n == 0 {
		return idempotency.Result{}, err
	}
	return idempotency.Result{State: won}, nil
}

// A row is a live record, as it compares with a claim.
type row struct {
	same, mine, takenOver, leased bool
	response                      []byte
}

func (r *row) fields() []any { return []any{&r.same, &r.mine, &r.takenOver, &r.leased, &r.response} }

func (r *row) result() idempotency.Result {
	state := idempotency.Abandoned
	switch {
	case !r.same:
		state = idempotency.Mismatch
	case r.response != nil:
		return idempotency.Result{State: idempotency.Completed, Response: r.response}
	case r.mine && r.takenOver:
		state = idempotency.TakenOver
	case r.mine:
		state = idempotency.Acquired
	case r.leased:
		state = idempotency.InProgress
	}
	return idempotency.Result{State: state}
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, c idempotency.Claim) error {
	return wrap("renew", fenced(s.exec(ctx, s.renew, c.ID[:], c.Owner[:], c.Lease.Milliseconds(), lifetime(&c))))
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, c idempotency.Claim, response []byte) error {
	return wrap("complete", fenced(s.exec(ctx, s.complete, c.ID[:], c.Owner[:], c.TTL.Milliseconds(), response)))
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, c idempotency.Claim) error {
	// An owner either acquired or took over, so at most one of these applies.
	n, err := s.exec(ctx, s.remove, c.ID[:], c.Owner[:])
	if err == nil && n == 0 {
		_, err = s.exec(ctx, s.yield, c.ID[:], c.Owner[:])
	}
	return wrap("release", err)
}

const (
	pruneBatch   = 500
	pruneEvery   = time.Minute
	pruneTimeout = 10 * time.Minute
)

// Prune deletes all expired rows, in short batches, and returns their number.
// A store that is taking new keys does this by itself in the background, once a
// minute, and logs a failure to [slog.Default]. Call Prune yourself if your
// processes live shorter than that. Expired rows are never served either way.
func (s *Store) Prune(ctx context.Context) (int64, error) {
	for total := int64(0); ; {
		start := time.Now()
		n, err := s.exec(ctx, s.prune, pruneBatch)
		if total += n; err != nil || n < pruneBatch {
			return total, wrap("prune", err)
		}
		// SQLite has one write lock: leave it free half of the time.
		select {
		case <-ctx.Done():
		case <-time.After(time.Since(start)):
		}
	}
}

func (s *Store) schedulePrune() { s.nextPrune.Store(new(time.Now().Add(pruneEvery))) }

func (s *Store) pruneIfDue() {
	due := s.nextPrune.Load()
	if due == nil || time.Until(*due) > 0 || !s.nextPrune.CompareAndSwap(due, nil) {
		return
	}
	go func() {
		defer s.schedulePrune()
		ctx, cancel := context.WithTimeout(context.Background(), pruneTimeout)
		defer cancel()
		if _, err := s.Prune(ctx); err != nil {
			slog.Warn("sqlstore: cannot delete expired keys", "error", err)
		}
	}()
}

// exec returns the number of rows that the statement changed.
func (s *Store) exec(ctx context.Context, run statement, args ...any) (n int64, err error) {
	err = s.retry(ctx, func() error {
		n, err = affected(run(ctx, args...))
		return err
	})
	return n, err
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func fenced(n int64, err error) error {
	if err == nil && n == 0 {
		return idempotency.ErrNotOwner
	}
	return err
}

// lifetime is how many milliseconds a record lasts after a claim or a renewal.
func lifetime(c *idempotency.Claim) int64 { return (c.Lease + c.TTL).Milliseconds() }

func wrap(op string, err error) error {
	if err == nil || errors.Is(err, idempotency.ErrNotOwner) {
		return err
	}
	return fmt.Errorf("sqlstore: %s: %w", op, err)
}
