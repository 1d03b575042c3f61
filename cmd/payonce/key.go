package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/payonce/payonce"
)

const keyHelp = `Usage: payonce key --namespace NAME [--attempt ATTEMPT] ORDER_ID
       payonce key --namespace NAME --refund REFUND_ID CHARGE_ID
       payonce key --namespace NAME --capture [--attempt ATTEMPT] CHARGE_ID
       payonce key --namespace NAME --cancel [--attempt ATTEMPT] CHARGE_ID

Prints the idempotency key that the client derives, to search for in a
gateway's logs. It sends nothing. IDs are taken exactly as typed; put "--"
before one that starts with a dash.

Flags:
  --namespace NAME    the client's Namespace (default $PAYONCE_NAMESPACE)
  --attempt ATTEMPT   the NextAttempt of the failure before, if there was one
  --refund REFUND_ID  the key of this refund of the charge
  --capture           the key of the charge's capture
  --cancel            the key of the charge's cancel

Example:
  payonce key --namespace acme-live 1001
`

func (a *app) key(_ context.Context, args []string) error {
	fs := a.flags("key", keyHelp)
	namespace := fs.String("namespace", a.getenv("PAYONCE_NAMESPACE"), "")
	attempt := fs.String("attempt", "", "")
	refundID := fs.String("refund", "", "")
	capture := fs.Bool("capture", false, "")
	cancel := fs.Bool("cancel", false, "")
	args, err := fs.parse(args, "ORDER_ID or CHARGE_ID")
	if err != nil {
		return err
	}
	var refund bool
	fs.Visit(func(f *flag.Flag) { refund = refund || f.Name == "refund" })

	derive, step := payonce.ChargeKey, *attempt
	switch {
	case *namespace == "":
		return fs.misuse("--namespace or PAYONCE_NAMESPACE is required: it is part of every key")
	case *capture && *cancel, refund && (*capture || *cancel):
		return fs.misuse("use only one of --refund, --capture and --cancel")
	case refund && *refundID == "":
		return fs.misuse("--refund needs the RefundID")
	case refund && *attempt != "":
		return fs.misuse("a refund has no --attempt: each one has its own RefundID")
	case refund:
		derive, step = payonce.RefundKey, *refundID
	case *capture:
		derive = payonce.CaptureKey
	case *cancel:
		derive = payonce.CancelKey
	}
	fmt.Fprintln(a.stdout, derive(*namespace, args[0], step))
	return nil
}
