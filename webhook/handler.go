// Package webhook verifies a gateway's events and applies each one once.
//
// [NewHandler] records the event's ID and runs your code in one SQL
// transaction, so a redelivery has no second effect and a failure leaves no
// trace. [Receive] only verifies, for users of another store.
//
// One payment can raise several events, with different IDs, so your code must
// still guard on the order's state. Package orders does that for you.
package webhook

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/payonce/payonce/internal/sqldb"
)

// MinRetention is the least time that event IDs are kept: longer than any
// gateway goes on resending.
const MinRetention = 35 * 24 * time.Hour

// Config configures a handler. Source, DB and Handle are required.
type Config struct {
	Source Source
	// DB is SQLite or PostgreSQL, after Migrate.
	DB *sql.DB
	// Handle applies an event through tx, which it must not commit or roll
	// back. Its writes commit at most once for each event. On an error or a
	// panic they are rolled back, and the gateway delivers the event again, so
	// whatever Handle does outside tx can happen twice. It must stop at tx's
	// first error: after some, SQLite has ended the transaction by itself.
	Handle func(ctx context.Context, tx *sql.Tx, e Event) error
	// Name tells apart handlers that share a database and a kind of Source but
	// do different work, so that each sees every event. Instances of one
	// handler share a name. It is stored with each event ID: never change it.
	Name string
	// Timeout bounds each event's transaction. The default is 30 s.
	Timeout time.Duration
	// Retention is how long event IDs are kept. The default is MinRetention.
	Retention time.Duration
	// Logger gets refused and failed deliveries. The default is slog.Default.
	Logger *slog.Logger
}

// NewHandler checks the configuration and the database, and returns the
// handler for the gateway's POSTs. It answers 200 once an event is committed or
// known, 400 for a bad signature or event, 413 for a body over MaxBody, and 500
// when the gateway should deliver again. It prunes old IDs by itself.
func NewHandler(ctx context.Context, cfg Config) (http.Handler, error) {
	switch {
	case cfg.Source == nil:
		return nil, errors.New("webhook: field Source is required")
	case cfg.DB == nil:
		return nil, errors.New("webhook: field DB is required")
	case cfg.Handle == nil:
		return nil, errors.New("webhook: field Handle is required")
	case cfg.Timeout < 0:
		return nil, errors.New("webhook: field Timeout must not be negative")
	case cfg.Retention != 0 && cfg.Retention < MinRetention:
		return nil, fmt.Errorf("webhook: field Retention must be at least %v, or a resent event is applied twice", MinRetention)
	case !storable(cfg.Name + cfg.Source.Name()):
		return nil, fmt.Errorf("webhook: field Name, with the source's, must be UTF-8 text of 1 to %d bytes", maxStored)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	box, err := openInbox(ctx, cfg.DB, cfg.Name, cfg.Source.Name(), cmp.Or(cfg.Retention, MinRetention))
	if err != nil {
		return nil, fmt.Errorf("webhook: %w", err)
	}
	return &handler{cfg, box}, nil
}

type handler struct {
	cfg   Config
	inbox *inbox
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "webhook: use POST", http.StatusMethodNotAllowed)
		return
	}
	ctx := context.WithoutCancel(r.Context()) // a gateway that stops waiting does not undo the work
	events, err := Receive(h.cfg.Source, r)
	if err != nil {
		status, level := http.StatusBadRequest, slog.LevelWarn
		switch {
		case errors.Is(err, ErrTooLarge):
			status = http.StatusRequestEntityTooLarge
		case errors.Is(err, ErrBodyConsumed):
			status, level = http.StatusInternalServerError, slog.LevelError
		}
		h.cfg.Logger.Log(ctx, level, "webhook: delivery refused", "source", h.inbox.source, "error", err)
		http.Error(w, err.Error(), status)
		return
	}
	failed := false
	for _, e := range events {
		if err := h.apply(ctx, e); err != nil {
			failed = true
			h.cfg.Logger.ErrorContext(ctx, "webhook: event not applied", "source", h.inbox.source, "event", e.ID, "type", e.Type, "error", err)
		}
	}
	if failed {
		http.Error(w, "webhook: not applied; deliver it again", http.StatusInternalServerError)
		return
	}

	const accepted = "[accepted]" // older Adyen endpoints need it, and no other gateway minds
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(accepted)))
	_, _ = io.WriteString(w, accepted) // if it is lost, the redelivery is a duplicate
	if h.inbox.pruneDue() {
		_ = http.NewResponseController(w).Flush() // at worst the gateway waits for the pruning
		ctx, cancel := context.WithTimeout(ctx, h.cfg.Timeout)
		defer cancel()
		if err := h.inbox.prune(ctx); err != nil {
			h.cfg.Logger.WarnContext(ctx, "webhook: old event IDs not pruned", "error", err)
		}
	}
}

// apply records e and runs Handle in one transaction, unless e is already recorded.
func (h *handler) apply(ctx context.Context, e Event) (err error) {
	ctx, cancel := context.WithTimeout(ctx, h.cfg.Timeout)
	defer cancel()
	var tx *sql.Tx
	if err := sqldb.RetryBusy(ctx, func() (err error) { tx, err = h.cfg.DB.BeginTx(ctx, nil); return err }); err != nil {
		return err
	}
	defer tx.Rollback()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in Handle: %v\n%s", p, debug.Stack())
		}
	}()
	if first, err := h.inbox.record(ctx, tx, e.ID); err != nil || !first {
		return err
	}
	if err := h.cfg.Handle(ctx, tx, e); err != nil {
		return err
	}
	return tx.Commit()
}
