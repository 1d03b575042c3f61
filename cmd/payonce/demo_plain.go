package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/webhook"
)

// A plainShop is a checkout as it is usually written. It calls an SDK that
// makes up a key for each call, takes an error for a failed payment, and ships
// when a verified webhook says paid, unless it has seen the event before.
//
// It borrows payonce's encoders, decoders and connection pool, so that it
// speaks every dialect and differs only in its logic.
type plainShop struct {
	tries     int
	url       string
	gateway   payonce.Gateway
	client    *http.Client
	source    webhook.Source
	warehouse *warehouse
	seen      sync.Map // event IDs
}

func plainShopWith(tries int) func(context.Context, *paytest.Server, *warehouse) (shop, error) {
	return func(_ context.Context, srv *paytest.Server, w *warehouse) (shop, error) {
		return &plainShop{
			tries: tries, url: srv.URL, gateway: srv.Gateway(), source: srv.WebhookSource(), warehouse: w,
			client: &http.Client{Transport: payonce.BaseTransport()},
		}, nil
	}
}

func (s *plainShop) checkout(ctx context.Context, order payonce.ChargeParams) answer {
	for try, wait := 1, 50*time.Millisecond; !s.charge(ctx, order); try, wait = try+1, 2*wait {
		if try == s.tries || sleep(ctx, wait) != nil {
			return toldFailed
		}
	}
	return toldPaid
}

// charge is one call of the SDK.
func (s *plainShop) charge(ctx context.Context, order payonce.ChargeParams) (paid bool) {
	call := &payonce.Call{
		Op: payonce.OpCharge, Namespace: paytest.Namespace, Key: uuid.NewString(),
		OrderID: order.OrderID, Amount: order.Amount, Currency: order.Currency, Params: &order,
	}
	encoded, err := s.gateway.Encode(call)
	if err != nil {
		return false
	}
	req, err := http.NewRequestWithContext(ctx, encoded.Method, s.url+encoded.Path, bytes.NewReader(encoded.Body))
	if err != nil {
		return false
	}
	req.Header = encoded.Header
	resp, err := s.client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return false
	}
	return succeeded(s.gateway.Decode(call, payonce.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: body}).Charge)
}

func succeeded(c *payonce.Charge) bool { return c != nil && c.Status == payonce.StatusSucceeded }

func (s *plainShop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	events, err := webhook.Receive(s.source, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, e := range events {
		if !succeeded(e.Charge) || e.Type == "payment.created" { // Square follows that with payment.updated
			continue
		}
		if _, seen := s.seen.LoadOrStore(e.ID, true); !seen {
			s.warehouse.ship(e.Charge.OrderID)
		}
	}
}

func (s *plainShop) finish(context.Context) error { return nil }

func (s *plainShop) close() { s.client.CloseIdleConnections() }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
