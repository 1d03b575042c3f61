package redisstore_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/redisstore"
	"github.com/payonce/payonce/internal/testdb"
)

// jam holds the first two commands until it is cleared, so that later ones go
// in pipelines, and passes those through a function of the test's.
type jam struct {
	resend
	held     chan struct{}
	cleared  <-chan struct{}
	pipeline func(context.Context, []redis.Cmder, redis.ProcessPipelineHook) error
}

type jammed struct{}

func (j jam) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if ctx.Value(jammed{}) == nil {
			return next(ctx, cmd)
		}
		j.held <- struct{}{}
		<-j.cleared
		return context.Canceled
	}
}

func (j jam) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() != "set" { // A new connection is set up by a pipeline too.
			return next(ctx, cmds)
		}
		return j.pipeline(ctx, cmds, next)
	}
}

type cancelKey struct{}

func TestPipelinedClaims(t *testing.T) {
	errRefused := errors.New("refused")
	for name, tc := range map[string]struct {
		pipeline func(context.Context, []redis.Cmder, redis.ProcessPipelineHook) error
		want     error
	}{
		"a stuck connection holds up no other claim": {
			pipeline: func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
				return next(ctx, cmds)
			},
		},
		"the sender's cancellation harms no other claim": {
			pipeline: func(ctx context.Context, _ []redis.Cmder, _ redis.ProcessPipelineHook) error {
				ctx.Value(cancelKey{}).(context.CancelFunc)()
				return ctx.Err()
			},
		},
		"a neighbour's nil acquires nothing": {
			pipeline: func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
				_ = next(ctx, cmds)
				for _, cmd := range cmds {
					cmd.SetErr(redis.Nil)
				}
				return redis.Nil
			},
		},
		"a refused pipeline fails all its claims": {
			pipeline: func(context.Context, []redis.Cmder, redis.ProcessPipelineHook) error { return errRefused },
			want:     errRefused,
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, prefix := testdb.Redis(t)
			s := open(t, client, redisstore.WithPrefix(prefix))
			c := acquire(t, s)
			assert.NoError(t, s.Complete(t.Context(), c, []byte("reply")))

			j := jam{held: make(chan struct{}), cleared: t.Context().Done(), pipeline: tc.pipeline}
			client.AddHook(j)
			for range 2 {
				go func() { _, _ = s.Claim(context.WithValue(t.Context(), jammed{}, true), c) }()
				<-j.held
			}
			var wg sync.WaitGroup
			for range 32 {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					result, err := s.Claim(context.WithValue(ctx, cancelKey{}, cancel), c)
					if !errors.Is(ctx.Err(), context.Canceled) && assert.ErrorIs(t, err, tc.want) && err == nil {
						assert.Equal(t, idempotency.Completed, result.State)
					}
				})
			}
			wg.Wait()
		})
	}
}
