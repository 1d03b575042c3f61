package orders

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/webhook"
)

// Webhook returns the handler for a gateway's deliveries. It applies each event
// once, in the transaction that records its ID, and answers as
// webhook.NewHandler does. An event for an order or a charge that is not yet known
// is parked until it is, and another namespace's is skipped. It panics if source is nil.
func (s *Service) Webhook(source webhook.Source) http.Handler {
	if source == nil {
		panic("orders: Webhook needs a source")
	}
	cfg := webhook.Config{
		Source: news{source, s}, DB: s.cfg.DB, Handle: s.handle, Logger: s.cfg.Logger,
		// Each namespace must see every event, if two share a gateway account.
		Name: fmt.Sprintf("orders/%.12x", sha256.Sum256([]byte(s.store.namespace))),
	}
	var ready atomic.Pointer[http.Handler] // made on first use, since that reads the database and may fail
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ready.Load() == nil {
			handler, err := webhook.NewHandler(r.Context(), cfg)
			if err != nil {
				s.cfg.Logger.ErrorContext(r.Context(), "orders: the webhook handler cannot start", "error", err)
				http.Error(w, "webhook: not applied; deliver it again", http.StatusInternalServerError)
				return
			}
			ready.CompareAndSwap(nil, &handler)
		}
		(*ready.Load()).ServeHTTP(w, r)
	})
}

// news is a source less the events that can never change an order. They need no
// transaction, and most are such: they repeat a payment that the reply has shown.
type news struct {
	webhook.Source
	service *Service
}

func (n news) Verify(header http.Header, body []byte) ([]webhook.Event, error) {
	events, err := n.Source.Verify(header, body)
	return slices.DeleteFunc(events, n.service.redundant), err
}

func (s *Service) redundant(e webhook.Event) bool {
	f, namespace, orderID := factOfEvent(e)
	if f.Kind == "" || namespace != "" && namespace != s.store.namespace {
		return true
	}
	if f.Kind != chargeFact || f.Status != payonce.StatusSucceeded || orderID == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeLimit)
	defer cancel()
	r, err := s.store.read(ctx, orderID)
	if err != nil || r.Payment != f.ChargeID {
		return false
	}
	r.learn(f)
	doc, err := json.Marshal(r)
	return err == nil && string(doc) == r.doc
}

// factOfEvent returns what an event says, and the namespace and order that it names.
func factOfEvent(e webhook.Event) (f fact, namespace, orderID string) {
	switch {
	case e.Charge != nil:
		if e.Charge.Namespace != "" { // a bare order ID could be any environment's
			orderID = e.Charge.OrderID
		}
		return factOfCharge(e.Charge), e.Charge.Namespace, orderID
	case e.Refund != nil:
		return factOfRefund(e.Refund), e.Refund.Namespace, ""
	case e.Dispute != nil:
		d := e.Dispute
		// One that names no charge is parked under its own ID, where it can be seen.
		f = fact{Kind: disputeFact, ChargeID: cmp.Or(d.ChargeID, d.ID), ID: d.ID, Status: payonce.Status(d.Status), Amount: d.Amount, Currency: d.Currency}
	case e.Failure != nil:
		f = fact{Kind: failureFact, ChargeID: e.Failure.ChargeID, Op: e.Failure.Op, Key: e.Failure.Key, Undone: e.Failure.Undone}
	}
	return f, "", ""
}

func (s *Service) handle(ctx context.Context, tx *sql.Tx, e webhook.Event) error {
	f, _, orderID := factOfEvent(e)
	if err := checkID("its charge ID", f.ChargeID); err != nil {
		s.cfg.Logger.WarnContext(ctx, "orders: event skipped", "event", e.ID, "type", e.Type, "error", err)
		return nil // no redelivery would do better
	}
	in := &executor{s.store, tx}
	if checkID("", orderID) != nil {
		var err error
		f.Event, f.named = e.ID, false
		if orderID, err = in.ownerOrPark(ctx, f); orderID == "" {
			return err
		}
	}
	for {
		r, err := in.apply(ctx, orderID, nil, "webhook "+e.ID, func(r *record) error {
			r.learn(f)
			return nil
		})
		if err == nil {
			s.report(ctx, r)
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}

// ownerOrPark returns the order of the fact's charge, or else parks the fact.
func (s *executor) ownerOrPark(ctx context.Context, f fact) (string, error) {
	line, err := json.Marshal(f)
	for parked := false; err == nil && !parked; {
		var owner sql.NullString
		if err = s.row(ctx, selectOwner, s.namespace, f.ChargeID).Scan(&owner); owner.Valid {
			return owner.String, nil
		}
		if err == nil || errors.Is(err, sql.ErrNoRows) {
			parked, err = s.exec(ctx, parkFact, s.namespace, f.ChargeID, string(line)+"\n", int64(clock()))
		}
	}
	return "", err
}

func decodeFacts(lines string) (facts []fact, err error) {
	for line := range strings.Lines(lines) {
		var f fact
		if err := json.Unmarshal([]byte(line), &f); err != nil {
			return nil, fmt.Errorf("a parked event cannot be read: %w", err)
		}
		facts = append(facts, f)
	}
	return facts, nil
}

// fromParked selects the parked charges. SQLite would rather scan the primary key.
func (s *store) fromParked() string {
	const where = " WHERE namespace = $1 AND order_id IS NULL"
	if s.engine == sqldb.SQLite {
		return "FROM payonce_charges INDEXED BY payonce_charges_parked" + where
	}
	return "FROM payonce_charges" + where
}

// pruneParked drops, and logs, the events whose charge no order has claimed.
func (s *Service) pruneParked(ctx context.Context) error {
	const batch = 500
	for dropped := batch; dropped == batch; {
		dropped = 0
		err := s.store.each(ctx, func(rows *sql.Rows) error {
			var id, events string
			if err := rows.Scan(&id, &events); err != nil {
				return err
			}
			dropped++
			s.cfg.Logger.WarnContext(ctx, "orders: dropped the events of a charge that no order claimed", "charge", id, "events", events)
			return nil
		}, `DELETE FROM payonce_charges WHERE namespace = $1 AND order_id IS NULL AND id IN
			(SELECT id `+s.store.fromParked()+` AND parked_at < $2 LIMIT $3) RETURNING id, parked`,
			s.store.namespace, int64(clock().add(-retention)), batch)
		if err != nil {
			return err
		}
	}
	return nil
}
