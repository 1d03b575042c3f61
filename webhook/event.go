package webhook

import (
	"errors"
	"net/http"

	"github.com/payonce/payonce"
)

// A Source verifies and decodes one gateway's deliveries. It needs no database
// and must be safe for concurrent use.
type Source interface {
	// Name is stored beside each event ID, and so never changes.
	Name() string
	// Verify checks a delivery's signature against its raw body, and returns
	// its events: usually one. The error matches ErrSignature or ErrMalformed.
	// An authentic event of a kind that the source does not know is no error.
	Verify(header http.Header, body []byte) ([]Event, error)
}

// Why a delivery is refused.
var (
	// ErrSignature means that the signature is missing, wrong or out of date.
	ErrSignature = errors.New("webhook: bad signature")
	// ErrMalformed means that the body is not an event that the source can read.
	ErrMalformed = errors.New("webhook: malformed event")
)

// An Event is one verified notification. At most one of Charge, Refund,
// Dispute and Failure is set; any other event has only its Raw payload.
//
// Events arrive late, twice and in any order, and one payment can raise
// several. Each shows its object as it was, with only the fields that the
// gateway signed: the rest are zero. So a Charge may have an ID but no
// Namespace or OrderID, or an AmountCaptured but no Amount.
type Event struct {
	// ID is the same on every delivery of the event.
	ID string
	// Type is the gateway's name for it, such as "charge.succeeded".
	Type string
	// Account is the connected or merchant account, where the gateway names one.
	Account string
	// Raw is the event's JSON. It can hold client secrets, so do not log it.
	Raw []byte

	Charge  *payonce.Charge
	Refund  *payonce.Refund
	Dispute *Dispute
	Failure *Failure
}

// A Dispute is a shopper's challenge to a charge.
type Dispute struct {
	// ID is the same on all events of one dispute.
	ID       string
	ChargeID string
	// Status is the gateway's own word, such as "needs_response".
	Status string
	// Amount is in ISO 4217 minor units of Currency, which is upper case.
	Amount   int64
	Currency string
}

// A Failure says that a capture or a cancel, which the gateway had accepted as
// pending, did not take effect.
type Failure struct {
	// Op is payonce.OpCapture or payonce.OpCancel.
	Op       payonce.Op
	ChargeID string
	// Key is the idempotency key of the failed request, if the event shows it.
	// It is then also the Attempt for the next one.
	Key string
	// Undone says that the gateway may already have reported success, and now
	// takes it back.
	Undone bool
}
