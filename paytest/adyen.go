package paytest

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/adyen"
)

// adyenAPI speaks Adyen's Checkout API, version 72. It has no reads.
type adyenAPI struct{ *Server }

// A modification is a capture, cancel or refund that Adyen has received.
type modification struct {
	code, id, reference string
	amount              adyenAmount
}

type adyenAmount struct {
	Currency string `json:"currency"`
	Value    int64  `json:"value"`
}

func (a adyenAmount) valid() bool { return isMoney(a.Value, a.Currency) }

// adyenBody has the fields of every request.
type adyenBody struct {
	MerchantAccount string      `json:"merchantAccount"`
	Reference       string      `json:"reference"`
	Amount          adyenAmount `json:"amount"`
	PaymentMethod   struct {
		StoredID string `json:"storedPaymentMethodId"`
	} `json:"paymentMethod"`
	ShopperReference string            `json:"shopperReference"`
	Model            string            `json:"recurringProcessingModel"`
	ReturnURL        string            `json:"returnUrl"`
	AdditionalData   map[string]string `json:"additionalData"`
	Metadata         map[string]string `json:"metadata"`
}

func (a adyenAPI) routes() map[string]handler {
	return map[string]handler{
		"POST /v72/payments":               a.parsed(a.postPayment),
		"POST /v72/payments/{id}/captures": a.modify("CAPTURE", a.postCapture),
		"POST /v72/payments/{id}/cancels":  a.modify("CANCELLATION", a.postCancel),
		"POST /v72/payments/{id}/refunds":  a.modify("REFUND", a.postRefund),
	}
}

func (adyenAPI) prefixes() (charge, refund, dispute string) { return "", "", "" }

func (a adyenAPI) mark(c *charge) (err error) {
	c.manual = a.cfg.ManualCapture
	c.reference, err = adyen.Mark{
		Namespace: c.namespace, OrderID: c.orderID, Amount: c.amount, Currency: c.currency, AuthorizeOnly: c.manual,
	}.Reference()
	return err
}

// markedRefundID returns the last part of the mark that packages adyen and
// square put on a refund.
func markedRefundID(text string) string {
	if !strings.HasPrefix(text, "po1") {
		return ""
	}
	id, _ := url.QueryUnescape(text[strings.LastIndex(text, "/")+1:]) // empty if it is no mark
	return id
}

// admit sets no fingerprint: Adyen replays the first reply to any payload.
func (a adyenAPI) admit(req *request) *reply {
	if req.Header.Get("X-API-Key") != APIKey {
		return a.refuse(unauthorized)
	}
	if req.key = req.Header.Get(keyHeader); len(req.key) > 64 {
		return a.refuse(badKey)
	}
	return nil
}

func adyenError(status int, code, kind, message string) *reply {
	return jsonReply(status, object{"status": status, "errorCode": code, "errorType": kind, "message": message})
}

func (a adyenAPI) refuse(why refusal) *reply {
	switch why {
	case unauthorized:
		return adyenError(401, "000", "security", "The API key is missing or wrong.")
	case noRoute:
		return adyenError(404, "000", "validation", "There is no such endpoint.")
	case badKey:
		return adyenError(400, "702", "validation", "An idempotency key has at most 64 characters.")
	case keyInUse:
		status := http.StatusConflict
		if a.cfg.InProgressAs422 {
			status = http.StatusUnprocessableEntity
		}
		return adyenError(status, "704", "validation", "request already processed or in progress")
	case rateLimited:
		return adyenError(429, "705", "security", "Too many requests.")
	case unavailable:
		rep := adyenError(503, "703", "internal", "A required resource is unavailable.")
		rep.header.Set("Transient-Error", "true")
		return rep
	}
	return adyenError(500, "904", "internal", "The payment could not be processed.")
}

func (adyenAPI) invalid(code, message string) *reply {
	return adyenError(422, code, "validation", message).notStored()
}

// finish echoes the key. Nothing marks a replay.
func (adyenAPI) finish(req *request, rep *reply) {
	if req.key != "" {
		rep.header.Set(keyHeader, req.key)
	}
}

func (a adyenAPI) parsed(h func(*request, adyenBody) *reply) handler {
	return func(req *request) *reply {
		var b adyenBody
		switch {
		case json.Unmarshal(req.body, &b) != nil:
			return adyenError(400, "702", "validation", "The body is not the expected JSON.").notStored()
		case b.MerchantAccount != MerchantAccount:
			return adyenError(403, "901", "security", "The merchant account is not "+MerchantAccount+".").notStored()
		case utf8.RuneCountInString(b.Reference) > 80:
			return a.invalid("702", "reference has at most 80 characters.")
		}
		return h(req, b)
	}
}

func (a adyenAPI) postPayment(req *request, b adyenBody) *reply {
	switch {
	case b.Reference == "":
		return a.invalid("130", "reference is required.")
	case !b.Amount.valid():
		return a.invalid("137", "amount needs a positive value and an upper-case currency.")
	case b.ReturnURL == "":
		return a.invalid("14_030", "returnUrl is required.")
	case b.PaymentMethod.StoredID == "":
		return a.invalid("14_006", "paymentMethod.storedPaymentMethodId is required.")
	case len(b.Metadata) > 20:
		return a.invalid("177", "metadata has at most 20 pairs.")
	}
	c := &charge{
		entity:  entity{amount: b.Amount.Value, reference: b.Reference},
		orderID: b.Reference, currency: b.Amount.Currency, card: b.PaymentMethod.StoredID, customer: b.ShopperReference,
		manual:     a.cfg.ManualCapture || b.AdditionalData["manualCapture"] == "true",
		offSession: b.Model == "UnscheduledCardOnFile" || b.Model == "Subscription",
	}
	if m, ok := adyen.ParseReference(b.Reference); ok {
		c.namespace, c.orderID = m.Namespace, m.OrderID
	}
	a.createCharge(req, c)

	o := object{"pspReference": c.id, "merchantReference": c.reference, "resultCode": "Authorised"}
	switch c.status {
	case payonce.StatusRequiresAction:
		o = object{"resultCode": "RedirectShopper", "action": object{
			"type": "redirect", "method": "GET", "paymentMethodType": "scheme", "url": challengeURL(c),
		}}
	case payonce.StatusPending:
		o["resultCode"] = "Received"
	case payonce.StatusFailed:
		o["resultCode"] = "Refused"
		o["refusalReasonCode"], o["refusalReason"] = adyenRefusal(c)
	default:
		if !a.cfg.OmitAmount {
			o["amount"] = b.Amount
		}
	}
	return jsonReply(http.StatusOK, o)
}

func adyenRefusal(c *charge) (code, reason string) {
	switch c.declineCode {
	case insufficientFunds:
		return "12", "Not enough balance"
	case authenticationRequired:
		return "11", "3D Not Authenticated"
	}
	return "2", "Refused"
}

// modify answers "received" whatever the bank says: only a webhook tells.
func (a adyenAPI) modify(code string, step func(*request, *charge, *modification) error) handler {
	return a.parsed(func(req *request, b adyenBody) *reply {
		c := a.book.charges[req.PathValue("id")]
		if c == nil {
			return a.invalid("167", "No payment has this pspReference.")
		}
		m := &modification{code: code, id: a.newID(""), reference: b.Reference, amount: b.Amount}
		o := object{"merchantAccount": MerchantAccount, "paymentPspReference": c.id, "status": "received"}
		switch {
		case code == "CANCELLATION":
			m.amount = adyenAmount{c.currency, c.amount}
		case !b.Amount.valid():
			return a.invalid("137", "amount needs a positive value and an upper-case currency.")
		default:
			o["amount"] = b.Amount
		}
		before := c.modified
		if err := step(req, c, m); err != nil {
			c.modified = before
			a.record(change{what: stepRejected, charge: c, rejected: m})
		}
		return jsonReply(http.StatusCreated, o.with("pspReference", m.id).with("reference", m.reference))
	})
}

func (a adyenAPI) postCapture(req *request, c *charge, m *modification) error {
	c.modified = m
	return a.capture(req, c, m.amount.Value, m.amount.Currency)
}

func (a adyenAPI) postCancel(req *request, c *charge, m *modification) error {
	c.modified = m
	return a.cancel(req, c, chargeCanceled)
}

func (a adyenAPI) postRefund(req *request, c *charge, m *modification) error {
	r := &refund{entity: entity{amount: m.amount.Value, reference: m.reference}, charge: c, refundID: markedRefundID(m.reference)}
	err := a.createRefund(req, r, m.amount.Currency)
	m.id = cmp.Or(r.id, m.id)
	return err
}

func (a adyenAPI) events(ch change) []message {
	c, r := ch.charge, ch.refund
	m, success := modification{code: "AUTHORISATION", id: c.id, amount: adyenAmount{c.currency, c.amount}}, true
	if r != nil {
		m = modification{code: "REFUND", id: r.id, reference: r.reference, amount: adyenAmount{c.currency, r.amount}}
	}
	switch ch.what {
	case chargeCreated, chargeSettled:
		if c.undecided() {
			return nil
		}
		success = c.status != payonce.StatusFailed
	case chargeCaptured, chargeCanceled:
		m = *c.modified
	case captureUndone:
		m = *c.modified
		m.code = "CAPTURE_FAILED"
	case stepRejected:
		m, success = *ch.rejected, false
	case chargeExpired:
		if m.code = "OFFER_CLOSED"; c.approved {
			m.code, m.id = "EXPIRE", a.newID("")
		}
	case refundCreated, refundSettled:
		if r.status == payonce.StatusPending {
			return nil
		}
		success = r.status == payonce.StatusSucceeded
	case refundUndone:
		m.code = "REFUND_FAILED"
	case disputeOpened:
		m.code, m.id, m.amount.Value = "NOTIFICATION_OF_CHARGEBACK", ch.dispute, c.captured
	}

	var original, reason string
	if m.id != c.id {
		original = c.id
	}
	if !success {
		_, reason = adyenRefusal(c)
	}
	reference := cmp.Or(m.reference, c.reference)
	signed := fmt.Sprintf("%s:%s:%s:%s:%d:%s:%s:%t", m.id, original, MerchantAccount, reference, m.amount.Value, m.amount.Currency, m.code, success)
	item := object{
		"additionalData": object{"hmacSignature": base64.StdEncoding.EncodeToString(hmacSHA256([]byte(signingKey), signed, nil))},
		"amount":         m.amount, "eventCode": m.code, "eventDate": c.updated.UTC().Format(time.RFC3339),
		"merchantAccountCode": MerchantAccount, "merchantReference": reference, "paymentMethod": "visa",
		"pspReference": m.id, "reason": reason, "success": fmt.Sprint(success),
	}.with("originalReference", original)
	body := object{"live": "false", "notificationItems": []object{{"NotificationRequestItem": item}}}
	return []message{{id: a.newID(""), kind: m.code, body: body.encode()}}
}

func (adyenAPI) secret() string { return strings.ToUpper(hex.EncodeToString([]byte(signingKey))) }

// sign has nothing to do: the signature is in the body.
func (adyenAPI) sign(message, http.Header) {}
