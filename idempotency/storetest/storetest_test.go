package storetest_test

import (
	"testing"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/storetest"
)

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, idempotency.NewMemoryStore())
}
