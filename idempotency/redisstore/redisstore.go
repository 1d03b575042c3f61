// Package redisstore keeps idempotency keys in Redis 7.0 or later: a single
// node, one behind Sentinel, or a cluster. Leases and expiry follow Redis's clock.
//
// A key that Redis forgets is a request that runs again. [New] therefore refuses
// a server that may evict. It cannot rule out the other two ways to forget: a
// restart loses what was not on disk (set appendonly yes and appendfsync always),
// and a failover loses what had not reached the promoted replica. Where that is
// too much, use package sqlstore, or guard the work itself by its key as well.
package redisstore

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
)

// A record is one string, in a format that every later release must read:
//
//	1 byte    format, always 1
//	1 byte    acquired, takenOver or completed
//	32 bytes  fingerprint
//	16 bytes  owner; zeros after a recovery that settled nothing
//	the response if completed, else the TTL in decimal milliseconds
//
// An unfinished record expires one TTL after its lease ends, so the lease runs
// for as long as the key has more than that TTL to live.
const (
	recordFormat = 1
	headLen      = 50

	acquired  = 'a'
	takenOver = 't'
	completed = 'c'
)

// Every script may run on a full server: only new keys are to be refused there.
const prelude = "#!lua flags=allow-oom\n"

// ownerPrelude finds the state of a record that ARGV[1] owns, and else returns 0.
const ownerPrelude = prelude + `local head = redis.call('GETRANGE', KEYS[1], '0', '49')
if head:sub(35) ~= ARGV[1] then return 0 end
local state = head:sub(2, 2)
`

const (
	// ARGV: the record as last seen; to take over, the new record and its lifetime.
	leaseScript = prelude + `if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 'changed' end
if redis.call('PTTL', KEYS[1]) > tonumber(ARGV[1]:sub(51)) then return 'leased' end
if not ARGV[2] then return 'lapsed' end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 'taken'`

	// ARGV: owner, lifetime.
	renewScript = ownerPrelude + `if state == 'c' then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`

	// ARGV: owner, the completed record, TTL.
	completeScript = ownerPrelude + `if state ~= 'c' then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`

	// ARGV: owner, TTL.
	releaseScript = ownerPrelude + `if state == 'a' then redis.call('DEL', KEYS[1]) end
if state == 't' then
	redis.call('SETRANGE', KEYS[1], 34, string.rep('\0', 16))
	redis.call('PEXPIRE', KEYS[1], ARGV[2], 'LT')
end
return 1`
)

// A Store is an [idempotency.Store] in Redis. It needs no closing.
type Store struct {
	client                          redis.UniversalClient
	process                         func(context.Context, redis.Cmder) error
	prefix                          string
	assumeNoEviction                bool
	lease, renew, complete, release *redis.Script
}

// An Option changes a default of [New].
type Option func(*Store)

// WithPrefix sets what the names of the store's keys start with. The default is
// "payonce:idempotency:". Changing it forgets every key.
func WithPrefix(prefix string) Option {
	return func(s *Store) { s.prefix = prefix }
}

// AssumeNoEviction accepts a server that does not tell its eviction policy, as
// some proxies and hosted services do not. One that reports an unsafe policy is
// still refused.
func AssumeNoEviction() Option {
	return func(s *Store) { s.assumeNoEviction = true }
}

// New returns a store on client, after checking that every node it can reach has
// maxmemory-policy noeviction. Set the client's ContextTimeoutEnabled, or its own
// timeouts apply in place of [idempotency.Config.StoreTimeout].
func New(ctx context.Context, client redis.UniversalClient, options ...Option) (*Store, error) {
	s := &Store{
		client: client, prefix: "payonce:idempotency:",
		lease: redis.NewScript(leaseScript), renew: redis.NewScript(renewScript),
		complete: redis.NewScript(completeScript), release: redis.NewScript(releaseScript),
	}
	for _, option := range options {
		option(s)
	}
	switch client := client.(type) {
	case nil:
		return nil, errors.New("redisstore: the client is nil")
	case *redis.Client:
		s.process = (&batcher{client: client}).process
	default: // In a cluster, one slow node would hold up a whole pipeline.
		s.process = client.Process
	}
	if err := s.check(ctx); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	return s, nil
}

// Claim implements [idempotency.Store]. It is one command, unless it finds
// another owner and has to ask about the lease.
func (s *Store) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Result, error) {
	for {
		result, err := s.claim(ctx, &c)
		if err != nil {
			return idempotency.Result{}, fmt.Errorf("redisstore: claim: %w", err)
		}
		if result.State != 0 {
			return result, nil
		}
	}
}

// claim returns no state if the record changed under it.
func (s *Store) claim(ctx context.Context, c *idempotency.Claim) (result idempotency.Result, err error) {
	key := s.key(c)
	set := redis.NewStringCmd(ctx, "set", key, unfinished(acquired, c), "nx", "get", "px", lifetime(c))
	var found []byte
	// A record outranks redis.Nil, which may have spread from a neighbour in a pipeline.
	if err = s.process(ctx, set); err == nil || errors.Is(err, redis.Nil) && set.Val() != "" {
		found, _ = set.Bytes()
		err = nil
	}
	if redis.IsOOMError(err) { // A full server refuses every SET, but can still replay.
		if found, err = s.client.Get(ctx, key).Bytes(); errors.Is(err, redis.Nil) {
			return result, idempotency.ErrFull
		}
	}
	switch {
	case errors.Is(err, redis.Nil):
		result.State = idempotency.Acquired
	case err != nil:
		return result, err
	case len(found) <= headLen || found[0] != recordFormat:
		return result, fmt.Errorf("key %s holds no record that this release can read", key)
	case [32]byte(found[2:]) != c.Fingerprint:
		result.State = idempotency.Mismatch
	case found[1] == completed:
		result = idempotency.Result{State: idempotency.Completed, Response: found[headLen:]}
	case [16]byte(found[34:]) != c.Owner:
		result.State, err = s.contest(ctx, key, found, c)
		return result, err
	case found[1] == takenOver:
		result.State = idempotency.TakenOver
	default:
		result.State = idempotency.Acquired
	}
	return result, nil
}

// contest settles a claim on another owner's unfinished record.
func (s *Store) contest(ctx context.Context, key string, found []byte, c *idempotency.Claim) (idempotency.State, error) {
	args := []any{found}
	if c.TakeOver {
		args = append(args, unfinished(takenOver, c), lifetime(c))
	}
	switch answer, err := s.lease.Run(ctx, s.client, []string{key}, args...).Text(); answer {
	case "leased":
		return idempotency.InProgress, nil
	case "lapsed":
		return idempotency.Abandoned, nil
	case "taken":
		return idempotency.TakenOver, nil
	default:
		return 0, err
	}
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, c idempotency.Claim) error {
	return s.fenced(ctx, "renew", s.renew, &c, c.Owner[:], lifetime(&c))
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, c idempotency.Claim, response []byte) error {
	record := append(head(completed, &c, len(response)), response...)
	return s.fenced(ctx, "complete", s.complete, &c, c.Owner[:], record, c.TTL.Milliseconds())
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, c idempotency.Claim) error {
	err := s.fenced(ctx, "release", s.release, &c, c.Owner[:], c.TTL.Milliseconds())
	if errors.Is(err, idempotency.ErrNotOwner) {
		return nil
	}
	return err
}

func (s *Store) fenced(ctx context.Context, op string, script *redis.Script, c *idempotency.Claim, args ...any) error {
	key := s.key(c)
	cmd := redis.NewCmd(ctx, append([]any{"evalsha", script.Hash(), 1, key}, args...)...)
	err := s.process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd = script.Eval(ctx, s.client, []string{key}, args...)
		err = cmd.Err()
	}
	if err != nil {
		return fmt.Errorf("redisstore: %s: %w", op, err)
	}
	if cmd.Val() != int64(1) {
		return idempotency.ErrNotOwner
	}
	return nil
}

func (s *Store) key(c *idempotency.Claim) string { return s.prefix + hex.EncodeToString(c.ID[:]) }

func head(state byte, c *idempotency.Claim, room int) []byte {
	b := append(make([]byte, 0, headLen+room), recordFormat, state)
	return append(append(b, c.Fingerprint[:]...), c.Owner[:]...)
}

func unfinished(state byte, c *idempotency.Claim) []byte {
	return strconv.AppendInt(head(state, c, 14), c.TTL.Milliseconds(), 10)
}

// lifetime is how many milliseconds a record lasts after a claim or a renewal.
func lifetime(c *idempotency.Claim) int64 { return (c.Lease + c.TTL).Milliseconds() }
