package payonce

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const redacted = "[redacted]"

// A Secret is text that is redacted when it is printed, logged or marshalled.
type Secret string

// Reveal returns the text itself.
func (s Secret) Reveal() string { return string(s) }

// String returns "[redacted]", or nothing for an empty secret.
func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return redacted
}

// Format prints String under every verb.
func (s Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, s.String()) }

// MarshalText returns String, which keeps the secret out of JSON and slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// scrub returns text without the secrets, or any word shaped like a client secret.
func scrub(text string, secrets []Secret) string {
	for _, s := range secrets {
		if s != "" {
			text = strings.ReplaceAll(text, string(s), redacted)
		}
	}
	if strings.Contains(text, "_secret_") {
		text = regexp.MustCompile(`\w+_secret_\w+`).ReplaceAllString(text, redacted)
	}
	return text
}

// scrubError returns err, unless it quotes a secret, as net/http's does for a garbled echo.
func scrubError(err error, secrets []Secret) error {
	if clean := scrub(err.Error(), secrets); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}
