package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"

	goccy "github.com/goccy/go-json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripego "github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
	"github.com/payonce/payonce/peers/internal/fixture"
)

const eventSize = 3000

// verifying returns the contender that reads the event's body through its source.
func verifying(name string, event fixture.Event) (contender, error) {
	header, err := event.Sign(event.Body)
	return contender{name, func(int) error {
		events, err := event.Source.Verify(header, event.Body)
		return expect(len(events) == 1 && events[0].Charge != nil, err)
	}}, err
}

func (b *bench) webhook(ctx context.Context) error {
	event, err1 := fixture.PaidEvent(ctx, paytest.Stripe)
	standard, err2 := fixture.PaidEvent(ctx, paytest.Standard)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	event.Body = fixture.Pad(event.Body, eventSize)
	standard.Body = fixture.Pad(standard.Body, len(event.Body))
	body := event.Body
	ourStripe, err1 := verifying("payonce", event)
	ourStandard, err2 := verifying("payonce, standard source", standard)
	stripeHeader, err3 := event.Sign(body)
	standardHeader, err4 := standard.Sign(body)
	reference, err5 := standardwebhooks.NewWebhook(standard.Secret)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	signature := stripeHeader.Get("Stripe-Signature")

	bareMAC := func() error {
		timestamp, given, _ := strings.Cut(strings.TrimPrefix(signature, "t="), ",v1=")
		want, err := hex.DecodeString(given)
		mac := hmac.New(sha256.New, []byte(event.Secret))
		mac.Write([]byte(timestamp + "."))
		mac.Write(body)
		return expect(hmac.Equal(mac.Sum(nil), want), err)
	}
	minimal := func(verified error, unmarshal func([]byte, any) error) error {
		var e struct {
			ID   string `json:"id"`
			Type string `json:"type"`
			Data struct {
				Object callers.Intent `json:"object"`
			} `json:"data"`
		}
		err := errors.Join(verified, unmarshal(body, &e))
		return expect(e.Data.Object.ID != "", err)
	}
	s, err := b.measure(ctx, pace{time: b.turn},
		ourStripe,
		contender{"stripe-go, typed", func(int) error {
			e, err := stripego.ConstructEvent(body, signature, event.Secret)
			if err != nil {
				return err
			}
			var intent stripego.PaymentIntent
			err = json.Unmarshal(e.Data.Raw, &intent)
			return expect(intent.ID != "", err)
		}},
		contender{"stripe-go, plain", func(int) error {
			e, err := stripego.ConstructEvent(body, signature, event.Secret)
			return expect(e.ID != "", err)
		}},
		contender{"stripe-go, tuned: verify only, then a minimal decode", func(int) error {
			return minimal(stripego.ValidatePayload(body, signature, event.Secret), json.Unmarshal)
		}},
		contender{"Standard Webhooks, then a minimal decode", func(int) error {
			return minimal(reference.Verify(body, standardHeader), json.Unmarshal)
		}},
		ourStandard,
		contender{"floor: HMAC and encoding/json", func(int) error { return minimal(bareMAC(), json.Unmarshal) }},
		contender{"floor: HMAC and goccy/go-json", func(int) error { return minimal(bareMAC(), goccy.Unmarshal) }},
		contender{"floor: HMAC alone", func(int) error { return bareMAC() }},
	)
	if err != nil {
		return err
	}
	b.say("A Stripe event of %d bytes. The standard source reads an event of its own protocol, padded to that size.", len(body))
	b.scores("Library", s)
	b.targets(speedUp("Beside stripe-go's typed path", s[0].ns, s[1].ns, 4))
	return nil
}
