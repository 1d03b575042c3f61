package orders

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/sqldb"
)

// The statements of every write. $1 is the namespace.
const (
	selectOrder = `SELECT version, due_at, doc FROM payonce_orders WHERE namespace = $1 AND id = $2`
	insertOrder = `INSERT INTO payonce_orders (namespace, id, version, state, review, dead_task, due_at, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`
	// No lock is held between a read and this write: the version alone guards it.
	updateOrder = `UPDATE payonce_orders SET version = $3, state = $4, review = $5, dead_task = $6, due_at = $7, doc = $8
		WHERE namespace = $1 AND id = $2 AND version + 1 = $3`
	selectOwner = `SELECT order_id FROM payonce_charges WHERE namespace = $1 AND id = $2`
	// Linking and parking meet on one row, so neither can miss the other.
	linkCharge = `INSERT INTO payonce_charges AS c (namespace, id, order_id) VALUES ($1, $2, $3)
		ON CONFLICT (namespace, id) DO UPDATE SET order_id = $3 WHERE c.order_id IS NULL OR c.order_id = $3 OR $4
		RETURNING parked`
	parkFact = `INSERT INTO payonce_charges AS c (namespace, id, parked, parked_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (namespace, id) DO UPDATE SET parked = c.parked || $3 WHERE c.order_id IS NULL`
	clearParked = `UPDATE payonce_charges SET parked = NULL, parked_at = NULL WHERE namespace = $1 AND id = $2`
)

// writeLimit bounds an update, which the caller's context does not: a write that
// is cut short leaves no one knowing whether it happened.
const writeLimit = 30 * time.Second

var (
	errConflict = errors.New("the order was changed meanwhile")
	errTaken    = errors.New("it belongs to another order")
)

// A dbError is the database's own failure. If unsure, the write may have committed.
type dbError struct {
	error
	unsure bool
}

func (e dbError) Unwrap() error { return e.error }

// A link ties a charge to its order. Only the gateway's word (named) moves one.
type link struct {
	chargeID string
	named    bool
}

// A store reads and writes the records of one namespace.
type store struct {
	db        *sql.DB
	engine    sqldb.Engine
	namespace string
	prepared  map[string]*sql.Stmt // on SQLite; PostgreSQL's drivers keep their own
	// service is nil for an Admin, which records facts and leaves the rest to Run.
	service *Service
}

func openStore(ctx context.Context, db *sql.DB, namespace string) (*store, error) {
	engine, err := sqldb.Check(ctx, db, component, Migrations())
	if err != nil {
		return nil, err
	}
	s := &store{db: db, engine: engine, namespace: namespace}
	if engine != sqldb.SQLite {
		return s, nil
	}
	if err := sqldb.CheckSQLite(ctx, db); err != nil {
		return nil, err
	}
	s.prepared = map[string]*sql.Stmt{}
	for _, query := range []string{selectOrder, insertOrder, updateOrder, selectOwner, linkCharge, parkFact} {
		if s.prepared[query], err = db.PrepareContext(ctx, query); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// An executor runs statements on the pool, and in a transaction once it has one.
// So an update that needs one statement costs one round trip.
type executor struct {
	*store
	tx *sql.Tx
}

func (s *executor) begin(ctx context.Context) (err error) {
	if s.tx != nil {
		return nil
	}
	var opts *sql.TxOptions
	if s.engine == sqldb.Postgres {
		opts = &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	}
	if s.tx, err = s.db.BeginTx(ctx, opts); err != nil {
		return dbError{error: err}
	}
	return nil
}

func (s *executor) row(ctx context.Context, query string, args ...any) *sql.Row {
	switch stmt := s.prepared[query]; {
	case stmt != nil && s.tx != nil:
		return s.tx.StmtContext(ctx, stmt).QueryRowContext(ctx, args...)
	case stmt != nil:
		return stmt.QueryRowContext(ctx, args...)
	case s.tx != nil:
		return s.tx.QueryRowContext(ctx, query, args...)
	}
	return s.db.QueryRowContext(ctx, query, args...)
}

// exec reports whether the statement changed a row.
func (s *executor) exec(ctx context.Context, query string, args ...any) (bool, error) {
	var res sql.Result
	var err error
	switch stmt := s.prepared[query]; {
	case stmt != nil && s.tx != nil:
		res, err = s.tx.StmtContext(ctx, stmt).ExecContext(ctx, args...)
	case stmt != nil:
		res, err = stmt.ExecContext(ctx, args...)
	case s.tx != nil:
		res, err = s.tx.ExecContext(ctx, query, args...)
	default:
		res, err = s.db.ExecContext(ctx, query, args...)
	}
	var n int64
	if err == nil {
		n, err = res.RowsAffected()
	}
	if err != nil {
		return false, dbError{err, s.tx == nil && s.mayHaveCommitted(err)}
	}
	return n > 0, nil
}

// mayHaveCommitted reports whether the error of a commit leaves its fate open.
func (s *store) mayHaveCommitted(err error) bool {
	var server interface{ SQLState() string }
	var network *net.OpError
	switch {
	case errors.As(err, &network) && network.Op == "dial", strings.Contains(err.Error(), "database is closed"):
		return false
	case errors.As(err, &server): // a lost connection, or a shutdown
		return strings.HasPrefix(server.SQLState(), "08") || strings.HasPrefix(server.SQLState(), "57")
	}
	return s.engine == sqldb.Postgres || errors.Is(err, context.DeadlineExceeded)
}

// blank returns the record of an order that has no row.
func blank(id string) *record { return &record{Format: format, State: Unclaimed, id: id} }

func (s *executor) load(ctx context.Context, id string) (*record, error) {
	r := blank(id)
	switch err := s.row(ctx, selectOrder, s.namespace, id).Scan(&r.version, &r.due, &r.doc); {
	case errors.Is(err, sql.ErrNoRows):
		return r, nil
	case err != nil:
		return nil, dbError{error: err}
	}
	return r, r.decode()
}

func (r *record) decode() error {
	if err := json.Unmarshal([]byte(r.doc), r); err != nil {
		return fmt.Errorf("order %q cannot be read: %w", r.id, err)
	}
	if r.Format > format {
		return fmt.Errorf("order %q was written by a newer release of payonce", r.id)
	}
	return nil
}

// read returns an order's record, which is blank if there is none.
func (s *store) read(ctx context.Context, id string) (*record, error) {
	if err := checkID("the order ID", id); err != nil {
		return nil, err
	}
	if err := outsideHook(ctx); err != nil {
		return nil, err
	}
	return (&executor{store: s}).load(ctx, id)
}

// update edits an order's record and commits it, in a transaction of its own.
// It starts from r, a guess at the row that saves a read, or else reads the row.
// After a conflict or a database error it reads again and repeats edit, so edit
// must change nothing but the record, and be harmless if it has already committed.
func (s *store) update(ctx context.Context, id string, r *record, cause string, edit func(*record) error) (*record, error) {
	if err := outsideHook(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	unsure := false
	for wait := 10 * time.Millisecond; ; r = nil {
		saved, err := s.transact(ctx, id, r, cause, edit)
		var failed dbError
		broken := errors.As(err, &failed)
		unsure = unsure || failed.unsure
		switch {
		case err == nil:
			return saved, nil
		case errors.Is(err, errConflict) && ctx.Err() == nil:
		case broken && wait < time.Second && ctx.Err() == nil:
			time.Sleep(wait)
			wait *= 6
		case unsure:
			return nil, dbError{err, true}
		default:
			return nil, err
		}
	}
}

func (s *store) transact(ctx context.Context, id string, r *record, cause string, edit func(*record) error) (*record, error) {
	in := executor{store: s}
	defer func() {
		if in.tx != nil {
			_ = in.tx.Rollback() // after a commit it does nothing
		}
	}()
	r, err := in.apply(ctx, id, r, cause, edit)
	if err != nil {
		return nil, err
	}
	if in.tx != nil {
		if err := in.tx.Commit(); err != nil {
			return nil, dbError{err, s.mayHaveCommitted(err)}
		}
	}
	s.service.report(ctx, r)
	return r, nil
}

// apply is one try at an update. It is the only way in which a record changes.
func (s *executor) apply(ctx context.Context, id string, r *record, cause string, edit func(*record) error) (_ *record, err error) {
	if r == nil {
		if r, err = s.load(ctx, id); err != nil {
			return nil, err
		}
	}
	if r.now = clock(); r.Created == 0 {
		r.Created = r.now
	}
	if s.service != nil {
		r.gateway = s.service.traits.Name
	}
	if err := edit(r); err != nil {
		return nil, err
	}
	if r.version == 0 && !r.Claimed && len(r.Charges) == 0 {
		return r, nil
	}
	for more := true; more; {
		if err := s.save(ctx, r, cause); err != nil {
			return nil, err
		}
		if more, err = s.link(ctx, r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// save writes the record under its version, with all that its changes bring about.
func (s *executor) save(ctx context.Context, r *record, cause string) error {
	var changes []Change
	due := r.now
	if s.service != nil {
		var err error
		if changes, err = r.advance(cause); err != nil {
			return err
		}
		if err := s.service.enqueue(ctx, s, r, changes); err != nil {
			return err
		}
		due = s.service.schedule(r)
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	doc := string(encoded)
	if doc == r.doc && (due == r.due || s.service == nil) {
		return nil
	}
	hooked := len(changes) > 0 && s.service.cfg.OnChange != nil
	if hooked || len(r.unlinked) > 0 {
		if err := s.begin(ctx); err != nil {
			return err
		}
	}

	query := updateOrder
	if r.version == 0 {
		query = insertOrder
	}
	head := r.head()
	won, err := s.exec(ctx, query, s.namespace, r.id, r.version+1, string(r.State),
		last(r.Reviews, (*review).open) != nil, head != nil && head.Dead, int64(due), doc)
	if err != nil {
		return err
	}
	if !won {
		return errConflict
	}
	r.version, r.due, r.doc = r.version+1, due, doc
	for i := 0; hooked && i < len(changes); i++ {
		if err := s.service.onChange(ctx, s.tx, changes[i]); err != nil {
			return err
		}
	}
	return nil
}

// link indexes the record's new charges, and reports whether it has learned
// anything from events that were parked for them.
func (s *executor) link(ctx context.Context, r *record) (learned bool, err error) {
	links := r.unlinked
	r.unlinked = nil
	for _, l := range links {
		var parked sql.NullString
		switch err := s.row(ctx, linkCharge, s.namespace, l.chargeID, r.id, l.named).Scan(&parked); {
		case errors.Is(err, sql.ErrNoRows):
			return false, fmt.Errorf("charge %q: %w", l.chargeID, errTaken)
		case err != nil:
			return false, dbError{error: err}
		case !parked.Valid:
			continue
		}
		facts, err := decodeFacts(parked.String)
		if err != nil {
			return false, err
		}
		for _, f := range facts {
			r.learn(f)
		}
		if _, err := s.exec(ctx, clearParked, s.namespace, l.chargeID); err != nil {
			return false, err
		}
		learned = true
	}
	return learned, nil
}

// each runs a query on the pool, and calls scan for every row.
func (s *store) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	if err := outsideHook(ctx); err != nil {
		return err
	}
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// texts returns the one column of a query.
func (s *store) texts(ctx context.Context, query string, args ...any) (texts []string, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	}, query, args...)
	return texts, err
}
