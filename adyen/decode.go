package adyen

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/wire"
)

func (g *gateway) Decode(call *payonce.Call, resp payonce.Response) payonce.Reply {
	var r payonce.Reply
	switch {
	case resp.StatusCode/100 != 2:
		r = decodeError(resp)
	case call.Op == payonce.OpCharge:
		r = decodePayment(call, resp.Body)
	default:
		r = decodeChange(call, resp.Body)
	}
	r.RequestID = cmp.Or(r.RequestID, resp.Header.Get("Pspreference"))
	return r
}

func decodeError(resp payonce.Response) payonce.Reply {
	var e struct {
		Code         json.RawMessage `json:"errorCode"`
		Type         string          `json:"errorType"`
		Message      string          `json:"message"`
		PSPReference string          `json:"pspReference"`
	}
	r := payonce.Reply{Verdict: payonce.StatusVerdict(resp.StatusCode)}
	if wire.Unmarshal(resp.Body, &e) == nil {
		r.Code, r.Message, r.RequestID = strings.Trim(string(e.Code), `"`), e.Message, e.PSPReference
	}
	transient := strings.EqualFold(resp.Header.Get("Transient-Error"), "true")
	switch kind := strings.ToLower(e.Type); {
	case r.Code == "704":
		r.Verdict = payonce.VerdictInProgress
	case r.Verdict == payonce.VerdictInProgress:
	case transient:
		r.Verdict = payonce.VerdictBusy
	case r.Code == "", r.Code == "703", r.Verdict == payonce.VerdictBusy:
		// Not from Adyen, or its store of keys is down: a resend may do better.
	case kind == "configuration":
		r.Verdict = payonce.VerdictRefused // even as a 500
	case kind == "internal", resp.StatusCode >= 500:
		r.Verdict = payonce.VerdictStuck // stored under the key, though the bank may have acted
	case resp.StatusCode == http.StatusUnprocessableEntity:
		r.Verdict = payonce.VerdictInvalid
	}
	return r
}

type paymentResponse struct {
	PSPReference      string          `json:"pspReference"`
	ResultCode        string          `json:"resultCode"`
	MerchantReference string          `json:"merchantReference"`
	Amount            amount          `json:"amount"`
	RefusalReason     string          `json:"refusalReason"`
	RefusalReasonCode json.RawMessage `json:"refusalReasonCode"`
	Action            json.RawMessage `json:"action"`
}

func decodePayment(call *payonce.Call, body []byte) payonce.Reply {
	var p paymentResponse
	if wire.Unmarshal(body, &p) != nil || p.ResultCode == "" {
		return payonce.Reply{}
	}
	r := payonce.Reply{Verdict: payonce.VerdictAnswered, Code: p.ResultCode, RequestID: p.PSPReference}
	// Adyen replays the first reply whatever was sent, so the payment is what the echo says.
	asked, _ := markOf(call).Reference()
	mark, _ := ParseReference(cmp.Or(p.MerchantReference, asked))
	action := p.action()

	var status payonce.Status
	switch strings.ToLower(p.ResultCode) {
	case "authorised":
		if p.PSPReference == "" {
			return payonce.Reply{}
		}
		if p.MerchantReference == "" {
			r.Verdict, r.Message = payonce.VerdictStuck, "the reply does not say which request it authorised; await the webhook"
			return r
		}
		status = mark.authorised()
	case "refused", "error":
		status = payonce.StatusFailed
	case "cancelled":
		status = payonce.StatusCanceled
	case "received", "pending":
		if status = payonce.StatusPending; action != nil {
			status = payonce.StatusRequiresAction
		}
	case "redirectshopper", "identifyshopper", "challengeshopper", "presenttoshopper":
		status = payonce.StatusRequiresAction
	default: // PartiallyAuthorised too: some money is held, and the order is not paid
		r.Verdict = payonce.VerdictStuck
		return r
	}

	c := mark.charge(p.PSPReference, status)
	r.Charge = c
	mismatch := p.MerchantReference != "" && p.MerchantReference != asked
	if status.Dead() {
		c.DeclineCode, c.NextAttempt = strings.Trim(string(p.RefusalReasonCode), `"`), cmp.Or(c.NextAttempt, call.Key)
		r.Verdict, r.DeclineCode, r.Message = payonce.VerdictDeclined, c.DeclineCode, p.RefusalReason
	} else if p.Amount != (amount{}) {
		c.Amount, c.Currency, _ = p.Amount.iso()
		mismatch = mismatch || c.Amount != call.Amount || c.Currency != call.Currency
	}
	switch status {
	case payonce.StatusSucceeded:
		c.AmountCaptured = c.Amount
	case payonce.StatusRequiresAction:
		c.Action = action
	}
	if mismatch {
		r.Verdict, r.Message = payonce.VerdictMismatch, "Adyen answered for another payment, with the reference "+p.MerchantReference
	}
	return r
}

// action returns the shopper's next step, if the reply has one. The whole
// object is the ClientSecret, as Adyen's browser library takes it.
func (p *paymentResponse) action() *payonce.Action {
	var a struct {
		Type   string `json:"type"`
		Method string `json:"method"`
		URL    string `json:"url"`
	}
	if len(p.Action) == 0 || wire.Unmarshal(p.Action, &a) != nil || a.Type == "" {
		return nil
	}
	if strings.EqualFold(a.Method, http.MethodPost) {
		a.URL = "" // of no use without the form's data
	}
	return &payonce.Action{Type: a.Type, URL: payonce.Secret(a.URL), ClientSecret: payonce.Secret(p.Action)}
}

// decodeChange reads the reply to a capture, cancel or refund, which only ever
// says that Adyen has received the request.
func decodeChange(call *payonce.Call, body []byte) payonce.Reply {
	var m struct {
		PSPReference        string `json:"pspReference"`
		PaymentPSPReference string `json:"paymentPspReference"`
		Reference           string `json:"reference"`
		Status              string `json:"status"`
		Amount              amount `json:"amount"`
	}
	asked, err := changeOf(call)
	if err != nil || wire.Unmarshal(body, &m) != nil || !strings.EqualFold(m.Status, "received") ||
		m.PSPReference == "" || m.PaymentPSPReference == "" {
		return payonce.Reply{}
	}
	r := payonce.Reply{Verdict: payonce.VerdictAnswered, RequestID: m.PSPReference}
	value, currency, _ := m.Amount.iso()
	if call.Op == payonce.OpRefund {
		r.Refund = refund(m.PSPReference, m.PaymentPSPReference, m.Reference, m.Amount, payonce.StatusPending)
	} else {
		r.Charge = &payonce.Charge{ID: m.PaymentPSPReference, Status: payonce.StatusPending, Currency: currency}
	}
	otherAmount := call.Op != payonce.OpCancel && m.Amount != (amount{}) && (value != call.Amount || currency != call.Currency)
	if otherAmount || m.PaymentPSPReference != call.ID || m.Reference != "" && m.Reference != asked.reference() {
		r.Verdict, r.Message = payonce.VerdictMismatch, "Adyen answered for another amount or payment"
	}
	return r
}

// refund returns a refund, with the IDs in its reference if that was made for it.
func refund(id, chargeID, reference string, a amount, status payonce.Status) *payonce.Refund {
	r := &payonce.Refund{ID: id, ChargeID: chargeID, Status: status}
	r.Amount, r.Currency, _ = a.iso()
	c := change{op: payonce.OpRefund, chargeID: chargeID, amount: amount{r.Currency, a.Value}}
	if c.readIDs(reference); c.id != "" {
		r.Namespace, r.RefundID, r.Key = c.namespace, c.id, payonce.RefundKey(c.namespace, chargeID, c.id)
	}
	return r
}
