package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
	"github.com/payonce/payonce/peers/internal/fixture"
)

// The protocols of an echo server, both over TLS.
const (
	http1 = "HTTP/1.1"
	http2 = "HTTP/2"
)

// startEcho starts a server that answers none until quorum requests are waiting, and each after a delay.
func startEcho(ctx context.Context, protocol string, quorum int, delay time.Duration) (*remote, error) {
	return startRemote(ctx, roleEcho, protocol, strconv.Itoa(quorum), delay.String())
}

// echoOrder returns an order whose ID an echo server can find and send back.
func echoOrder(n int) callers.Order { return callers.NewOrder(fmt.Sprintf("%s%07d", echoPrefix, n)) }

const echoPrefix = "echo-"

// serveEcho answers each request with a full-size PaymentIntent for its order,
// and keeps no state. Its arguments are those of startEcho.
func serveEcho(ctx context.Context, args []string, out io.Writer) error {
	protocol := args[0]
	quorum, err1 := strconv.ParseInt(args[1], 10, 64)
	delay, err2 := time.ParseDuration(args[2])
	cert, err3 := certificate()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	order := echoOrder(0)
	_, tape, err := fixture.Intent(ctx, order)
	if err != nil {
		return err
	}
	intent, key := string(tape.Exchanges[0].Body), payonce.ChargeKey(paytest.Namespace, order.ID, "")
	beforeKey, rest, _ := strings.Cut(intent, key)
	beforeID, afterID, found := strings.Cut(rest, order.ID)
	if !found {
		return fmt.Errorf("no key and order ID, in that order, in %s", intent)
	}

	var requests, connections, waiting, peak atomic.Int64
	open := make(chan struct{})
	release := sync.OnceFunc(func() { close(open) })
	time.AfterFunc(time.Minute, release) // the peak then shows that the quorum was not met
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body) // a cut body fails the next check
		at := strings.Index(string(body), echoPrefix)
		if at < 0 || at+len(order.ID) > len(body) || (r.ProtoMajor == 2) != (protocol == http2) {
			http.Error(w, "no order, or not "+protocol, http.StatusBadRequest)
			return
		}
		n := waiting.Add(1)
		defer waiting.Add(-1)
		for most := peak.Load(); n > most && !peak.CompareAndSwap(most, n); {
			most = peak.Load()
		}
		if n >= quorum {
			release()
		}
		select {
		case <-open:
		case <-r.Context().Done():
			return
		}
		time.Sleep(delay)
		reply := beforeKey + r.Header.Get("Idempotency-Key") + beforeID + string(body[at:at+len(order.ID)]) + afterID
		w.Header()["Content-Type"], w.Header()["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(len(reply))}
		_, _ = io.WriteString(w, reply) // the caller may have hung up
	}))
	srv.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // abandoned handshakes
	srv.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	srv.EnableHTTP2, srv.TLS = protocol == http2, &tls.Config{Certificates: []tls.Certificate{cert}}
	srv.StartTLS()
	at := address{srv.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})}
	return serve(out, at, func() counts {
		return counts{Requests: requests.Load(), Connections: connections.Load(), Peak: peak.Load()}
	})
}

// certificate returns one for 127.0.0.1. Its key is ECDSA, since httptest's RSA
// would spend the cores that the clients share on the server's handshakes.
func certificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	self := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}}
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
