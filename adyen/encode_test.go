package adyen_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/adyen"
)

// These bytes are a stored format: a deploy can fall between two tries.
func TestGoldenRequests(t *testing.T) {
	client, sent := script(t, config(), problem(401, "000", "security"))
	full := params()
	full.AuthorizeOnly, full.OffSession, full.Attempt = true, true, firstKey
	full.Description, full.Metadata, full.ReturnURL = "Tea & <cups>", map[string]string{"z": "é", "a": "1"}, "app://back"
	ctx := t.Context()
	_, _ = client.Charges.Create(ctx, params())
	_, _ = client.Charges.Create(ctx, full)
	_, _ = client.Charges.Capture(ctx, payonce.CaptureParams{ChargeID: "ch_1", Amount: 1500, Currency: "EUR"})
	_, _ = client.Charges.Cancel(ctx, payonce.CancelParams{ChargeID: "a/b?c"})
	_, _ = client.Refunds.Create(ctx, payonce.RefundParams{ChargeID: "ch_1", RefundID: "rma-7", RequestedAt: time.Now(), Amount: 500, Currency: "EUR"})

	var got []string
	for _, r := range sent() {
		got = append(got, r.path+" "+r.header.Get("Idempotency-Key"), r.body)
		assert.Equal(t, apiKey, r.header.Get("X-API-Key"))
		assert.Equal(t, "application/json", r.header.Get("Content-Type"))
	}
	assert.Equal(t, []string{
		"POST /v72/payments d9978d58-a5f1-5f86-8551-04a4b1cacc3a",
		`{"merchantAccount":"Shop","reference":"po1c0/EUR1999/acme-live/1001","amount":{"currency":"EUR","value":1999},` +
			`"paymentMethod":{"type":"scheme","storedPaymentMethodId":"TOKEN00000000001"},"shopperReference":"cus-1",` +
			`"shopperInteraction":"ContAuth","recurringProcessingModel":"CardOnFile","returnUrl":"https://shop.example/r"}`,
		"POST /v72/payments e65f4604-2715-52bf-8221-a8ab16726c54",
		`{"merchantAccount":"Shop","reference":"po1a1/EUR1999/acme-live/1001","amount":{"currency":"EUR","value":1999},` +
			`"paymentMethod":{"type":"scheme","storedPaymentMethodId":"TOKEN00000000001"},"shopperReference":"cus-1",` +
			`"shopperInteraction":"ContAuth","recurringProcessingModel":"UnscheduledCardOnFile","returnUrl":"app://back",` +
			`"additionalData":{"manualCapture":"true"},"metadata":{"a":"1","description":"Tea \u0026 \u003ccups\u003e","z":"é"}}`,
		"POST /v72/payments/ch_1/captures 005dbf45-db49-57d4-84d1-4643728cecbb",
		`{"merchantAccount":"Shop","reference":"po1k/8f078f72//005dbf45-db49-57d4-84d1-4643728cecbb","amount":{"currency":"EUR","value":1500}}`,
		"POST /v72/payments/a%2Fb%3Fc/cancels 5e0889b5-83c1-5475-aab4-12cdea51d70f",
		`{"merchantAccount":"Shop","reference":"po1x/a3093a1a//5e0889b5-83c1-5475-aab4-12cdea51d70f"}`,
		"POST /v72/payments/ch_1/refunds 7cc115b2-c3ef-5ce9-9396-781f5731eed0",
		`{"merchantAccount":"Shop","reference":"po1r/637fe313/acme-live/rma-7","amount":{"currency":"EUR","value":500}}`,
	}, got)
	assert.Len(t, full.Metadata, 2, "the caller's map is left alone")
}

func TestParamsThatAdyenCannotCarryAreRefused(t *testing.T) {
	many := map[string]string{}
	for i := range 20 {
		many[fmt.Sprint(i)] = "v"
	}
	long := strings.Repeat("x", 1025)
	for _, tc := range []struct {
		field  string
		change func(*payonce.ChargeParams)
	}{
		{"OrderID", func(p *payonce.ChargeParams) { p.OrderID = long[:52] }},
		{"IdempotencyKey", func(p *payonce.ChargeParams) { p.IdempotencyKey = long[:65] }},
		{"PaymentMethod", func(p *payonce.ChargeParams) { p.PaymentMethod = long[:65] }},
		{"Customer", func(p *payonce.ChargeParams) { p.Customer = "7" }},
		{"ReturnURL", func(p *payonce.ChargeParams) { p.ReturnURL = "https://" + long }},
		{"Description", func(p *payonce.ChargeParams) { p.Description = long[:81] }},
		{"Description", func(p *payonce.ChargeParams) { p.Description, p.Metadata = "a", map[string]string{"description": "b"} }},
		{"Metadata", func(p *payonce.ChargeParams) { p.Description, p.Metadata = "a", many }},
		{"Metadata key", func(p *payonce.ChargeParams) { p.Metadata = map[string]string{long[:21]: "v"} }},
		{"Metadata value", func(p *payonce.ChargeParams) { p.Metadata = map[string]string{"k": long[:81]} }},
		{"Amount", func(p *payonce.ChargeParams) { p.Amount, p.Currency = 1050, "IDR" }},
		{"Amount", func(p *payonce.ChargeParams) { p.Amount, p.Currency = math.MaxInt64/10, "CLP" }},
	} {
		client, sent := script(t, config(), ok(authorised))
		p := params()
		tc.change(&p)
		_, err := client.Charges.Create(t.Context(), p)
		assert.ErrorIs(t, err, payonce.ErrRejected)
		assert.ErrorContains(t, err, tc.field)
		assert.Empty(t, sent())
	}

	cfg := config()
	cfg.ReturnURL = ""
	client, _ := script(t, cfg, ok(authorised))
	assert.ErrorContains(t, client.Charges.Validate(params()), "ReturnURL")
	refund := payonce.RefundParams{ChargeID: "PAY1", RefundID: long[:56], Amount: 1, Currency: "EUR"}
	assert.NoError(t, client.Refunds.Validate(refund))
	refund.RefundID += "x"
	assert.ErrorContains(t, client.Refunds.Validate(refund), "RefundID")
}

func TestWhatAdyenCannotDoIsUnsupported(t *testing.T) {
	cfg := config()
	cfg.Capture = adyen.CaptureManual
	client, sent := script(t, cfg, ok(authorised))
	old := params()
	old.AuthorizeOnly, old.OrderedAt = true, time.Now().Add(-7*24*time.Hour)
	ctx := t.Context()
	errs := map[string]error{}
	_, errs["read"] = client.Charges.Get(ctx, "PAY1")
	_, errs["read a refund"] = client.Refunds.Get(ctx, "MOD1")
	_, errs["look up"] = client.Charges.Find(ctx, "1001")
	_, errs["capture with no amount"] = client.Charges.Capture(ctx, payonce.CaptureParams{ChargeID: "PAY1"})
	_, errs["charge on a manual account"] = client.Charges.Create(ctx, params())
	_, errs["charge past the key window"] = client.Charges.Create(ctx, old)
	for name, err := range errs {
		assert.ErrorIs(t, err, payonce.ErrRejected, name)
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
	}
	assert.Empty(t, sent())
}

func TestFourCurrenciesHaveOtherMinorUnits(t *testing.T) {
	for currency, value := range map[string]int64{"CLP": 500_000, "ISK": 500_000, "CVE": 50, "IDR": 50, "JPY": 5000, "KWD": 5000, "EUR": 5000} {
		mark := "po1c0/" + currency + "5000/acme-live/1001"
		amount := fmt.Sprintf(`"amount":{"currency":%q,"value":%d}`, currency, value)
		client, sent := script(t, config(), ok(`{"pspReference":"PAY1","resultCode":"Authorised","merchantReference":"`+mark+`",`+amount+`}`))
		p := params()
		p.Amount, p.Currency = 5000, currency
		charge, err := client.Charges.Create(t.Context(), p)
		require.NoError(t, err)
		assert.EqualValues(t, 5000, charge.AmountCaptured)
		_, _ = client.Charges.Capture(t.Context(), payonce.CaptureParams{ChargeID: "PAY1", Amount: 5000, Currency: currency})
		_, _ = client.Refunds.Create(t.Context(), payonce.RefundParams{ChargeID: "PAY1", RefundID: "r", RequestedAt: time.Now(), Amount: 5000, Currency: currency})
		for _, r := range sent() {
			assert.Contains(t, r.body, amount, r.path)
		}

		n := authorisation()
		n.reference, n.currency, n.value = mark, currency, value
		assert.EqualValues(t, 5000, n.event(t).Charge.Amount, currency)
	}
}

func TestConfig(t *testing.T) {
	traits := func(change func(*adyen.Config)) (payonce.Traits, error) {
		cfg := config()
		cfg.BaseURL, cfg.Environment = "", adyen.Test
		change(&cfg)
		return adyen.Gateway(cfg).Traits()
	}
	for want, change := range map[string]func(*adyen.Config){
		"https://checkout-test.adyen.com":                             func(*adyen.Config) {},
		"https://1797a-Acme-checkout-live.adyenpayments.com/checkout": func(c *adyen.Config) { c.Environment, c.LivePrefix = "LIVE", "1797a-Acme" },
		"http://127.0.0.1:1":                                          func(c *adyen.Config) { c.BaseURL = "http://127.0.0.1:1/v72/" },
	} {
		got, err := traits(change)
		require.NoError(t, err)
		assert.Equal(t, want, got.BaseURL)
		assert.Equal(t, 7*24*time.Hour, got.KeyWindow)
	}
	for want, change := range map[string]func(*adyen.Config){
		"APIKey is required": func(c *adyen.Config) { c.APIKey = " " },
		"control character":  func(c *adyen.Config) { c.APIKey = "a\nb" },
		"MerchantAccount":    func(c *adyen.Config) { c.MerchantAccount = "" },
		"Capture":            func(c *adyen.Config) { c.Capture = "" },
		"Environment":        func(c *adyen.Config) { c.Environment = "" },
		"LivePrefix":         func(c *adyen.Config) { c.Environment = adyen.Live },
		"only letters":       func(c *adyen.Config) { c.Environment, c.LivePrefix = adyen.Live, "a.example/b" },
		"KeyWindow":          func(c *adyen.Config) { c.KeyWindow = -1 },
		"ReturnURL":          func(c *adyen.Config) { c.ReturnURL = "/back" },
	} {
		_, err := traits(change)
		assert.ErrorContains(t, err, want)
	}
}

func TestSecretsAreNotPrinted(t *testing.T) {
	var out bytes.Buffer
	cfg := config()
	for _, v := range []any{cfg, &cfg, struct{ C adyen.Config }{cfg}, adyen.Gateway(cfg), source(t)} {
		fmt.Fprintf(&out, "%v %+v %#v %s", v, v, v, v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
	}
	client, _ := script(t, cfg, reply{status: 403, body: `{"errorCode":"010","message":"` + apiKey + ` TOKEN00000000001"}`})
	_, err := client.Charges.Create(t.Context(), params())
	_, badKey := adyen.Webhooks("not-hex-" + hmacKey)
	fmt.Fprint(&out, err, badKey)
	assert.Contains(t, out.String(), "Shop")
	for _, secret := range []string{apiKey, hmacKey, "TOKEN00000000001"} {
		assert.NotContains(t, out.String(), secret)
	}
}
