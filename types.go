package payonce

import (
	"fmt"
	"time"
)

// A Status is the state of a charge or a refund.
type Status string

// The statuses. A refund is only ever succeeded, pending or failed.
const (
	StatusSucceeded      Status = "succeeded"       // the money has moved
	StatusAuthorized     Status = "authorized"      // held, and not yet captured
	StatusPending        Status = "pending"         // accepted; the result is to come
	StatusRequiresAction Status = "requires_action" // the shopper must act; see Charge.Action
	StatusFailed         Status = "failed"          // no money moved
	StatusCanceled       Status = "canceled"        // voided or expired before capture
)

// Dead reports whether the status is failed or canceled: no money is taken,
// held or on its way.
func (s Status) Dead() bool { return s == StatusFailed || s == StatusCanceled }

// rank orders the statuses by how much money they secure. It is 0 for an unknown one.
func (s Status) rank() int {
	switch s {
	case StatusFailed, StatusCanceled:
		return 1
	case StatusRequiresAction:
		return 2
	case StatusPending:
		return 3
	case StatusAuthorized:
		return 4
	case StatusSucceeded:
		return 5
	}
	return 0
}

// A Charge is one attempt to take an order's money. A field that the gateway
// did not report is zero.
type Charge struct {
	// ID is the gateway's ID for the charge.
	ID        string
	Namespace string
	OrderID   string
	Status    Status
	// Amount is what was asked for, in ISO 4217 minor units of Currency.
	Amount int64
	// AmountCaptured is below Amount after a partial capture.
	AmountCaptured int64
	// AmountRefunded is zero on gateways that do not report it; Refunds.Find
	// is the full account.
	AmountRefunded int64
	// Currency is an upper-case ISO 4217 code.
	Currency string
	Created  time.Time
	// Key is the idempotency key of the call that returned the charge. From
	// Get, Find or a webhook, it is the key that the charge was created under.
	Key string
	// NextAttempt is the ChargeParams.Attempt that follows a dead charge.
	NextAttempt string
	// DeclineCode is the gateway's reason for a failure.
	DeclineCode string
	// Replayed says that an earlier request made the charge. It is best
	// effort: never decide on it whether to fulfil.
	Replayed bool
	// Action is what the shopper must do when Status is StatusRequiresAction.
	Action *Action
}

// An Action is a step that the shopper must take, such as 3-D Secure. Its
// secrets are for the shopper's browser alone.
type Action struct {
	// Type is the gateway's name for the step, such as "redirect_to_url".
	Type string
	// URL is where to send the shopper, if anywhere. It can hold a secret.
	URL Secret
	// ClientSecret is what the gateway's browser library needs to go on.
	ClientSecret Secret
}

// Format prints the action without its secrets, under every verb.
func (a Action) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Type:%s URL:%s ClientSecret:%s}", a.Type, a.URL, a.ClientSecret)
}

// A Refund returns all or part of a charge. A field that the gateway did not
// report is zero.
type Refund struct {
	// ID is the gateway's ID for the refund.
	ID        string
	Namespace string
	ChargeID  string
	// RefundID is the merchant's ID, and empty for a refund made elsewhere.
	RefundID string
	Status   Status
	// Amount is in ISO 4217 minor units of Currency, which is upper case.
	Amount   int64
	Currency string
	// Key is the idempotency key of the call that returned the refund.
	Key string
	// Replayed says, at best effort, that an earlier request made the refund.
	Replayed bool
}
