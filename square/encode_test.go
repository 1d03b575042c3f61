package square_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/square"
)

// These bytes are a stored format: Square refuses a key that comes back with others.
func TestGoldenRequests(t *testing.T) {
	full := chargeCall()
	full.Params.AuthorizeOnly, full.Params.OffSession, full.Params.Customer = true, true, "CUS1"
	full.Params.Description, full.Params.ReturnURL = "Thé & <cups>", "https://shop.example/r"
	since := time.Date(2026, 1, 2, 4, 4, 5, 999, time.FixedZone("", 3600))
	for call, want := range map[*payonce.Call]string{
		chargeCall(): `POST /v2/payments {"idempotency_key":"d9978d58-a5f1-5f86-8551-04a4b1cacc3a","source_id":"cnon:card-nonce-ok",` +
			`"amount_money":{"amount":1999,"currency":"USD"},"autocomplete":true,"location_id":"LOC1","reference_id":"1001",` +
			`"note":"po1/acme-live/1001/d9978d58-a5f1-5f86-8551-04a4b1cacc3a","customer_details":{"customer_initiated":true}}`,
		full: `POST /v2/payments {"idempotency_key":"d9978d58-a5f1-5f86-8551-04a4b1cacc3a","source_id":"cnon:card-nonce-ok",` +
			`"amount_money":{"amount":1999,"currency":"USD"},"autocomplete":false,"customer_id":"CUS1","location_id":"LOC1","reference_id":"1001",` +
			`"note":"Thé \u0026 \u003ccups\u003e po1/acme-live/1001/d9978d58-a5f1-5f86-8551-04a4b1cacc3a","customer_details":{"customer_initiated":false}}`,
		{Op: payonce.OpRefund, Namespace: namespace, Key: "k", ID: "PAY1", RefundID: "rma 7/é", Amount: 500, Currency: "USD"}: `POST /v2/refunds ` +
			`{"idempotency_key":"k","payment_id":"PAY1","amount_money":{"amount":500,"currency":"USD"},"reason":"po1/acme-live/rma+7%2F%C3%A9"}`,
		{Op: payonce.OpCapture, Key: "k", ID: "PAY1"}: `POST /v2/payments/PAY1/complete {}`,
		{Op: payonce.OpCancel, Key: "k", ID: "a/b?c"}: `POST /v2/payments/a%2Fb%3Fc/cancel `,
		{Op: payonce.OpGetCharge, ID: "PAY1"}:         `GET /v2/payments/PAY1 `,
		{Op: payonce.OpGetRefund, ID: "R1"}:           `GET /v2/refunds/R1 `,
		{Op: payonce.OpFindCharges, Since: since}:     `GET /v2/payments?begin_time=2026-01-02T03%3A04%3A05Z&limit=100&location_id=LOC1&sort_order=DESC `,
	} {
		req, err := square.Gateway(config()).Encode(call)
		require.NoError(t, err)
		assert.Equal(t, want, req.Method+" "+req.Path+" "+string(req.Body))
		assert.Equal(t, "Bearer "+token, req.Header.Get("Authorization"))
		assert.Equal(t, "2025-08-20", req.Header.Get("Square-Version"))
		assert.Empty(t, req.Header.Get("Idempotency-Key"), "the key is in the body")
	}
}

func TestOrderIDsComeBackWhole(t *testing.T) {
	for orderID, referenced := range map[string]bool{
		"0192f7a4-5b1c-7d3e-8f60-123456789abc": true, "注文 #7/a%2F+": true, "x po1/acme-live/1001/": true,
		strings.Repeat("x", 41): false, strings.Repeat("x", 255): false,
	} {
		s := script(t, config(), problem(401, "AUTHENTICATION_ERROR", "UNAUTHORIZED"))
		p := params()
		p.OrderID, p.Description = orderID, "A gift po1/acme-live/1002/"
		_, _ = s.Charges.Create(t.Context(), p)
		var sent struct {
			Note      string
			Reference string `json:"reference_id"`
		}
		require.NoError(t, json.Unmarshal([]byte(s.bodies[0]), &sent))
		if referenced {
			assert.Equal(t, orderID, sent.Reference)
		} else {
			assert.Empty(t, sent.Reference, "never cut short")
		}
		c := event(t, "payment.updated", payment("PAY1", "COMPLETED", sent.Note)).Charge
		assert.Equal(t, []string{namespace, orderID, payonce.ChargeKey(namespace, orderID, "")}, []string{c.Namespace, c.OrderID, c.Key})
	}
}

func TestWhatIsNotAMark(t *testing.T) {
	for _, text := range []string{"", "1001", "po1/", "po1/a/b", "po1/a/b/c/d", "po1//b/c", "po1/a/%/c", "po1/a/%31/c", "x" + note, note + " x"} {
		mark, ok := square.ParseNote(text)
		assert.False(t, ok, text)
		assert.Zero(t, mark)
	}
	_, err := square.Mark{OrderID: "1001"}.Note("")
	assert.ErrorContains(t, err, "Namespace")
}

func TestParamsThatSquareCannotCarryAreRefused(t *testing.T) {
	s := script(t, config(), paymentIs("APPROVED"))
	for field, change := range map[string]func(*payonce.ChargeParams){
		"Metadata":       func(p *payonce.ChargeParams) { p.Metadata = map[string]string{"a": "b"} },
		"IdempotencyKey": func(p *payonce.ChargeParams) { p.IdempotencyKey = strings.Repeat("k", 46) },
		"Description":    func(p *payonce.ChargeParams) { p.Description = strings.Repeat("d", 500-len(note)) },
		"OrderID":        func(p *payonce.ChargeParams) { p.OrderID = strings.Repeat("é", 100) },
		"PaymentMethod":  func(p *payonce.ChargeParams) { p.PaymentMethod = "CASH" },
	} {
		p := params()
		change(&p)
		_, err := s.Charges.Create(t.Context(), p)
		assert.ErrorIs(t, err, payonce.ErrRejected)
		assert.ErrorContains(t, err, field)
	}
	p := refundParams()
	p.RefundID = strings.Repeat("r", 179)
	_, err := s.Refunds.Create(t.Context(), p)
	assert.ErrorContains(t, err, "RefundID")

	for _, amount := range []int64{1000, 2000} {
		_, err = s.Charges.Capture(t.Context(), payonce.CaptureParams{ChargeID: "PAY1", Amount: amount, Currency: "USD"})
		assert.ErrorIs(t, err, payonce.ErrRejected)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	assert.Zero(t, s.posts())
}

func TestConfig(t *testing.T) {
	traits := func(change func(*square.Config)) (payonce.Traits, error) {
		cfg := config()
		change(&cfg)
		return square.Gateway(cfg).Traits()
	}
	for want, change := range map[string]func(*square.Config){
		"https://connect.squareupsandbox.com": func(c *square.Config) { c.BaseURL, c.Environment = "", square.Sandbox },
		"https://connect.squareup.com":        func(c *square.Config) { c.BaseURL, c.Environment = "", "Production" },
		"http://127.0.0.1:1":                  func(c *square.Config) { c.Environment = square.Production },
	} {
		got, err := traits(change)
		require.NoError(t, err)
		assert.Equal(t, want, got.BaseURL)
		assert.Equal(t, time.Hour, got.KeyWindow)
	}
	for want, change := range map[string]func(*square.Config){
		"AccessToken is required": func(c *square.Config) { c.AccessToken = " " },
		"control character":       func(c *square.Config) { c.AccessToken = "a\nb" },
		"LocationID is required":  func(c *square.Config) { c.LocationID = "" },
		"OtherLocationIDs":        func(c *square.Config) { c.OtherLocationIDs = []string{""} },
		"Environment":             func(c *square.Config) { c.BaseURL = "" },
		"KeyWindow":               func(c *square.Config) { c.KeyWindow = -1 },
		"ListLag":                 func(c *square.Config) { c.ListLag = -1 },
	} {
		_, err := traits(change)
		assert.ErrorContains(t, err, want)
	}
}

func TestSecretsAreNotPrinted(t *testing.T) {
	var out bytes.Buffer
	cfg := config()
	for _, v := range []any{cfg, &cfg, struct{ C square.Config }{cfg}, square.Gateway(cfg), source(t)} {
		fmt.Fprintf(&out, "%v %+v %#v %s", v, v, v, v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
	}
	s := script(t, cfg, reply{400, `{"errors":[{"code":"BAD_REQUEST","field":"source_id","detail":"` + token + ` cnon:card-nonce-ok"}]}`})
	_, err := s.Charges.Create(t.Context(), params())
	_, swapped := square.Webhooks(signatureKey, hookURL)
	fmt.Fprint(&out, err, swapped)
	assert.Contains(t, out.String(), "LOC1")
	assert.Contains(t, out.String(), "source_id")
	for _, secret := range []string{token, signatureKey, "card-nonce-ok"} {
		assert.NotContains(t, out.String(), secret)
	}
}
