package square_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/square"
	"github.com/payonce/payonce/webhook"
)

func FuzzMark(f *testing.F) {
	f.Add(namespace, "1001", firstKey, "")
	f.Add("a/b", " %/+é\n", "", note)
	f.Fuzz(func(t *testing.T, namespace, orderID, key, description string) {
		mark := square.Mark{Namespace: namespace, OrderID: orderID, Key: key}
		if text, err := mark.Note(description); err == nil {
			parsed, _ := square.ParseNote(text)
			require.Equal(t, mark, parsed)
		}
		if parsed, ok := square.ParseNote(description); ok && len(description) <= 500 {
			text, err := parsed.Note("")
			require.NoError(t, err)
			require.Contains(t, description, text)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, r := range []reply{
		paymentIs("COMPLETED"), refundIs("PENDING"), problem(402, "PAYMENT_METHOD_ERROR", "CARD_DECLINED").with(paymentIs("FAILED")),
		page("payments", "c", payment("PAY1", "APPROVED", note)), page("refunds", "", refund("R1", "FAILED", "PAY1", reason)),
	} {
		f.Add(r.status, []byte(r.body))
	}
	gateway := square.Gateway(config())
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		for _, op := range []payonce.Op{payonce.OpCharge, payonce.OpCapture, payonce.OpRefund, payonce.OpFindCharges, payonce.OpFindRefunds} {
			call := chargeCall()
			call.Op, call.ID = op, "PAY1"
			for range 3 {
				r := gateway.Decode(call, payonce.Response{StatusCode: status, Body: body})
				if r.Verdict == payonce.VerdictAnswered || r.Verdict == payonce.VerdictDeclined {
					require.True(t, json.Valid(body))
				}
				if r.Verdict == payonce.VerdictDeclined && r.Charge != nil {
					require.Equal(t, firstKey, r.Charge.NextAttempt)
				}
				for _, c := range r.Charges {
					require.Equal(t, namespace+"/1001", c.Namespace+"/"+c.OrderID)
				}
				if call.Cursor = r.Cursor; call.Cursor == "" {
					break
				}
				_, err := gateway.Encode(call)
				require.NoError(t, err)
			}
		}
	})
}

func FuzzVerify(f *testing.F) {
	f.Add(eventBody("payment.updated", payment("PAY1", "COMPLETED", note)))
	f.Add(eventBody("refund.updated", refund("R1", "COMPLETED", "PAY1", reason)))
	f.Add(eventBody("dispute.created", `{"id":"D1","disputed_payment":{"payment_id":"PAY1"}}`))
	s := source(f)
	f.Fuzz(func(t *testing.T, body string) {
		if events, err := s.Verify(sign(hookURL, body), []byte(body)); err != nil {
			require.ErrorIs(t, err, webhook.ErrMalformed)
		} else {
			require.NotEmpty(t, events[0].ID)
		}
		_, err := s.Verify(sign(hookURL, body+" "), []byte(body))
		require.ErrorIs(t, err, webhook.ErrSignature)
	})
}
