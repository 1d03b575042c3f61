package idempotency

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// A recorder holds a handler's reply back, in stored form. It has no Flush or
// Unwrap, since nothing may reach the client before it is stored.
type recorder struct {
	header http.Header // the real one, so that the handler sees what outer middleware set
	outer  http.Header // its contents before the handler ran
	once   http.Header // for the first caller only, such as cookies
	status int
	stored []byte
}

func (rec *recorder) start(w http.ResponseWriter) {
	if rec.header = w.Header(); len(rec.header) > 0 {
		rec.outer = rec.header.Clone()
	}
}

func (rec *recorder) Header() http.Header { return rec.header }

func (rec *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if rec.status == 0 && status >= 200 {
		rec.status = status
		var head [256]byte
		rec.stored = slices.Clone(appendHead(head[:0], status, rec.header, rec.keep))
	}
}

func (rec *recorder) Write(p []byte) (int, error) {
	rec.WriteHeader(http.StatusOK)
	if rec.status == http.StatusNoContent || rec.status == http.StatusNotModified {
		return 0, http.ErrBodyNotAllowed
	}
	rec.stored = append(rec.stored, p...)
	return len(p), nil
}

// keep reports whether a header is to be stored: it is the handler's own, and
// fit for a replay.
func (rec *recorder) keep(name string, values []string) bool {
	if before, ok := rec.outer[name]; ok && slices.Equal(before, values) {
		return false
	}
	if replayable(name, rec.header["Connection"]) {
		return true
	}
	if rec.once == nil {
		rec.once = http.Header{}
	}
	rec.once[name] = slices.Clone(values)
	return false
}

// resetHeader undoes the handler's changes to the real header.
func (rec *recorder) resetHeader() {
	clear(rec.header)
	maps.Copy(rec.header, rec.outer)
}
