package peers_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	stripego "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
	"github.com/payonce/payonce/peers/internal/faults"
	"github.com/payonce/payonce/peers/internal/fixture"
)

func TestStripeGoAgainstTheSandbox(t *testing.T) {
	t.Parallel()
	ctx, srv := t.Context(), paytest.Start(t, paytest.Config{Dialect: paytest.Stripe, PageSize: 1})
	client := callers.StripeClient(callers.Endpoint{URL: srv.URL}, srv.HTTPClient(), 0)
	intents := client.V1PaymentIntents

	params := callers.NewOrder("1001").IntentParams()
	params.SetIdempotencyKey("key-1")
	paid, err := intents.Create(ctx, params)
	require.NoError(t, err)
	assert.Equal(t, stripego.PaymentIntentStatusSucceeded, paid.Status)
	assert.EqualValues(t, 1999, paid.AmountReceived)
	assert.Equal(t, "1001", paid.Metadata["order_id"])
	again, err := intents.Create(ctx, params)
	require.NoError(t, err)
	assert.Equal(t, paid.ID, again.ID)
	assert.Equal(t, "true", again.LastResponse.Header.Get("Idempotent-Replayed"))

	var failure *stripego.Error
	*params.Amount++
	_, err = intents.Create(ctx, params)
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, stripego.ErrorTypeIdempotency, failure.Type)

	_, err = intents.Create(ctx, callers.Order{ID: "1002", Card: paytest.CardDeclined}.IntentParams())
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, http.StatusPaymentRequired, failure.HTTPStatusCode)
	assert.Equal(t, stripego.DeclineCodeInsufficientFunds, failure.DeclineCode)
	assert.Equal(t, stripego.PaymentIntentStatusRequiresPaymentMethod, failure.PaymentIntent.Status)
	canceled, err := intents.Cancel(ctx, failure.PaymentIntent.ID, nil)
	require.NoError(t, err)
	assert.Equal(t, stripego.PaymentIntentStatusCanceled, canceled.Status)

	params = callers.NewOrder("1003").IntentParams()
	params.CaptureMethod = new("manual")
	held, err := intents.Create(ctx, params)
	require.NoError(t, err)
	assert.Equal(t, stripego.PaymentIntentStatusRequiresCapture, held.Status)
	captured, err := intents.Capture(ctx, held.ID, &stripego.PaymentIntentCaptureParams{AmountToCapture: new(int64(750))})
	require.NoError(t, err)
	assert.EqualValues(t, 750, captured.AmountReceived)

	refund, err := client.V1Refunds.Create(ctx, &stripego.RefundCreateParams{PaymentIntent: &paid.ID, Amount: new(int64(500))})
	require.NoError(t, err)
	assert.Equal(t, stripego.RefundStatusSucceeded, refund.Status)
	assert.Equal(t, paid.ID, refund.PaymentIntent.ID)

	var listed, found []string
	for intent, err := range intents.List(ctx, nil).All(ctx) {
		require.NoError(t, err)
		listed = append(listed, intent.ID)
	}
	assert.Equal(t, []string{held.ID, canceled.ID, paid.ID}, listed)
	search := &stripego.PaymentIntentSearchParams{SearchParams: stripego.SearchParams{Query: `metadata["order_id"]:"1001"`}}
	for intent, err := range intents.Search(ctx, search).All(ctx) {
		require.NoError(t, err)
		found = append(found, intent.ID)
	}
	assert.Equal(t, []string{paid.ID}, found)
	assert.Equal(t, paytest.Tally{Charges: 3, Debits: 2, Captures: 1, Refunds: 1, Debited: 1999 + 750, Refunded: 500}, srv.Totals())
}

func TestStripeGoOverTheTransport(t *testing.T) {
	t.Parallel()
	var rows sync.WaitGroup // they mostly wait, so all run at once
	for _, retries := range []int64{0, callers.StripeRetries} {
		for i, row := range faults.Table()[:8] {
			rows.Go(func() {
				t.Run(fmt.Sprint(row.Name, " with ", retries, " retries"), func(t *testing.T) {
					want := faults.OK
					if i == 7 {
						want = faults.Unknown
					}
					res, err := row.Run(t.Context(), callers.StripeGoOverPayonce(retries), time.Minute)
					require.NoError(t, err)
					assert.Equal(t, []string{want}, res.Told)
					assert.Equal(t, 1, res.Debits)
					assert.True(t, res.Right)
				})
			})
		}
	}
	rows.Wait()
}

func TestTheFaultTableSeesHarm(t *testing.T) {
	t.Parallel()
	for _, row := range faults.Table()[7:] {
		res, err := row.Run(t.Context(), callers.StripeGo(callers.Defaults), time.Minute)
		require.NoError(t, err)
		assert.True(t, res.Harmful && !res.Right, "stripe-go, %s: %+v", row.Name, res)
		res, err = row.Run(t.Context(), callers.Payonce(), time.Minute)
		require.NoError(t, err)
		assert.True(t, res.Right && !res.Harmful, "payonce, %s: %+v", row.Name, res)
	}
}

// BenchmarkCharge times one Stripe charge, with a full-size reply from memory.
func BenchmarkCharge(b *testing.B) {
	order := callers.NewOrder("1001")
	endpoint, _, err := fixture.Intent(b.Context(), order)
	require.NoError(b, err)
	for _, caller := range []callers.Caller{callers.Payonce(), callers.StripeGo(callers.Defaults)} {
		b.Run(caller.Name, func(b *testing.B) {
			ctx, charge := b.Context(), caller.New(endpoint)
			b.ReportAllocs()
			for b.Loop() {
				if id, err := charge(ctx, order); err != nil || id == "" {
					b.Fatal(id, err)
				}
			}
		})
	}
}
