package stripe

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/wire"
)

const (
	kindIntent  = "payment_intent"
	kindRefund  = "refund"
	kindDispute = "dispute"
)

// object is the part that we read of a PaymentIntent, a Refund or a Dispute.
type object struct {
	ID             string `json:"id"`
	Object         string `json:"object"`
	Status         string `json:"status"`
	Amount         int64  `json:"amount"`
	AmountReceived int64  `json:"amount_received"`
	Currency       string `json:"currency"`
	Created        int64  `json:"created"`
	ClientSecret   string `json:"client_secret"`
	PaymentIntent  string `json:"payment_intent"`
	Charge         string `json:"charge"`
	Metadata       struct {
		Namespace string `json:"payonce_namespace"`
		OrderID   string `json:"payonce_order_id"`
		Key       string `json:"payonce_key"`
		RefundID  string `json:"payonce_refund_id"`
	} `json:"metadata"`
	LastError *struct {
		Code        string `json:"code"`
		DeclineCode string `json:"decline_code"`
	} `json:"last_payment_error"`
	NextAction *struct {
		Type     string `json:"type"`
		Redirect struct {
			URL string `json:"url"`
		} `json:"redirect_to_url"`
	} `json:"next_action"`
}

// is reports whether o is a whole object of that kind.
func (o *object) is(kind string) bool {
	return strings.EqualFold(o.Object, kind) && o.ID != "" && o.Amount > 0 && o.Currency != ""
}

// charge converts a PaymentIntent. Its Status is empty if Stripe's is a new one.
func (o *object) charge() *payonce.Charge {
	c := &payonce.Charge{
		ID: o.ID, Namespace: o.Metadata.Namespace, OrderID: o.Metadata.OrderID, Key: o.Metadata.Key,
		Amount: o.Amount, AmountCaptured: o.AmountReceived,
	}
	if o.Currency != "" {
		c.Currency = fromStripe(o.Currency, &c.Amount, &c.AmountCaptured)
	}
	if o.Created != 0 {
		c.Created = time.Unix(o.Created, 0)
	}
	switch strings.ToLower(o.Status) {
	case "succeeded":
		c.Status = payonce.StatusSucceeded
	case "requires_capture":
		c.Status = payonce.StatusAuthorized
	case "processing":
		c.Status = payonce.StatusPending
	case "requires_action", "requires_confirmation":
		c.Status = payonce.StatusRequiresAction
		c.Action = &payonce.Action{Type: "confirm", ClientSecret: payonce.Secret(o.ClientSecret)}
		if a := o.NextAction; a != nil {
			c.Action.Type, c.Action.URL = a.Type, payonce.Secret(a.Redirect.URL)
		}
	case "requires_payment_method":
		c.Status = payonce.StatusFailed
	case "canceled":
		c.Status = payonce.StatusCanceled
	}
	if c.Status.Dead() {
		c.NextAttempt = c.ID
		if e := o.LastError; e != nil {
			c.DeclineCode = cmp.Or(e.DeclineCode, e.Code)
		}
	}
	return c
}

// refund converts a Refund. Its Status is empty if Stripe's is a new one.
func (o *object) refund() *payonce.Refund {
	r := &payonce.Refund{
		ID: o.ID, Namespace: o.Metadata.Namespace, RefundID: o.Metadata.RefundID, ChargeID: o.PaymentIntent, Amount: o.Amount,
	}
	r.Currency = fromStripe(o.Currency, &r.Amount)
	switch strings.ToLower(o.Status) {
	case "succeeded":
		r.Status = payonce.StatusSucceeded
	case "pending", "requires_action":
		r.Status = payonce.StatusPending
	case "failed", "canceled":
		r.Status = payonce.StatusFailed
	}
	return r
}

func (g *gateway) Decode(call *payonce.Call, resp payonce.Response) payonce.Reply {
	var r payonce.Reply
	switch {
	case resp.StatusCode/100 != 2:
		r = decodeError(call, resp)
	case call.Op == payonce.OpFindCharges || call.Op == payonce.OpFindRefunds:
		r = g.decodePage(call, resp.Body)
	default:
		var o object
		switch ofRefund := call.Op == payonce.OpRefund || call.Op == payonce.OpGetRefund; {
		case wire.Unmarshal(resp.Body, &o) != nil:
		case ofRefund && o.is(kindRefund):
			r = payonce.Reply{Verdict: payonce.VerdictAnswered, Refund: o.refund()}
		case !ofRefund && o.is(kindIntent):
			r = payonce.Reply{Verdict: payonce.VerdictAnswered, Charge: o.charge()}
		}
	}
	r.RequestID = resp.Header.Get("Request-Id")
	r.Replayed = strings.EqualFold(resp.Header.Get("Idempotent-Replayed"), "true")
	return r
}

func decodeError(call *payonce.Call, resp payonce.Response) payonce.Reply {
	var body struct {
		Error struct {
			Type        string  `json:"type"`
			Code        string  `json:"code"`
			DeclineCode string  `json:"decline_code"`
			Message     string  `json:"message"`
			Intent      *object `json:"payment_intent"`
		} `json:"error"`
	}
	readable := wire.Unmarshal(resp.Body, &body) == nil
	e := &body.Error
	r := payonce.Reply{Verdict: payonce.StatusVerdict(resp.StatusCode), Code: e.Code, DeclineCode: e.DeclineCode, Message: e.Message}
	if o := e.Intent; readable && o != nil && o.ID != "" && call.Op == payonce.OpCharge && resp.StatusCode < 500 {
		r.Charge = o.charge()
	}
	shouldRetry := strings.ToLower(resp.Header.Get("Stripe-Should-Retry"))
	switch kind, code := strings.ToLower(e.Type), strings.ToLower(e.Code); {
	case resp.StatusCode >= 500 && shouldRetry == "false":
		r.Verdict = payonce.VerdictStuck
	case resp.StatusCode/100 != 4:
	case resp.StatusCode == http.StatusConflict, code == "idempotency_key_in_use":
		r.Verdict = payonce.VerdictInProgress
	case resp.StatusCode == http.StatusTooManyRequests, code == "rate_limit", code == "lock_timeout":
		r.Verdict = payonce.VerdictBusy
	case resp.StatusCode == http.StatusUnprocessableEntity, kind == "idempotency_error":
		r.Verdict, r.Charge = payonce.VerdictMismatch, nil
	case r.Charge != nil && !r.Charge.Status.Dead():
		r.Verdict = payonce.VerdictAnswered // the error left a live PaymentIntent, which is the real result
	case shouldRetry == "true":
		r.Verdict = payonce.VerdictDoubt
	case !readable:
	case kind == "card_error":
		r.Verdict, r.DeclineCode = payonce.VerdictDeclined, cmp.Or(e.DeclineCode, e.Code)
	case resp.StatusCode == http.StatusPaymentRequired && kind != "":
		r.Verdict = payonce.VerdictInvalid
	}
	return r
}
