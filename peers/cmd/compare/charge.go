package main

import (
	"context"

	goccy "github.com/goccy/go-json"

	"github.com/payonce/payonce/peers/internal/callers"
	"github.com/payonce/payonce/peers/internal/fixture"
)

func decodeGoccy(body []byte, into *callers.Intent) error { return goccy.Unmarshal(body, into) }

func undecoded() callers.Caller {
	return callers.Floor("floor: no decoding", func(_ []byte, into *callers.Intent) error { into.ID = "unread"; return nil })
}

// charging makes each caller a contender, whose workers charge an order each.
func charging(ctx context.Context, at callers.Endpoint, orders []callers.Order, all ...callers.Caller) (contenders []contender) {
	for _, caller := range all {
		charge := caller.New(at)
		contenders = append(contenders, contender{caller.Name, func(worker int) error {
			id, err := charge(ctx, orders[worker])
			return expect(id != "", err)
		}})
	}
	return contenders
}

// clients returns payonce, two of stripe-go and four other peers, then the floors.
func clients() []callers.Caller {
	return []callers.Caller{
		callers.Payonce(),
		callers.StripeGo(callers.Defaults), callers.StripeGo(callers.ForSpeed),
		callers.Retryable(callers.Defaults), callers.Retryable(callers.ForSpeed),
		callers.Resty(callers.Defaults), callers.Resty(callers.ForSpeed),
		callers.Floor("floor: encoding/json", callers.DecodeJSON), callers.Floor("floor: goccy/go-json", decodeGoccy),
	}
}

// Places in clients.
const (
	ours = iota
	stripeGo
	stripeGoTuned
	retryable
	retryableTuned
	resty
	restyTuned
	floorJSON
	floorGoccy
)

func (b *bench) charge(ctx context.Context) error {
	order := callers.NewOrder("1001")
	endpoint, tape, err := fixture.Intent(ctx, order)
	if err != nil {
		return err
	}
	s, err := b.measure(ctx, pace{time: b.turn}, charging(ctx, endpoint, []callers.Order{order}, append(clients(), undecoded())...)...)
	if err != nil {
		return err
	}
	b.say("The reply is a PaymentIntent of %d bytes. stripe-go decodes all of it; retryablehttp, resty and the floors decode four fields. "+
		"Tuned peers have no logger and no timeout.", tape.Bytes())
	b.scores("Client", s)
	b.targets(
		speedUp("Beside stripe-go", s[ours].ns, s[stripeGo].ns, 4),
		speedUp("Beside stripe-go, the further goal", s[ours].ns, s[stripeGo].ns, 8),
		speedUp("Beside retryablehttp at its best", s[ours].ns, fastest(s[retryable], s[retryableTuned]).ns, 1),
		judge("Allocations", whole(s[ours].allocs), "under 80", s[ours].allocs < 80),
	)
	return nil
}

func (b *bench) tls(ctx context.Context) error {
	orders := make([]callers.Order, 64)
	for i := range orders {
		orders[i] = echoOrder(i)
	}
	b.say("The server is another process on the same cores, and answers at once. Each client has its own default transport, plus the " +
		"server's certificate. Tuned peers and the floors keep a large idle pool; on HTTP/1.1 the others keep two or three connections, " +
		"and so spend their time on handshakes. Time is the wall time for each call, across all callers.")
	var targets []target
	for _, protocol := range []string{http1, http2} {
		srv, err := startEcho(ctx, protocol, 0, 0)
		if err != nil {
			return err
		}
		s, err := b.measure(ctx, pace{workers: len(orders), time: 3 * b.turn}, charging(ctx, srv.Endpoint, orders, clients()...)...)
		if srv.stop(); err != nil {
			return err
		}
		b.scores(protocol, s)
		rival, lead, ofFloor := fastest(s[stripeGo], s[retryable], s[resty]), 4.0, 0.85
		if protocol == http2 {
			rival, lead, ofFloor = s[stripeGo], 1.5, 0.9
		}
		targets = append(targets,
			speedUp(protocol+", beside "+rival.name, s[ours].ns, rival.ns, lead),
			share(protocol+", of the floor on the standard library", s[ours].ns, s[floorJSON].ns, ofFloor),
			share(protocol+", of the floor with goccy/go-json", s[ours].ns, s[floorGoccy].ns, ofFloor))
	}
	b.targets(targets...)
	return nil
}
