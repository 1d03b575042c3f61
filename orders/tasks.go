package orders

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/payonce/payonce"
)

// The truth about tasks is in the order's record. River only runs an order's head
// task, once for each job: retries, leases and the sequence are kept here.

const fulfilTask = "fulfil"

// jobArgs is a stored format.
type jobArgs struct {
	OrderID string `json:"order_id"`
}

func (jobArgs) Kind() string { return "payonce_task" }

func (s *Service) openQueue(ctx context.Context) error {
	home, err := findQueue(ctx, s.cfg.DB)
	if err != nil {
		return err
	}
	if err := home.check(ctx); err != nil {
		return err
	}
	s.jobOpts = &river.InsertOpts{Queue: fmt.Sprintf("payonce_%.12x", sha256.Sum256([]byte(s.store.namespace))), MaxAttempts: 1}
	s.queue, err = river.NewClient(home.driver, s.queueConfig(home, func(ctx context.Context, job *river.Job[jobArgs]) error {
		return s.work(ctx, job.Args.OrderID, job.ID)
	}))
	return err
}

func (s *Service) queueConfig(home queueHome, work func(context.Context, *river.Job[jobArgs]) error) *river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(work))
	return &river.Config{
		ID: uuid.NewString(), Schema: home.schema, Workers: workers,
		Queues: map[string]river.QueueConfig{s.jobOpts.Queue: {MaxWorkers: s.cfg.Workers}},
		// Polling works through any pooler, and bounds a task's wait at about 50 ms.
		PollOnly: true, FetchCooldown: 5 * time.Millisecond, FetchPollInterval: 35 * time.Millisecond,
		JobTimeout: s.cfg.TaskTimeout + 2*writeLimit, SoftStopTimeout: 10 * time.Second,
		CompletedJobRetentionPeriod: time.Hour, DiscardedJobRetentionPeriod: time.Hour,
		Logger: slog.New(warnings{s.cfg.Logger.Handler()}),
	}
}

// warnings keeps River's routine messages out of the merchant's log.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

// taskKey is a stored format. Fulfilment's key depends on the order alone, so it
// holds even if the database is restored from a backup.
func taskKey(namespace, orderID, name string, seq int) string {
	if name != fulfilTask {
		name = fmt.Sprintf("%s/%d", name, seq)
	}
	return uuid.NewSHA1(uuid.MustParse(payonce.ChargeKey(namespace, orderID, "")), []byte(name)).String()
}

// enqueue adds the tasks that follow the changes, and gives the head task a job
// if it is due one, in the transaction that writes the record.
func (s *Service) enqueue(ctx context.Context, in *executor, r *record, changes []Change) error {
	add := func(name string, c Change) {
		r.Tasks = append(r.Tasks, &task{Key: taskKey(in.namespace, r.id, name, c.Seq), Name: name, Change: c.Seq})
	}
	for _, c := range changes {
		if c.BecamePaid() {
			add(fulfilTask, c)
		}
		if s.cfg.Follow[c.To] != nil {
			add(string(c.To), c)
		}
	}
	t := r.head()
	if t == nil || t.Dead || t.Job != 0 || t.Due > r.now {
		return nil
	}
	if err := in.begin(ctx); err != nil {
		return err
	}
	res, err := s.queue.InsertTx(ctx, in.tx, jobArgs{r.id}, s.jobOpts)
	if err != nil {
		return dbError{error: err}
	}
	t.Job, t.Due = res.Job.ID, r.now.add(s.cfg.Lease)
	return nil
}

var (
	errSuperseded = errors.New("another job has taken the task over")
	errReversed   = errors.New("not run, because the gateway took the payment back; accept the order's review to ship it")
)

func (t *task) revive(now instant) { t.Dead, t.Failures, t.Due = false, 0, now }

// editTask edits the head task, if the job still has the right to it.
func (s *Service) editTask(ctx context.Context, orderID string, guess *record, job int64, edit func(*record, *task)) (*record, error) {
	return s.store.update(ctx, orderID, guess, byReconciler, func(r *record) error {
		t := r.head()
		if t == nil || t.Job != job {
			return errSuperseded
		}
		edit(r, t)
		return nil
	})
}

// work runs one job. If it returns an error, the reconciler makes another job.
func (s *Service) work(ctx context.Context, orderID string, job int64) error {
	r, err := s.store.read(ctx, orderID)
	if err != nil {
		return err
	}
	t := r.head()
	if t == nil || t.Job != job {
		return nil
	}
	failure := s.runTask(ctx, r, t)
	r, err = s.editTask(ctx, orderID, r, job, func(r *record, t *task) {
		switch {
		case failure == nil:
			t.Done, t.Job, t.Due = true, 0, 0
		case errors.Is(failure, errReversed) && r.reversed():
			s.failTask(r, t, failure.Error())
			t.Dead = true
		case ctx.Err() != nil: // a shutdown is not the task's fault
			t.Job, t.Due = 0, r.now
		default:
			s.failTask(r, t, failure.Error())
		}
	})
	if err == nil && failure != nil {
		s.reportTask(ctx, r)
	}
	if errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}

// runTask calls the merchant's function, and renews its lease while it runs.
func (s *Service) runTask(ctx context.Context, r *record, t *task) error {
	run := s.cfg.Follow[State(t.Name)]
	if t.Name == fulfilTask {
		run = s.cfg.Fulfil
	}
	if t.Name == fulfilTask && r.reversed() {
		return errReversed
	}
	if run == nil {
		return fmt.Errorf("this instance has no Follow for %q", t.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.TaskTimeout)
	defer cancel()
	stop, stopped := make(chan struct{}), make(chan struct{})
	orderID, job := r.id, t.Job
	renewal := time.AfterFunc(s.cfg.Lease/3, func() {
		defer close(stopped)
		s.renew(ctx, orderID, job, stop, cancel)
	})
	defer func() {
		if close(stop); !renewal.Stop() {
			<-stopped
		}
	}()
	// In a goroutine of its own: runtime.Goexit, as from t.Fatal, would hang the queue.
	result := errors.New("the function ended its goroutine")
	var wg sync.WaitGroup
	wg.Go(func() {
		result = s.shielded(ctx, func() error {
			return run(ctx, Task{OrderID: r.id, Key: t.Key, Try: t.Failures + 1, Change: r.change(t.Change), Order: r.snapshot()})
		})
	})
	wg.Wait()
	return result
}

// renew keeps a task's lease until stop, or until the task has overrun its
// context. It calls lost if the task is, or may be, another job's by now.
func (s *Service) renew(ctx context.Context, orderID string, job int64, stop <-chan struct{}, lost func()) {
	expiry := time.AfterFunc(s.cfg.Lease*2/3, lost)
	defer expiry.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		_, err := s.editTask(ctx, orderID, nil, job, func(r *record, t *task) { t.Due = r.now.add(s.cfg.Lease) })
		if err == nil {
			expiry.Reset(s.cfg.Lease - time.Since(began))
		} else if errors.Is(err, errSuperseded) {
			lost()
		}
		select {
		case <-stop:
			return
		case <-time.After(s.cfg.Lease / 3):
		}
	}
}

func (s *Service) failTask(r *record, t *task, why string) {
	t.Job, t.Due = 0, r.now.add(doubling(s.cfg.Lease/30, t.Failures, time.Hour))
	t.Failures, t.Error = t.Failures+1, strings.ToValidUTF8(why[:min(len(why), 500)], "")
	t.Dead = t.Failures >= s.cfg.TaskTries
}

func (s *Service) reportTask(ctx context.Context, r *record) {
	t := r.head()
	level, message := slog.LevelWarn, "orders: task failed"
	if t.Dead {
		level, message = slog.LevelError, "orders: task is dead until RetryTask"
	}
	s.cfg.Logger.Log(ctx, level, message, "order", r.id, "task", t.Name, "failures", t.Failures, "error", t.Error)
}

// checkJob returns the step for a task whose lease has run out: its job is still
// in the queue or has only just begun, or else its process has died.
func (c *call) checkJob(was task) step {
	return func(ctx context.Context, r *record) (*record, error) {
		c.done[was.Key] = true
		job, err := c.queue.JobGet(ctx, was.Job)
		if err != nil && !errors.Is(err, river.ErrNotFound) {
			return nil, err
		}
		var alive time.Duration
		switch {
		case err != nil || job.FinalizedAt != nil:
		case job.State == rivertype.JobStateRunning && job.AttemptedAt != nil:
			alive = min(c.cfg.Lease-time.Since(*job.AttemptedAt), c.cfg.Lease)
		default:
			alive = c.cfg.Lease
		}
		lost := false
		r, err = c.editTask(ctx, r.id, nil, was.Job, func(r *record, t *task) {
			switch lost = t.Due == was.Due && alive <= 0; {
			case lost:
				c.failTask(r, t, "the run was cut off, as by a crash")
			case t.Due == was.Due:
				t.Due = r.now.add(alive)
			}
		})
		if errors.Is(err, errSuperseded) {
			return nil, nil
		}
		if err == nil && lost {
			c.reportTask(ctx, r)
		}
		return r, err
	}
}
