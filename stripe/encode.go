package stripe

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/payonce/payonce"
)

const (
	intentsPath = "/v1/payment_intents"
	refundsPath = "/v1/refunds"
	maxMetadata = 50 - 4 // Stripe's limit, less our marks
)

// A form is a URL-encoded body or query in the order written, which is a stored format.
type form []byte

func (f form) with(name, value string) form {
	if value == "" {
		return f
	}
	if len(f) > 0 {
		f = append(f, '&')
	}
	f = append(append(f, name...), '=')
	return append(f, url.QueryEscape(value)...)
}

func (g *gateway) Encode(call *payonce.Call) (payonce.Request, error) {
	var amount string
	if call.Amount != 0 {
		n, err := toStripe(call.Amount, call.Currency)
		if err != nil {
			return payonce.Request{}, err
		}
		amount = strconv.FormatInt(n, 10)
	}
	var req payonce.Request
	var err error
	switch id := url.PathEscape(call.ID); call.Op {
	case payonce.OpCharge:
		req.Path = intentsPath
		req.Body, err = chargeForm(call, amount)
	case payonce.OpCapture:
		req.Path, req.Body = intentsPath+"/"+id+"/capture", form(nil).with("amount_to_capture", amount)
	case payonce.OpCancel:
		req.Path = intentsPath + "/" + id + "/cancel"
	case payonce.OpRefund:
		req.Path = refundsPath
		req.Body = form(nil).with("payment_intent", call.ID).with("amount", amount).
			with("metadata["+markNamespace+"]", call.Namespace).with("metadata["+markRefundID+"]", call.RefundID)
	case payonce.OpGetCharge:
		req.Path = intentsPath + "/" + id
	case payonce.OpGetRefund:
		req.Path = refundsPath + "/" + id
	case payonce.OpFindCharges:
		req.Path = g.lookUpPath(call)
	case payonce.OpFindRefunds:
		req.Path = refundsPath + "?" + string(pageForm().with("payment_intent", call.ID).with("starting_after", call.Cursor))
	default:
		err = fmt.Errorf("stripe: %w: %s", errors.ErrUnsupported, call.Op)
	}

	v := []string{g.authorization, APIVersion, "payonce", g.Account, "application/x-www-form-urlencoded", call.Key} // one allocation for all
	req.Method, req.Header = http.MethodGet, http.Header{"Authorization": v[0:1:1], "Stripe-Version": v[1:2:2], "User-Agent": v[2:3:3]}
	if g.Account != "" {
		req.Header["Stripe-Account"] = v[3:4:4]
	}
	if call.Key != "" {
		req.Method, req.Header["Content-Type"], req.Header["Idempotency-Key"] = http.MethodPost, v[4:5:5], v[5:6:6]
	}
	return req, err
}

func chargeForm(call *payonce.Call, amount string) (form, error) {
	p := call.Params
	f := make(form, 0, 448).with("amount", amount).with("currency", strings.ToLower(call.Currency)).
		with("payment_method", p.PaymentMethod).with("confirm", "true").with("automatic_payment_methods[enabled]", "true")
	if p.ReturnURL == "" {
		f = f.with("automatic_payment_methods[allow_redirects]", "never")
	}
	f = f.with("return_url", p.ReturnURL).with("customer", p.Customer).with("description", p.Description)
	if p.AuthorizeOnly {
		f = f.with("capture_method", "manual")
	}
	if p.OffSession {
		f = f.with("off_session", "true")
	}
	f = f.with("metadata["+markNamespace+"]", call.Namespace).with("metadata["+markKey+"]", call.Key)
	if call.OrderID != "" {
		f = f.with("metadata["+markOrderID+"]", call.OrderID).with("metadata["+markSearch+"]", searchToken(call.Namespace, call.OrderID))
	}
	if len(p.Metadata) == 0 {
		return f, nil
	}
	if len(p.Metadata) > maxMetadata {
		return nil, fmt.Errorf("stripe: field Metadata has %d pairs, over the limit of %d", len(p.Metadata), maxMetadata)
	}
	for _, key := range slices.Sorted(maps.Keys(p.Metadata)) {
		if strings.ContainsAny(key, "[]") || strings.HasPrefix(strings.ToLower(key), markPrefix) {
			return nil, fmt.Errorf("stripe: field Metadata: the key %q has a square bracket or starts with %s", key, markPrefix)
		}
		f = f.with("metadata["+url.QueryEscape(key)+"]", p.Metadata[key])
	}
	return f, nil
}
