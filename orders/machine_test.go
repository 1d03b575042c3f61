package orders

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
)

func saw(id string, status payonce.Status) fact {
	return fact{Kind: chargeFact, ChargeID: id, Status: status, Amount: 2000, Currency: "USD"}
}

func gaveBack(id string, status payonce.Status, amount int64) fact {
	return fact{Kind: refundFact, ChargeID: "b", ID: id, Status: status, Amount: amount}
}

// permute calls f with every order of the facts.
func permute(facts []fact, from int, f func([]fact)) {
	if from == len(facts) {
		f(facts)
	}
	for i := from; i < len(facts); i++ {
		facts[from], facts[i] = facts[i], facts[from]
		permute(facts, from+1, f)
		facts[from], facts[i] = facts[i], facts[from]
	}
}

// All facts bear one timestamp, and each order is tried with repeats as well.
func TestEveryOrderOfArrival(t *testing.T) {
	t.Parallel()
	const pending, succeeded, failed = payonce.StatusPending, payonce.StatusSucceeded, payonce.StatusFailed
	for name, tc := range map[string]struct {
		facts    []fact
		state    State
		refunded int64
		reviews  []Reason
	}{
		"two equal partial refunds": {[]fact{
			saw("b", pending), saw("b", succeeded), gaveBack("1", pending, 500), gaveBack("1", succeeded, 500),
			gaveBack("2", pending, 500), gaveBack("2", succeeded, 500),
		}, PartiallyRefunded, 1000, nil},
		"two halves": {[]fact{saw("b", pending), saw("b", succeeded), gaveBack("1", succeeded, 1000), gaveBack("2", succeeded, 1000)}, Refunded, 2000, nil},
		"a second card, and a failure before a success": {[]fact{
			saw("a", pending), saw("a", failed), saw("a", payonce.StatusCanceled),
			saw("b", failed), saw("b", payonce.StatusAuthorized), saw("b", succeeded),
		}, Paid, 0, nil},
		"a refund that fails": {[]fact{saw("b", succeeded), gaveBack("1", succeeded, 2000), gaveBack("1", failed, 2000)}, Paid, 0, []Reason{RefundFailed}},
		"two payments":        {[]fact{saw("a", pending), saw("a", succeeded), saw("b", succeeded)}, Paid, 0, []Reason{SecondCharge}},
	} {
		rng := rand.New(rand.NewPCG(1, 2))
		permute(tc.facts, 0, func(facts []fact) {
			r := &record{State: Open, Claimed: true, Amount: 2000, Currency: "USD", now: 1}
			payments := 0
			for i, f := range facts {
				for _, f := range []fact{f, facts[rng.IntN(i+1)]} {
					r.learn(f)
					changes, err := r.advance("test")
					require.NoError(t, err)
					payments += len(slices.DeleteFunc(changes, func(c Change) bool { return !c.BecamePaid() }))
				}
			}
			o := r.order()
			require.Equal(t, []any{tc.state, int64(2000), tc.refunded, tc.reviews, 1},
				[]any{o.State, o.AmountPaid, o.AmountRefunded, reasons(o), payments}, "%s: %v", name, facts)
		})
	}
}

// Whatever gateways and operators say, no order needs a transition that is not in
// the table, is paid twice, or keeps money that no one is told of.
func TestRandomFacts(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(3, 4))
	statuses := []payonce.Status{"requires_action", "pending", "failed", "authorized", "canceled", "succeeded"}
	for range 3000 {
		r := blank("1")
		r.now, r.Created = 1, 1
		payments := 0
		for range 15 {
			f := saw([]string{"a", "b"}[rng.IntN(2)], statuses[rng.IntN(len(statuses))])
			switch rng.IntN(12) {
			case 0, 1:
				r.Claimed, r.Amount, r.Currency = true, 2000, "USD"
			case 2:
				r.Canceled = r.Claimed && r.Payment == ""
			case 3:
				f.Amount--
				r.learn(f)
			case 4:
				r.learn(gaveBack([]string{"1", "2"}[rng.IntN(2)], f.Status, 1000))
			case 5:
				r.learn(fact{Kind: failureFact, ChargeID: f.ChargeID, Op: payonce.OpCapture, Undone: true})
			case 6:
				decision := []Decision{Accept, Dismiss}[rng.IntN(2)]
				if v := last(r.Reviews, (*review).open); v != nil && r.judge(v, decision) == nil {
					v.Closed, v.Decision = r.now, decision
				}
			case 7:
				r.learnFresh(f, rng.IntN(2) == 0)
			default:
				r.learn(f)
			}
			changes, err := r.advance("test")
			require.NoError(t, err)
			payments += len(slices.DeleteFunc(changes, func(c Change) bool { return !c.BecamePaid() }))
			for _, c := range r.Charges {
				if r.Claimed && c.Status == payonce.StatusSucceeded && c.ID != r.Payment {
					require.NotNil(t, last(r.Reviews, func(v *review) bool { return v.Subject == c.ID }))
				}
			}
			require.True(t, r.State != Held || last(r.Reviews, (*review).open) != nil, "held with no review to end it")
		}
		require.LessOrEqual(t, payments, 1)
	}
}

// Stored records and task keys must mean the same in every later release.
func TestStoredFormat(t *testing.T) {
	t.Parallel()
	golden, err := os.ReadFile("testdata/record_v1.json")
	require.NoError(t, err)
	r := &record{id: "1001", doc: string(golden)}
	require.NoError(t, r.decode())
	again, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(again))
	assert.Equal(t, "pm_card_visa", r.attempt().Token)

	r.doc = strings.Replace(r.doc, `"format": 1`, `"format": 2`, 1)
	require.ErrorContains(t, r.decode(), "newer release")

	const line = `{"kind":"refund","charge_id":"ch_1","id":"re_1","refund_id":"rma","key":"k","op":"capture","status":"failed",` +
		`"amount":5,"captured":4,"currency":"USD","next":"n","decline_code":"d","undone":true,"event":"evt_1"}`
	facts, err := decodeFacts(line + "\n")
	require.NoError(t, err)
	again, err = json.Marshal(facts[0])
	require.NoError(t, err)
	assert.JSONEq(t, line, string(again))

	assert.Equal(t, "5b1e099c-277f-5ff8-85f8-3fa1415d89b1", taskKey("acme-live", "1001", fulfilTask, 7))
	assert.Equal(t, "d61a7c6a-6309-533e-a4b6-8f623e75f0b0", taskKey("acme-live", "1001", string(Refunded), 2))
	assert.Equal(t, "di-AR_kL_wci5io3", cardDigest("1001", "pm_card_visa"))
}
