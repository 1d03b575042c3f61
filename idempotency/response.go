package idempotency

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strings"
)

// A stored response is, in a format that every later release must read:
//
//	1 byte   format, always 1
//	2 bytes  status, big-endian
//	4 bytes  length of the header block, big-endian
//	header block: for each header its name, a uvarint count and that many
//	         values, each name and value after its uvarint length
//	body
const (
	responseFormat = 1
	preambleLen    = 7
)

// appendHead starts a stored response with the headers that keep accepts.
func appendHead(b []byte, status int, h http.Header, keep func(name string, values []string) bool) []byte {
	b = append(b, responseFormat, byte(status>>8), byte(status), 0, 0, 0, 0)
	for name, values := range h {
		if keep(name, values) {
			b = binary.AppendUvarint(appendField(b, name), uint64(len(values)))
			for _, value := range values {
				b = appendField(b, value)
			}
		}
	}
	binary.BigEndian.PutUint32(b[3:], uint32(len(b)-preambleLen))
	return b
}

// send writes a stored response. One that it cannot read has still been run,
// so that is answered with outcome_unknown.
func send(w http.ResponseWriter, stored []byte, replayed bool) {
	h := w.Header()
	status, body, ok := decode(stored, h, replayed)
	if !ok {
		status, body, _ = decode(outcomeUnknown("the stored reply cannot be read"), h, replayed)
		delete(h, "Content-Length")
	}
	w.WriteHeader(status)
	if len(body) > 0 {
		_, _ = w.Write(body) // A client that is gone gets the replay when it retries.
	}
}

// decode adds a stored response's headers to h.
func decode(stored []byte, h http.Header, replayed bool) (status int, body []byte, ok bool) {
	if len(stored) < preambleLen || stored[0] != responseFormat {
		return 0, nil, false
	}
	status = int(binary.BigEndian.Uint16(stored[1:]))
	size, rest := binary.BigEndian.Uint32(stored[3:]), stored[preambleLen:]
	if status < 200 || status > 999 || uint64(size) > uint64(len(rest)) {
		return 0, nil, false
	}
	// All names and values share one string, and most value lists one array.
	block := headerBlock{raw: rest[:size], text: string(rest[:size])}
	values := make([]string, 0, 4)
	for block.pos < len(block.raw) {
		name, start := block.field(), len(values)
		for range block.count() {
			values = append(values, block.field())
		}
		if block.broken {
			return 0, nil, false
		}
		h[name] = values[start:len(values):len(values)]
	}
	if replayed {
		values = append(values, "true")
		h[replayedHeader] = values[len(values)-1:]
	}
	return status, rest[size:], true
}

type headerBlock struct {
	raw    []byte
	text   string
	pos    int
	broken bool
}

// count reads a uvarint, which cannot exceed the number of bytes left.
func (b *headerBlock) count() int {
	n, width := binary.Uvarint(b.raw[b.pos:])
	if width <= 0 || n > uint64(len(b.raw)-b.pos-width) {
		b.broken = true
		return 0
	}
	b.pos += width
	return int(n)
}

func (b *headerBlock) field() string {
	n := b.count()
	b.pos += n
	return b.text[b.pos-n : b.pos]
}

const replayedHeader = "Idempotent-Replayed"

// replayable reports whether a header belongs to the reply itself, rather than
// to one connection or one browser session.
func replayable(name string, connection []string) bool {
	name = http.CanonicalHeaderKey(name)
	switch name {
	case "Set-Cookie", "Set-Cookie2", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", replayedHeader:
		return false
	}
	for _, list := range connection {
		for hop := range strings.SplitSeq(list, ",") {
			if strings.EqualFold(strings.TrimSpace(hop), name) {
				return false
			}
		}
	}
	return !strings.HasPrefix(name, http.TrailerPrefix)
}

// problem returns an RFC 9457 error as a stored response.
func problem(status int, code, detail string) []byte {
	h := http.Header{"Content-Type": {"application/problem+json"}}
	body, _ := json.Marshal(struct { // Strings and a number always encode.
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, code, detail})
	return append(appendHead(nil, status, h, func(string, []string) bool { return true }), body...)
}

func outcomeUnknown(why string) []byte {
	return problem(http.StatusInternalServerError, "outcome_unknown", why+"; the request may have had effect")
}
