package square

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/mac"
	"github.com/payonce/payonce/internal/wire"
	"github.com/payonce/payonce/webhook"
)

// Webhooks returns the source for a webhook subscription. The signature covers
// notificationURL, so give it exactly as it is registered with Square, whatever
// a proxy makes of it. Pass the old signature key too while you rotate.
func Webhooks(notificationURL string, signatureKeys ...string) (webhook.Source, error) {
	notificationURL = strings.TrimSpace(notificationURL)
	if u, err := url.Parse(notificationURL); err != nil || u.Scheme == "" || u.Host == "" {
		return nil, errors.New("square: the first argument must be the subscription's notification URL")
	}
	keys, err := mac.NewKeys(signatureKeys, nil)
	if err != nil {
		return nil, fmt.Errorf("square: %w", err)
	}
	return &source{[]byte(notificationURL), keys}, nil
}

type source struct {
	url  []byte
	keys mac.Keys
}

func (s *source) Name() string { return name }

func (s *source) Format(f fmt.State, _ rune) { fmt.Fprint(f, "square.Webhooks") }

// A heading is what every event has.
type heading struct {
	ID         string `json:"event_id"`
	Type       string `json:"type"`
	MerchantID string `json:"merchant_id"`
}

// subject is what the event is about, such as "payment".
func (h *heading) subject() string {
	subject, _, _ := strings.Cut(strings.ToLower(h.Type), ".")
	return subject
}

type event struct {
	heading
	Data struct {
		Object struct {
			Payment *payment       `json:"payment"`
			Refund  *paymentRefund `json:"refund"`
			Dispute *dispute       `json:"dispute"`
		} `json:"object"`
	} `json:"data"`
}

type dispute struct {
	ID      string `json:"id"`
	OldID   string `json:"dispute_id"`
	State   string `json:"state"`
	Amount  money  `json:"amount_money"`
	Payment struct {
		ID string `json:"payment_id"`
	} `json:"disputed_payment"`
}

func (s *source) Verify(header http.Header, body []byte) ([]webhook.Event, error) {
	if !s.signed(header.Get("X-Square-Hmacsha256-Signature"), body) {
		return nil, fmt.Errorf("%w: x-square-hmacsha256-signature is missing, or matches no key with the configured URL", webhook.ErrSignature)
	}
	var in event
	if err := wire.Unmarshal(body, &in); err != nil {
		// An event about something else may have data of any shape.
		if wire.Unmarshal(body, &in.heading) != nil || slices.Contains([]string{"payment", "refund", "dispute"}, in.subject()) {
			return nil, fmt.Errorf("%w: %w", webhook.ErrMalformed, err)
		}
	}
	e := webhook.Event{ID: in.ID, Type: in.Type, Account: in.MerchantID, Raw: body}
	if e.ID == "" {
		e.ID = fmt.Sprintf("sha256:%x", sha256.Sum256(body)) // a redelivery has the same bytes
	}
	switch object, subject := &in.Data.Object, in.subject(); {
	case subject == "payment":
		e.Charge = object.Payment.charge()
	case subject == "refund":
		e.Refund = object.Refund.refund()
	case subject == "dispute" && object.Dispute != nil:
		d := object.Dispute
		e.Dispute = &webhook.Dispute{
			ID: cmp.Or(d.ID, d.OldID), ChargeID: d.Payment.ID, Status: d.State,
			Amount: d.Amount.Amount, Currency: strings.ToUpper(d.Amount.Currency),
		}
	}
	return []webhook.Event{e}, nil
}

func (s *source) signed(header string, body []byte) bool {
	signature, err := base64.StdEncoding.DecodeString(strings.TrimSpace(header))
	return err == nil && s.keys.Match([][]byte{signature}, s.url, body)
}
