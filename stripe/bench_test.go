package stripe_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
)

// canned answers every request with the sandbox's reply to the first.
type canned struct {
	resp *http.Response
	body []byte
}

func (c *canned) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	if c.resp == nil {
		if c.resp, err = http.DefaultTransport.RoundTrip(r); err != nil {
			return nil, err
		}
		defer c.resp.Body.Close()
		c.body, err = io.ReadAll(c.resp.Body)
	}
	return &http.Response{StatusCode: c.resp.StatusCode, Header: c.resp.Header, Body: io.NopCloser(bytes.NewReader(c.body))}, err
}

func BenchmarkCharge(b *testing.B) {
	cfg := paytest.Start(b, paytest.Config{Dialect: paytest.Stripe}).ClientConfig()
	cfg.HTTPClient = &http.Client{Transport: new(canned)}
	client, err := payonce.NewClient(cfg)
	require.NoError(b, err)
	p := order("1001", paytest.CardOK)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := client.Charges.Create(b.Context(), p); err != nil {
			b.Fatal(err)
		}
	}
}
