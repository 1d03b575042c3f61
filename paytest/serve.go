package paytest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"
)

const maxBody = 1 << 20

// A dialect is one vendor's wire format over the shared ledger.
type dialect interface {
	routes() map[string]handler
	// admit checks the credentials and sets the request's account, key and
	// fingerprint. A reply turns the request away.
	admit(*request) *reply
	refuse(refusal) *reply
	// finish adds the headers that go on a reply as it is sent.
	finish(*request, *reply)
	// prefixes returns what the IDs of charges, refunds and disputes start with.
	prefixes() (charge, refund, dispute string)
	// mark labels a hosted payment with its order, as payonce's client would.
	mark(*charge) error
	// events renders a change as webhooks.
	events(change) []message
	secret() string
	sign(m message, h http.Header)
}

// A handler runs with the server locked.
type handler func(*request) *reply

// A refusal is an error that every dialect has, each in its own words.
type refusal int

const (
	unauthorized refusal = iota
	noRoute
	badKey
	keyInUse
	keyReused
	rateLimited
	unavailable
	internalError
)

type request struct {
	*http.Request
	id          string
	body        []byte
	account     string // separates key spaces and objects
	key         string // empty if the request is not idempotent
	fingerprint string // what must stay the same under one key
	fault       Fault
	worked      chan struct{} // if set, is closed once the work is done
}

type reply struct {
	status   int
	header   http.Header
	body     []byte
	unstored bool   // nothing ran, so the key stays free
	replayOf string // the ID of the request that a replay first answered
}

// An object is a JSON object to send.
type object map[string]any

// with sets a field unless its value is empty.
func (o object) with(name, value string) object {
	if value != "" {
		o[name] = value
	}
	return o
}

func (o object) encode() []byte {
	body, _ := json.Marshal(o) // only strings, numbers and containers of them
	return body
}

func jsonReply(status int, o object) *reply { return rawReply(status, "application/json", o.encode()) }

func rawReply(status int, contentType string, body []byte) *reply {
	return &reply{status: status, header: http.Header{"Content-Type": {contentType}}, body: body}
}

// notStored marks a refusal that leaves the key free.
func (r *reply) notStored() *reply {
	r.unstored = true
	return r
}

func (r *reply) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // the caller may have hung up
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range s.dialect.routes() {
		mux.Handle(pattern, s.endpoint(h))
	}
	mux.Handle("/", s.endpoint(func(*request) *reply { return s.dialect.refuse(noRoute).notStored() }))
	mux.Handle("/_sandbox/", s.control())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.enter() {
			hangUp()
		}
		defer s.running.Done()
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		mux.ServeHTTP(w, r)
	})
}

// hangUp closes the connection, or resets the HTTP/2 stream.
func hangUp() { panic(http.ErrAbortHandler) }

// endpoint serves one route of the API through the next fault.
func (s *Server) endpoint(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, "paytest: the request body is cut short or over 1 MiB", http.StatusRequestEntityTooLarge)
			return
		}
		req := s.receive(r, body)
		rep := s.answer(req, h)
		s.dialect.finish(req, rep)
		rep.header.Set("Content-Length", strconv.Itoa(len(rep.body)))

		switch req.fault.kind {
		case replyLost:
			hangUp()
		case silence:
			var end <-chan time.Time
			if req.fault.lasts > 0 {
				end = time.After(req.fault.lasts)
			}
			select {
			case <-end:
			case <-r.Context().Done():
			case <-s.ctx.Done():
			}
			hangUp()
		case cutBody:
			rep.body = rep.body[:len(rep.body)/2]
			rep.write(w)
			_ = http.NewResponseController(w).Flush() // the connection is cut either way
			hangUp()
		case html:
			rep = rawReply(http.StatusOK, "text/html", []byte("<html><body><h1>We will be right back</h1></body></html>"))
		}
		rep.write(w)
	}
}

// receive counts a request and picks its fault.
func (s *Server) receive(r *http.Request, body []byte) *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	req := &request{Request: r, id: s.newID("req_"), body: body}
	s.traffic.Requests++
	if r.Method == http.MethodGet {
		req.fault = s.faults[onReads].next()
	} else {
		s.traffic.Writes++
		req.fault = s.faults[onWrites].next()
	}
	if req.fault.kind != pass {
		s.traffic.Faults++
	}
	return req
}

// answer applies the faults that strike before the work, or else does it.
func (s *Server) answer(req *request, h handler) *reply {
	switch req.fault.kind {
	case requestLost:
		hangUp()
	case denied:
		return s.dialect.refuse(unauthorized)
	case down:
		return s.dialect.refuse(unavailable)
	case throttled:
		rep := s.dialect.refuse(rateLimited)
		if d := req.fault.lasts; d > 0 {
			rep.header.Set("Retry-After", strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10))
		}
		return rep
	case redirect:
		rep := rawReply(http.StatusFound, "text/plain", []byte("Found"))
		rep.header.Set("Location", movedPath)
		return rep
	}
	if rep := s.dialect.admit(req); rep != nil {
		return rep
	}
	if req.fault.kind != inProgress {
		return s.once(req, h)
	}
	if req.fault.lasts > 0 {
		// A twin of the request does the work and holds the key.
		twin, ended := *req, make(chan struct{})
		twin.Request, twin.worked = req.Clone(s.ctx), make(chan struct{})
		s.running.Go(func() {
			defer close(ended)
			s.once(&twin, h)
		})
		select {
		case <-twin.worked:
		case <-ended:
		}
	}
	return s.dialect.refuse(keyInUse)
}

// work runs a handler, with the faults that strike while the key is held.
func (s *Server) work(req *request, h handler) *reply {
	if req.fault.kind == stored500 {
		return s.dialect.refuse(internalError)
	}
	var rep *reply
	s.transact(func() { rep = h(req) })
	if req.worked != nil {
		close(req.worked)
		s.sleep(req.fault.lasts)
	}
	if req.fault.kind == stored500AfterWork {
		return s.dialect.refuse(internalError)
	}
	return rep
}

// transact runs f with the server locked, then sends the webhooks that must
// arrive before the caller has its answer.
func (s *Server) transact(f func()) {
	var early []delivery
	func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		f()
		early, s.early = s.early, nil
	}()
	for _, d := range early {
		s.hooks.try(d)
	}
}
