package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/orders"
)

// A reply is the answer to a shopper. Code and Detail are named as in the
// middleware's own answers.
type reply struct {
	Code   string  `json:"code,omitempty"`
	Detail string  `json:"detail,omitempty"`
	Order  *order  `json:"order,omitempty"`
	Action *action `json:"action,omitempty"`

	status int
	// passing marks an answer that must not be the key's last word.
	passing bool
}

// An action is what the shopper's browser needs for 3-D Secure.
type action struct {
	URL          string `json:"url,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
}

// outcome turns the result of Pay or Refund into a reply. It reports a failure
// only where payonce has proved one.
func outcome(o *order, payment *orders.Order, err error) (r reply) {
	e, _ := errors.AsType[*payonce.Error](err)
	switch {
	case err == nil:
		r = reply{status: http.StatusOK, Code: "succeeded"}
	case errors.Is(err, payonce.ErrActionRequired) && e.Charge.Action != nil:
		r = reply{status: http.StatusAccepted, Code: "action_required", Detail: "confirm with your bank, then watch the order"}
		r.Action = &action{e.Charge.Action.URL.Reveal(), e.Charge.Action.ClientSecret.Reveal()}
	case errors.Is(err, payonce.ErrPending):
		r = reply{status: http.StatusAccepted, Code: "pending", Detail: "the result is to come; watch the order"}
	case errors.Is(err, payonce.ErrDeclined):
		r = refusal(http.StatusPaymentRequired, "declined", "the bank declined, and no money moved")
	case errors.Is(err, orders.ErrOverRefund):
		r = refusal(http.StatusConflict, "over_refund", "that is more than is left to refund")
	case errors.Is(err, orders.ErrState), errors.Is(err, orders.ErrNotFound):
		r = refusal(http.StatusConflict, "wrong_state", "the order's state does not allow this")
	case errors.Is(err, payonce.ErrUnavailable),
		errors.Is(err, payonce.ErrRejected) && (e.StatusCode == http.StatusUnauthorized || e.StatusCode == http.StatusForbidden):
		r = unavailable(err) // an outage, or the shop's own credentials
	case errors.Is(err, payonce.ErrRejected):
		slog.Warn("shop: rejected", "order", o.ID, "error", err)
		r = refusal(http.StatusBadRequest, "rejected", "the gateway cannot take this request, and no money moved")
	case errors.Is(err, payonce.ErrKeyMismatch) && e.Op == payonce.OpRefund:
		r = keyReused()
	default: // ErrUnknown, or a charge that needs review
		slog.Warn("shop: outcome unknown", "order", o.ID, "error", err)
		r = reply{status: http.StatusAccepted, Code: "outcome_unknown", passing: true,
			Detail: "the money may have moved; send the same request again, or watch the order"}
	}
	if r.Order = o; payment != nil {
		o.State, o.Refunded = string(payment.State), payment.AmountRefunded
	}
	return r
}

func refusal(status int, code, detail string) reply {
	return reply{status: status, Code: code, Detail: detail}
}

func invalid(detail string) reply { return refusal(http.StatusBadRequest, "invalid", detail) }

// keyReused is passing, so that the key stays open to the request that it belongs to.
func keyReused() reply {
	return reply{status: http.StatusUnprocessableEntity, Code: "key_reused", passing: true,
		Detail: "this Idempotency-Key was used for a different request"}
}

func unavailable(err error) reply {
	slog.Error("shop: unavailable", "error", err)
	return reply{status: http.StatusServiceUnavailable, Code: "unavailable", passing: true,
		Detail: "send the same request again later"}
}

// A handler answers a signed-in shopper. It must be safe to run again under one key.
type handler func(*http.Request) reply

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), gatewayTimeout)
	defer cancel()
	answer := h(r.WithContext(ctx))
	if answer.passing {
		// Free the key, or every repeat would replay this answer for a day. That
		// is safe even if money moved, because a second run cannot move it again.
		idempotency.DidNothing(ctx)
	}
	answer.write(w)
}

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if r.status == http.StatusAccepted {
		w.Header().Set("Location", "/orders/"+r.Order.ID)
	}
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r) // a shopper who has left can ask again
}
