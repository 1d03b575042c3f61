package paytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// movedPath is where Redirect points.
const movedPath = "/_sandbox/moved"

// A command is the body of any POST to the control API.
type command struct {
	Payment
	ID       string   `json:"id"`
	Faults   []string `json:"faults"`
	Rate     *float64 `json:"rate"`
	Duration string   `json:"duration"`
	URLs     []string `json:"urls"`
}

func (c command) faults() ([]Fault, error) {
	faults := make([]Fault, len(c.Faults))
	for i, text := range c.Faults {
		var err error
		if faults[i], err = ParseFault(text); err != nil {
			return nil, err
		}
	}
	return faults, nil
}

func (c command) rate() (float64, error) {
	if c.Rate == nil || *c.Rate < 0 || *c.Rate > 1 {
		return 0, errors.New("rate must be from 0 to 1")
	}
	return *c.Rate, nil
}

// control serves the methods of Server to other processes.
func (s *Server) control() http.Handler {
	mux := http.NewServeMux()
	get := func(path string, read func(*http.Request) object) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			jsonReply(http.StatusOK, read(r)).write(w)
		})
	}
	get(movedPath, func(*http.Request) object { return object{"message": "This page has moved."} })
	get("/_sandbox/ledger", func(*http.Request) object { return object{"orders": s.Ledger()} })
	get("/_sandbox/totals", func(*http.Request) object {
		return object{"totals": s.Totals(), "traffic": s.Traffic(), "now": s.Now()}
	})
	get("/_sandbox/order", func(r *http.Request) object {
		orderID, charges := r.URL.Query().Get("id"), []object{}
		s.eachCharge(orderID, func(c *charge) { charges = append(charges, standardAPI{s}.charge(c)) })
		return object{"tally": s.Tally(orderID), "charges": charges}
	})

	// A command returns the ID of what it made, if anything.
	post := func(name string, run func(command) (string, error)) {
		mux.HandleFunc("POST /_sandbox/"+name, func(w http.ResponseWriter, r *http.Request) {
			var c command
			decoder := json.NewDecoder(r.Body)
			decoder.DisallowUnknownFields()
			id, err := "", decoder.Decode(&c)
			if err == nil || errors.Is(err, io.EOF) {
				id, err = run(c)
			}
			if err != nil {
				jsonReply(http.StatusBadRequest, object{"error": err.Error()}).write(w)
				return
			}
			jsonReply(http.StatusOK, object{}.with("id", id)).write(w)
		})
	}
	post("settle", func(c command) (string, error) { return "", s.Settle(c.ID) })
	post("fail", func(c command) (string, error) { return "", s.Fail(c.ID) })
	post("expire", func(c command) (string, error) { return "", s.Expire(c.ID) })
	post("dispute", func(c command) (string, error) { return s.Dispute(c.ID) })
	post("refund", func(c command) (string, error) { return s.RefundFromDashboard(c.ID, c.Amount) })
	post("pay", func(c command) (string, error) { return s.PayHosted(c.Payment) })
	post("webhooks", func(c command) (string, error) { return "", s.SendWebhooksTo(c.URLs...) })
	post("clear-faults", func(command) (string, error) {
		s.ClearFaults()
		return "", nil
	})
	post("script", func(c command) (string, error) {
		faults, err := c.faults()
		s.Script(faults...)
		return "", err
	})
	post("fault-rate", func(c command) (string, error) {
		faults, faultErr := c.faults()
		rate, err := c.rate()
		if err = errors.Join(err, faultErr); err == nil {
			s.SetFaultRate(rate, faults...)
		}
		return "", err
	})
	post("webhook-fault-rate", func(c command) (string, error) {
		rate, err := c.rate()
		if err == nil {
			s.SetWebhookFaultRate(rate)
		}
		return "", err
	})
	post("advance", func(c command) (string, error) {
		d, err := time.ParseDuration(c.Duration)
		if err != nil || d < 0 {
			return "", fmt.Errorf("duration must be like \"25h\", not %q", c.Duration)
		}
		s.Advance(d)
		return "", nil
	})
	// Keeps a web page in the developer's browser from driving the sandbox.
	return http.NewCrossOriginProtection().Handler(mux)
}
