package stripe

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/payonce/payonce/internal/mac"
	"github.com/payonce/payonce/internal/wire"
	"github.com/payonce/payonce/webhook"
)

// Webhooks returns the source for your own account's events. Pass the
// endpoint's signing secret, and the old one too while it is being rolled.
//
// PaymentIntent, Refund and Dispute events are decoded. The rest are passed on
// raw, and so are those of connected accounts: see AccountWebhooks.
func Webhooks(secrets ...string) (webhook.Source, error) { return newSource("", secrets) }

// AccountWebhooks is Webhooks for one connected account. Other accounts' events
// are passed on raw, since any of them could put your marks on its own payment.
func AccountWebhooks(account string, secrets ...string) (webhook.Source, error) {
	if account == "" {
		return nil, errors.New("stripe: the connected account's ID is required")
	}
	return newSource(account, secrets)
}

func newSource(account string, secrets []string) (webhook.Source, error) {
	keys, err := mac.NewKeys(secrets, func(secret string) ([]byte, error) {
		if secret == "whsec_" {
			return nil, nil // a prefix before an unset variable
		}
		return []byte(secret), nil
	})
	if err != nil {
		return nil, fmt.Errorf("stripe: %w", err)
	}
	return &source{keys, account}, nil
}

type source struct {
	keys    mac.Keys
	account string
}

// Name differs by account, so that passing an event on raw in one source does
// not hide it from the source that decodes it.
func (s *source) Name() string {
	if s.account != "" {
		return "stripe:" + s.account
	}
	return "stripe"
}

func (s *source) Verify(header http.Header, body []byte) ([]webhook.Event, error) {
	var timestamp string
	var signatures [][]byte
	for _, line := range header.Values("Stripe-Signature") {
		for item := range strings.SplitSeq(line, ",") {
			switch name, value, _ := strings.Cut(strings.TrimSpace(item), "="); name {
			case "t":
				timestamp = value
			case "v1":
				if signature, err := hex.DecodeString(value); err == nil {
					signatures = append(signatures, signature)
				}
			}
		}
	}
	if timestamp == "" || signatures == nil {
		return nil, fmt.Errorf("%w: no Stripe-Signature header with t and v1", webhook.ErrSignature)
	}
	if !s.keys.Match(signatures, []byte(timestamp+"."), body) {
		return nil, fmt.Errorf("%w: no secret gives this signature for this body", webhook.ErrSignature)
	}
	if err := mac.Fresh(timestamp); err != nil {
		return nil, fmt.Errorf("%w: %w", webhook.ErrSignature, err)
	}
	event, err := s.decode(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", webhook.ErrMalformed, err)
	}
	return []webhook.Event{event}, nil
}

// kindOf returns the kind of object that we read from an event type, if any.
func kindOf(eventType string) string {
	switch t := strings.ToLower(eventType); {
	case t == "payment_intent.created": // not yet tried, though its status is that of a decline
		return ""
	case strings.HasPrefix(t, "payment_intent."):
		return kindIntent
	case strings.HasPrefix(t, "refund."), t == "charge.refund.updated":
		return kindRefund
	case strings.HasPrefix(t, "charge.dispute."):
		return kindDispute
	}
	return ""
}

func (s *source) decode(body []byte) (webhook.Event, error) {
	var head struct {
		ID      string `json:"id"`
		Type    string `json:"type"`
		Account string `json:"account"`
	}
	if err := wire.Unmarshal(body, &head); err != nil {
		return webhook.Event{}, err
	}
	if head.ID == "" || head.Type == "" {
		return webhook.Event{}, errors.New("it has no id or no type")
	}
	e := webhook.Event{ID: head.ID, Type: head.Type, Account: head.Account, Raw: body}
	kind := kindOf(e.Type)
	if kind == "" || e.Account != s.account {
		return e, nil
	}

	// A second pass, since other events use these names for other shapes.
	var payload struct {
		Data struct {
			Object object `json:"object"`
		} `json:"data"`
	}
	if err := wire.Unmarshal(body, &payload); err != nil {
		return e, err
	}
	o := &payload.Data.Object
	if !o.is(kind) {
		return e, fmt.Errorf("data.object is not a whole %s", kind)
	}
	o.PaymentIntent = cmp.Or(o.PaymentIntent, o.Charge)
	switch kind {
	case kindIntent:
		if c := o.charge(); c.Status != "" {
			e.Charge = c
		}
	case kindRefund:
		if r := o.refund(); r.Status != "" {
			e.Refund = r
		}
	case kindDispute:
		e.Dispute = &webhook.Dispute{ID: o.ID, ChargeID: o.PaymentIntent, Status: o.Status, Amount: o.Amount}
		e.Dispute.Currency = fromStripe(o.Currency, &e.Dispute.Amount)
	}
	return e, nil
}
