package paytest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	keyHeader    = "Idempotency-Key"
	replayHeader = "Idempotent-Replayed"
	// firstHeader is stored with a handler's reply, and so tells it from the
	// middleware's own. It holds the request's ID.
	firstHeader = "Paytest-First-Request"
)

// A keyLife ages a key by the server's clock, which no store knows: an expired
// key moves to a new epoch, and the epoch is part of its scope.
type keyLife struct {
	epoch  int
	stored time.Time
}

// A job is the work that the middleware guards. It travels in the context.
type job struct {
	scope string
	run   func() *reply
}

type jobKey struct{}

func jobOf(r *http.Request) job { return r.Context().Value(jobKey{}).(job) }

// keepKeys sets up the middleware that keeps every dialect's keys.
func (s *Server) keepKeys() error {
	store := s.cfg.Store
	if store == nil {
		store = idempotency.NewMemoryStore(idempotency.WithMaxKeys(1<<24), idempotency.WithMaxBytes(8<<30))
	}
	mw, err := idempotency.New(idempotency.Config{
		Store:           store,
		Scope:           func(r *http.Request) string { return jobOf(r).scope },
		TTL:             max(s.cfg.KeyTTL, time.Hour),
		MaxRequestBytes: 4 * maxBody, // a fingerprint can be longer than its body
	})
	if err != nil {
		return err
	}
	s.keyed = mw.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rep := jobOf(r).run()
		if rep.unstored {
			idempotency.DidNothing(r.Context())
		}
		rep.write(w)
	}))
	return nil
}

// once runs a handler under the request's key, if it has one, and puts the
// middleware's verdict in the dialect's words.
func (s *Server) once(req *request, h handler) *reply {
	if req.key == "" {
		return s.work(req, h)
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(req.account+"\n"+req.key)))
	epoch := s.epoch(name)
	ctx := context.WithValue(req.Context(), jobKey{}, job{
		scope: fmt.Sprint("paytest/", s.tag, "/", epoch),
		run: func() *reply {
			rep := s.work(req, h)
			rep.header.Set(firstHeader, req.id)
			if !rep.unstored {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.keys[name] = keyLife{epoch, s.now()}
			}
			return rep
		},
	})
	inner, _ := http.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(req.fingerprint)) // constant method and URL
	inner.Header.Set(keyHeader, name)
	w := httptest.NewRecorder()
	s.keyed.ServeHTTP(w, inner)

	if first := w.Header().Get(firstHeader); first != "" {
		rep := &reply{status: w.Code, header: w.Header().Clone(), body: w.Body.Bytes()}
		if first != req.id {
			rep.replayOf = first
		}
		rep.header.Del(firstHeader)
		rep.header.Del(replayHeader)
		return rep
	}
	switch w.Code {
	case http.StatusConflict:
		return s.dialect.refuse(keyInUse)
	case http.StatusUnprocessableEntity:
		return s.dialect.refuse(keyReused)
	case http.StatusServiceUnavailable:
		return s.dialect.refuse(unavailable)
	}
	return s.dialect.refuse(internalError)
}

func (s *Server) epoch(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	life := s.keys[name]
	if !life.stored.IsZero() && s.now().Sub(life.stored) >= s.cfg.KeyTTL {
		life = keyLife{epoch: life.epoch + 1}
		s.keys[name] = life
	}
	return life.epoch
}
