package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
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

// The command starts copies of itself, and tells each its role.
const (
	roleVariable = "PAYONCE_COMPARE_ROLE"
	roleGroup    = "group"
	roleLimit    = "limit"
	roleEcho     = "echo"
	roleSandbox  = "sandbox"
)

// The protocols of an echo server.
const (
	plainHTTP = "HTTP/1.1 without TLS"
	http1     = "HTTP/1.1"
	http2     = "HTTP/2"
)

func child(ctx context.Context, role string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	cmd := exec.CommandContext(ctx, self, args...)
	if err != nil {
		cmd.Err = err
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	cmd.Cancel, cmd.WaitDelay = nil, 10*time.Second // an interrupt reaches it too; let it clean up
	return cmd
}

func play(ctx context.Context, role string, args []string, out io.Writer) error {
	switch role {
	case roleGroup:
		return runGroup(ctx, args, out)
	case roleLimit:
		return runLimit(ctx, args, out)
	case roleEcho:
		return serveEcho(ctx, args, out)
	case roleSandbox:
		return serveSandbox(out)
	}
	return fmt.Errorf("%s holds the unknown role %q", roleVariable, role)
}

// A remote is a server in a process of its own, which keeps its memory and
// goroutines out of our figures. It prints an address, serves until its input
// ends, and prints its counts.
type remote struct {
	callers.Endpoint
	cmd *exec.Cmd
	in  io.Closer
	out *json.Decoder
}

type address struct {
	URL         string
	Certificate []byte
}

type counts struct {
	Requests, Connections, Peak int64
	Faults, Debits, Doubled     int
}

func startRemote(ctx context.Context, role string, args ...string) (*remote, error) {
	cmd := child(ctx, role, args...)
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r := &remote{cmd: cmd, in: in, out: json.NewDecoder(out)}
	var at address
	if err := r.out.Decode(&at); err != nil {
		r.stop()
		return nil, fmt.Errorf("the %s server did not start: %w", role, err)
	}
	r.URL, r.Roots = at.URL, x509.NewCertPool()
	r.Roots.AppendCertsFromPEM(at.Certificate)
	return r, nil
}

// stop ends the server. Its counts are zero if it has died or was stopped before.
func (r *remote) stop() (c counts) {
	r.in.Close()
	_ = r.out.Decode(&c)
	_ = r.cmd.Wait() // it has said why on standard error
	return c
}

func serve(out io.Writer, at address, count func() counts) error {
	if err := json.NewEncoder(out).Encode(at); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(count())
}

// echoOrder returns an order whose ID an echo server can find and send back.
func echoOrder(n int) callers.Order { return callers.NewOrder(fmt.Sprintf("%s%07d", echoPrefix, n)) }

const echoPrefix = "echo-"

// serveEcho answers each request with a full-size PaymentIntent for its order,
// and keeps no state. Its arguments are the protocol, and how many requests
// must be waiting before it answers any.
func serveEcho(ctx context.Context, args []string, out io.Writer) error {
	protocol := args[0]
	quorum, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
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
	time.AfterFunc(30*time.Second, release) // the peak then shows that the quorum was not met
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
	var at address
	if srv.EnableHTTP2 = protocol == http2; protocol == plainHTTP {
		srv.Start()
	} else {
		srv.StartTLS()
		at.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw})
	}
	at.URL = srv.URL
	return serve(out, at, func() counts {
		return counts{Requests: requests.Load(), Connections: connections.Load(), Peak: peak.Load()}
	})
}

// soakFaults is the share of requests that meet a fault in the soak.
const soakFaults = 0.3

// serveSandbox serves the Stripe sandbox, with random faults.
func serveSandbox(out io.Writer) error {
	srv, err := paytest.New(paytest.Config{Dialect: paytest.Stripe})
	if err != nil {
		return err
	}
	defer srv.Close()
	prompt := []paytest.Fault{
		paytest.RequestLost(), paytest.ReplyLost(), paytest.CutBody(), paytest.HTML(),
		paytest.InProgress(20 * time.Millisecond), paytest.RateLimited(0), paytest.Unavailable(),
	}
	srv.SetFaultRate(soakFaults, append(slices.Repeat(prompt, 20), paytest.Silence(0))...)
	return serve(out, address{URL: srv.URL}, func() counts {
		c := counts{Requests: int64(srv.Requests()), Faults: srv.Traffic().Faults, Debits: srv.Totals().Debits}
		for _, entry := range srv.Ledger() {
			if entry.Debits > 1 {
				c.Doubled++
			}
		}
		return c
	})
}
