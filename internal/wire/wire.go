// Package wire holds what the vendors' gateways share. Their signature checks
// are in package mac, which links no JSON library.
//
// A gateway's Config keeps its secrets out of print with three methods: a
// String that leaves them out, and a Format and a MarshalText that give String.
package wire

import (
	"math"

	json "github.com/goccy/go-json"
)

// Unmarshal decodes as encoding/json does, several times faster. It refuses
// nesting deeper than 10,000, and keeps no reference to data.
func Unmarshal[T any](data []byte, v *T) error { return json.Unmarshal(data, v) }

// Rescale converts an amount from one number of decimal places to another. It
// reports false if the result would be inexact or too large.
func Rescale(amount int64, from, to int) (int64, bool) {
	for ; from < to; from++ {
		if amount > math.MaxInt64/10 || amount < math.MinInt64/10 {
			return 0, false
		}
		amount *= 10
	}
	for ; from > to; from-- {
		if amount%10 != 0 {
			return 0, false
		}
		amount /= 10
	}
	return amount, true
}
