package webhook

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/sqldb"
)

//go:embed migrations
var migrations embed.FS

const (
	component  = "webhook"
	maxStored  = 512 // bytes in an ID or a name
	pruneBatch = 1000
	pruneEvery = time.Minute
)

// Migrate creates or updates the table of event IDs, payonce_webhook_events. It
// is safe to run twice, and at once from several processes.
func Migrate(ctx context.Context, db *sql.DB) error {
	if db == nil {
		return errors.New("webhook: the database is nil")
	}
	if err := sqldb.Migrate(ctx, db, component, Migrations()); err != nil {
		return fmt.Errorf("webhook: %w", err)
	}
	return nil
}

// Migrations returns the plain SQL that Migrate runs, in the folders postgres
// and sqlite, for your own migrator.
func Migrations() fs.FS {
	files, _ := fs.Sub(migrations, "migrations") // the name is valid
	return files
}

func storable(text string) bool {
	return text != "" && len(text) <= maxStored && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}

// An inbox is the record of which events one handler has applied.
type inbox struct {
	db                   *sql.DB
	handler, source      string
	retention            time.Duration
	insertSQL, deleteSQL string
	insert               *sql.Stmt    // on SQLite; PostgreSQL's drivers prepare by themselves
	nextPrune            atomic.Int64 // Unix nanoseconds
}

func openInbox(ctx context.Context, db *sql.DB, handler, source string, retention time.Duration) (*inbox, error) {
	engine, err := sqldb.Check(ctx, db, component, Migrations())
	if err != nil {
		return nil, err
	}
	now, row := "extract(epoch FROM now())::bigint", "ctid" // the database's clock, not each server's
	if engine == sqldb.SQLite {
		now, row = "unixepoch()", "rowid"
		if err := sqldb.CheckSQLite(ctx, db); err != nil {
			return nil, err
		}
	}
	b := &inbox{
		db: db, handler: handler, source: source, retention: retention,
		insertSQL: `INSERT INTO payonce_webhook_events (handler, source, event_id, expires_at)
			VALUES ($1, $2, $3, ` + now + ` + $4) ON CONFLICT DO NOTHING`,
		deleteSQL: `DELETE FROM payonce_webhook_events WHERE ` + row + ` IN
			(SELECT ` + row + ` FROM payonce_webhook_events WHERE expires_at < ` + now + ` ORDER BY expires_at LIMIT $1)`,
	}
	if engine == sqldb.SQLite {
		b.insert, err = db.PrepareContext(ctx, b.insertSQL)
	}
	return b, err
}

// record reports whether the event is new. If another transaction has recorded
// it, record waits to see whether that one commits.
func (b *inbox) record(ctx context.Context, tx *sql.Tx, id string) (first bool, err error) {
	var res sql.Result
	if seconds := int64(b.retention / time.Second); b.insert == nil {
		res, err = tx.ExecContext(ctx, b.insertSQL, b.handler, b.source, id, seconds)
	} else {
		// SQLite's busy timeout bounds this, and watching a context costs its driver a goroutine.
		res, err = tx.StmtContext(ctx, b.insert).ExecContext(context.WithoutCancel(ctx), b.handler, b.source, id, seconds)
	}
	if err != nil {
		return false, err
	}
	n, err := res.RowsAffected()
	return n == 1, err
}

// pruneDue reports true to one caller a minute.
func (b *inbox) pruneDue() bool {
	due, now := b.nextPrune.Load(), time.Now()
	return now.UnixNano() >= due && b.nextPrune.CompareAndSwap(due, now.Add(pruneEvery).UnixNano())
}

// prune deletes one batch of expired IDs, and leaves any more to the next delivery.
func (b *inbox) prune(ctx context.Context) error {
	res, err := b.db.ExecContext(ctx, b.deleteSQL, pruneBatch)
	if err != nil {
		return err
	}
	n, err := res.RowsAffected()
	if n == pruneBatch {
		b.nextPrune.Store(0)
	}
	return err
}
