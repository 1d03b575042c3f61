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
	"net/http/httptrace"
	"slices"
	"sync"
	"time"
)

const (
	maxReply       = 8 << 20
	maxPooledReply = 1 << 20
)

// BaseTransport returns a new copy of the transport that a Client uses by
// default: a large idle pool, HTTP/2 with health pings, and the proxy from the
// environment. Start from it to add tracing or a private certificate authority.
func BaseTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        50 * time.Second, // below the usual 60 s of load balancers
		MaxResponseHeaderBytes: 256 << 10,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:  10 * time.Second,
			PingTimeout:      5 * time.Second,
			WriteByteTimeout: 15 * time.Second,
		},
	}
}

// A sender makes single tries, and reports what each one proves.
type sender struct {
	client  http.Client // a copy, so that the user's own is never changed
	buffers sync.Pool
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

// connLog is what httptrace saw during one try.
type connLog struct {
	httptrace.ClientTrace
	mu     sync.Mutex
	sought bool
	got    int
	conn   net.Conn
	// maxIdle, if set, closes an HTTP/1 connection that has been idle for longer
	// before anything is written to it, so that net/http moves on to the next.
	maxIdle time.Duration
}

func newConnLog() *connLog {
	l := new(connLog)
	l.GetConn = func(string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sought = true
	}
	l.GotConn = func(info httptrace.GotConnInfo) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.got++
		l.conn = info.Conn
		if l.maxIdle > 0 && info.IdleTime > l.maxIdle && !multiplexed(info.Conn) {
			info.Conn.Close()
		}
	}
	return l
}

func multiplexed(conn net.Conn) bool {
	c, ok := conn.(*tls.Conn)
	return ok && c.ConnectionState().NegotiatedProtocol == "h2"
}

// send makes one try. With afterTimeout it keeps clear of pooled connections.
func (s *sender) send(ctx context.Context, x *exchange, timeout time.Duration, afterTimeout bool) try {
	tryCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	log := newConnLog()
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(tryCtx, &log.ClientTrace), x.method, x.url, nil)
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
	if afterTimeout && s.pool() == nil {
		// A wrapped transport cannot be told to dial afresh, so take from it the
		// connections that have shown no life since the timeout.
		log.maxIdle = timeout / 4
		if req.Body != nil {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
		}
	}

	t := s.roundTrip(req, x, afterTimeout)

	log.mu.Lock()
	sought, got, conn := log.sought, log.got, log.conn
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

func (s *sender) roundTrip(req *http.Request, x *exchange, afterTimeout bool) try {
	resp, err := s.do(req, afterTimeout)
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

func (s *sender) do(req *http.Request, afterTimeout bool) (*http.Response, error) {
	client := s.client
	if pool := s.pool(); pool != nil && afterTimeout {
		client.Transport = singleUse(pool)
	}
	if client.Transport != nil && client.Jar == nil && client.Timeout == 0 {
		return client.Transport.RoundTrip(req) // all that Do would add is copying
	}
	req.Header = req.Header.Clone() // a jar adds to it
	return client.Do(req)
}

// pool returns the client's transport, unless it is wrapped.
func (s *sender) pool() *http.Transport {
	transport := s.client.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	pool, _ := transport.(*http.Transport)
	return pool
}

// singleUse returns a transport like pool that dials for each request, which
// avoids a dead connection without harming the calls that share a live one.
func singleUse(pool *http.Transport) *http.Transport {
	t := pool.Clone()
	t.DisableKeepAlives = true
	if t.TLSClientConfig != nil && slices.Contains(t.TLSClientConfig.NextProtos, "h2") {
		t.ForceAttemptHTTP2, t.TLSNextProto = true, nil // its own HTTP/2 pool, not the original's
	}
	return t
}
