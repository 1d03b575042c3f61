package adyen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/payonce/payonce"
)

// The field order of the request bodies is a stored format.

type paymentRequest struct {
	MerchantAccount string `json:"merchantAccount"`
	Reference       string `json:"reference"`
	Amount          amount `json:"amount"`
	PaymentMethod   struct {
		Type string `json:"type"`
		ID   string `json:"storedPaymentMethodId"`
	} `json:"paymentMethod"`
	ShopperReference         string `json:"shopperReference,omitempty"`
	ShopperInteraction       string `json:"shopperInteraction"`
	RecurringProcessingModel string `json:"recurringProcessingModel"`
	ReturnURL                string `json:"returnUrl"`
	AdditionalData           struct {
		ManualCapture string `json:"manualCapture"`
	} `json:"additionalData,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

type changeRequest struct {
	MerchantAccount string `json:"merchantAccount"`
	Reference       string `json:"reference"`
	Amount          amount `json:"amount,omitzero"`
}

func (g *gateway) Encode(call *payonce.Call) (payonce.Request, error) {
	req := payonce.Request{Method: http.MethodPost, Path: version + "/payments"}
	var err error
	switch call.Op {
	case payonce.OpCharge:
		req.Body, err = g.encodePayment(call)
	case payonce.OpCapture, payonce.OpCancel, payonce.OpRefund:
		req.Path += "/" + url.PathEscape(call.ID) + "/" + string(call.Op) + "s"
		req.Body, err = g.encodeChange(call)
	default:
		err = fmt.Errorf("%w: Adyen cannot read or look up a payment; call again with the same params, or await the webhook", errors.ErrUnsupported)
	}
	if err = cmp.Or(err, checkLength("IdempotencyKey", call.Key, 64)); err != nil {
		return payonce.Request{}, err
	}
	req.Header = http.Header{
		"Accept":          {"application/json"},
		"Content-Type":    {"application/json"},
		"Idempotency-Key": {call.Key},
		"X-Api-Key":       {g.cfg.APIKey},
	}
	return req, nil
}

func markOf(call *payonce.Call) Mark {
	return Mark{
		Namespace: call.Namespace, OrderID: call.OrderID, Amount: call.Amount, Currency: call.Currency,
		AuthorizeOnly: call.Params != nil && call.Params.AuthorizeOnly, Key: call.Key,
	}
}

func (g *gateway) encodePayment(call *payonce.Call) ([]byte, error) {
	p := call.Params
	if g.cfg.Capture == CaptureManual && !p.AuthorizeOnly {
		return nil, fmt.Errorf("%w: field AuthorizeOnly must be set, since the account is CaptureManual; then call Capture", errors.ErrUnsupported)
	}
	body := paymentRequest{
		MerchantAccount: g.cfg.MerchantAccount, ShopperReference: p.Customer,
		ShopperInteraction: "ContAuth", RecurringProcessingModel: "CardOnFile",
		ReturnURL: cmp.Or(p.ReturnURL, g.cfg.ReturnURL),
	}
	body.PaymentMethod.Type, body.PaymentMethod.ID = "scheme", p.PaymentMethod
	if p.OffSession {
		body.RecurringProcessingModel = "UnscheduledCardOnFile"
	}
	if p.AuthorizeOnly {
		body.AdditionalData.ManualCapture = "true"
	}
	var badReference, badAmount, badMetadata, badCustomer error
	body.Reference, badReference = markOf(call).Reference()
	body.Amount, badAmount = toAmount(call.Amount, call.Currency)
	body.Metadata, badMetadata = metadata(p)
	if p.Customer != "" && utf8.RuneCountInString(p.Customer) < 3 {
		badCustomer = errors.New("field Customer is below Adyen's minimum of 3 characters")
	}
	if err := cmp.Or(badAmount, badReference, badMetadata, badCustomer,
		checkLength("PaymentMethod", p.PaymentMethod, 64), checkReturnURL(body.ReturnURL)); err != nil {
		return nil, err
	}
	return json.Marshal(&body)
}

// metadata returns the params' Metadata and, since Adyen has no other place for it, their Description.
func metadata(p *payonce.ChargeParams) (map[string]string, error) {
	const maxPairs, maxKey, maxValue = 20, 20, 80
	pairs := p.Metadata
	if p.Description != "" {
		if _, taken := pairs["description"]; taken {
			return nil, errors.New(`field Description travels as the Metadata key "description", which is taken`)
		}
		if err := checkLength("Description", p.Description, maxValue); err != nil {
			return nil, err
		}
		pairs = map[string]string{"description": p.Description}
		maps.Copy(pairs, p.Metadata)
	}
	if len(pairs) > maxPairs {
		return nil, fmt.Errorf("field Metadata has %d pairs with any Description, over Adyen's limit of %d", len(pairs), maxPairs)
	}
	for key, value := range pairs {
		if err := cmp.Or(checkLength("Metadata key", key, maxKey), checkLength("Metadata value", value, maxValue)); err != nil {
			return nil, fmt.Errorf("%w, at key %.40q", err, key)
		}
	}
	return pairs, nil
}

func changeOf(call *payonce.Call) (change, error) {
	c := change{op: call.Op, chargeID: call.ID, id: call.Key}
	switch {
	case call.Op == payonce.OpCancel:
		return c, nil
	case call.Op == payonce.OpRefund:
		c.namespace, c.id = call.Namespace, call.RefundID
	case call.Amount == 0:
		return c, fmt.Errorf("%w: fields Amount and Currency are required, since Adyen cannot capture \"all\"", errors.ErrUnsupported)
	}
	var err error
	c.amount, err = toAmount(call.Amount, call.Currency)
	return c, err
}

func (g *gateway) encodeChange(call *payonce.Call) ([]byte, error) {
	c, err := changeOf(call)
	if err != nil {
		return nil, err
	}
	reference := c.reference()
	if over := len(reference) - maxReference; over > 0 {
		return nil, fmt.Errorf("fields Namespace and RefundID, once escaped, are %d bytes too long for Adyen's reference", over)
	}
	return json.Marshal(&changeRequest{g.cfg.MerchantAccount, reference, c.amount})
}

func checkLength(field, value string, limit int) error {
	if n := utf8.RuneCountInString(value); n > limit {
		return fmt.Errorf("field %s has %d characters, over Adyen's limit of %d", field, n, limit)
	}
	return nil
}

func checkReturnURL(raw string) error {
	if u, err := url.Parse(raw); err != nil || !u.IsAbs() {
		return errors.New("field ReturnURL, of the params or of adyen.Config, must be an absolute URL: Adyen wants one with every charge")
	}
	return checkLength("ReturnURL", raw, 1024)
}
