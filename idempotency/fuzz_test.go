package idempotency

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseKey(f *testing.F) {
	for _, seed := range []string{`k-1`, `"k-1"`, `"a\"b\\";p=1`, `"open`, ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		key, err := parseKey([]string{header}, 255)
		if err != nil {
			return
		}
		again, err := parseKey([]string{`"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`}, 255)
		require.NoError(t, err)
		require.Equal(t, key, again)
	})
}

func FuzzStoredResponse(f *testing.F) {
	f.Add(problem(http.StatusConflict, "code", "detail"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if status, body, ok := decode(stored, http.Header{}, true); ok {
			require.GreaterOrEqual(t, status, 200)
			require.True(t, strings.HasSuffix(string(stored), string(body)))
		}
	})
}
