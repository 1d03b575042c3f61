package redisstore_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/idempotency/internal/storebench"
)

// BenchmarkRedis compares requests through the middleware with bare commands: GET
// for a replay, and SET NX and then a write for a first call. That write is the
// least script that checks the owner ("fenced"), or a plain SET, which would let
// a stalled owner overwrite the result ("unfenced").
func BenchmarkRedis(b *testing.B) {
	ctx, reply := b.Context(), storebench.Reply()
	script := redis.NewScript(`if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2], 'EX', 3600) end return 1`)
	for _, write := range []string{"fenced", "unfenced"} {
		b.Run(write, func(b *testing.B) {
			client := startServer(b).Client
			storebench.Throughput(b, open(b, client), storebench.Floor{
				First: func(id []byte) error {
					// Like real ones, no two owners or replies are equal: Lua would intern them.
					key, owner, reply := hex.EncodeToString(id), id[:16], slices.Concat(id, reply)
					err := client.SetNX(ctx, key, owner, time.Hour).Err()
					if write == "fenced" {
						return errors.Join(err, script.Run(ctx, client, []string{key}, owner, reply).Err())
					}
					return errors.Join(err, client.Set(ctx, key, reply, time.Hour).Err())
				},
				Replay: func(id []byte) error { return client.Get(ctx, hex.EncodeToString(id)).Err() },
			})
		})
	}
}

// BenchmarkKeys measures latency as the server grows, to a few gigabytes.
func BenchmarkKeys(b *testing.B) {
	client, reply := startServer(b).Client, storebench.Reply()
	storebench.Scale(b, open(b, client), func(from, to int) {
		for pipe := client.Pipeline(); from < to; from++ {
			pipe.Set(b.Context(), fmt.Sprintf("payonce:idempotency:%064x", from), reply, time.Hour)
			if pipe.Len() == 1000 || from == to-1 {
				_, err := pipe.Exec(b.Context())
				require.NoError(b, err)
			}
		}
	})
}
