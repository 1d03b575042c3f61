package square_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
)

func TestOrderOverAYearOldIsNotChargedOrRefundedAgain(t *testing.T) {
	const age = 400 * 24 * time.Hour
	srv := paytest.Start(t, paytest.Config{Dialect: paytest.Square, StartAt: time.Now().Add(-age), PageSize: 1, OmitDeclinedPayment: true})
	client, ctx := srv.Client(), t.Context()
	p := params()
	p.OrderedAt, p.PaymentMethod = time.Time{}, paytest.CardDeclined
	_, err := client.Charges.Create(ctx, p)
	p.Attempt, p.PaymentMethod = failure(t, err, payonce.ErrDeclined).NextAttempt, paytest.CardOK
	paid, err := client.Charges.Create(ctx, p)
	require.NoError(t, err)
	r := payonce.RefundParams{ChargeID: paid.ID, RefundID: "rma-7", Amount: 500, Currency: "USD"}
	refunded, err := client.Refunds.Create(ctx, r)
	require.NoError(t, err)

	srv.Advance(age)
	again, err := client.Charges.Create(ctx, p)
	require.NoError(t, err)
	assert.Equal(t, paid.ID, again.ID)
	refundedAgain, err := client.Refunds.Create(ctx, r)
	require.NoError(t, err)
	assert.Equal(t, refunded.ID, refundedAgain.ID)
	assert.Equal(t, 1, srv.Debits("1001"))
}

func TestLaggingListNeverFreesAnOrder(t *testing.T) {
	srv := paytest.Start(t, paytest.Config{Dialect: paytest.Square, SearchLag: time.Hour})
	charges, p := srv.Client().Charges, oldParams()
	for range 2 { // the look-up misses the first payment, but its key is still known
		_, err := charges.Create(t.Context(), p)
		require.NoError(t, err)
	}
	p.PaymentMethod = "cnon:another-card"
	_, err := charges.Create(t.Context(), p)
	assert.Empty(t, failure(t, err, payonce.ErrKeyMismatch).NextAttempt)
	assert.Equal(t, 1, srv.Debits("1001"))
}
