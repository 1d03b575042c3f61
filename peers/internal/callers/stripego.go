package callers

import (
	"context"
	"net/http"
	"time"

	stripego "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
)

// StripeRetries is stripe-go's default number of retries.
const StripeRetries = stripego.DefaultMaxNetworkRetries

// StripeClient returns stripe-go with all its backends at the endpoint, and no telemetry.
func StripeClient(e Endpoint, client *http.Client, retries int64) *stripego.Client {
	return stripego.NewClient(paytest.APIKey, stripego.WithBackends(stripego.NewBackendsWithConfig(&stripego.BackendConfig{
		URL: new(e.base()), HTTPClient: client, MaxNetworkRetries: &retries, EnableTelemetry: new(false),
		LeveledLogger: &stripego.LeveledLogger{Level: stripego.LevelNull},
	})))
}

// IntentParams returns the order as stripe-go takes it.
func (o Order) IntentParams() *stripego.PaymentIntentCreateParams {
	return &stripego.PaymentIntentCreateParams{
		Amount: new(int64(amount)), Currency: new("usd"), PaymentMethod: &o.Card, Confirm: new(true),
		AutomaticPaymentMethods: &stripego.PaymentIntentCreateAutomaticPaymentMethodsParams{Enabled: new(true), AllowRedirects: new("never")},
		Metadata:                map[string]string{"order_id": o.ID},
	}
}

// StripeGo charges through stripe-go, which makes up a key for each call.
func StripeGo(tuning Tuning) Caller { return stripeGo("stripe-go", tuning, false) }

// StripeGoWithKey is StripeGo with a key that is stable for the order.
func StripeGoWithKey(tuning Tuning) Caller { return stripeGo("stripe-go + key", tuning, true) }

func stripeGo(name string, tuning Tuning, keyed bool) Caller {
	return Caller{tuning.label(name), func(e Endpoint) Charge {
		httpClient, retries := &http.Client{Transport: e.transport(defaultTransport(), tuning)}, StripeRetries
		switch tuning {
		case Defaults:
			httpClient.Timeout = 80 * time.Second // as its own client has
		case ForFaults:
			httpClient.Timeout, retries = tunedTimeout, tunedRetries
		}
		client := StripeClient(e, httpClient, retries)
		return func(ctx context.Context, o Order) (string, error) {
			params := o.IntentParams()
			if keyed {
				params.SetIdempotencyKey(o.key())
			}
			intent, err := client.V1PaymentIntents.Create(ctx, params)
			return intent.ID, err
		}
	}}
}

// StripeGoOverPayonce charges through stripe-go, with that many retries of its
// own, over payonce.NewTransport.
func StripeGoOverPayonce(retries int64) Caller {
	return Caller{"stripe-go over payonce", func(e Endpoint) Charge {
		transport := must(payonce.NewTransport(payonce.TransportConfig{Base: e.transport(payonce.BaseTransport(), Defaults)}))
		client := StripeClient(e, &http.Client{Transport: transport}, retries)
		return func(ctx context.Context, o Order) (string, error) {
			ctx = payonce.WithKey(ctx, payonce.ChargeKey(paytest.Namespace, o.ID, ""))
			intent, err := client.V1PaymentIntents.Create(ctx, o.IntentParams())
			return intent.ID, err
		}
	}}
}
