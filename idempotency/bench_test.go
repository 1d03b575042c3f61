package idempotency_test

import (
	"math"
	"testing"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/internal/storebench"
)

// BenchmarkKeys measures latency as the memory store grows, to a few gigabytes.
func BenchmarkKeys(b *testing.B) {
	storebench.Scale(b, idempotency.NewMemoryStore(idempotency.WithMaxKeys(math.MaxInt), idempotency.WithMaxBytes(math.MaxInt64)), nil)
}
