package paytest

import (
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// indented encodes as Stripe does, which is much of a reply's size.
func indented(o object) []byte {
	body, _ := json.MarshalIndent(o, "", "  ") // as in object.encode
	return body
}

func stripeReply(o object) *reply { return rawReply(http.StatusOK, "application/json", indented(o)) }

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func intentStatus(c *charge) string {
	switch c.status {
	case payonce.StatusAuthorized:
		return "requires_capture"
	case payonce.StatusPending:
		return "processing"
	case payonce.StatusFailed:
		return "requires_payment_method"
	}
	return string(c.status)
}

// stripeChargeID names the Charge object behind an intent.
func stripeChargeID(c *charge) string { return "ch_" + strings.TrimPrefix(c.id, "pi_") }

func cardError(c *charge) object {
	code := "card_declined"
	if c.declineCode == authenticationRequired {
		code = authenticationRequired
	}
	return object{
		"type": "card_error", "code": code, "decline_code": c.declineCode, "charge": stripeChargeID(c),
		"message": "The card was declined.", "advice_code": "try_again_later",
	}
}

func metadataOf(e *entity) map[string]string {
	if e.metadata == nil {
		return map[string]string{}
	}
	return e.metadata
}

func (stripeAPI) intent(c *charge) object {
	o := object{
		"id": c.id, "object": "payment_intent", "status": intentStatus(c), "created": c.created.Unix(), "livemode": false,
		"amount": c.amount, "amount_capturable": 0, "amount_received": c.captured, "currency": strings.ToLower(c.currency),
		"capture_method": "automatic_async", "confirmation_method": "automatic", "client_secret": clientSecret(c),
		"customer": orNull(c.customer), "description": orNull(c.description), "metadata": metadataOf(&c.entity),
		"latest_charge": stripeChargeID(c), "payment_method": "pm_" + strings.TrimPrefix(c.id, "pi_"),

		"amount_details":                       json.RawMessage(`{"tip":{}}`),
		"automatic_payment_methods":            json.RawMessage(`{"allow_redirects":"never","enabled":true}`),
		"payment_method_configuration_details": json.RawMessage(`{"id":"pmc_1PaytestConfiguration001","parent":null}`),
		"payment_method_types":                 json.RawMessage(`["card","link"]`),
		"payment_method_options": json.RawMessage(`{"card":{"installments":null,"mandate_options":null,"network":null,` +
			`"request_extended_authorization":"never","request_incremental_authorization":"never","request_multicapture":"never",` +
			`"request_overcapture":"never","request_three_d_secure":"automatic"},"link":{"persistent_token":null}}`),
	}
	for name := range strings.FieldsSeq(`application application_fee_amount canceled_at cancellation_reason customer_account
		excluded_payment_method_types last_payment_error next_action on_behalf_of processing receipt_email review
		setup_future_usage shipping source statement_descriptor statement_descriptor_suffix transfer_data transfer_group`) {
		o[name] = nil
	}
	if c.manual {
		o["capture_method"] = "manual"
	}
	switch c.status {
	case payonce.StatusAuthorized:
		o["amount_capturable"] = c.amount
	case payonce.StatusFailed:
		o["last_payment_error"], o["payment_method"] = cardError(c), nil
	case payonce.StatusCanceled:
		o["canceled_at"] = c.updated.Unix()
	case payonce.StatusRequiresAction:
		kind, step := "use_stripe_sdk", object{"type": "three_d_secure_redirect", "stripe_js": challengeURL(c)}
		if c.returnURL != "" {
			kind, step = "redirect_to_url", object{"url": challengeURL(c), "return_url": c.returnURL}
		}
		o["next_action"], o["latest_charge"] = object{"type": kind, kind: step}, nil
	}
	return o
}

// stripeChild has the fields of an object that hangs off an intent.
func stripeChild(kind, id string, c *charge, amount int64) object {
	return object{
		"id": id, "object": kind, "amount": amount, "currency": strings.ToLower(c.currency),
		"payment_intent": c.id, "created": c.updated.Unix(),
	}
}

func (stripeAPI) refund(r *refund) object {
	o := stripeChild("refund", r.id, r.charge, r.amount)
	o["status"], o["charge"], o["created"] = r.status, stripeChargeID(r.charge), r.created.Unix()
	o["metadata"], o["reason"] = metadataOf(&r.entity), orNull(r.note)
	if r.status == payonce.StatusFailed {
		o["failure_reason"] = "expired_or_canceled_card"
	}
	return o
}

func (a stripeAPI) events(ch change) []message {
	c, r := ch.charge, ch.refund
	switch {
	case ch.dispute != "":
		o := stripeChild("dispute", ch.dispute, c, c.captured)
		o["charge"], o["status"], o["reason"] = stripeChargeID(c), "needs_response", "fraudulent"
		return []message{a.event(ch, "charge.dispute.created", o)}
	case ch.what == refundCreated:
		o := stripeChild("charge", stripeChargeID(c), c, c.amount)
		o["status"], o["metadata"], o["created"] = "succeeded", metadataOf(&c.entity), c.created.Unix()
		o["amount_captured"], o["amount_refunded"], o["refunded"] = c.captured, c.captured-c.refundable(), c.refundable() == 0
		return []message{a.event(ch, "refund.created", a.refund(r)), a.event(ch, "charge.refunded", o)}
	case r != nil && r.status == payonce.StatusFailed:
		return []message{a.event(ch, "refund.failed", a.refund(r))}
	case r != nil:
		return []message{a.event(ch, "refund.updated", a.refund(r))}
	}
	kind := intentStatus(c)
	switch c.status {
	case payonce.StatusAuthorized:
		kind = "amount_capturable_updated"
	case payonce.StatusFailed:
		kind = "payment_failed"
	}
	return []message{a.event(ch, "payment_intent."+kind, a.intent(c))}
}

func (a stripeAPI) event(ch change, kind string, o object) message {
	id, cause := a.newID("evt_"), object{"id": nil, "idempotency_key": nil}
	if ch.cause != nil {
		cause = object{"id": ch.cause.id, "idempotency_key": orNull(ch.cause.key)}
	}
	return message{id: id, kind: kind, body: indented(object{
		"id": id, "object": "event", "type": kind, "api_version": stripeVersion, "created": a.now().Unix(),
		"livemode": false, "pending_webhooks": 1, "request": cause, "data": object{"object": o},
	}.with("account", ch.charge.account))}
}

func (stripeAPI) secret() string { return "whsec_" + signingKey }

func (a stripeAPI) sign(m message, h http.Header) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	h.Set("Stripe-Signature", "t="+now+",v1="+hex.EncodeToString(hmacSHA256([]byte(a.secret()), now+".", m.body)))
}
