package payonce

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxReply       = 8 << 20
	maxPooledReply = 1 << 20
)

// A sender makes single tries, and reports what each one proves.
type sender struct {
	client  http.Client // a copy, so that the user's own is never changed
	buffers sync.Pool

	mu    sync.Mutex
	spare *sparePool // the newest that is in use
}

func newSender(client *http.Client) *sender {
	s := &sender{client: *client}
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s.buffers.New = func() any { return new(bytes.Buffer) }
	return s
}

// A try is what one send came to.
type try struct {
	Reply
	status     int
	retryAfter string
	err        error // why there is no usable reply
	timedOut   bool
	resent     bool // net/http sent the request more than once
}

// send makes one try, by the detour if there is one.
func (s *sender) send(ctx context.Context, x *exchange, timeout time.Duration, around *detour) try {
	tryCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	log := newConnLog(tryCtx)
	req, err := http.NewRequestWithContext(log.traced(), x.method, x.url, nil)
	if err != nil {
		return try{Reply: Reply{Verdict: VerdictRefused}, err: err}
	}
	req.Header = x.header
	if x.host != "" {
		req.Host = x.host
	}
	if len(x.body) > 0 {
		// Leaving GetBody unset stops most of net/http's own resends.
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(x.body)), int64(len(x.body))
	}
	if around != nil && around.spare == nil {
		// A wrapped transport cannot be told to dial afresh, so take from it the
		// connections that have shown no life since the timeout.
		log.idleLimit = time.Since(around.since) / 2
		if req.Body != nil {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
		}
	}

	t := s.roundTrip(req, x, around)

	log.mu.Lock()
	sought, got, conn := log.sought, log.got, log.conn
	log.over = true
	log.mu.Unlock()
	t.resent = got > 1
	if t.status == 0 && sought && got == 0 {
		// The only proof that nothing was sent. The error is none: a refused
		// connection can follow a copy that went out on another.
		t.Verdict = VerdictBusy
	}
	if t.err != nil && ctx.Err() == nil {
		var netErr net.Error
		t.timedOut = tryCtx.Err() != nil || errors.As(t.err, &netErr) && netErr.Timeout()
	}
	if t.err != nil {
		t.err = scrubError(t.err, x.secrets())
	}
	if t.timedOut && conn != nil && s.pool() == nil {
		// HTTP/2 would use it again. Requests that shared it are retried under their keys.
		if c, ok := conn.(*tls.Conn); ok {
			conn = c.NetConn() // a TLS close can block on a dead peer
		}
		conn.Close()
	}
	return t
}

func (s *sender) roundTrip(req *http.Request, x *exchange, around *detour) try {
	resp, err := s.do(req, around)
	if err != nil {
		return try{err: err}
	}
	t := try{status: resp.StatusCode, retryAfter: resp.Header.Get("Retry-After")}
	buf := s.buffers.Get().(*bytes.Buffer)
	if resp.Body != nil {
		_, err = buf.ReadFrom(io.LimitReader(resp.Body, maxReply+1))
		resp.Body.Close()
	}
	switch {
	case err != nil:
		t.err = fmt.Errorf("the reply was cut short: %w", err)
	case buf.Len() > maxReply:
		t.Verdict, t.err = VerdictStuck, fmt.Errorf("the reply is over the limit of %d MiB", maxReply>>20)
	default:
		t.Reply = x.decode(Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: buf.Bytes()})
	}
	if buf.Cap() <= maxPooledReply {
		buf.Reset()
		s.buffers.Put(buf)
	}
	return t
}

func (s *sender) do(req *http.Request, around *detour) (*http.Response, error) {
	client := s.client
	if around != nil && around.spare != nil {
		client.Transport = around.spare.Transport
	}
	if client.Transport != nil && client.Jar == nil && client.Timeout == 0 {
		return client.Transport.RoundTrip(req) // all that Do would add is copying
	}
	req.Header = req.Header.Clone() // a jar adds to it
	return client.Do(req)
}
