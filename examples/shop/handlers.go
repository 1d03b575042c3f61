package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/webhook"
)

const (
	// gatewayTimeout is how long a shopper waits. The payment goes on without them.
	gatewayTimeout = 20 * time.Second
	maxQuantity    = 100
)

func (s *shop) routes(events webhook.Source) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /webhooks", s.payments.Webhook(events))
	for pattern, h := range map[string]handler{
		"POST /checkout":            s.checkout,
		"POST /orders/{id}/pay":     s.payAgain,
		"POST /orders/{id}/refunds": s.refund,
		"GET /orders/{id}":          s.status,
	} {
		s.mux.Handle(pattern, h)
		mux.Handle(pattern, signedIn(s.keys.Wrap(h)))
	}
	return mux
}

// shopperOf stands in for your sessions: each bearer token is a guest of its
// own. Return your account ID instead.
func shopperOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(token)))
}

func signedIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if shopperOf(r) == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refusal(http.StatusUnauthorized, "unauthenticated", "send Authorization: Bearer and your token").write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkout places an order and pays for it.
func (s *shop) checkout(r *http.Request) reply {
	var in struct {
		Item     string `json:"item"`
		Quantity int64  `json:"quantity"`
		Card     string `json:"card"`
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || prices[in.Item] == 0 || in.Quantity < 1 || in.Quantity > maxQuantity || in.Card == "" {
		return invalid(fmt.Sprintf("send JSON with an item on sale, a quantity from 1 to %d, and a card", maxQuantity))
	}
	// One key is one order for good: a second run gets the first one's row.
	o, err := scanOrder(s.db.QueryRowContext(r.Context(), `
		INSERT INTO shop_orders (id, shopper, checkout_key, item, quantity, price) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (shopper, checkout_key) DO UPDATE SET checkout_key = $3 RETURNING `+columns,
		rand.Text(), shopperOf(r), idempotency.Key(r.Context()), in.Item, in.Quantity, prices[in.Item]))
	switch {
	case err != nil:
		return unavailable(err)
	case o.Item != in.Item || o.Quantity != in.Quantity:
		return keyReused()
	}
	return s.pay(r.Context(), o, in.Card)
}

// payAgain tries another card. It cannot charge an order twice, whatever the key.
func (s *shop) payAgain(r *http.Request) reply {
	o, missing := s.find(r)
	if o == nil {
		return missing
	}
	var in struct {
		Card string `json:"card"`
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || in.Card == "" {
		return invalid("send JSON with a card")
	}
	return s.pay(r.Context(), o, in.Card)
}

func (s *shop) pay(ctx context.Context, o *order, card string) reply {
	payment, err := s.payments.Pay(ctx, payonce.ChargeParams{
		OrderID: o.ID, Amount: o.Price * o.Quantity, Currency: currency, PaymentMethod: card,
	})
	return outcome(o, payment, err)
}

// refund takes back some of an order's items, at the price that was paid. Your
// returns policy belongs here.
func (s *shop) refund(r *http.Request) reply {
	o, missing := s.find(r)
	if o == nil {
		return missing
	}
	var in struct {
		Quantity int64 `json:"quantity"`
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || in.Quantity < 1 || in.Quantity > o.Quantity {
		return invalid(fmt.Sprintf("send JSON with a quantity from 1 to %d", o.Quantity))
	}
	payment, err := s.payments.Refund(r.Context(), o.ID, payonce.RefundParams{
		RefundID: idempotency.Key(r.Context()), Amount: o.Price * in.Quantity,
	})
	return outcome(o, payment, err)
}

func (s *shop) status(r *http.Request) reply {
	o, missing := s.find(r)
	if o == nil {
		return missing
	}
	return reply{status: http.StatusOK, Order: o}
}

// find returns the order that the path names, or else the reply to give.
// Another shopper's order looks like one that does not exist.
func (s *shop) find(r *http.Request) (*order, reply) {
	notFound := refusal(http.StatusNotFound, "not_found", "you have no such order")
	id := r.PathValue("id")
	if strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") != "" { // PostgreSQL refuses some bytes
		return nil, notFound
	}
	o, err := scanOrder(s.db.QueryRowContext(r.Context(),
		`SELECT `+columns+` FROM shop_orders WHERE id = $1 AND shopper = $2`, id, shopperOf(r)))
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, notFound
	case err != nil:
		return nil, unavailable(err)
	}
	return o, reply{}
}
