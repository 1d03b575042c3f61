package payonce

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"
)

// BaseTransport returns a new copy of the transport that a Client uses by
// default: a large idle pool, HTTP/2 with health pings, and the proxy from the
// environment. Start from it to add tracing or a private certificate authority.
func BaseTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&pacedDialer{turn: make(chan struct{}, 1)}).dial,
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

// A pacedDialer spreads out a burst of dials. net/http starts one for every
// waiting request, and finishes it even when one HTTP/2 connection has served
// them all; here most of them are dropped while they queue.
type pacedDialer struct {
	turn        chan struct{} // held by the dial at the head of the queue; guards the rest
	next        time.Time
	multiplexed time.Time // when HTTP/2 last made a dial needless
}

const (
	dialGap        = 500 * time.Microsecond
	multiplexedGap = 20 * time.Millisecond // each such connection carries 100 requests or more
	dialBurst      = 64 * dialGap
)

func (d *pacedDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	log, _ := ctx.Value(connLogKey{}).(*connLog)
	if !d.admit(log) {
		return nil, errors.New("the request no longer needs this connection")
	}
	return (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 15 * time.Second}).DialContext(ctx, network, address)
}

// admit waits for a dial's turn, and reports whether it is still of use. On
// HTTP/1, one that its own request no longer needs still serves the next.
func (d *pacedDialer) admit(log *connLog) bool {
	d.turn <- struct{}{}
	defer func() { <-d.turn }()
	now := time.Now()
	if log != nil {
		log.mu.Lock()
		over, shared := log.over, !log.waiting && multiplexed(log.conn)
		log.mu.Unlock()
		if shared {
			d.multiplexed = now
		}
		if over || shared {
			return false
		}
	}
	if now.Sub(d.next) > dialBurst {
		d.next = now.Add(-dialBurst)
	}
	if d.next = d.next.Add(dialGap); now.Sub(d.multiplexed) < time.Second {
		d.next = d.next.Add(multiplexedGap)
	}
	time.Sleep(d.next.Sub(now))
	return true
}

// A connLog is the context of one try, and what httptrace saw during it.
type connLog struct {
	context.Context
	trace httptrace.ClientTrace
	// idleLimit, if set, closes an HTTP/1 connection that has been idle for longer
	// before anything is written to it, so that net/http moves on to the next.
	idleLimit time.Duration

	mu      sync.Mutex
	sought  bool // a connection was asked for
	waiting bool // and has not come yet
	got     int
	conn    net.Conn
	over    bool
}

type connLogKey struct{}

func newConnLog(ctx context.Context) *connLog {
	l := &connLog{Context: ctx}
	l.trace.GetConn = func(string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sought, l.waiting = true, true
	}
	l.trace.GotConn = func(info httptrace.GotConnInfo) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.got++
		l.conn, l.waiting = info.Conn, false
		if l.idleLimit > 0 && info.IdleTime > l.idleLimit && !multiplexed(info.Conn) {
			info.Conn.Close()
		}
	}
	return l
}

func (l *connLog) traced() context.Context { return httptrace.WithClientTrace(l, &l.trace) }

func (l *connLog) Value(key any) any {
	if key == (connLogKey{}) {
		return l
	}
	return l.Context.Value(key)
}

func multiplexed(conn net.Conn) bool {
	c, ok := conn.(*tls.Conn)
	return ok && c.ConnectionState().NegotiatedProtocol == "h2"
}

// A detour keeps the rest of an exchange off the connections that existed when
// a try of it, which then timed out, began.
type detour struct {
	since time.Time
	spare *sparePool // nil if the transport is wrapped, and so cannot be copied
}

// A sparePool is a copy of the transport with connections of its own. Exchanges
// that time out together share one, and the calls on the old pool are unharmed.
type sparePool struct {
	*http.Transport
	made  time.Time
	users int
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

// beginDetour returns a detour around a try that began at since. End it with endDetour.
func (s *sender) beginDetour(since time.Time) *detour {
	pool := s.pool()
	if pool == nil {
		return &detour{since: since}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spare == nil || !s.spare.made.After(since) {
		t := pool.Clone()
		t.IdleConnTimeout = 2 * time.Second
		if t.TLSClientConfig != nil && slices.Contains(t.TLSClientConfig.NextProtos, "h2") {
			t.ForceAttemptHTTP2, t.TLSNextProto = true, nil // its own HTTP/2 pool, not the original's
		}
		s.spare = &sparePool{Transport: t, made: time.Now()}
	}
	s.spare.users++
	return &detour{since, s.spare}
}

func (s *sender) endDetour(d *detour) {
	if d == nil || d.spare == nil {
		return
	}
	s.mu.Lock()
	d.spare.users--
	last := d.spare.users == 0
	if last && s.spare == d.spare {
		s.spare = nil
	}
	s.mu.Unlock()
	if last {
		d.spare.CloseIdleConnections()
	}
}
