// Package mac checks the HMAC-SHA256 signatures and timestamps of webhooks.
package mac

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Keys is the set of secrets that a sender may sign with. Printing it shows none.
type Keys struct{ macs []*sync.Pool }

// NewKeys returns the keys that decode gives for each secret, less surrounding
// space. A nil decode takes a secret's own bytes. No error repeats a secret.
func NewKeys(secrets []string, decode func(string) ([]byte, error)) (Keys, error) {
	if len(secrets) == 0 {
		return Keys{}, errors.New("a webhook secret is required")
	}
	var k Keys
	for i, secret := range secrets {
		secret = strings.TrimSpace(secret)
		key := []byte(secret)
		if decode != nil {
			var err error
			if key, err = decode(secret); err != nil {
				return Keys{}, fmt.Errorf("webhook secret %d is not in the gateway's format", i+1)
			}
		}
		if len(key) == 0 {
			return Keys{}, fmt.Errorf("webhook secret %d is empty", i+1)
		}
		k.macs = append(k.macs, &sync.Pool{New: func() any { return hmac.New(sha256.New, key) }})
	}
	return k, nil
}

// Match reports whether any key gives any of the signatures for the parts
// joined together. Each comparison takes constant time.
func (k Keys) Match(signatures [][]byte, parts ...[]byte) bool {
	if len(signatures) == 0 {
		return false
	}
	for _, pool := range k.macs {
		h := pool.Get().(hash.Hash)
		h.Reset()
		for _, part := range parts {
			h.Write(part)
		}
		sum := h.Sum(nil)
		pool.Put(h)
		for _, signature := range signatures {
			if hmac.Equal(sum, signature) {
				return true
			}
		}
	}
	return false
}

// Tolerance is how far a signed time may be from this machine's, either way.
const Tolerance = 5 * time.Minute

// Fresh returns an error unless timestamp, in Unix seconds, is within Tolerance.
func Fresh(timestamp string) error {
	seconds, err := strconv.ParseUint(timestamp, 10, 40)
	if err != nil {
		return errors.New("the timestamp is not a Unix time")
	}
	if off := time.Since(time.Unix(int64(seconds), 0)).Abs(); off > Tolerance {
		return fmt.Errorf("the timestamp is %v from this machine's clock, over the tolerance of %v", off.Round(time.Second), Tolerance)
	}
	return nil
}
