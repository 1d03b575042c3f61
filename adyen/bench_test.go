package adyen_test

import (
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/adyen"
)

func BenchmarkEncode(b *testing.B) {
	gateway, call := adyen.Gateway(config()), chargeCall()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := gateway.Encode(call); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	gateway, call := adyen.Gateway(config()), chargeCall()
	resp := payonce.Response{StatusCode: 200, Body: []byte(authorised)}
	b.ReportAllocs()
	for b.Loop() {
		if gateway.Decode(call, resp).Verdict != payonce.VerdictAnswered {
			b.Fatal("not answered")
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	s, body := source(b), authorisation().signed()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Verify(nil, body); err != nil {
			b.Fatal(err)
		}
	}
}
