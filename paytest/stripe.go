package paytest

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/stripe"
)

// stripeAPI speaks Stripe's PaymentIntents and Refunds.
type stripeAPI struct{ *Server }

const (
	stripeVersion = "2026-07-29.dahlia"
	stripeMinimum = 50
	stripeMaximum = 99_999_999
)

func (a stripeAPI) routes() map[string]handler {
	const (
		paging   = "limit starting_after created "
		confirms = "payment_method return_url off_session error_on_requires_action capture_method receipt_email setup_future_usage shipping payment_method_options "
		creates  = "amount currency confirm customer description metadata automatic_payment_methods allowed_payment_method_types " +
			"payment_method_types statement_descriptor_suffix application_fee_amount on_behalf_of transfer_data transfer_group"
	)
	return map[string]handler{
		"POST /v1/payment_intents":              a.form(confirms+creates, a.postIntent),
		"GET /v1/payment_intents":               a.form(paging+"customer", a.listIntents),
		"GET /v1/payment_intents/search":        a.form("query limit page", a.search),
		"GET /v1/payment_intents/{id}":          a.form("client_secret", a.onIntent(a.getIntent)),
		"POST /v1/payment_intents/{id}/confirm": a.form(confirms, a.onIntent(a.postConfirm)),
		"POST /v1/payment_intents/{id}/capture": a.form("amount_to_capture", a.onIntent(a.postCapture)),
		"POST /v1/payment_intents/{id}/cancel":  a.form("cancellation_reason", a.onIntent(a.postCancel)),
		"POST /v1/refunds":                      a.form("payment_intent charge amount currency reason metadata", a.postRefund),
		"GET /v1/refunds":                       a.form(paging+"payment_intent", a.listRefunds),
		"GET /v1/refunds/{id}":                  a.form("", a.getRefund),
	}
}

func (stripeAPI) prefixes() (charge, refund, dispute string) { return "pi_", "re_", "du_" }

func (stripeAPI) mark(c *charge) error {
	c.metadata = stripe.Metadata(c.namespace, c.orderID)
	return nil
}

func (a stripeAPI) admit(req *request) *reply {
	if user, _, _ := req.BasicAuth(); user != APIKey && !hasBearer(req) {
		return a.refuse(unauthorized)
	}
	req.account = req.Header.Get("Stripe-Account")
	if req.Method != http.MethodPost {
		return nil
	}
	if req.key = req.Header.Get(keyHeader); len(req.key) > 255 {
		return a.refuse(badKey)
	}
	form, _ := url.ParseQuery(string(req.body)) // the handler reports a bad form
	req.fingerprint = req.URL.Path + "\n" + form.Encode()
	return nil
}

func stripeError(status int, kind, code, message string, more object) *reply {
	e := object{"type": kind, "message": message}.with("code", code)
	for name, value := range more {
		e[name] = value
	}
	rep := stripeReply(object{"error": e})
	rep.status = status
	return rep
}

const invalidRequest = "invalid_request_error"

func (stripeAPI) refuse(why refusal) *reply {
	switch why {
	case unauthorized:
		return stripeError(401, invalidRequest, "", "The API key is missing or wrong.", nil)
	case noRoute:
		return stripeError(404, invalidRequest, "", "There is no such endpoint.", nil)
	case badKey:
		return stripeError(400, "idempotency_error", "", "An idempotency key has at most 255 characters.", nil)
	case keyInUse:
		return stripeError(409, invalidRequest, "idempotency_key_in_use", "A request with this key is still running.", nil)
	case keyReused:
		return stripeError(400, "idempotency_error", "", "This key was first used with other parameters.", nil)
	case rateLimited:
		rep := stripeError(429, invalidRequest, "rate_limit", "Too many requests.", nil)
		rep.header.Set("Stripe-Rate-Limited-Reason", "global-rate")
		return rep
	case unavailable:
		return stripeError(503, "api_error", "", "The service is unavailable.", nil)
	}
	rep := stripeError(500, "api_error", "", "Something went wrong.", nil)
	rep.header.Set("Stripe-Should-Retry", "false")
	return rep
}

// invalid is a failed validation, which Stripe does not store.
func (stripeAPI) invalid(code, param, message string) *reply {
	return stripeError(400, invalidRequest, code, message, object{"param": param}).notStored()
}

func (stripeAPI) missing(status int, param string) *reply {
	return stripeError(status, invalidRequest, "resource_missing", "No object has this "+param+".", object{"param": param}).notStored()
}

func (stripeAPI) finish(req *request, rep *reply) {
	rep.header.Set("Request-Id", req.id)
	rep.header.Set("Stripe-Version", cmp.Or(req.Header.Get("Stripe-Version"), stripeVersion))
	if req.key != "" {
		rep.header.Set(keyHeader, req.key)
		rep.header.Set("Original-Request", cmp.Or(rep.replayOf, req.id))
	}
	if rep.replayOf != "" {
		rep.header.Set(replayHeader, "true")
	}
}

type formHandler func(*request, url.Values) *reply

// form parses and validates a request's parameters, whose names must be known.
func (a stripeAPI) form(known string, h formHandler) handler {
	names := strings.Fields(known + " expand")
	return func(req *request) *reply {
		form, err := url.ParseQuery(req.URL.RawQuery + "&" + string(req.body))
		if err != nil {
			return a.invalid("", "", "The parameters are not form-encoded.")
		}
		for param := range form {
			name, _, _ := strings.Cut(param, "[")
			if !slices.Contains(names, name) {
				return a.invalid("parameter_unknown", name, "Unknown parameter: "+name)
			}
			if name == "amount" || name == "amount_to_capture" || name == "created" {
				if n, err := strconv.ParseInt(form.Get(param), 10, 64); err != nil || n < 1 && name != "created" {
					return a.invalid("parameter_invalid_integer", param, param+" must be a positive integer.")
				}
			}
		}
		metadata := stripeMetadata(form)
		for name, value := range metadata {
			if len(metadata) > 50 || utf8.RuneCountInString(name) > 40 || utf8.RuneCountInString(value) > 500 || strings.ContainsAny(name, "[]") {
				return a.invalid("", "metadata", "Metadata holds 50 pairs: keys of 40 characters without brackets, values of 500.")
			}
		}
		return h(req, form)
	}
}

// integer reads a parameter that form has checked. It is 0 if absent.
func integer(form url.Values, name string) int64 {
	n, _ := strconv.ParseInt(form.Get(name), 10, 64)
	return n
}

func stripeMetadata(form url.Values) map[string]string {
	metadata := map[string]string{}
	for param := range form {
		if name, ok := strings.CutPrefix(param, "metadata["); ok && form.Get(param) != "" {
			metadata[strings.TrimSuffix(name, "]")] = form.Get(param)
		}
	}
	return metadata
}

func (a stripeAPI) postIntent(req *request, form url.Values) *reply {
	for _, name := range []string{"amount", "currency", "payment_method"} {
		if form.Get(name) == "" {
			return a.invalid("parameter_missing", name, "Missing parameter: "+name)
		}
	}
	metadata := stripeMetadata(form)
	c := &charge{
		entity:  entity{amount: integer(form, "amount"), metadata: metadata},
		account: req.account, currency: strings.ToUpper(form.Get("currency")),
		namespace: metadata["payonce_namespace"], orderID: cmp.Or(metadata["payonce_order_id"], metadata["order_id"]),
		customer: form.Get("customer"), description: form.Get("description"),
	}
	confirmWith(c, form)
	switch {
	case !isCurrency(c.currency):
		return a.invalid("", "currency", "The currency must be a three-letter code.")
	case form.Get("confirm") != "true":
		return a.invalid("", "confirm", "paytest only makes intents with confirm=true.")
	case form.Get("automatic_payment_methods[enabled]") == "true" && !c.offSession &&
		form.Get("automatic_payment_methods[allow_redirects]") != "never" && c.returnURL == "":
		return a.invalid("", "return_url", "Give a return_url, or set automatic_payment_methods[allow_redirects] to never.")
	case c.amount < stripeMinimum:
		return stripeError(400, invalidRequest, "amount_too_small", "The amount must be at least 50 minor units.", object{"param": "amount"})
	case c.amount > stripeMaximum:
		return stripeError(400, invalidRequest, "amount_too_large", "The amount must have at most eight digits.", object{"param": "amount"})
	}
	a.createCharge(req, c)
	return a.confirmed(c)
}

// confirmWith applies the parameters that create and confirm share.
func confirmWith(c *charge, form url.Values) {
	c.card = cmp.Or(form.Get("payment_method"), c.card)
	c.returnURL = form.Get("return_url")
	c.manual = c.manual || form.Get("capture_method") == "manual"
	c.offSession = form.Get("off_session") == "true" || form.Get("error_on_requires_action") == "true"
}

func (a stripeAPI) confirmed(c *charge) *reply {
	if c.status != payonce.StatusFailed {
		return stripeReply(a.intent(c))
	}
	e := cardError(c)
	e["payment_intent"] = a.intent(c)
	return stripeError(402, "", "", "", e)
}

func (a stripeAPI) onIntent(h func(*request, url.Values, *charge) *reply) formHandler {
	return func(req *request, form url.Values) *reply {
		if c := a.book.charge(req.account, req.PathValue("id")); c != nil {
			return h(req, form, c)
		}
		return a.missing(http.StatusNotFound, "intent")
	}
}

// stepped answers with the intent, or with the bank's refusal.
func (a stripeAPI) stepped(c *charge, err error) *reply {
	switch {
	case errors.Is(err, errState):
		return stripeError(400, invalidRequest, "payment_intent_unexpected_state", err.Error(), object{"payment_intent": a.intent(c)})
	case err != nil:
		return stripeError(400, invalidRequest, "amount_too_large", err.Error(), nil)
	}
	return stripeReply(a.intent(c))
}

func (a stripeAPI) getIntent(_ *request, _ url.Values, c *charge) *reply { return a.stepped(c, nil) }

func (a stripeAPI) postConfirm(req *request, form url.Values, c *charge) *reply {
	if !a.reopens(c) {
		return a.stepped(c, errState)
	}
	confirmWith(c, form)
	c.present()
	a.record(change{what: chargeSettled, charge: c, cause: req})
	return a.confirmed(c)
}

func (a stripeAPI) postCapture(req *request, form url.Values, c *charge) *reply {
	return a.stepped(c, a.capture(req, c, integer(form, "amount_to_capture"), ""))
}

func (a stripeAPI) postCancel(req *request, _ url.Values, c *charge) *reply {
	return a.stepped(c, a.cancel(req, c, chargeCanceled))
}

func (a stripeAPI) postRefund(req *request, form url.Values) *reply {
	id := cmp.Or(form.Get("payment_intent"), strings.Replace(form.Get("charge"), "ch_", "pi_", 1))
	c := a.book.charge(req.account, id)
	if c == nil {
		return a.missing(http.StatusBadRequest, "payment_intent")
	}
	metadata := stripeMetadata(form)
	r := &refund{
		entity: entity{amount: integer(form, "amount"), metadata: metadata, note: form.Get("reason")},
		charge: c, refundID: metadata["payonce_refund_id"],
	}
	switch err := a.createRefund(req, r, ""); {
	case err == nil:
		return stripeReply(a.refund(r))
	case errors.Is(err, errAmount) && c.refundable() == 0:
		return stripeError(400, invalidRequest, "charge_already_refunded", "The charge is already refunded in full.", nil)
	default:
		return a.stepped(c, err)
	}
}

func (a stripeAPI) getRefund(req *request, _ url.Values) *reply {
	if r := a.book.refund(req.account, req.PathValue("id")); r != nil {
		return stripeReply(a.refund(r))
	}
	return a.missing(http.StatusNotFound, "id")
}
