package square_test

import (
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/square"
)

func BenchmarkEncode(b *testing.B) {
	gateway, call := square.Gateway(config()), chargeCall()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := gateway.Encode(call); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecode(b *testing.B) { benchmarkDecode(b, chargeCall(), paymentIs("COMPLETED")) }

func BenchmarkDecodePage(b *testing.B) {
	call := &payonce.Call{Op: payonce.OpFindCharges, Namespace: namespace, OrderID: "1002", Now: time.Now()}
	benchmarkDecode(b, call, page("payments", "", slices.Repeat([]string{payment("PAY1", "COMPLETED", note)}, 100)...))
}

func benchmarkDecode(b *testing.B, call *payonce.Call, r reply) {
	gateway, resp := square.Gateway(config()), payonce.Response{StatusCode: r.status, Body: []byte(r.body)}
	b.ReportAllocs()
	for b.Loop() {
		if gateway.Decode(call, resp).Verdict != payonce.VerdictAnswered {
			b.Fatal("not answered")
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	body := []byte(eventBody("payment.updated", payment("PAY1", "COMPLETED", note)))
	s, header := source(b), sign(hookURL, string(body))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Verify(header, body); err != nil {
			b.Fatal(err)
		}
	}
}
