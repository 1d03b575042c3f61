package webhook

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/mac"
)

// Standard returns the source for the standard protocol's events, which are
// signed as Standard Webhooks (v1) lays down. Each secret is base64, with or
// without the prefix "whsec_". Pass the old one too while it is being rotated.
func Standard(secrets ...string) (Source, error) {
	keys, err := mac.NewKeys(secrets, func(secret string) ([]byte, error) {
		return base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	})
	if err != nil {
		return nil, fmt.Errorf("webhook: %w (base64, after an optional whsec_)", err)
	}
	return &standard{keys, payonce.Standard("", "")}, nil
}

type standard struct {
	keys    mac.Keys
	decoder payonce.Gateway // an event's data is what a read would return
}

func (s *standard) Name() string { return "standard" }

func (s *standard) Verify(header http.Header, body []byte) ([]Event, error) {
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	var signatures [][]byte
	for _, line := range header.Values("Webhook-Signature") {
		for item := range strings.FieldsSeq(line) {
			if value, ok := strings.CutPrefix(item, "v1,"); ok {
				if signature, err := base64.StdEncoding.DecodeString(value); err == nil {
					signatures = append(signatures, signature)
				}
			}
		}
	}
	if id == "" || timestamp == "" || signatures == nil {
		return nil, fmt.Errorf("%w: webhook-id, webhook-timestamp and a v1 webhook-signature are required", ErrSignature)
	}
	if !s.keys.Match(signatures, []byte(id+"."+timestamp+"."), body) {
		return nil, fmt.Errorf("%w: no secret gives this signature for this body", ErrSignature)
	}
	if err := mac.Fresh(timestamp); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSignature, err)
	}
	event := Event{ID: id, Raw: body}
	if err := s.decode(&event); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return []Event{event}, nil
}

func (s *standard) decode(e *Event) error {
	var envelope struct {
		Type string          `json:"type"`
		Data json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(e.Raw, &envelope); err != nil {
		return err
	}
	e.Type = envelope.Type
	kind, status, _ := strings.Cut(strings.ToLower(e.Type), ".")
	if kind == "dispute" {
		return decodeDispute(e, envelope.Data)
	}
	op := map[string]payonce.Op{"charge": payonce.OpGetCharge, "refund": payonce.OpGetRefund}[kind]
	if op == "" || !known(payonce.Status(status)) {
		return nil
	}
	reply := s.decoder.Decode(&payonce.Call{Op: op}, payonce.Response{StatusCode: http.StatusOK, Body: envelope.Data})
	if e.Charge, e.Refund = reply.Charge, reply.Refund; e.Charge != nil && known(e.Charge.Status) || e.Refund != nil && known(e.Refund.Status) {
		return nil
	}
	return fmt.Errorf("its data is not a %s with an id, a known status, an amount and a currency", kind)
}

func known(s payonce.Status) bool {
	return s.Dead() || s == payonce.StatusSucceeded || s == payonce.StatusPending ||
		s == payonce.StatusAuthorized || s == payonce.StatusRequiresAction
}

func decodeDispute(e *Event, data []byte) error {
	var d struct {
		ID       string `json:"id"`
		ChargeID string `json:"charge_id"`
		Status   string `json:"status"`
		Amount   int64  `json:"amount"`
		Currency string `json:"currency"`
	}
	if json.Unmarshal(data, &d) != nil || d.ID == "" || d.ChargeID == "" {
		return errors.New("its data is not a whole dispute")
	}
	e.Dispute = &Dispute{ID: d.ID, ChargeID: d.ChargeID, Status: d.Status, Amount: d.Amount, Currency: strings.ToUpper(d.Currency)}
	return nil
}
