package callers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-resty/resty/v2"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/stripe"
)

const intentsPath = "/v1/payment_intents"

// An Intent is the minimal decode of a PaymentIntent.
type Intent struct {
	ID       string `json:"id"`
	Status   string `json:"status"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// A StatusError is an HTTP status of 400 or more.
type StatusError int

func (e StatusError) Error() string { return fmt.Sprint("status ", int(e)) }

// A Decoder reads a reply's body.
type Decoder func(body []byte, into *Intent) error

// DecodeJSON decodes with encoding/json.
func DecodeJSON(body []byte, into *Intent) error { return json.Unmarshal(body, into) }

func (o Order) form() string {
	return "amount=" + strconv.Itoa(amount) + "&currency=usd&payment_method=" + url.QueryEscape(o.Card) +
		"&confirm=true&automatic_payment_methods[enabled]=true&automatic_payment_methods[allow_redirects]=never" +
		"&metadata[order_id]=" + url.QueryEscape(o.ID)
}

func (o Order) header() http.Header {
	return http.Header{
		"Authorization": {"Bearer " + paytest.APIKey}, "Stripe-Version": {stripe.APIVersion},
		"Content-Type": {"application/x-www-form-urlencoded"}, "Idempotency-Key": {o.key()},
	}
}

func (decode Decoder) read(resp *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(resp.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(resp.Body); err != nil {
		return "", err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return "", StatusError(resp.StatusCode)
	}
	var intent Intent
	err = decode(body.Bytes(), &intent)
	return intent.ID, err
}

// Floor does the least that the job needs: one request on a large pool, with no
// timeout and no retry.
func Floor(name string, decode Decoder) Caller {
	return Caller{name, func(e Endpoint) Charge {
		transport, target := e.transport(defaultTransport(), ForSpeed), e.base()+intentsPath
		return func(ctx context.Context, o Order) (string, error) {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(o.form()))
			if err != nil {
				return "", err
			}
			req.Header = o.header()
			return decode.read(transport.RoundTrip(req))
		}
	}}
}

// Retryable charges through go-retryablehttp, with a stable key and a minimal decode.
func Retryable(tuning Tuning) Caller {
	return Caller{tuning.label("retryablehttp + key"), func(e Endpoint) Charge {
		client, target := retryablehttp.NewClient(), e.base()+intentsPath
		client.HTTPClient.Transport = e.transport(client.HTTPClient.Transport.(*http.Transport), tuning)
		client.Logger = nil
		switch tuning {
		case Defaults: // it logs every request; the wrapper keeps log from skipping the work
			client.Logger = log.New(struct{ io.Writer }{io.Discard}, "", log.LstdFlags)
		case ForFaults:
			client.HTTPClient.Timeout = tunedTimeout
			client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = tunedRetries, tunedMinWait, tunedMaxWait
			client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
				if err == nil && resp.StatusCode == http.StatusConflict {
					return true, nil
				}
				return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
			}
		}
		return func(ctx context.Context, o Order) (string, error) {
			req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, target, []byte(o.form()))
			if err != nil {
				return "", err
			}
			req.Header = o.header()
			return Decoder(DecodeJSON).read(client.Do(req))
		}
	}}
}

// Resty charges through resty, with a stable key, three retries and a minimal decode.
func Resty(tuning Tuning) Caller {
	name := "resty + key + 3 retries"
	if tuning == ForFaults {
		name = "resty + key"
	}
	return Caller{tuning.label(name), func(e Endpoint) Charge {
		client := resty.New().SetBaseURL(e.base()).SetRetryCount(3).SetLogger(silent{})
		client.SetTransport(e.transport(must(client.Transport()), tuning))
		if tuning == ForFaults {
			client.SetTimeout(tunedTimeout).SetRetryCount(tunedRetries).SetRetryWaitTime(tunedMinWait).SetRetryMaxWaitTime(tunedMaxWait)
			client.AddRetryCondition(func(resp *resty.Response, err error) bool {
				return err != nil || resp.StatusCode() >= http.StatusInternalServerError ||
					resp.StatusCode() == http.StatusConflict || resp.StatusCode() == http.StatusTooManyRequests
			})
		}
		return func(ctx context.Context, o Order) (string, error) {
			var intent Intent
			req := client.R().SetContext(ctx).SetBody(o.form()).SetResult(&intent)
			req.Header = o.header()
			resp, err := req.Post(intentsPath)
			if err == nil && resp.IsError() {
				err = StatusError(resp.StatusCode())
			}
			return intent.ID, err
		}
	}}
}

type silent struct{}

func (silent) Errorf(string, ...any) {}
func (silent) Warnf(string, ...any)  {}
func (silent) Debugf(string, ...any) {}
