package main

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/gofiber/fiber/v3"
	fiberidempotency "github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/valyala/fasthttp"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/peers/internal/fixture"
)

const (
	chargesPath = "/v1/charges"
	chargeBody  = `{"namespace":"acme-live","order_id":"1001","amount":1999,"currency":"USD","payment_method":"pm_card_visa"}`
	keysPerTurn = 10_000
)

// A stack is a framework and a handler, with or without middleware. It takes a
// request without a socket, and returns the reply's body.
type stack struct {
	send func(key string) []byte
	runs *int // of the handler
}

// A sink is a ResponseWriter that is used again, as fasthttp's is.
type sink struct {
	header http.Header
	status int
	body   []byte
}

func (s *sink) Header() http.Header    { return s.header }
func (s *sink) WriteHeader(status int) { s.status = status }
func (s *sink) Write(p []byte) (int, error) {
	s.body = append(s.body, p...)
	return len(p), nil
}

func netHTTPStack(reply []byte, wrap func(http.Handler) http.Handler) stack {
	runs, mux := new(int), http.NewServeMux()
	mux.Handle("POST "+chargesPath, wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		*runs++
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(reply) // the sink cannot fail
	})))
	body, content, key := new(bytes.Reader), []byte(chargeBody), []string{""}
	w, req := &sink{header: http.Header{}}, httptest.NewRequest(http.MethodPost, chargesPath, nil)
	req.Header["Idempotency-Key"], req.Body, req.ContentLength = key, io.NopCloser(body), int64(len(content))
	return stack{runs: runs, send: func(k string) []byte {
		key[0], w.body = k, w.body[:0]
		body.Reset(content)
		clear(w.header)
		mux.ServeHTTP(w, req)
		return w.body
	}}
}

func fiberStack(reply []byte, middleware fiber.Handler) stack {
	runs, app := new(int), fiber.New()
	if middleware != nil {
		app.Use(middleware)
	}
	app.Post(chargesPath, func(c fiber.Ctx) error {
		*runs++
		c.Set("Content-Type", "application/json")
		_, err := c.Status(http.StatusCreated).Write(reply)
		return err
	})
	handle, req := app.Handler(), new(fasthttp.RequestCtx)
	req.Request.Header.SetMethod(http.MethodPost)
	req.Request.SetRequestURI(chargesPath)
	req.Request.SetBodyString(chargeBody)
	return stack{runs: runs, send: func(key string) []byte {
		req.Request.Header.Set("X-Idempotency-Key", key)
		req.Response.Reset()
		req.ResetUserValues()
		handle(req)
		return req.Response.Body()
	}}
}

// calling sends the keys in turn, and checks how often the handler runs for each.
func (s stack) calling(name string, keys []string, runsEach, size int) contender {
	next := 0
	return contender{name, func(int) error {
		before := *s.runs
		body := s.send(keys[next%len(keys)])
		next++
		return expect(len(body) == size && *s.runs-before == runsEach, nil)
	}}
}

func (b *bench) middleware(ctx context.Context) error {
	reply := fixture.Pad([]byte(chargeBody), 2048)
	mw, err := idempotency.New(idempotency.Config{
		Store: idempotency.NewMemoryStore(idempotency.WithMaxKeys(math.MaxInt), idempotency.WithMaxBytes(math.MaxInt64)),
		Scope: func(*http.Request) string { return "acct_1" },
	})
	if err != nil {
		return err
	}
	const replayed = 1000
	keys := make([]string, replayed+(b.rounds+1)*keysPerTurn)
	for i := range keys {
		keys[i] = "00000000-0000-4000-8000-" + strconv.FormatInt(1e11+int64(i), 10)
	}
	names := []string{"payonce", "fiber", "fiber, tuned"}
	stacks := []stack{
		netHTTPStack(reply, mw.Wrap),
		fiberStack(reply, fiberidempotency.New()),
		fiberStack(reply, fiberidempotency.New(fiberidempotency.Config{KeepResponseHeaders: []string{"Content-Type"}})),
	}
	contenders := []contender{
		netHTTPStack(reply, func(h http.Handler) http.Handler { return h }).calling("net/http, bare handler", keys, 1, len(reply)),
		fiberStack(reply, nil).calling("fiber, bare handler", keys, 1, len(reply)),
	}
	for i, s := range stacks {
		for _, key := range keys[:replayed] {
			s.send(key)
		}
		contenders = append(contenders,
			s.calling(names[i]+", first call", keys[replayed:], 1, len(reply)), s.calling(names[i]+", replay", keys[:replayed], 0, len(reply)))
	}
	s, err := b.measure(ctx, pace{count: keysPerTurn}, contenders...)
	if err != nil {
		return err
	}

	b.say("A reply of %d bytes, with no socket. \"Whole\" includes the framework's routing and the handler; \"middleware alone\" is that less "+
		"the same framework's bare handler. payonce also hashes the request and the caller's scope, which fiber does not. "+
		"Tuned fiber stores one header.", len(reply))
	b.head("Request", "Whole", "Middleware alone", "Allocations", "Bytes")
	alone := make([]float64, len(s))
	for i, one := range s {
		cell := ""
		if i >= 2 {
			alone[i] = one.ns - s[min(i/4, 1)].ns
			cell = duration(alone[i])
		}
		b.row(one.name, duration(one.ns), cell, whole(one.allocs), whole(one.size))
	}
	var targets []target
	for i, call := range []string{"First call", "Replay"} {
		targets = append(targets,
			speedUp(call+" beside fiber, whole", s[2+i].ns, s[4+i].ns, 2),
			speedUp(call+" beside fiber, middleware alone", alone[2+i], alone[4+i], 2))
	}
	b.targets(targets...)
	return nil
}
