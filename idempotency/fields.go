package idempotency

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// JSONFields returns a [Config.Fingerprint] under which two JSON bodies are the
// same request if the named fields are equal. A dot reaches into an object, as
// in "amount.currency". Spacing, the order of keys and of names, and all other
// fields are ignored. Names match in any letter case, as in encoding/json.
//
// A body that is not JSON gets 400. One that has none of the fields counts
// whole, so a misspelt list does not make all requests equal. So does a value
// that a dot cannot enter, such as an array.
func JSONFields(names ...string) func(r *http.Request, body []byte) ([]byte, error) {
	var paths [][]string
	for _, name := range slices.Sorted(slices.Values(names)) {
		paths = append(paths, strings.Split(name, "."))
	}
	return func(_ *http.Request, body []byte) ([]byte, error) {
		if len(body) == 0 {
			return nil, nil
		}
		if !json.Valid(body) {
			return nil, errors.New("the request body is not valid JSON")
		}
		var out []byte
		for _, path := range paths {
			values, err := appendValues(nil, body, path)
			if err != nil {
				return nil, err
			}
			if values != nil {
				// The leading zero sets this apart from any whole JSON body.
				out = appendField(appendField(append(out, 0), strings.Join(path, ".")), string(values))
			}
		}
		if out == nil {
			return body, nil
		}
		return out, nil
	}
}

// appendValues appends, in canonical form, every value at path: parsers differ
// on which of two members with one name wins.
func appendValues(out, value []byte, path []string) ([]byte, error) {
	dec := json.NewDecoder(bytes.NewReader(value))
	dec.UseNumber()
	if len(path) == 0 {
		var v any
		if err := dec.Decode(&v); err != nil {
			return nil, err
		}
		canonical, err := json.Marshal(v)
		return appendField(out, string(canonical)), err
	}
	if open, _ := dec.Token(); open != json.Delim('{') {
		// The path cannot go on, so all of this value counts. The zero marks that.
		return appendValues(append(out, 0), value, nil)
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, err
		}
		var member json.RawMessage
		if err := dec.Decode(&member); err != nil {
			return nil, err
		}
		if name, _ := token.(string); strings.EqualFold(name, path[0]) {
			if out, err = appendValues(out, member, path[1:]); err != nil {
				return nil, err
			}
		}
	}
	return out, nil
}
