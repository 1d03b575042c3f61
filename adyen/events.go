package adyen

import (
	"cmp"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/webhook"
)

// decode gives the event its object, and reports whether it has one. An event
// that cannot be read has none and is no error, since Adyen holds back all
// later events behind one that is refused.
func (it *item) decode(e *webhook.Event) bool {
	value, err := cmp.Or(it.Amount.Value, "0").Int64()
	a := amount{strings.ToUpper(it.Amount.Currency), value}
	iso, currency, exact := a.iso()
	success := strings.EqualFold(it.Success, "true")
	if err != nil || !exact || it.PSPReference == "" || !success && !strings.EqualFold(it.Success, "false") {
		return false
	}
	switch code := strings.ToUpper(it.EventCode); {
	case code == "AUTHORISATION", code == "OFFER_CLOSED" && success:
		e.Charge = it.payment(code == "AUTHORISATION" && success, iso, currency)
	case code == "EXPIRE" && success:
		e.Charge = it.released(cmp.Or(it.OriginalReference, it.PSPReference), iso)
	case isDispute(code):
		e.Dispute = &webhook.Dispute{ID: it.PSPReference, ChargeID: it.OriginalReference, Status: code, Amount: iso, Currency: currency}
	case it.OriginalReference != "":
		it.decodeChange(e, code, success, a)
	}
	return e.Charge != nil || e.Refund != nil || e.Dispute != nil || e.Failure != nil
}

// payment returns the charge of an event whose merchantReference is the payment's own.
func (it *item) payment(authorised bool, iso int64, currency string) *payonce.Charge {
	mark, _ := ParseReference(it.MerchantReference)
	mark.Amount, mark.Currency = iso, currency // what was taken, whatever was asked
	switch {
	case !authorised:
		return mark.charge(it.PSPReference, payonce.StatusFailed)
	case iso == 0:
		return nil // a check of a card, whose zero would read as "not reported"
	}
	c := mark.charge(it.PSPReference, mark.authorised())
	if c.Status == payonce.StatusSucceeded {
		c.AmountCaptured = iso
	}
	return c
}

// decodeChange reads an event that follows a payment. Its merchantReference
// may be anyone's, so the payment is known by originalReference alone.
func (it *item) decodeChange(e *webhook.Event, code string, success bool, a amount) {
	iso, currency, _ := a.iso()
	refunded := func(status payonce.Status) *payonce.Refund {
		return refund(it.PSPReference, it.OriginalReference, it.MerchantReference, a, status)
	}
	switch cancel := code == "CANCELLATION" || code == "TECHNICAL_CANCEL"; {
	case code == "CAPTURE" && success:
		e.Charge = &payonce.Charge{ID: it.OriginalReference, Status: payonce.StatusSucceeded, AmountCaptured: iso, Currency: currency}
	case code == "CAPTURE", code == "CAPTURE_FAILED" && success:
		e.Failure = it.failure(payonce.OpCapture, a)
		e.Failure.Undone = success
	case cancel && success:
		e.Charge = it.released(it.OriginalReference, iso)
	case cancel:
		e.Failure = it.failure(payonce.OpCancel, amount{})
	case (code == "REFUND" || code == "CANCEL_OR_REFUND") && success:
		// Only an unsigned field tells a reversal's two kinds apart. Either way, the shopper has the money.
		e.Refund = refunded(payonce.StatusSucceeded)
	case code == "REFUND", (code == "REFUND_FAILED" || code == "REFUNDED_REVERSED") && success:
		e.Refund = refunded(payonce.StatusFailed)
	}
}

func (it *item) failure(op payonce.Op, a amount) *webhook.Failure {
	c := change{op: op, chargeID: it.OriginalReference, amount: a}
	c.readIDs(it.MerchantReference)
	return &webhook.Failure{Op: op, ChargeID: it.OriginalReference, Key: c.id}
}

// released returns the charge whose hold has ended, or nil if the reference
// shows that only the remainder of a capture did. It has no NextAttempt: that
// is the payment's key, which the event does not show.
func (it *item) released(chargeID string, iso int64) *payonce.Charge {
	mark, _ := ParseReference(it.MerchantReference)
	kind, _, _ := splitReference(it.MerchantReference)
	if kind == captureKind || 0 < iso && iso < mark.Amount {
		return nil
	}
	return &payonce.Charge{ID: chargeID, Status: payonce.StatusCanceled}
}

// isDispute goes by the parts of a code, since Adyen adds to the list.
func isDispute(code string) bool {
	switch code {
	case "REQUEST_FOR_INFORMATION", "INFORMATION_SUPPLIED", "ISSUER_RESPONSE_TIMEFRAME_EXPIRED":
		return true
	}
	return strings.Contains(code, "CHARGEBACK") || strings.Contains(code, "ARBITRATION") || strings.Contains(code, "DISPUTE")
}
