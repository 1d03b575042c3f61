package orders

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/riverqueue/river"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/webhook"
)

// Config configures a Service. DB, Client and Fulfil are required. All
// instances that share a namespace must have the same hooks.
type Config struct {
	// DB is PostgreSQL, or SQLite as OpenSQLite sets it up, after Migrate.
	DB *sql.DB
	// Client's namespace keeps this service's orders apart from others in DB.
	Client *payonce.Client

	// OnChange updates your own tables through tx, which it must not commit or
	// roll back. Its writes commit exactly once for each change, with the change.
	// An error or a panic rolls both back, and the change is tried again later.
	// It must be quick, and must use neither DB nor the Service.
	OnChange func(ctx context.Context, tx *sql.Tx, c Change) error
	// Fulfil runs in the background once an order is paid, until it returns nil.
	// A crash can make it run again, so pass Task.Key on.
	Fulfil func(ctx context.Context, t Task) error
	// Follow names background work for each change into a state, such as
	// Refunded. It runs as Fulfil does, after the order's earlier tasks.
	Follow map[State]func(ctx context.Context, t Task) error

	// Lease is how long a dead process's calls and tasks wait before another
	// takes them over. It also paces the reconciler and the retries of tasks. A
	// task may run for longer. The default is 30 s, and the least is 100 ms.
	Lease time.Duration
	// Checkout is how long after a Pay that ended in doubt the reconciler may
	// still send its charge. From then on it only looks up, and the payment token
	// is wiped. The default is 30 minutes.
	Checkout time.Duration
	// TaskTimeout ends the context of one run of a task. The default is 5 minutes.
	TaskTimeout time.Duration
	// TaskTries is how often a task may fail before it is dead. The waits double
	// from Lease/30 to an hour. The default is 25, or about 13 hours.
	TaskTries int
	// Workers is how many tasks this instance runs at once. The default is 64.
	Workers int
	// Logger gets new reviews, dead tasks and background errors. The default is slog.Default.
	Logger *slog.Logger
}

// A Service takes, records and fulfils the payments of one namespace. It is safe
// for concurrent use, and any number of instances may share a database.
type Service struct {
	cfg    Config
	store  *store
	traits payonce.Traits
	// brief is the reconciler's client: it has a schedule of its own to retry on.
	brief   *payonce.Client
	queue   *river.Client[*sql.Tx]
	jobOpts *river.InsertOpts
	running atomic.Bool
	// hookLimit is how long OnChange may hold SQLite's write lock.
	hookLimit time.Duration
}

// New checks the configuration and the database, and returns a service. Nothing
// is fulfilled or reconciled until some instance calls Run.
func New(ctx context.Context, cfg Config) (*Service, error) {
	s, err := newService(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("orders: %w", err)
	}
	// A missing inbox is better found now than at the first delivery.
	if _, err := sqldb.Check(ctx, cfg.DB, "webhook", webhook.Migrations()); err != nil {
		return nil, fmt.Errorf("orders: %w", err)
	}
	return s, nil
}

func newService(ctx context.Context, cfg Config) (*Service, error) {
	if err := cfg.resolve(); err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, traits: cfg.Client.Traits(), hookLimit: 5 * time.Second}
	var err error
	if s.brief, err = cfg.Client.WithRetry(payonce.RetryPolicy{MaxTries: 2, TryTimeout: 10 * time.Second}); err != nil {
		return nil, err
	}
	if s.store, err = openStore(ctx, cfg.DB, cfg.Client.Namespace()); err != nil {
		return nil, err
	}
	s.store.service = s
	return s, s.openQueue(ctx)
}

// resolve checks the configuration and fills in the defaults.
func (cfg *Config) resolve() error {
	switch {
	case cfg.DB == nil:
		return errors.New("field DB is required")
	case cfg.Client == nil:
		return errors.New("field Client is required")
	case cfg.Fulfil == nil:
		return errors.New("field Fulfil is required")
	case cfg.Lease != 0 && (cfg.Lease < 100*time.Millisecond || cfg.Lease > time.Hour):
		return fmt.Errorf("field Lease must be between 100ms and 1h, not %v", cfg.Lease)
	case cfg.Checkout < 0, cfg.TaskTimeout < 0, cfg.TaskTries < 0, cfg.Workers < 0:
		return errors.New("fields Checkout, TaskTimeout, TaskTries and Workers must not be negative")
	}
	for state, work := range cfg.Follow {
		if work == nil || state == Unclaimed || successors(state) == nil {
			return fmt.Errorf("field Follow needs a state that orders move into, and a function, at key %q", state)
		}
	}
	cfg.Follow = maps.Clone(cfg.Follow)
	cfg.Lease = cmp.Or(cfg.Lease, 30*time.Second)
	cfg.Checkout = cmp.Or(cfg.Checkout, 30*time.Minute)
	cfg.TaskTimeout = cmp.Or(cfg.TaskTimeout, 5*time.Minute)
	cfg.TaskTries = cmp.Or(cfg.TaskTries, 25)
	cfg.Workers = cmp.Or(cfg.Workers, 64)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return nil
}

// Run runs tasks and the reconciler until ctx ends. It then gives running tasks
// ten seconds to finish, ends their contexts, waits for them and returns nil. It
// outlasts database and gateway outages, even at its start, and returns an error only
// if it is already running.
func (s *Service) Run(ctx context.Context) error {
	if !s.running.CompareAndSwap(false, true) {
		return errors.New("orders: Run is already running")
	}
	defer s.running.Store(false)
	// Not ctx itself, whose end could interrupt the queue's statements halfway.
	always := context.WithoutCancel(ctx)
	for err := s.queue.Start(always); err != nil; err = s.queue.Start(always) {
		s.cfg.Logger.ErrorContext(ctx, "orders: the queue cannot start; trying again", "error", err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.pace()):
		}
	}
	s.reconcile(ctx)
	return s.queue.Stop(always)
}

// pace is how often background work turns to the database when it has nothing to do.
func (s *Service) pace() time.Duration { return min(s.cfg.Lease/10, time.Second) }

// Get returns an order, or ErrNotFound.
func (s *Service) Get(ctx context.Context, orderID string) (*Order, error) {
	return (&Admin{s.store}).Get(ctx, orderID)
}

// List returns one page of orders; see [Admin.List].
func (s *Service) List(ctx context.Context, p ListParams) (Page, error) {
	return (&Admin{s.store}).List(ctx, p)
}

// Resolve closes a review, and makes any change that follows, with its hooks.
func (s *Service) Resolve(ctx context.Context, p ResolveParams) (*Order, error) {
	return (&Admin{s.store}).Resolve(ctx, p)
}

// RetryTask gives the order's dead task a fresh set of tries, under the same key.
func (s *Service) RetryTask(ctx context.Context, orderID string) (*Order, error) {
	return (&Admin{s.store}).RetryTask(ctx, orderID)
}

// Parked returns one page of charges that await their order; see [Admin.Parked].
func (s *Service) Parked(ctx context.Context, after string, limit int) ([]ParkedCharge, error) {
	return (&Admin{s.store}).Parked(ctx, after, limit)
}

// report logs the reviews that an update has opened.
func (s *Service) report(ctx context.Context, r *record) {
	for _, v := range r.opened {
		if s != nil {
			s.cfg.Logger.WarnContext(ctx, "orders: review needed", "order", r.id, "reason", string(v.Reason), "detail", v.Detail)
		}
	}
	r.opened = nil
}

// inHook marks the context of OnChange.
type inHook struct{}

func outsideHook(ctx context.Context) error {
	if ctx.Value(inHook{}) != nil {
		return errors.New("OnChange must not call the Service, which would wait for OnChange's own transaction")
	}
	return nil
}

// onChange runs the hook. On SQLite, a hook that uses the pool waits for its
// own transaction, so the wait is broken: by its context, or else by a rollback.
func (s *Service) onChange(ctx context.Context, tx *sql.Tx, c Change) (err error) {
	ctx = context.WithValue(ctx, inHook{}, true)
	if s.store.engine == sqldb.SQLite {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.hookLimit)
		defer cancel()
		defer time.AfterFunc(s.hookLimit+time.Second, func() { _ = tx.Rollback() }).Stop()
		defer func() {
			if ctx.Err() != nil {
				err = fmt.Errorf("OnChange held SQLite's only write lock for %v: it must use its tx, never the *sql.DB", s.hookLimit)
			}
		}()
	}
	if err := s.shielded(ctx, func() error { return s.cfg.OnChange(ctx, tx, c) }); err != nil {
		return hookError{err}
	}
	return nil
}

// A hookError does not unwrap, so that no error of the merchant's passes for one of ours.
type hookError struct{ err error }

func (e hookError) Error() string { return "OnChange: " + e.err.Error() }

// shielded runs the merchant's code, and turns its panic into an error.
func (s *Service) shielded(ctx context.Context, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			s.cfg.Logger.ErrorContext(ctx, "orders: panic in a hook", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return f()
}

// checkID holds an ID to the client's rule, under which any database can store it.
func checkID(name, id string) error {
	if strings.TrimSpace(id) == "" || len(id) > 255 || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return fmt.Errorf("%s must be UTF-8 text of 1 to 255 bytes without control characters", name)
	}
	return nil
}
