package idempotency

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

const (
	// recordOverhead is what a record takes beside its response, with its share
	// of the map and the heap.
	recordOverhead = 208
	// sweepBatch is how many expired records a claim drops in passing. Any number
	// above one outpaces the claims that add records.
	sweepBatch = 4
)

// A MemoryStore is a bounded [Store] for one process. Its keys die with the
// process, so a retry that crosses a restart runs again. When it is full of
// live keys it refuses new ones with [ErrFull]. It starts no goroutine: expired
// records are dropped as claims arrive. Make one with [NewMemoryStore].
type MemoryStore struct {
	maxKeys  int
	maxBytes int64
	now      func() time.Duration // since the store was made

	mu      sync.Mutex
	records map[[32]byte]*record
	expiry  expiryHeap
	bytes   int64
}

type record struct {
	response    []byte
	id          [32]byte
	fingerprint [32]byte
	owner       [16]byte
	leaseEnd    time.Duration
	expires     time.Duration
	index       int // in the expiry heap
	takenOver   bool
}

// A MemoryOption changes a default of [NewMemoryStore].
type MemoryOption func(*MemoryStore)

// WithMaxKeys bounds the number of live keys. The default is 1,000,000.
func WithMaxKeys(n int) MemoryOption {
	return func(s *MemoryStore) { s.maxKeys = n }
}

// WithMaxBytes bounds the memory that records take. The default is 512 MiB.
// Requests that are already running may pass the bound by their responses.
func WithMaxBytes(n int64) MemoryOption {
	return func(s *MemoryStore) { s.maxBytes = n }
}

// WithClock replaces the clock by which leases lapse and keys expire.
func WithClock(now func() time.Time) MemoryOption {
	return func(s *MemoryStore) {
		start := now()
		s.now = func() time.Duration { return now().Sub(start) }
	}
}

// NewMemoryStore returns an empty store.
func NewMemoryStore(options ...MemoryOption) *MemoryStore {
	start := time.Now()
	s := &MemoryStore{
		maxKeys:  1_000_000,
		maxBytes: 512 << 20,
		now:      func() time.Duration { return time.Since(start) },
		records:  make(map[[32]byte]*record),
	}
	for _, option := range options {
		option(s)
	}
	return s
}

// Claim implements [Store].
func (s *MemoryStore) Claim(_ context.Context, c Claim) (Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	r := s.live(c.ID, now)
	switch {
	case r == nil:
		return s.insert(&c, now)
	case r.fingerprint != c.Fingerprint:
		return Result{State: Mismatch}, nil
	case r.response != nil:
		return Result{State: Completed, Response: r.response}, nil
	case r.owner == c.Owner && r.takenOver:
		return Result{State: TakenOver}, nil
	case r.owner == c.Owner:
		return Result{State: Acquired}, nil
	case r.leaseEnd > now:
		return Result{State: InProgress}, nil
	case !c.TakeOver:
		return Result{State: Abandoned}, nil
	}
	r.owner, r.takenOver = c.Owner, true
	r.lease(&c, now)
	heap.Fix(&s.expiry, r.index)
	return Result{State: TakenOver}, nil
}

// Renew implements [Store].
func (s *MemoryStore) Renew(_ context.Context, c Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	r := s.live(c.ID, now)
	if r == nil || r.owner != c.Owner || r.response != nil {
		return ErrNotOwner
	}
	r.lease(&c, now)
	heap.Fix(&s.expiry, r.index)
	return nil
}

// Complete implements [Store].
func (s *MemoryStore) Complete(_ context.Context, c Claim, response []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	r := s.live(c.ID, now)
	if r == nil || r.owner != c.Owner {
		return ErrNotOwner
	}
	if r.response == nil {
		r.response, r.expires = response, now+c.TTL
		s.bytes += int64(cap(response))
		heap.Fix(&s.expiry, r.index)
	}
	return nil
}

// Release implements [Store].
func (s *MemoryStore) Release(_ context.Context, c Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.live(c.ID, s.now())
	switch {
	case r == nil || r.owner != c.Owner || r.response != nil:
	case r.takenOver:
		r.owner, r.leaseEnd = [16]byte{}, 0
	default:
		s.remove(r)
	}
	return nil
}

func (s *MemoryStore) live(id [32]byte, now time.Duration) *record {
	r := s.records[id]
	if r != nil && r.expires <= now {
		s.remove(r)
		return nil
	}
	return r
}

func (s *MemoryStore) insert(c *Claim, now time.Duration) (Result, error) {
	for n := 0; (n < sweepBatch || s.full()) && len(s.expiry) > 0 && s.expiry[0].expires <= now; n++ {
		s.remove(s.expiry[0])
	}
	if s.full() {
		return Result{}, ErrFull
	}
	r := &record{id: c.ID, fingerprint: c.Fingerprint, owner: c.Owner}
	r.lease(c, now)
	s.records[c.ID] = r
	s.bytes += recordOverhead
	heap.Push(&s.expiry, r)
	return Result{State: Acquired}, nil
}

func (s *MemoryStore) full() bool {
	return len(s.records) >= s.maxKeys || s.bytes >= s.maxBytes
}

func (s *MemoryStore) remove(r *record) {
	delete(s.records, r.id)
	heap.Remove(&s.expiry, r.index)
	s.bytes -= recordOverhead + int64(cap(r.response))
}

func (r *record) lease(c *Claim, now time.Duration) {
	r.leaseEnd = now + c.Lease
	r.expires = r.leaseEnd + c.TTL
}

// expiryHeap keeps the record that expires first on top.
type expiryHeap []*record

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *expiryHeap) Push(x any) {
	r := x.(*record)
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return r
}
