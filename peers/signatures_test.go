package peers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	stripego "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/adyen"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/fixture"
	"github.com/payonce/payonce/square"
	"github.com/payonce/payonce/webhook"
)

func TestEventsSignedByTheVendorsLibrariesVerify(t *testing.T) {
	t.Parallel()
	for _, dialect := range []paytest.Dialect{paytest.Stripe, paytest.Standard} {
		t.Run(string(dialect), func(t *testing.T) {
			event, err := fixture.PaidEvent(t.Context(), dialect)
			require.NoError(t, err)
			body := fixture.Prepend(event.Body, `"note":"<thé & 茶>"`)
			header, err := event.Sign(body)
			require.NoError(t, err)
			events, err := event.Source.Verify(header, body)
			require.NoError(t, err)
			require.Len(t, events, 1)
			assert.Equal(t, "1001", events[0].Charge.OrderID)
			assert.Equal(t, payonce.StatusSucceeded, events[0].Charge.Status)

			_, err = event.Source.Verify(header, bytes.Replace(body, []byte("1999"), []byte("1998"), 1))
			require.ErrorIs(t, err, webhook.ErrSignature)
			event.Secret = "whsec_YW5vdGhlciBzZWNyZXQgYWx0b2dldGhlcg=="
			header, err = event.Sign(body)
			require.NoError(t, err)
			_, err = event.Source.Verify(header, body)
			require.ErrorIs(t, err, webhook.ErrSignature)
		})
	}
}

func TestStripeGoReadsTheSandboxsWebhooks(t *testing.T) {
	t.Parallel()
	srv := newShop(t, paytest.Config{Dialect: paytest.Stripe}, nil).trade().srv
	kinds := map[string]bool{}
	for _, hook := range srv.TakeWebhooks() {
		signature := hook.Header.Get("Stripe-Signature")
		event, err := stripego.ConstructEvent(hook.Body, signature, srv.WebhookSecret())
		require.NoError(t, err)
		assert.EqualValues(t, hook.Type, event.Type)
		require.Error(t, stripego.ValidatePayload(append(hook.Body, ' '), signature, srv.WebhookSecret()))

		kind := event.GetObjectValue("object")
		kinds[kind] = true
		typed := map[string]json.Unmarshaler{
			"payment_intent": new(stripego.PaymentIntent), "refund": new(stripego.Refund),
			"dispute": new(stripego.Dispute), "charge": new(stripego.Charge),
		}[kind]
		require.NotNil(t, typed, kind)
		require.NoError(t, typed.UnmarshalJSON(event.Data.Raw))
	}
	assert.Subset(t, kinds, map[string]bool{"payment_intent": true, "refund": true, "dispute": true})
}

func TestTheReferenceLibraryVerifiesTheSandboxsWebhooks(t *testing.T) {
	t.Parallel()
	srv := newShop(t, paytest.Config{}, nil).trade().srv
	reference, err := standardwebhooks.NewWebhook(srv.WebhookSecret())
	require.NoError(t, err)
	hooks := srv.TakeWebhooks()
	require.NotEmpty(t, hooks)
	for _, hook := range hooks {
		require.NoError(t, reference.Verify(hook.Body, hook.Header))
		require.Error(t, reference.Verify(append(hook.Body, ' '), hook.Header))
	}
}

// The vector is from github.com/standard-webhooks/standard-webhooks (MIT).
func TestStandardWebhooksVector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(1614265330, 0)))
		source, err := webhook.Standard("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
		require.NoError(t, err)
		events, err := source.Verify(http.Header{
			"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"},
			"Webhook-Signature": {"v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
		}, []byte(`{"test": 2432232314}`))
		require.NoError(t, err)
		assert.Equal(t, "msg_p5jXN8AQM9LWM0D4loKWxJek", events[0].ID)
	})
}

// The vectors are from github.com/Adyen/adyen-ruby-api-library (MIT).
func TestAdyenVectors(t *testing.T) {
	const (
		key1 = "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056"
		key2 = "74F490DD33F7327BAECC88B2947C011FC02D014A473AAA33A8EC93E4DC069174"
	)
	for _, v := range []struct {
		key, psp, account, reference, signature string
		value                                   int64
	}{
		{key1, "7914073381342284", "TestMerchant", "TestPayment-1407325143704", "coqCmt/IZ4E3CzPvMY8zTjQVL5hYJUiBRg8UU+iCWo0=", 1130},
		{key2, "M8NB66SBZSGLNK82", "AntoniStroinski", ":slashes are fun", "2EQYm7YJpKO4EtHSPu55SQTyWf8dkW5u2nD1tJFpViA=", 1000},
		{key2, "ZVWN7D3WSMK2WN82", "AntoniStroinski", `\:/\/slashes are fun`, "CZErGCNQaSsxbaQfZaJlakqo7KPP+mIa8a+wx3yNs9A=", 1000},
	} {
		source, err := adyen.Webhooks(v.key)
		require.NoError(t, err)
		verify := func(value int64) ([]webhook.Event, error) {
			return source.Verify(nil, fmt.Appendf(nil, `{"live":"false","notificationItems":[{"NotificationRequestItem":{
				"pspReference":%q,"merchantAccountCode":%q,"merchantReference":%q,"amount":{"currency":"EUR","value":%d},
				"eventCode":"AUTHORISATION","success":"true","additionalData":{"hmacSignature":%q}}}]}`,
				v.psp, v.account, v.reference, value, v.signature))
		}
		events, err := verify(v.value)
		require.NoError(t, err, v.psp)
		assert.Equal(t, v.psp, events[0].Charge.ID)
		assert.Equal(t, v.value, events[0].Charge.Amount)
		_, err = verify(v.value + 1)
		require.ErrorIs(t, err, webhook.ErrSignature)
	}
}

// The vectors are from github.com/square/square-go-sdk (MIT). Their URLs are only signed text.
func TestSquareVectors(t *testing.T) {
	for _, v := range []struct{ key, url, body, signature string }{
		{
			"Ibxx_5AKakO-3qeNVR61Dw", "https://webhook.site/679a4f3a-dcfa-49ee-bac5-9d0edad886b9",
			`{"merchant_id":"MLEFBHHSJGVHD","type":"webhooks.test_notification","event_id":"ac3ac95b-f97d-458c-a6e6-18981597e05f",` +
				`"created_at":"2022-07-13T20:30:59.037339943Z","data":{"type":"webhooks","id":"bc368e64-01aa-407e-b46e-3231809b1129"}}`,
			"GF4YkrJgGBDZ9NIYbNXBnMzqb2HoL4RW/S6vkZ9/2N4=",
		},
		{"signature-key", "https://webhook.site/webhooks", `{"data":{"type":"webhooks","id":">id<"}}`, "Cxt7+aTi4rKgcA0bC4g9EHdVtLSDWdqccmL5MvihU4U="},
	} {
		for url, want := range map[string]error{v.url: nil, v.url + "/": webhook.ErrSignature} {
			source, err := square.Webhooks(url, v.key)
			require.NoError(t, err)
			_, err = source.Verify(http.Header{"X-Square-Hmacsha256-Signature": {v.signature}}, []byte(v.body))
			require.ErrorIs(t, err, want, url)
		}
	}
}
