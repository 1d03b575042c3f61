package orders

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/paytest"
)

func TestFailingTaskHoldsUpOnlyItsOrder(t *testing.T) {
	runScenarios(t, everyGateway(), []scenario{{"until it is retried", func(t *testing.T, s *shop) {
		var mended atomic.Bool
		s.Service = s.instance(func(cfg *Config) {
			cfg.Lease, cfg.TaskTries = 5*time.Second, 2
			cfg.Follow = map[State]func(context.Context, Task) error{PartiallyRefunded: s.work, Refunded: s.work}
			cfg.Fulfil = func(ctx context.Context, t Task) error {
				_ = s.work(ctx, t)
				switch {
				case t.OrderID != "bad" || mended.Load():
					return nil
				case t.Try == 1:
					panic("out of stock")
				}
				return errors.New("still out of stock \xff\x00")
			}
		})
		for _, id := range []string{"bad", "good"} {
			s.paid(id)
			s.finish(s.refund(id, "a", 500))
			s.finish(s.refund(id, "b", 1500))
		}
		followed := func(id string) (states []State) {
			for _, t := range s.ran(id) {
				states = append(states, t.Change.To)
			}
			return states
		}
		run(t, s.Service)
		s.await("good", "was served", tasksDone)
		o := s.await("bad", "died", func(o *Order) bool { return o.Tasks[0].Dead })
		assert.Equal(t, []State{Paid, PartiallyRefunded, Refunded}, followed("good"))
		assert.Equal(t, []State{Paid, Paid}, followed("bad"))
		assert.Contains(t, o.Tasks[0].LastError, "still out of stock")

		admin, err := NewAdmin(s.ctx, s.db, s.namespace)
		require.NoError(t, err)
		page, err := admin.List(s.ctx, ListParams{DeadTask: true})
		require.NoError(t, err)
		require.Len(t, page.Orders, 1)
		_, err = s.RetryTask(s.ctx, "good")
		require.ErrorIs(t, err, ErrNotFound)
		mended.Store(true)
		_, err = admin.RetryTask(s.ctx, "bad")
		require.NoError(t, err)
		s.await("bad", "was served", tasksDone)
		assert.Equal(t, []State{Paid, Paid, Paid, PartiallyRefunded, Refunded}, followed("bad"))
		ran := s.ran("bad")
		assert.Equal(t, ran[0].Key, ran[2].Key)
		assert.NotEqual(t, ran[2].Key, ran[3].Key)
	}}})
}

func TestTasks(t *testing.T) {
	// blocked returns an instance whose Fulfil reports its start, and then waits.
	blocked := func(s *shop, edit func(*Config)) (svc *Service, started, finish chan struct{}) {
		started, finish = make(chan struct{}, 10), make(chan struct{})
		return s.instance(edit, func(cfg *Config) {
			cfg.Fulfil = func(ctx context.Context, t Task) error {
				started <- struct{}{}
				select {
				case <-finish:
					return s.work(ctx, t)
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}), started, finish
	}
	runScenarios(t, []paytest.Dialect{paytest.Standard}, []scenario{
		{"of a dead process are taken over", func(t *testing.T, s *shop) {
			s.paid("1")
			home, err := findQueue(s.ctx, s.db)
			require.NoError(t, err)
			table := "river_job"
			if home.schema != "" {
				table = home.schema + "." + table
			}
			_, err = s.db.Exec(`UPDATE `+table+` SET state = 'running', attempt = 1, attempted_at = $2 WHERE queue = $1`,
				s.jobOpts.Queue, time.Now().Add(-time.Minute).UTC().Format("2006-01-02 15:04:05Z07:00"))
			require.NoError(t, err)
			assert.Equal(t, 1, s.later(time.Minute, "1").Tasks[0].Failures)
			s.pass(time.Minute)
			s.once("1")
		}},
		{"that wait in the queue are left there", func(t *testing.T, s *shop) {
			s.paid("1")
			assert.Zero(t, s.later(time.Minute, "1").Tasks[0].Failures)
			s.once("1")
		}},
		{"renew their lease", func(t *testing.T, s *shop) {
			svc, started, finish := blocked(s, func(cfg *Config) { cfg.Lease = 2 * time.Second })
			version := s.paid("1").Version
			run(t, svc)
			<-started
			s.await("1", "had its lease renewed", func(o *Order) bool { return o.Version >= version+2 })
			close(finish)
			s.await("1", "was fulfilled", tasksDone)
			assert.Len(t, s.ran("1"), 1)
		}},
		{"time out", func(t *testing.T, s *shop) {
			svc, _, _ := blocked(s, func(cfg *Config) { cfg.TaskTimeout, cfg.TaskTries = time.Millisecond, 1 })
			s.paid("1")
			run(t, svc)
			assert.Contains(t, s.await("1", "died", func(o *Order) bool { return o.Tasks[0].Dead }).Tasks[0].LastError, "deadline")
		}},
		{"finish before Run returns", func(t *testing.T, s *shop) {
			svc, started, finish := blocked(s, func(*Config) {})
			s.paid("1")
			stop := run(t, svc)
			<-started
			require.ErrorContains(t, svc.Run(s.ctx), "already running")
			time.AfterFunc(50*time.Millisecond, func() { close(finish) })
			stop()
			assert.True(t, tasksDone(s.get("1")))
		}},
		{"settle under faults on three instances", func(t *testing.T, s *shop) {
			var instances []*Service
			for range 3 {
				svc := s.instance(func(cfg *Config) { cfg.Lease = time.Second })
				instances = append(instances, svc)
				run(t, svc)
			}
			s.gateway.SetFaultRate(0.3)
			atOnce(40, func(i int) {
				id := fmt.Sprint(i / 2)
				_, _ = instances[i%3].Pay(s.ctx, card(id, paytest.CardDeclined))
				for deadline := time.Now().Add(patient); time.Now().Before(deadline); {
					if _, err := instances[i%3].Pay(s.ctx, card(id, fmt.Sprint("pm_", i))); err == nil {
						break
					}
				}
			})
			s.deliver()
			for i := range 20 {
				o := s.await(fmt.Sprint(i), "settled", func(o *Order) bool { return !o.Busy })
				assert.Equal(t, Paid, o.State)
				assert.Empty(t, o.Reviews)
				assert.Equal(t, 1, s.gateway.Debits(o.ID))
				assert.NotEmpty(t, s.ran(o.ID))
			}
		}},
	})
}
