package paytest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/square"
)

// squareAPI speaks Square's Payments and Refunds API.
type squareAPI struct{ *Server }

const (
	squarePayments = "/v2/payments"
	squareRefunds  = "/v2/refunds"
)

type squareMoney struct {
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// squareBody has the fields of both keyed requests.
type squareBody struct {
	Key          string      `json:"idempotency_key"`
	SourceID     string      `json:"source_id"`
	Money        squareMoney `json:"amount_money"`
	Autocomplete *bool       `json:"autocomplete"`
	CustomerID   string      `json:"customer_id"`
	LocationID   string      `json:"location_id"`
	ReferenceID  string      `json:"reference_id"`
	Note         string      `json:"note"`
	PaymentID    string      `json:"payment_id"`
	Reason       string      `json:"reason"`
}

func (a squareAPI) routes() map[string]handler {
	return map[string]handler{
		"POST " + squarePayments:                    a.parsed(a.postPayment),
		"GET " + squarePayments:                     a.listPayments,
		"GET " + squarePayments + "/{id}":           a.onPayment(func(*request, *charge) error { return nil }),
		"POST " + squarePayments + "/{id}/complete": a.onPayment(func(req *request, c *charge) error { return a.capture(req, c, 0, "") }),
		"POST " + squarePayments + "/{id}/cancel":   a.onPayment(func(req *request, c *charge) error { return a.cancel(req, c, chargeCanceled) }),
		"POST " + squareRefunds:                     a.parsed(a.postRefund),
		"GET " + squareRefunds:                      a.listRefunds,
		"GET " + squareRefunds + "/{id}":            a.getRefund,
	}
}

func (squareAPI) prefixes() (charge, refund, dispute string) { return "pay", "ref", "dis" }

func (squareAPI) mark(c *charge) (err error) {
	c.location, c.offSession = LocationID, true
	c.note, err = square.Mark{Namespace: c.namespace, OrderID: c.orderID}.Note("")
	return err
}

// admit takes the key from the body. Complete and cancel have none.
func (a squareAPI) admit(req *request) *reply {
	if !hasBearer(req) {
		return a.refuse(unauthorized)
	}
	if req.Method != http.MethodPost || req.URL.Path != squarePayments && req.URL.Path != squareRefunds {
		return nil
	}
	var fields object
	if json.Unmarshal(req.body, &fields) != nil {
		return a.invalid("EXPECTED_JSON_BODY", "The body is not a JSON object.")
	}
	if req.key, _ = fields["idempotency_key"].(string); req.key == "" || len(req.key) > 45 {
		return a.refuse(badKey)
	}
	req.fingerprint = req.URL.Path + "\n" + string(fields.encode())
	return nil
}

func squareErrors(category, code, detail string) object {
	return object{"errors": []object{{"category": category, "code": code, "detail": detail}}}
}

func (a squareAPI) refuse(why refusal) *reply {
	switch why {
	case unauthorized:
		return jsonReply(401, squareErrors("AUTHENTICATION_ERROR", "UNAUTHORIZED", "The access token is missing or wrong."))
	case noRoute:
		return jsonReply(404, squareErrors("INVALID_REQUEST_ERROR", "NOT_FOUND", "There is no such object or endpoint.")).notStored()
	case badKey:
		return a.invalid("INVALID_VALUE", "idempotency_key has 1 to 45 characters.")
	case keyInUse:
		return jsonReply(409, squareErrors("INVALID_REQUEST_ERROR", "CONFLICT", "A request with this key is still running."))
	case keyReused:
		return a.invalid("IDEMPOTENCY_KEY_REUSED", "This key was first used with another request.")
	case rateLimited:
		return jsonReply(429, squareErrors("RATE_LIMIT_ERROR", "RATE_LIMITED", "Too many requests."))
	case unavailable:
		return jsonReply(503, squareErrors("API_ERROR", "SERVICE_UNAVAILABLE", "The service is unavailable."))
	}
	return jsonReply(500, squareErrors("API_ERROR", "INTERNAL_SERVER_ERROR", "Something went wrong."))
}

func (squareAPI) invalid(code, detail string) *reply {
	return jsonReply(400, squareErrors("INVALID_REQUEST_ERROR", code, detail)).notStored()
}

// finish adds no replay marker, since Square has none.
func (squareAPI) finish(req *request, rep *reply) {
	rep.header.Set("Square-Version", cmp.Or(req.Header.Get("Square-Version"), "2025-08-20"))
}

func (a squareAPI) parsed(h func(*request, squareBody) *reply) handler {
	return func(req *request) *reply {
		var b squareBody
		switch {
		case json.Unmarshal(req.body, &b) != nil:
			return a.invalid("INCORRECT_TYPE", "A field has the wrong type.")
		case !isMoney(b.Money.Amount, b.Money.Currency):
			return a.invalid("INVALID_VALUE", "amount_money needs a positive amount and an upper-case currency.")
		case len(b.ReferenceID) > 40 || len(b.Note) > 500 || len(b.Reason) > 192:
			return a.invalid("VALUE_TOO_LONG", "reference_id has at most 40 bytes, note 500 and reason 192.")
		}
		return h(req, b)
	}
}

func (a squareAPI) postPayment(req *request, b squareBody) *reply {
	if b.SourceID == "" {
		return a.invalid("MISSING_REQUIRED_PARAMETER", "source_id is required.")
	}
	c := &charge{
		entity:  entity{amount: b.Money.Amount, reference: b.ReferenceID, note: b.Note},
		orderID: b.ReferenceID, currency: b.Money.Currency, card: b.SourceID, customer: b.CustomerID,
		location: cmp.Or(b.LocationID, LocationID), manual: b.Autocomplete != nil && !*b.Autocomplete,
		offSession: true, // Square authenticates before the call or not at all
	}
	if m, ok := square.ParseNote(b.Note); ok {
		c.namespace, c.orderID = m.Namespace, m.OrderID
	}
	a.createCharge(req, c)
	if c.status != payonce.StatusFailed {
		return jsonReply(http.StatusOK, object{"payment": a.payment(c)})
	}
	status, o := squareDecline(c)
	if !a.cfg.OmitDeclinedPayment {
		o["payment"] = a.payment(c)
	}
	return jsonReply(status, o)
}

func squareDecline(c *charge) (int, object) {
	status, code := http.StatusBadRequest, "GENERIC_DECLINE"
	switch c.declineCode {
	case insufficientFunds:
		code = "INSUFFICIENT_FUNDS"
	case authenticationRequired:
		status, code = http.StatusPaymentRequired, "CARD_DECLINED_VERIFICATION_REQUIRED"
	}
	return status, squareErrors("PAYMENT_METHOD_ERROR", code, "The card was declined.")
}

// onPayment runs a step on the payment in the path. With no key, a repeated
// step is an error.
func (a squareAPI) onPayment(step func(*request, *charge) error) handler {
	return func(req *request) *reply {
		c := a.book.charges[req.PathValue("id")]
		if c == nil {
			return a.refuse(noRoute)
		}
		if err := step(req, c); err != nil {
			return a.invalid("BAD_REQUEST", err.Error())
		}
		return jsonReply(http.StatusOK, object{"payment": a.payment(c)})
	}
}

// postRefund answers PENDING, as Square does, and completes the refund at once.
func (a squareAPI) postRefund(req *request, b squareBody) *reply {
	r := &refund{
		entity: entity{amount: b.Money.Amount, note: b.Reason, status: payonce.StatusPending},
		charge: a.book.charges[b.PaymentID], refundID: markedRefundID(b.Reason),
	}
	if r.charge == nil {
		return a.refuse(noRoute)
	}
	switch err := a.createRefund(req, r, b.Money.Currency); {
	case errors.Is(err, errCurrency):
		return a.invalid("CURRENCY_MISMATCH", err.Error())
	case errors.Is(err, errAmount):
		return jsonReply(400, squareErrors("REFUND_ERROR", "REFUND_AMOUNT_INVALID", err.Error())).notStored()
	case err != nil:
		return jsonReply(400, squareErrors("REFUND_ERROR", "PAYMENT_NOT_REFUNDABLE", err.Error())).notStored()
	}
	rep := jsonReply(http.StatusOK, object{"refund": a.refund(r)})
	if r.charge.card != CardPendingRefund {
		a.settleRefund(r, payonce.StatusSucceeded)
	}
	return rep
}

func (a squareAPI) getRefund(req *request) *reply {
	if r := a.book.refunds[req.PathValue("id")]; r != nil {
		return jsonReply(http.StatusOK, object{"refund": a.refund(r)})
	}
	return a.refuse(noRoute)
}

// list covers the last year unless told otherwise, and leaves out an empty page.
func (a squareAPI) list(name string, q url.Values, fill func(window) ([]object, string)) *reply {
	limit, limitOK := parseLimit(q.Get("limit"), 100)
	if !limitOK {
		limit = 100
	}
	w, ok := a.window(q.Get("cursor"), limit)
	if !ok {
		return a.invalid("INVALID_CURSOR", "The cursor is not from this list.")
	}
	w.from, w.ascending = a.now().AddDate(-1, 0, 0), q.Get("sort_order") == "ASC"
	for param, bound := range map[string]*time.Time{"begin_time": &w.from, "end_time": &w.until} {
		if q.Has(param) && bound.UnmarshalText([]byte(q.Get(param))) != nil {
			return a.invalid("INVALID_TIME", param+" must be in RFC 3339 format.")
		}
	}
	a.lag(&w)
	data, next := fill(w)
	if len(data) == 0 {
		return jsonReply(http.StatusOK, object{})
	}
	return jsonReply(http.StatusOK, object{name: data}.with("cursor", next))
}

func (a squareAPI) listPayments(req *request) *reply {
	q := req.URL.Query()
	location, total := cmp.Or(q.Get("location_id"), LocationID), q.Get("total")
	return a.list("payments", q, func(w window) ([]object, string) {
		return page(a.book.byAccount[""], w, func(c *charge) bool {
			return c.location == location && (total == "" || total == strconv.FormatInt(c.amount, 10))
		}, a.payment)
	})
}

func (a squareAPI) listRefunds(req *request) *reply {
	q := req.URL.Query()
	location := q.Get("location_id")
	return a.list("refunds", q, func(w window) ([]object, string) {
		return page(a.book.allRefunds, w, func(r *refund) bool { return location == "" || r.charge.location == location }, a.refund)
	})
}

func squareTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// squareObject has the fields that payments and refunds share.
func squareObject(e *entity, c *charge) object {
	status := "FAILED"
	switch e.status {
	case payonce.StatusSucceeded:
		status = "COMPLETED"
	case payonce.StatusAuthorized:
		status = "APPROVED"
	case payonce.StatusPending:
		status = "PENDING"
	case payonce.StatusCanceled:
		status = "CANCELED"
	}
	return object{
		"id": e.id, "status": status, "amount_money": squareMoney{e.amount, c.currency}, "location_id": c.location,
		"order_id": "ord" + e.id[3:], "created_at": squareTime(e.created), "updated_at": squareTime(e.updated),
	}
}

func (squareAPI) payment(c *charge) object {
	o := squareObject(&c.entity, c)
	card := object{"entry_method": "ON_FILE", "card": object{"card_brand": "VISA", "last_4": "1111"}}
	o["source_type"], o["card_details"], o["total_money"] = "CARD", card, o["amount_money"]
	o["version_token"] = strconv.FormatInt(c.updated.UnixNano(), 36)
	switch c.status {
	case payonce.StatusFailed:
		_, decline := squareDecline(c)
		card["status"], card["errors"] = "FAILED", decline["errors"]
	case payonce.StatusAuthorized:
		o["delay_action"], o["delayed_until"] = "CANCEL", squareTime(c.created.AddDate(0, 0, 7))
	}
	if c.approved {
		o["approved_money"] = o["amount_money"]
	}
	if len(c.refunds) > 0 {
		ids := make([]string, len(c.refunds))
		for i, r := range c.refunds {
			ids[i] = r.id
		}
		o["refund_ids"], o["refunded_money"] = ids, squareMoney{c.captured - c.refundable(), c.currency}
	}
	return o.with("reference_id", c.reference).with("note", c.note).with("customer_id", c.customer)
}

func (squareAPI) refund(r *refund) object {
	return squareObject(&r.entity, r.charge).with("payment_id", r.charge.id).with("reason", r.note)
}

func (a squareAPI) events(ch change) []message {
	c := ch.charge
	event := func(noun, verb string, o object) message {
		id, kind := a.newID("evt"), noun+"."+verb
		return message{id: id, kind: kind, body: object{
			"merchant_id": "MPAYTEST", "type": kind, "event_id": id, "created_at": squareTime(c.updated),
			"data": object{"type": noun, "id": o["id"], "object": object{noun: o}},
		}.encode()}
	}
	switch {
	case ch.dispute != "":
		return []message{event("dispute", "created", object{
			"id": ch.dispute, "state": "EVIDENCE_REQUIRED", "reason": "NO_KNOWLEDGE", "location_id": c.location,
			"amount_money": squareMoney{c.captured, c.currency}, "disputed_payment": object{"payment_id": c.id},
		})}
	case ch.what == refundCreated:
		return []message{event("refund", "created", a.refund(ch.refund)), event("payment", "updated", a.payment(c))}
	case ch.refund != nil:
		return []message{event("refund", "updated", a.refund(ch.refund))}
	case ch.what == chargeCreated && c.status == payonce.StatusSucceeded:
		return []message{event("payment", "created", a.payment(c)), event("payment", "updated", a.payment(c))}
	case ch.what == chargeCreated:
		return []message{event("payment", "created", a.payment(c))}
	}
	return []message{event("payment", "updated", a.payment(c))}
}

func (squareAPI) secret() string { return signingKey }

func (a squareAPI) sign(m message, h http.Header) {
	signature := hmacSHA256([]byte(signingKey), a.cfg.NotificationURL, m.body)
	h.Set("X-Square-Hmacsha256-Signature", base64.StdEncoding.EncodeToString(signature))
	h.Set("Square-Environment", "Sandbox")
}
