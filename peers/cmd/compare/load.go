package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/peers/internal/callers"
)

// gauge returns the sum of some of the runtime's metrics.
func gauge(names ...string) (sum uint64) {
	for _, name := range names {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		sum += sample[0].Value.Uint64()
	}
	return sum
}

// liveHeap returns what a collection cannot free. It takes two to empty the pools.
func liveHeap() uint64 {
	runtime.GC()
	runtime.GC()
	return gauge("/gc/heap/live:bytes")
}

func (b *bench) manyInFlight(ctx context.Context) error {
	b.say("%d calls begin at once on a new client, over TLS. Held: the server answers none until all are waiting, and TryTimeout is raised "+
		"to allow that. Burst: the server answers each after a second, and the client has default settings. The server is another process; "+
		"memory is the client's heap and stacks. Each needs a file descriptor for each connection.", b.inFlight)
	b.head("Calls", "Succeeded", "Most at the server", "Requests", "Connections", "Time", "Peak memory", "Peak goroutines", "Goroutines after closing")
	var targets []target
	for _, protocol := range []string{http1, http2} {
		held, err1 := b.callAtOnce(ctx, protocol+", held", protocol, b.inFlight, 0, payonce.RetryPolicy{TryTimeout: 90 * time.Second, MaxElapsed: 2 * time.Minute})
		burst, err2 := b.callAtOnce(ctx, protocol+", burst", protocol, 0, time.Second, payonce.RetryPolicy{})
		if err := cmp.Or(err1, err2, ctx.Err()); err != nil {
			return err
		}
		targets = append(targets, held, burst)
	}
	b.targets(targets...)
	return nil
}

func (b *bench) callAtOnce(ctx context.Context, name, protocol string, quorum int, delay time.Duration, policy payonce.RetryPolicy) (target, error) {
	srv, err := startEcho(ctx, protocol, quorum, delay)
	if err != nil {
		return target{}, err
	}
	client, err := callers.Client(srv.Endpoint).WithRetry(policy)
	if err != nil {
		srv.stop()
		return target{}, err
	}
	liveHeap()
	errs := make([]error, b.inFlight)
	var paid, ended atomic.Int64
	start := time.Now()
	for i := range errs {
		go func() {
			defer ended.Add(1)
			if _, errs[i] = client.Charges.Create(ctx, echoOrder(i).Params()); errs[i] == nil {
				paid.Add(1)
			}
		}()
	}
	var memory uint64
	var goroutines int
	for last := false; !last; time.Sleep(10 * time.Millisecond) {
		last = ended.Load() == int64(b.inFlight)
		memory = max(memory, gauge("/memory/classes/heap/objects:bytes", "/memory/classes/heap/stacks:bytes"))
		goroutines = max(goroutines, runtime.NumGoroutine())
	}
	took := time.Since(start)
	left := closeDown(client)
	c := srv.stop()
	b.row(name, fmt.Sprint(paid.Load()), fmt.Sprint(c.Peak), fmt.Sprint(c.Requests), fmt.Sprint(c.Connections),
		duration(float64(took)), mebibytes(memory), fmt.Sprint(goroutines), fmt.Sprint(left))
	measured := fmt.Sprint(paid.Load(), " succeeded")
	if err := cmp.Or(errs...); err != nil {
		measured += fmt.Sprint("; ", err)
	}
	return judge(name, measured, strconv.Itoa(b.inFlight), c.Peak >= int64(quorum) && paid.Load() == int64(b.inFlight)), nil
}

// closeDown closes the client's connections, and counts the goroutines once they stop ending.
func closeDown(client *payonce.Client) (goroutines int) {
	for before := -1; before != goroutines; goroutines = runtime.NumGoroutine() {
		before = goroutines
		client.CloseIdleConnections()
		time.Sleep(200 * time.Millisecond)
	}
	return goroutines
}

// soakInterval gives 200 orders a second.
const soakInterval = 5 * time.Millisecond

func (b *bench) soakTest(ctx context.Context) error {
	srv, err := startRemote(ctx, roleSandbox)
	if err != nil {
		return err
	}
	b.say("%d orders a second for %v, with a fault on %s of writes. One order in ten is clicked twice, and one in ten is refunded. "+
		"The sandbox is another process, so the heap and the goroutines are the client's alone.", time.Second/soakInterval, b.soak, percent(soakFaults))
	b.head("After", "Orders", "Live heap", "Goroutines")
	client, idle := callers.Client(srv.Endpoint), runtime.NumGoroutine()
	var paid, unknown atomic.Int64
	var calls sync.WaitGroup
	type sample struct{ heap, goroutines float64 }
	var samples []sample
	start, orders := time.Now(), 0
	for range 10 {
		steadily(ctx, soakInterval, b.soak/10, func(int) {
			orders++
			n, params := orders, callers.NewOrder(strconv.Itoa(orders)).Params()
			if n%10 == 0 {
				calls.Go(func() { _, _ = client.Charges.Create(ctx, params) }) // the ledger judges it
			}
			calls.Go(func() {
				charge, err := client.Charges.Create(ctx, params)
				switch {
				case errors.Is(err, payonce.ErrUnknown):
					unknown.Add(1)
				case err == nil:
					if paid.Add(1); n%10 == 5 {
						_ = refund(ctx, client, charge.ID, "rma-1") // only load
					}
				}
			})
		})
		goroutines, heap := runtime.NumGoroutine(), liveHeap()
		samples = append(samples, sample{float64(heap), float64(goroutines)})
		b.row(time.Since(start).Round(time.Second).String(), strconv.Itoa(orders), mebibytes(heap), strconv.Itoa(goroutines))
	}
	calls.Wait()
	left := closeDown(client)
	b.row("Closing", strconv.Itoa(orders), mebibytes(liveHeap()), strconv.Itoa(left))
	c := srv.stop()
	b.say("%d requests met %d faults. Callers were told of %d payments and %d unknown outcomes; the ledger has %d debits.",
		c.Requests, c.Faults, paid.Load(), unknown.Load(), c.Debits)

	flat := func(name string, figure func(sample) float64) target {
		growth := median(samples[7:], figure) / median(samples[1:4], figure)
		return judge(name+", the last three samples over the second to fourth", times(growth), "at most 1.50x", growth <= 1.5) // a steady leak gives up to 3x
	}
	extra := int64(c.Debits) - paid.Load()
	b.targets(
		flat("Live heap", func(s sample) float64 { return s.heap }),
		flat("Goroutines", func(s sample) float64 { return s.goroutines }),
		judge("Goroutines left after closing", strconv.Itoa(left-idle), "0", left <= idle),
		judge("Orders debited twice", strconv.Itoa(c.Doubled), "0", c.Doubled == 0),
		judge("Debits beyond the reported payments", fmt.Sprint(extra), fmt.Sprint("0 to ", unknown.Load()), 0 <= extra && extra <= unknown.Load()),
	)
	return ctx.Err()
}
