package paytest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A Fault is one way for a request to go wrong. It strikes a write, unless
// OnReads says otherwise. The zero Fault is Pass.
type Fault struct {
	kind   faultKind
	lasts  time.Duration
	target int
}

const (
	onWrites = iota
	onReads
)

type faultKind int

const (
	pass faultKind = iota
	requestLost
	replyLost
	silence
	cutBody
	html
	inProgress
	throttled
	down
	stored500
	stored500AfterWork
	denied
	redirect
)

// faultNames is in the order of the kinds.
const faultNames = "pass request_lost reply_lost silence cut_body html in_progress rate_limited " +
	"unavailable stored_500 stored_500_after_work unauthorized redirect"

// Pass lets a request through, so that a script can strike a later one.
func Pass() Fault { return Fault{} }

// RequestLost cuts the connection before any work.
func RequestLost() Fault { return Fault{kind: requestLost} }

// ReplyLost does the work, then cuts the connection.
func ReplyLost() Fault { return Fault{kind: replyLost} }

// Silence does the work, says nothing for d, then cuts the connection. With a
// d of zero it waits until the caller gives up.
func Silence(d time.Duration) Fault { return Fault{kind: silence, lasts: d} }

// CutBody does the work, and cuts the connection halfway through the reply.
func CutBody() Fault { return Fault{kind: cutBody} }

// HTML does the work, and answers 200 with a web page.
func HTML() Fault { return Fault{kind: html} }

// InProgress answers 409 as if the request had a twin that came first. The
// twin does the work and holds the key for d, so resends get 409 until then.
// With a d of zero there is one 409 and no work.
func InProgress(d time.Duration) Fault { return Fault{kind: inProgress, lasts: d} }

// RateLimited answers 429 before any work. Unless retryAfter is zero, it is
// sent as Retry-After, rounded up to seconds.
func RateLimited(retryAfter time.Duration) Fault { return Fault{kind: throttled, lasts: retryAfter} }

// Unavailable answers 503 before any work.
func Unavailable() Fault { return Fault{kind: down} }

// Stored500 does no work, and stores a 500 under the key for every resend. A
// key that already has a result keeps it.
func Stored500() Fault { return Fault{kind: stored500} }

// Stored500AfterWork is Stored500 with the work done.
func Stored500AfterWork() Fault { return Fault{kind: stored500AfterWork} }

// Unauthorized answers 401 before any work.
func Unauthorized() Fault { return Fault{kind: denied} }

// Redirect does no work, and answers 302 to a page that gives 200 and JSON.
func Redirect() Fault { return Fault{kind: redirect} }

// OnReads returns the fault, aimed at a GET instead of a write.
func (f Fault) OnReads() Fault {
	f.target = onReads
	return f
}

// Times returns the fault n times over: srv.Script(f.Times(3)...).
func (f Fault) Times(n int) []Fault { return slices.Repeat([]Fault{f}, max(n, 0)) }

// String returns the fault as ParseFault reads it.
func (f Fault) String() string {
	text := strings.Fields(faultNames)[f.kind]
	if f.lasts > 0 {
		text += ":" + f.lasts.String()
	}
	if f.target == onReads {
		text = "read:" + text
	}
	return text
}

// ParseFault reads a fault's name in snake case, with an optional duration
// after it and "read:" before it: "reply_lost", "rate_limited:2s",
// "read:unavailable".
func ParseFault(text string) (Fault, error) {
	var f Fault
	rest, reads := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "read:")
	if reads {
		f.target = onReads
	}
	name, lasts, timed := strings.Cut(rest, ":")
	f.kind = faultKind(slices.Index(strings.Fields(faultNames), name))
	if f.kind < 0 {
		return Fault{}, fmt.Errorf("paytest: unknown fault %q: use one of %s", text, faultNames)
	}
	if !timed {
		return f, nil
	}
	if f.kind != silence && f.kind != inProgress && f.kind != throttled {
		return Fault{}, fmt.Errorf("paytest: fault %q takes no duration", name)
	}
	var err error
	if f.lasts, err = time.ParseDuration(lasts); err != nil || f.lasts < 0 {
		return Fault{}, fmt.Errorf("paytest: fault %q needs a duration such as 2s", text)
	}
	return f, nil
}

// Script queues faults, one for each coming request. Writes and reads have a
// queue each. Random faults wait until the queue is empty.
//
// On a reused HTTP/1.1 connection that is cut, net/http resends a keyed POST
// by itself, so one call of Do can use up two faults.
func (s *Server) Script(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range faults {
		s.faults[f.target].script = append(s.faults[f.target].script, f)
	}
}

// SetFaultRate makes that share of requests, from 0 to 1, meet a fault drawn
// evenly from the given ones. With none given it draws from those that a
// prompt resend cures, on writes only: RequestLost, ReplyLost, CutBody, HTML,
// InProgress for 20 ms, RateLimited and Unavailable.
func (s *Server) SetFaultRate(rate float64, from ...Fault) {
	if len(from) == 0 {
		from = []Fault{RequestLost(), ReplyLost(), CutBody(), HTML(),
			InProgress(20 * time.Millisecond), RateLimited(0), Unavailable()}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for target := range s.faults {
		s.faults[target].rate = rate
		s.faults[target].from = slices.DeleteFunc(slices.Clone(from), func(f Fault) bool { return f.target != target })
	}
}

// ClearFaults ends all scripted and random faults, those of webhooks too.
func (s *Server) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[onWrites].clear()
	s.faults[onReads].clear()
	s.hooks.faults.clear()
}

// A picker gives scripted values first, then random ones at a rate, and
// otherwise the zero value.
type picker[F any] struct {
	script []F
	rate   float64
	from   []F
	random *rand.Rand
}

func newPicker[F any](seed, stream uint64) picker[F] {
	return picker[F]{random: rand.New(rand.NewPCG(seed, stream))}
}

func (p *picker[F]) next() (f F) {
	switch {
	case len(p.script) > 0:
		f, p.script = p.script[0], p.script[1:]
	case len(p.from) > 0 && p.random.Float64() < p.rate:
		f = p.from[p.random.IntN(len(p.from))]
	}
	return f
}

func (p *picker[F]) clear() { p.script, p.from = nil, nil }
