package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/sqlstore"
	"github.com/payonce/payonce/orders"
)

const currency = "USD"

// prices is the catalogue, in cents. No amount ever comes from a shopper.
var prices = map[string]int64{"mug": 1200, "shirt": 2500, "poster": 800}

// schema is the shop's own table. payonce keeps its tables beside it.
const schema = `CREATE TABLE IF NOT EXISTS shop_orders (
	id           TEXT PRIMARY KEY,
	shopper      TEXT NOT NULL,
	checkout_key TEXT NOT NULL,
	item         TEXT NOT NULL,
	quantity     BIGINT NOT NULL,
	price        BIGINT NOT NULL,
	state        TEXT NOT NULL DEFAULT 'placed',
	refunded     BIGINT NOT NULL DEFAULT 0,
	UNIQUE (shopper, checkout_key)
)`

// An order is a row of shop_orders. Its amounts are in cents.
type order struct {
	ID       string `json:"id"`
	Item     string `json:"item"`
	Quantity int64  `json:"quantity"`
	Price    int64  `json:"price"`
	State    string `json:"state"`
	Refunded int64  `json:"refunded"`
}

const columns = "id, item, quantity, price, state, refunded"

func scanOrder(row *sql.Row) (*order, error) {
	var o order
	if err := row.Scan(&o.ID, &o.Item, &o.Quantity, &o.Price, &o.State, &o.Refunded); err != nil {
		return nil, err
	}
	return &o, nil
}

type shop struct {
	db           *sql.DB
	payments     *orders.Service
	keys         *idempotency.Middleware
	mux          *http.ServeMux // the shoppers' handlers, bare
	warehouse    *http.Client
	warehouseURL string
}

func newShop(ctx context.Context, cfg config, db *sql.DB, client *payonce.Client) (*shop, error) {
	if err := migrate(ctx, db); err != nil {
		return nil, fmt.Errorf("migrate the database: %w", err)
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	s := &shop{db: db, mux: http.NewServeMux(), warehouseURL: cfg.warehouseURL, warehouse: &http.Client{
		Transport: payonce.BaseTransport(), Timeout: 10 * time.Second,
		// A redirect would turn the POST into a GET, whose 200 ships nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	s.keys, err = idempotency.New(idempotency.Config{
		Store: store, Scope: shopperOf, Lease: cfg.lease, MaxRequestBytes: 4096,
		// Each handler finds its earlier work by the key, so the way to recover
		// from a crash is to run it again.
		Recover: s.mux,
	})
	if err != nil {
		return nil, err
	}
	s.payments, err = orders.New(ctx, orders.Config{
		DB: db, Client: client, Lease: cfg.lease,
		OnChange: onChange,
		Fulfil:   s.tellWarehouse,
		Follow: map[orders.State]func(context.Context, orders.Task) error{
			orders.PartiallyRefunded: s.tellWarehouse,
			orders.Refunded:          s.tellWarehouse,
		},
	})
	return s, err
}

func migrate(ctx context.Context, db *sql.DB) error {
	if err := orders.Migrate(ctx, db); err != nil {
		return err
	}
	if err := sqlstore.Migrate(ctx, db); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, schema)
	return err
}

// onChange commits together with the payment's own record, so the two never disagree.
func onChange(ctx context.Context, tx *sql.Tx, c orders.Change) error {
	_, err := tx.ExecContext(ctx, `UPDATE shop_orders SET state = $2, refunded = $3 WHERE id = $1`,
		c.OrderID, string(c.To), c.AmountRefunded)
	return err
}

// An instruction tells the warehouse to "ship" an order, or how many of its
// items in all are to "return".
type instruction struct {
	Action   string `json:"action"`
	OrderID  string `json:"order_id"`
	Item     string `json:"item"`
	Quantity int64  `json:"quantity"`
}

// tellWarehouse runs until it succeeds, and perhaps again after a crash. Every
// run sends the same key and body, so the warehouse can act once.
func (s *shop) tellWarehouse(ctx context.Context, t orders.Task) error {
	o, err := scanOrder(s.db.QueryRowContext(ctx, `SELECT `+columns+` FROM shop_orders WHERE id = $1`, t.OrderID))
	if err != nil {
		return err
	}
	todo := instruction{"ship", o.ID, o.Item, o.Quantity}
	if !t.Change.BecamePaid() {
		todo.Action, todo.Quantity = "return", t.Change.AmountRefunded/o.Price
	}
	if s.warehouseURL == "" {
		slog.InfoContext(ctx, "warehouse: "+todo.Action, "order", o.ID, "item", o.Item, "quantity", todo.Quantity, "key", t.Key)
		return nil
	}
	body, err := json.Marshal(todo)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.warehouseURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", t.Key)
	resp, err := s.warehouse.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the warehouse answered %s", resp.Status)
	}
	return nil
}
