package peers_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/stripe"
)

// A spy notes each call that reaches the gateway, with its request.
type spy struct {
	payonce.Gateway
	calls    []payonce.Call
	requests []payonce.Request
}

func (s *spy) Encode(call *payonce.Call) (payonce.Request, error) {
	req, err := s.Gateway.Encode(call)
	if err == nil {
		s.calls, s.requests = append(s.calls, *call), append(s.requests, req)
	}
	return req, err
}

// startStripeMock serves stripe-mock on loopback, and returns a way to send to it.
func startStripeMock(t *testing.T) func(*testing.T, payonce.Request) payonce.Response {
	spec, err := server.LoadSpec(embedded.OpenAPISpec, "")
	require.NoError(t, err)
	fixtures, err := server.LoadFixtures(embedded.OpenAPIFixtures, "")
	require.NoError(t, err)
	stub, err := server.NewStubServer(fixtures, spec, false, false)
	require.NoError(t, err)
	mock := httptest.NewServer(http.HandlerFunc(stub.HandleRequest))
	t.Cleanup(mock.Close)

	return func(t *testing.T, r payonce.Request) payonce.Response {
		req, err := http.NewRequestWithContext(t.Context(), r.Method, mock.URL+r.Path, bytes.NewReader(r.Body))
		require.NoError(t, err)
		req.Header = r.Header
		resp, err := mock.Client().Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return payonce.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: body}
	}
}

// stripe-mock keeps no state, so the requests come from a run against the sandbox.
func TestStripeMock(t *testing.T) {
	t.Parallel()
	send := startStripeMock(t)
	ops, params := map[payonce.Op]bool{}, map[string]bool{}
	for name, cfg := range map[string]stripe.Config{"default": {}, "connected account": {Account: "acct_1"}, "no search": {NoSearch: true}} {
		t.Run(name, func(t *testing.T) {
			gateway := new(spy)
			s := newShop(t, paytest.Config{Dialect: paytest.Stripe}, func(srv *paytest.Server) payonce.Gateway {
				cfg.APIKey, cfg.BaseURL = paytest.APIKey, srv.URL
				gateway.Gateway = stripe.Gateway(cfg)
				return gateway
			})
			s.trade()
			for i, req := range gateway.requests {
				call, resp := &gateway.calls[i], send(t, req)
				require.Equal(t, http.StatusOK, resp.StatusCode, "%s %s %s: %s", req.Method, req.Path, req.Body, resp.Body)
				checkMockReply(t, call, gateway.Decode(call, resp))

				ops[call.Op] = true
				_, query, _ := strings.Cut(req.Path, "?")
				sent, err := url.ParseQuery(query + string(req.Body))
				require.NoError(t, err)
				for name := range sent {
					params[name] = true
				}
			}
		})
	}
	assert.Len(t, ops, 8)
	assert.Subset(t, slices.Collect(maps.Keys(params)), []string{
		"amount", "amount_to_capture", "automatic_payment_methods[allow_redirects]", "capture_method", "created[gte]", "customer",
		"description", "limit", "metadata[basket]", "off_session", "page", "payment_intent", "query", "return_url", "starting_after",
	})

	t.Run("it refuses a spoilt request", func(t *testing.T) {
		gateway := stripe.Gateway(stripe.Config{APIKey: paytest.APIKey, BaseURL: "http://127.0.0.1"})
		call := &payonce.Call{Op: payonce.OpCapture, ID: "pi_1", Key: "k", Amount: 5, Currency: "USD"}
		req, err := gateway.Encode(call)
		require.NoError(t, err)
		req.Body = append(req.Body, "&amount_to_take=5"...)
		resp := send(t, req)
		assert.Equal(t, http.StatusBadRequest, resp.StatusCode)
		reply := gateway.Decode(call, resp)
		assert.Equal(t, payonce.VerdictInvalid, reply.Verdict)
		assert.Contains(t, reply.Message, "validation")
	})
}

// checkMockReply checks a reply, which is a fixture with the request's fields, but not its metadata, copied into it.
func checkMockReply(t *testing.T, call *payonce.Call, reply payonce.Reply) {
	require.Equal(t, payonce.VerdictAnswered, reply.Verdict, call.Op)
	switch call.Op {
	case payonce.OpCharge:
		c := reply.Charge
		assert.Regexp(t, "^pi_", c.ID)
		assert.Equal(t, call.Currency, c.Currency)
		assert.Equal(t, call.Amount, c.Amount)
		assert.NotEmpty(t, c.Status)
	case payonce.OpCapture, payonce.OpCancel, payonce.OpGetCharge:
		assert.Equal(t, call.ID, reply.Charge.ID)
		assert.NotEmpty(t, reply.Charge.Status)
	case payonce.OpRefund:
		r := reply.Refund
		assert.Regexp(t, "^re_", r.ID)
		assert.Equal(t, call.Amount, r.Amount)
		assert.Equal(t, payonce.StatusSucceeded, r.Status)
	case payonce.OpGetRefund:
		assert.Equal(t, call.ID, reply.Refund.ID)
	case payonce.OpFindRefunds:
		assert.Len(t, reply.Refunds, 1)
	case payonce.OpFindCharges:
		assert.Empty(t, reply.Charges, "the fixture is no order's")
	}
}
