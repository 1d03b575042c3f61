package redisstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lanes is how many sends may be under way before commands start to queue.
	lanes = 2
	// maxQueueTime keeps a slow or dead connection from holding up later commands.
	maxQueueTime = 200 * time.Microsecond
)

// A batcher sends concurrent commands in one pipeline, which saves most of their
// system calls. A command that finds a free lane is sent alone and at once.
type batcher struct {
	client *redis.Client

	mu      sync.Mutex
	sending int
	queued  *batch
}

type batch struct {
	cmds []redis.Cmder
	turn chan struct{} // signalled when a lane is free
	done chan struct{} // closed when the answers are in
	cut  bool          // the sender's context ended, which is no concern of the others
}

// process returns cmd's error. If that is ctx's, cmd may still be in use.
func (b *batcher) process(ctx context.Context, cmd redis.Cmder) error {
	b.mu.Lock()
	q := b.queued
	switch {
	case q != nil:
		q.cmds = append(q.cmds, cmd)
		b.mu.Unlock()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-q.done:
		}
		if q.cut {
			return b.client.Process(ctx, cmd)
		}
		return cmd.Err()
	case b.sending < lanes:
		b.sending++
		b.mu.Unlock()
		defer b.leave()
		return b.client.Process(ctx, cmd)
	}
	q = &batch{cmds: []redis.Cmder{cmd}, turn: make(chan struct{}, 1), done: make(chan struct{}), cut: true}
	b.queued = q
	b.mu.Unlock()
	return b.send(ctx, q)
}

// send waits for q's turn, and sends it on behalf of all its callers.
func (b *batcher) send(ctx context.Context, q *batch) error {
	timer := time.NewTimer(maxQueueTime)
	defer timer.Stop()
	select {
	case <-q.turn:
	case <-timer.C:
	}
	b.mu.Lock()
	b.queued = nil
	b.sending++
	b.mu.Unlock()
	defer close(q.done)
	defer b.leave()

	pipe := b.client.Pipeline()
	_ = pipe.BatchProcess(ctx, q.cmds...) // It only queues.
	_, err := pipe.Exec(ctx)
	if _, answered := errors.AsType[redis.Error](err); err != nil && !answered {
		// Not every failure of a pipeline is set on its commands, as when a hook refuses it.
		for _, cmd := range q.cmds {
			cmd.SetErr(err)
		}
	}
	q.cut = ctx.Err() != nil
	return q.cmds[0].Err()
}

func (b *batcher) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sending--
	if b.queued != nil && b.sending < lanes {
		select {
		case b.queued.turn <- struct{}{}:
		default:
		}
	}
}
