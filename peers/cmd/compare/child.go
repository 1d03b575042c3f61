package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/peers/internal/callers"
)

// The command starts copies of itself, and tells each its role.
const (
	roleVariable = "PAYONCE_COMPARE_ROLE"
	roleGroup    = "group"
	roleLimit    = "limit"
	roleEcho     = "echo"
	roleSandbox  = "sandbox"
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
