package paytest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// standardAPI speaks the protocol in docs/openapi.yaml.
type standardAPI struct{ *Server }

func (a standardAPI) routes() map[string]handler {
	return map[string]handler{
		"POST /v1/charges":              a.postCharge,
		"GET /v1/charges":               a.listCharges,
		"GET /v1/charges/{id}":          a.onCharge(func(*request, *charge, standardBody) error { return nil }),
		"POST /v1/charges/{id}/capture": a.onCharge(a.postCapture),
		"POST /v1/charges/{id}/cancel":  a.onCharge(a.postCancel),
		"POST /v1/refunds":              a.postRefund,
		"GET /v1/refunds":               a.listRefunds,
		"GET /v1/refunds/{id}":          a.getRefund,
	}
}

func (standardAPI) prefixes() (charge, refund, dispute string) { return "ch_", "re_", "dp_" }

func (standardAPI) mark(*charge) error { return nil }

func hasBearer(req *request) bool { return req.Header.Get("Authorization") == "Bearer "+APIKey }

func (a standardAPI) admit(req *request) *reply {
	if !hasBearer(req) {
		return a.refuse(unauthorized)
	}
	if req.Method != http.MethodPost {
		return nil
	}
	req.key = strings.Trim(req.Header.Get(keyHeader), `"`)
	if req.key == "" || len(req.key) > 255 || len(req.Header.Values(keyHeader)) > 1 {
		return a.refuse(badKey)
	}
	req.fingerprint = req.URL.RequestURI() + "\n" + string(req.body)
	return nil
}

func problem(status int, code, detail string) object {
	return object{"status": status, "code": code, "title": http.StatusText(status), "detail": detail}
}

func problemReply(status int, code, detail string) *reply {
	return rawReply(status, "application/problem+json", problem(status, code, detail).encode())
}

func (standardAPI) refuse(why refusal) *reply {
	switch why {
	case unauthorized:
		return problemReply(401, "unauthenticated", "The API key is missing or wrong.")
	case noRoute:
		return problemReply(404, "not_found", "There is no such object or endpoint.")
	case badKey:
		return problemReply(400, "invalid", "Send one Idempotency-Key header of 1 to 255 characters.")
	case keyInUse:
		return problemReply(409, "in_progress", "A request with this key is still running.")
	case keyReused:
		return problemReply(422, "key_reused", "This key was first used with another request.")
	case rateLimited:
		return problemReply(429, "rate_limited", "Too many requests. Nothing ran.")
	case unavailable:
		return problemReply(503, "unavailable", "The gateway is down. Nothing ran.")
	}
	return problemReply(500, "outcome_unknown", "Something went wrong. The request may have run.")
}

func (standardAPI) invalid(detail string) *reply {
	return problemReply(400, "invalid", detail).notStored()
}

// rejected reports the bank's refusal, which is stored under the key.
func (standardAPI) rejected(err error) *reply {
	code := "invalid_state"
	if errors.Is(err, errAmount) {
		code = "amount_too_large"
	} else if errors.Is(err, errCurrency) {
		code = "currency_mismatch"
	}
	return problemReply(400, code, err.Error())
}

func (standardAPI) finish(req *request, rep *reply) {
	rep.header.Set("Request-Id", req.id)
	if rep.replayOf != "" {
		rep.header.Set(replayHeader, "true")
	}
}

// standardBody has the fields of every request.
type standardBody struct {
	Namespace     string            `json:"namespace"`
	OrderID       string            `json:"order_id"`
	Amount        *int64            `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentMethod string            `json:"payment_method"`
	Capture       *bool             `json:"capture"`
	Customer      string            `json:"customer"`
	Description   string            `json:"description"`
	Metadata      map[string]string `json:"metadata"`
	OffSession    bool              `json:"off_session"`
	ReturnURL     string            `json:"return_url"`
	ChargeID      string            `json:"charge_id"`
	RefundID      string            `json:"refund_id"`
}

func (a standardAPI) parse(req *request) (b standardBody, _ *reply) {
	if len(req.body) > 0 {
		if err := json.Unmarshal(req.body, &b); err != nil {
			return b, a.invalid("The body is not the expected JSON: " + err.Error())
		}
	}
	if b.Amount != nil && *b.Amount <= 0 {
		return b, a.invalid("amount must be positive.")
	}
	if b.Currency != "" && !isCurrency(b.Currency) {
		return b, a.invalid("currency must be a three-letter code.")
	}
	b.Currency = strings.ToUpper(b.Currency)
	return b, nil
}

func (a standardAPI) postCharge(req *request) *reply {
	b, bad := a.parse(req)
	if bad != nil {
		return bad
	}
	if b.Namespace == "" || b.Amount == nil || b.Currency == "" || b.PaymentMethod == "" {
		return a.invalid("namespace, amount, currency and payment_method are required.")
	}
	c := &charge{
		entity:    entity{amount: *b.Amount, metadata: b.Metadata},
		namespace: b.Namespace, orderID: b.OrderID, currency: b.Currency,
		card: b.PaymentMethod, customer: b.Customer, description: b.Description, returnURL: b.ReturnURL,
		manual: b.Capture != nil && !*b.Capture, offSession: b.OffSession,
	}
	a.createCharge(req, c)
	if c.status != payonce.StatusFailed {
		return jsonReply(http.StatusCreated, a.charge(c))
	}
	p := problem(402, "card_declined", "The card was declined.")
	p["decline_code"], p["charge"] = c.declineCode, a.charge(c)
	return rawReply(http.StatusPaymentRequired, "application/problem+json", p.encode())
}

// onCharge runs a step on the charge in the path, and answers with the charge.
func (a standardAPI) onCharge(step func(*request, *charge, standardBody) error) handler {
	return func(req *request) *reply {
		b, bad := a.parse(req)
		if bad != nil {
			return bad
		}
		c := a.book.charges[req.PathValue("id")]
		if c == nil {
			return a.refuse(noRoute).notStored()
		}
		if err := step(req, c, b); err != nil {
			return a.rejected(err)
		}
		return jsonReply(http.StatusOK, a.charge(c))
	}
}

func (a standardAPI) postCapture(req *request, c *charge, b standardBody) error {
	if b.Amount == nil {
		return a.capture(req, c, 0, b.Currency)
	}
	return a.capture(req, c, *b.Amount, b.Currency)
}

func (a standardAPI) postCancel(req *request, c *charge, _ standardBody) error {
	return a.cancel(req, c, chargeCanceled)
}

func (a standardAPI) postRefund(req *request) *reply {
	b, bad := a.parse(req)
	if bad != nil {
		return bad
	}
	if b.ChargeID == "" || b.RefundID == "" || b.Amount == nil || b.Currency == "" {
		return a.invalid("charge_id, refund_id, amount and currency are required.")
	}
	r := &refund{entity: entity{amount: *b.Amount}, charge: a.book.charges[b.ChargeID], refundID: b.RefundID}
	if r.charge == nil {
		return a.refuse(noRoute).notStored()
	}
	if err := a.createRefund(req, r, b.Currency); err != nil {
		return a.rejected(err)
	}
	return jsonReply(http.StatusCreated, a.refund(r))
}

func (a standardAPI) getRefund(req *request) *reply {
	if r := a.book.refunds[req.PathValue("id")]; r != nil {
		return jsonReply(http.StatusOK, a.refund(r))
	}
	return a.refuse(noRoute)
}

// parseLimit reads a page size from 1 to 100.
func parseLimit(text string, byDefault int) (int, bool) {
	if text == "" {
		return byDefault, true
	}
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 1 && n <= 100
}

func (a standardAPI) list(req *request, fill func(window) ([]object, string)) *reply {
	q := req.URL.Query()
	limit, limitOK := parseLimit(q.Get("limit"), 100)
	w, cursorOK := a.window(q.Get("starting_after"), limit)
	if !limitOK || !cursorOK {
		return a.invalid("limit must be from 1 to 100, and starting_after a known ID.")
	}
	data, next := fill(w)
	return jsonReply(http.StatusOK, object{"data": data, "has_more": next != ""})
}

func (a standardAPI) listCharges(req *request) *reply {
	namespace, orderID := req.URL.Query().Get("namespace"), req.URL.Query().Get("order_id")
	if namespace == "" || orderID == "" {
		return a.invalid("namespace and order_id are required.")
	}
	return a.list(req, func(w window) ([]object, string) {
		return page(a.book.byOrder[orderID], w, func(c *charge) bool { return c.namespace == namespace }, a.charge)
	})
}

func (a standardAPI) listRefunds(req *request) *reply {
	id := req.URL.Query().Get("charge_id")
	if id == "" {
		return a.invalid("charge_id is required.")
	}
	c := a.book.charges[id]
	if c == nil {
		return a.refuse(noRoute)
	}
	return a.list(req, func(w window) ([]object, string) {
		return page(c.refunds, w, func(*refund) bool { return true }, a.refund)
	})
}

// challengeURL is where a shopper would authenticate. Nothing is served there.
func challengeURL(c *charge) string { return "https://bank.example/3ds/" + c.id }

func clientSecret(c *charge) string { return c.id + "_secret_Zq3vXk81LmPa7TnB0cYdR4sWe" }

func (standardAPI) charge(c *charge) object {
	o := object{
		"id": c.id, "namespace": c.namespace, "status": c.status, "amount": c.amount, "currency": c.currency,
		"amount_captured": c.captured, "amount_refunded": c.refunded(payonce.StatusSucceeded), "created": c.created.Unix(),
	}
	if c.status == payonce.StatusRequiresAction {
		o["action"] = object{"type": "redirect_to_url", "url": challengeURL(c), "client_secret": clientSecret(c)}
	}
	return o.with("order_id", c.orderID).with("idempotency_key", c.key).with("decline_code", c.declineCode)
}

func (standardAPI) refund(r *refund) object {
	return object{
		"id": r.id, "charge_id": r.charge.id, "status": r.status, "amount": r.amount, "currency": r.charge.currency,
	}.with("refund_id", r.refundID)
}

func (a standardAPI) events(ch change) []message {
	c := ch.charge
	var kind string
	var data object
	switch {
	case ch.refund != nil:
		kind, data = "refund."+string(ch.refund.status), a.refund(ch.refund)
	case ch.dispute != "":
		kind = "dispute.needs_response"
		data = object{"id": ch.dispute, "charge_id": c.id, "status": "needs_response", "amount": c.captured, "currency": c.currency}
	default:
		kind, data = "charge."+string(c.status), a.charge(c)
	}
	body := object{"type": kind, "timestamp": c.updated.UTC().Format(time.RFC3339), "data": data}
	return []message{{id: a.newID("msg_"), kind: kind, body: body.encode()}}
}

// signingKey is behind every dialect's webhook secret.
const signingKey = "paytest-webhook-signing-key-0001"

func (standardAPI) secret() string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(signingKey))
}

func (standardAPI) sign(m message, h http.Header) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	h.Set("Webhook-Id", m.id)
	h.Set("Webhook-Timestamp", now)
	h.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(hmacSHA256([]byte(signingKey), m.id+"."+now+".", m.body)))
}
