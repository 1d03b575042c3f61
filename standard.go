package payonce

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Standard returns the Gateway for the standard protocol, which docs/openapi.yaml
// describes and package paytest serves. NewClient reports a bad argument.
func Standard(baseURL, apiKey string) Gateway {
	return &standard{baseURL: baseURL, apiKey: Secret(strings.TrimSpace(apiKey))}
}

type standard struct {
	baseURL string
	apiKey  Secret
}

func (g *standard) Format(f fmt.State, _ rune) { fmt.Fprint(f, "payonce.Standard") }

func (g *standard) Traits() (Traits, error) {
	return Traits{
		Name: "standard", BaseURL: g.baseURL, KeyWindow: 24 * time.Hour,
		Reads: true, LookUp: true, MarksReplays: true, LateRefundFailures: true, Secrets: []Secret{g.apiKey},
	}, checkRequired("APIKey", g.apiKey.Reveal(), maxToken)
}

// standardRequest is every request body. Its field order is a stored format.
type standardRequest struct {
	Namespace     string            `json:"namespace,omitempty"`
	OrderID       string            `json:"order_id,omitempty"`
	ChargeID      string            `json:"charge_id,omitempty"`
	RefundID      string            `json:"refund_id,omitempty"`
	Amount        int64             `json:"amount,omitempty"`
	Currency      string            `json:"currency,omitempty"`
	PaymentMethod string            `json:"payment_method,omitempty"`
	Capture       *bool             `json:"capture,omitempty"`
	Customer      string            `json:"customer,omitempty"`
	Description   string            `json:"description,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	OffSession    bool              `json:"off_session,omitempty"`
	ReturnURL     string            `json:"return_url,omitempty"`
}

func (g *standard) Encode(call *Call) (Request, error) {
	req := Request{Method: http.MethodGet, Header: http.Header{
		"Authorization": {"Bearer " + g.apiKey.Reveal()},
		"Accept":        {"application/json, application/problem+json"},
	}}
	var body standardRequest
	if call.Amount != 0 {
		body.Amount, body.Currency = call.Amount, call.Currency
	}
	switch id := url.PathEscape(call.ID); call.Op {
	case OpCharge:
		p := call.Params
		req.Path = "/v1/charges"
		body.Namespace, body.OrderID, body.PaymentMethod, body.Capture = call.Namespace, call.OrderID, p.PaymentMethod, new(!p.AuthorizeOnly)
		body.Customer, body.Description, body.Metadata = p.Customer, p.Description, p.Metadata
		body.OffSession, body.ReturnURL = p.OffSession, p.ReturnURL
	case OpCapture, OpCancel:
		req.Path = "/v1/charges/" + id + "/" + string(call.Op)
	case OpRefund:
		req.Path, body.ChargeID, body.RefundID = "/v1/refunds", call.ID, call.RefundID
	case OpGetCharge:
		req.Path = "/v1/charges/" + id
	case OpGetRefund:
		req.Path = "/v1/refunds/" + id
	case OpFindCharges:
		req.Path = "/v1/charges?" + pageQuery(url.Values{"namespace": {call.Namespace}, "order_id": {call.OrderID}}, call)
	case OpFindRefunds:
		req.Path = "/v1/refunds?" + pageQuery(url.Values{"charge_id": {call.ID}}, call)
	default:
		return req, fmt.Errorf("%w: %s", errors.ErrUnsupported, call.Op)
	}
	if call.Key == "" {
		return req, nil
	}
	req.Method = http.MethodPost
	req.Header["Content-Type"] = []string{"application/json"}
	req.Header["Idempotency-Key"] = []string{call.Key}
	var err error
	req.Body, err = json.Marshal(&body)
	return req, err
}

func pageQuery(query url.Values, call *Call) string {
	if call.Cursor != "" {
		query.Set("starting_after", call.Cursor)
	}
	return query.Encode()
}

// standardObject is a charge or a refund.
type standardObject struct {
	ID             string `json:"id"`
	Namespace      string `json:"namespace"`
	OrderID        string `json:"order_id"`
	ChargeID       string `json:"charge_id"`
	RefundID       string `json:"refund_id"`
	Status         string `json:"status"`
	Amount         int64  `json:"amount"`
	AmountCaptured int64  `json:"amount_captured"`
	AmountRefunded int64  `json:"amount_refunded"`
	Currency       string `json:"currency"`
	DeclineCode    string `json:"decline_code"`
	Key            string `json:"idempotency_key"`
	// Extras that decide nothing about money: one in another shape is ignored.
	Created json.RawMessage `json:"created"`
	Action  json.RawMessage `json:"action"`
}

func (o *standardObject) whole() bool { return o.ID != "" && o.Amount > 0 && o.Currency != "" }

func (o *standardObject) charge() *Charge {
	c := &Charge{
		ID: o.ID, Namespace: o.Namespace, OrderID: o.OrderID, Status: Status(strings.ToLower(o.Status)),
		Amount: o.Amount, AmountCaptured: o.AmountCaptured, AmountRefunded: o.AmountRefunded,
		Currency: normalCurrency(o.Currency), Key: o.Key, DeclineCode: o.DeclineCode,
	}
	if seconds, err := json.Number(o.Created).Int64(); err == nil {
		c.Created = time.Unix(seconds, 0)
	}
	if c.Status == StatusRequiresAction {
		var a struct {
			Type         string `json:"type"`
			URL          Secret `json:"url"`
			ClientSecret Secret `json:"client_secret"`
		}
		if json.Unmarshal(o.Action, &a) == nil {
			c.Action = &Action{Type: a.Type, URL: a.URL, ClientSecret: a.ClientSecret}
		}
	}
	c.fillIn()
	return c
}

func (o *standardObject) refund() *Refund {
	return &Refund{
		ID: o.ID, ChargeID: o.ChargeID, RefundID: o.RefundID, Status: Status(strings.ToLower(o.Status)),
		Amount: o.Amount, Currency: normalCurrency(o.Currency),
	}
}

func (g *standard) Decode(call *Call, resp Response) Reply {
	var r Reply
	switch {
	case resp.StatusCode/100 != 2:
		r = decodeStandardProblem(resp)
	case call.Op == OpFindCharges || call.Op == OpFindRefunds:
		r = decodeStandardPage(call.Op, resp.Body)
	default:
		var o standardObject
		switch ofRefund := call.Op == OpRefund || call.Op == OpGetRefund; {
		case json.Unmarshal(resp.Body, &o) != nil, !o.whole(), ofRefund != (o.ChargeID != ""):
		case ofRefund:
			r = Reply{Verdict: VerdictAnswered, Refund: o.refund()}
		default:
			r = Reply{Verdict: VerdictAnswered, Charge: o.charge()}
		}
	}
	r.RequestID, r.Replayed = requestID(resp.Header), replayMarked(resp.Header)
	return r
}

func requestID(h http.Header) string { return cmp.Or(h.Get("Request-Id"), h.Get("X-Request-Id")) }

func replayMarked(h http.Header) bool { return strings.EqualFold(h.Get("Idempotent-Replayed"), "true") }

func decodeStandardPage(op Op, body []byte) Reply {
	var page struct {
		Data    []standardObject `json:"data"`
		HasMore *bool            `json:"has_more"`
	}
	if json.Unmarshal(body, &page) != nil || page.Data == nil || page.HasMore == nil || *page.HasMore && len(page.Data) == 0 {
		return Reply{}
	}
	r := Reply{Verdict: VerdictAnswered}
	for i := range page.Data {
		switch o := &page.Data[i]; {
		case !o.whole(), op == OpFindCharges && (o.Namespace == "" || o.OrderID == ""):
			return Reply{} // it could be this order's
		case op == OpFindCharges:
			r.Charges = append(r.Charges, o.charge())
		default:
			r.Refunds = append(r.Refunds, o.refund())
		}
	}
	if *page.HasMore {
		r.Cursor = page.Data[len(page.Data)-1].ID
	}
	return r
}

func decodeStandardProblem(resp Response) Reply {
	var p struct {
		Code        string          `json:"code"`
		Title       string          `json:"title"`
		Detail      string          `json:"detail"`
		DeclineCode string          `json:"decline_code"`
		Charge      *standardObject `json:"charge"`
	}
	readable := json.Unmarshal(resp.Body, &p) == nil
	r := Reply{Verdict: StatusVerdict(resp.StatusCode), Code: p.Code, DeclineCode: p.DeclineCode, Message: cmp.Or(p.Detail, p.Title)}
	switch {
	case resp.StatusCode == http.StatusUnprocessableEntity:
		r.Verdict = VerdictMismatch
	case resp.StatusCode == http.StatusServiceUnavailable && strings.EqualFold(p.Code, "unavailable"):
		r.Verdict = VerdictBusy
	case resp.StatusCode >= 500 && strings.EqualFold(p.Code, "outcome_unknown"):
		r.Verdict = VerdictStuck
	case resp.StatusCode == http.StatusPaymentRequired && readable:
		r.Verdict = VerdictDeclined
		if p.Charge != nil && p.Charge.ID != "" {
			p.Charge.Status = cmp.Or(p.Charge.Status, string(StatusFailed))
			p.Charge.DeclineCode = cmp.Or(p.Charge.DeclineCode, p.DeclineCode)
			r.Charge = p.Charge.charge()
		}
	}
	return r
}
