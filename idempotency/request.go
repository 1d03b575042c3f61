package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// parseKey accepts a bare key, or an RFC 8941 string with optional parameters.
func parseKey(values []string, maxBytes int) (string, error) {
	if len(values) != 1 {
		return "", errors.New("the request needs exactly one Idempotency-Key header")
	}
	key := strings.Trim(values[0], " \t")
	if strings.HasPrefix(key, `"`) {
		var ok bool
		if key, ok = unquote(key); !ok {
			return "", errors.New("the Idempotency-Key starts with a quote but is not a well-formed string")
		}
	}
	if key == "" || len(key) > maxBytes {
		return "", fmt.Errorf("the Idempotency-Key must have 1 to %d characters", maxBytes)
	}
	for i := range len(key) {
		if key[i] < ' ' || key[i] > '~' {
			return "", errors.New("the Idempotency-Key must be printable ASCII")
		}
	}
	return key, nil
}

func unquote(s string) (string, bool) {
	var key strings.Builder
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			return key.String(), i+1 == len(s) || s[i+1] == ';'
		case '\\':
			if i++; i == len(s) || (s[i] != '"' && s[i] != '\\') {
				return "", false
			}
		}
		key.WriteByte(s[i])
	}
	return "", false
}

// appendField writes s after its length, so that no two lists of fields give the
// same bytes.
func appendField(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// recordID is a stored format: a change would make every stored key look new.
func recordID(scope, key string) [32]byte {
	var buf [256]byte
	return sha256.Sum256(append(appendField(buf[:0], scope), key...))
}

// A scratch holds the bytes of a fingerprint: the request's method, path and
// query as fields, then its payload. This too is a stored format.
type scratch struct {
	buf  []byte
	body bodyReader
}

var scratches = sync.Pool{New: func() any { return &scratch{buf: make([]byte, 0, 4<<10)} }}

func (s *scratch) free() {
	if cap(s.buf) <= 64<<10 {
		scratches.Put(s)
	}
}

// read returns the request's body, which is valid until s is freed, and its
// fingerprint. A body over the limit gives an [http.MaxBytesError].
func (s *scratch) read(r *http.Request, cfg *Config) (body []byte, sum [32]byte, err error) {
	s.buf = appendField(s.buf[:0], r.Method)
	s.buf = appendField(s.buf, pathOf(r))
	s.buf = appendField(s.buf, r.URL.RawQuery)
	start := len(s.buf)
	if err := s.appendBody(r, cfg.MaxRequestBytes); err != nil {
		return nil, sum, err
	}
	if body = s.buf[start:]; len(body) == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0) {
		return nil, sum, errBodyConsumed
	}
	if cfg.Fingerprint == nil {
		return body, sha256.Sum256(s.buf), nil
	}
	payload, err := cfg.Fingerprint(r, body)
	return body, sha256.Sum256(slices.Concat(s.buf[:start], payload)), err
}

var errBodyConsumed = errors.New("other middleware has already read the body, so a changed request could not be told from a repeat; this try was not run")

// pathOf returns the request's path, after the one that the client sent if a
// router has changed it: behind http.StripPrefix, two endpoints can look alike.
func pathOf(r *http.Request) string {
	path := r.URL.EscapedPath()
	if sent, _, _ := strings.Cut(r.RequestURI, "?"); sent != path && strings.HasPrefix(sent, "/") {
		return sent + " " + path
	}
	return path
}

// scope calls fn with the body readable again, since it may parse a form.
func (s *scratch) scope(r *http.Request, body []byte, fn func(*http.Request) string) string {
	original := r.Body
	defer func() { r.Body = original }()
	s.body.Reset(body)
	r.Body = &s.body
	return fn(r)
}

func (s *scratch) appendBody(r *http.Request, limit int) error {
	if r.Body == nil {
		return nil
	}
	for start := len(s.buf); r.ContentLength <= int64(limit); {
		s.buf = slices.Grow(s.buf, 512)
		n, err := r.Body.Read(s.buf[len(s.buf):cap(s.buf)])
		if s.buf = s.buf[:len(s.buf)+n]; len(s.buf)-start > limit {
			break
		}
		if err == io.EOF {
			return nil
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return err
		}
		if err != nil {
			return errors.New("the request body could not be read to its end")
		}
	}
	return &http.MaxBytesError{Limit: int64(limit)}
}
