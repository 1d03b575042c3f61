package square

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/wire"
)

// An envelope is every reply.
type envelope struct {
	Errors   []apiError      `json:"errors"`
	Payment  *payment        `json:"payment"`
	Refund   *paymentRefund  `json:"refund"`
	Payments []payment       `json:"payments"`
	Refunds  []paymentRefund `json:"refunds"`
	Cursor   string          `json:"cursor"`
}

type apiError struct {
	Category string `json:"category"`
	Code     string `json:"code"`
	Detail   string `json:"detail"`
	Field    string `json:"field"`
}

func (g *gateway) Decode(call *payonce.Call, resp payonce.Response) payonce.Reply {
	var e *envelope
	if wire.Unmarshal(resp.Body, &e) != nil || e == nil {
		return payonce.Reply{Verdict: payonce.StatusVerdict(resp.StatusCode)}
	}
	switch {
	case resp.StatusCode/100 != 2, len(e.Errors) > 0:
		return e.failure(call, resp.StatusCode)
	case call.Op == payonce.OpFindCharges:
		return g.readPaymentsPage(call, e)
	case call.Op == payonce.OpFindRefunds:
		return readRefundsPage(call, e)
	}
	r := e.object(call)
	if r.Charge != nil || r.Refund != nil {
		r.Verdict = payonce.VerdictAnswered
	}
	return r
}

// object returns a reply that holds the call's kind of object, if there is one.
func (e *envelope) object(call *payonce.Call) payonce.Reply {
	switch call.Op {
	case payonce.OpRefund, payonce.OpGetRefund:
		return payonce.Reply{Refund: e.Refund.refund()}
	case payonce.OpCapture, payonce.OpCancel:
		return payonce.Reply{Charge: e.Payment.outline()}
	}
	c := e.Payment.charge()
	if c != nil && call.Op == payonce.OpCharge && c.Status.Dead() {
		c.NextAttempt = call.Key // even if the reply leaves out the note
	}
	return payonce.Reply{Charge: c}
}

// failure classifies by code before status, since Square documents few statuses.
func (e *envelope) failure(call *payonce.Call, status int) payonce.Reply {
	r := payonce.Reply{Verdict: payonce.StatusVerdict(status)}
	if len(e.Errors) > 0 {
		first := e.Errors[0]
		if r.Code, r.Message = first.Code, first.Detail; first.Field != "" {
			r.Message += " (field " + first.Field + ")"
		}
	}
	switch {
	case e.has("IDEMPOTENCY_KEY_REUSED"):
		r.Verdict = payonce.VerdictMismatch
	case e.has("TEMPORARY_ERROR"):
		r.Verdict = payonce.VerdictDoubt
	case status >= 500, status == http.StatusConflict, status == http.StatusRequestTimeout:
	case status == http.StatusTooManyRequests, e.has("RATE_LIMITED"):
		r.Verdict = payonce.VerdictBusy
	case call.Op == payonce.OpCharge, call.Op == payonce.OpRefund:
		e.judgeCreate(call, status, &r)
	case len(e.Errors) > 0 && (status == http.StatusPaymentRequired || status == http.StatusUnprocessableEntity):
		r.Verdict = payonce.VerdictRefused
	}
	return r
}

// judgeCreate says whether an error is the final result of a new payment or refund.
func (e *envelope) judgeCreate(call *payonce.Call, status int, r *payonce.Reply) {
	o := e.object(call)
	present := call.Op == payonce.OpCharge && e.Payment != nil || call.Op == payonce.OpRefund && e.Refund != nil
	dead := o.Charge != nil && o.Charge.Status.Dead() || o.Refund != nil && o.Refund.Status.Dead()
	switch {
	case present && !dead, e.has("CARD_TOKEN_USED", "REFUND_ALREADY_PENDING"):
		r.Verdict = payonce.VerdictStuck // an earlier try may be the cause; the client looks
	case dead, status/100 == 4 && e.declined():
		r.Verdict, r.Charge, r.Refund, r.DeclineCode = payonce.VerdictDeclined, o.Charge, o.Refund, r.Code
		if r.Charge != nil {
			r.Charge.DeclineCode = cmp.Or(r.Code, r.Charge.DeclineCode)
		}
	case len(e.Errors) > 0 && (status == http.StatusPaymentRequired || status == http.StatusUnprocessableEntity):
		r.Verdict = payonce.VerdictInvalid
	}
}

// declined reports whether the errors show that the card was tried and turned
// down. An expired token was not tried, and may have paid while it was fresh.
func (e *envelope) declined() bool {
	return e.has("REFUND_DECLINED") || !e.has("CARD_TOKEN_EXPIRED") &&
		slices.ContainsFunc(e.Errors, func(err apiError) bool { return strings.EqualFold(err.Category, "PAYMENT_METHOD_ERROR") })
}

func (e *envelope) has(codes ...string) bool {
	return slices.ContainsFunc(e.Errors, func(err apiError) bool { return slices.Contains(codes, strings.ToUpper(err.Code)) })
}
