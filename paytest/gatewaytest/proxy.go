package gatewaytest

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/paytest"
)

// A proxy makes the suite's faults before a fake that has none.
type proxy struct {
	fake http.Handler

	mu        sync.Mutex
	faults    []paytest.Fault
	heldUntil time.Time // writes get 409 until then
	stored500 bool      // writes get 500 from now on
}

func startProxy(t *testing.T, fakeURL string) (proxyURL string, script func(...paytest.Fault)) {
	target, err := url.Parse(fakeURL)
	if err != nil {
		t.Fatalf("Target.URL: %v", err)
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	p := &proxy{fake: forward}
	srv := httptest.NewServer(p)
	t.Cleanup(srv.Close)
	return srv.URL, func(faults ...paytest.Fault) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = append(p.faults, faults...)
	}
}

// next returns the name and the duration of the fault that a request meets.
func (p *proxy) next(read bool) (name string, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !read && time.Now().Before(p.heldUntil):
		return "held", 0
	case !read && p.stored500:
		return "stored", 0
	case len(p.faults) == 0:
		return "", 0
	}
	text, onReads := strings.CutPrefix(p.faults[0].String(), "read:")
	if read != onReads {
		return "", 0
	}
	name, duration, _ := strings.Cut(text, ":")
	p.faults = p.faults[1:]
	d, _ = time.ParseDuration(duration) // most faults have none
	if name == "in_progress" {
		p.heldUntil = time.Now().Add(d)
	}
	p.stored500 = p.stored500 || name == paytest.Stored500AfterWork().String()
	return name, d
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const elsewhere = "/gatewaytest/elsewhere"
	if r.URL.Path == elsewhere {
		_, _ = io.WriteString(w, `{"ok":true}`)
		return
	}
	switch fault, d := p.next(r.Method == http.MethodGet); fault {
	case "":
		p.fake.ServeHTTP(w, r)
	case "request_lost":
		panic(http.ErrAbortHandler)
	case "held":
		w.WriteHeader(http.StatusConflict)
	case "stored":
		w.WriteHeader(http.StatusInternalServerError)
	case "rate_limited":
		w.Header().Set("Retry-After", strings.TrimSuffix(d.String(), "s"))
		w.WriteHeader(http.StatusTooManyRequests)
	case "unavailable":
		w.WriteHeader(http.StatusServiceUnavailable)
	case "unauthorized":
		w.WriteHeader(http.StatusUnauthorized)
	case "redirect":
		http.Redirect(w, r, elsewhere, http.StatusFound)
	default:
		p.spoilReply(w, r, fault)
	}
}

// spoilReply lets the fake do the work, and keeps its reply from the client.
func (p *proxy) spoilReply(w http.ResponseWriter, r *http.Request, fault string) {
	reply := httptest.NewRecorder()
	p.fake.ServeHTTP(reply, r)
	switch fault {
	case "in_progress":
		w.WriteHeader(http.StatusConflict)
		return
	case paytest.Stored500AfterWork().String():
		w.WriteHeader(http.StatusInternalServerError)
		return
	case "html":
		_, _ = io.WriteString(w, "<html><body>Please wait</body></html>")
		return
	case "silence":
		<-r.Context().Done()
	case "cut_body":
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Next(reply.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler)
}
