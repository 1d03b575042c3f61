// Command shop is a small, complete backend to copy: checkout, second cards,
// 3-D Secure, refunds, webhooks and fulfilment. With no flags it runs on SQLite,
// with a sandbox gateway inside. See README.md.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
	_ "modernc.org/sqlite"             // registers the driver "sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/orders"
	"github.com/payonce/payonce/paytest"
	"github.com/payonce/payonce/stripe"
	"github.com/payonce/payonce/webhook"
)

type config struct {
	addr, db, namespace, warehouseURL string
	stripeKey, gatewayURL, gatewayKey string
	webhookSecret, sandboxAddr        string
	lease                             time.Duration
}

func main() {
	if err := run(); err != nil && !errors.Is(err, flag.ErrHelp) {
		slog.Error("shop: " + err.Error())
		os.Exit(1)
	}
}

func run() error {
	cfg, err := parse(os.Args[1:])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	listener, err := net.Listen("tcp", cfg.addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, cfg, listener)
}

// parse reads the flags. Each can also be set in the environment, as
// SHOP_STRIPE_KEY sets -stripe-key, which keeps secrets out of process lists.
func parse(args []string) (cfg config, err error) {
	flags := flag.NewFlagSet("shop", flag.ContinueOnError)
	flags.StringVar(&cfg.addr, "addr", "127.0.0.1:8080", "address to listen on")
	flags.StringVar(&cfg.db, "db", "shop.db", "SQLite file or PostgreSQL URL")
	flags.StringVar(&cfg.namespace, "namespace", "shop-dev", "name of this shop and environment; never change it")
	flags.StringVar(&cfg.warehouseURL, "warehouse-url", "", "where to post shipments and returns (default: the log)")
	flags.StringVar(&cfg.stripeKey, "stripe-key", "", "Stripe's secret key")
	flags.StringVar(&cfg.gatewayURL, "gateway-url", "", "the gateway's base URL")
	flags.StringVar(&cfg.gatewayKey, "gateway-key", "", "API key of a gateway that speaks the standard protocol")
	flags.StringVar(&cfg.webhookSecret, "webhook-secret", "", "the gateway's signing secret for /webhooks")
	flags.StringVar(&cfg.sandboxAddr, "sandbox-addr", "127.0.0.1:8081", "address of the sandbox, if no gateway is given")
	flags.DurationVar(&cfg.lease, "lease", 30*time.Second, "how long a dead instance's work waits for another")
	flags.VisitAll(func(f *flag.Flag) {
		name := "SHOP_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && f.Value.Set(value) != nil {
			err = fmt.Errorf("%s is not valid", name)
		}
	})
	if err = errors.Join(err, flags.Parse(args)); err == nil && flags.NArg() > 0 {
		err = errors.New("only flags are accepted; see -help")
	}
	return cfg, err
}

// serve runs the shop until ctx ends, and then lets requests and tasks finish.
func serve(ctx context.Context, cfg config, listener net.Listener) error {
	url := "http://" + listener.Addr().String()
	if cfg.stripeKey+cfg.gatewayURL+cfg.gatewayKey+cfg.webhookSecret == "" {
		sandbox, err := paytest.New(paytest.Config{Addr: cfg.sandboxAddr})
		if err != nil {
			return err
		}
		defer sandbox.Close()
		if err := sandbox.SendWebhooksTo(url + "/webhooks"); err != nil {
			return err
		}
		cfg.gatewayURL, cfg.gatewayKey, cfg.webhookSecret = sandbox.URL, paytest.APIKey, sandbox.WebhookSecret()
		slog.Info("shop: using the sandbox, so no real money moves", "url", sandbox.URL)
	}
	client, events, err := openGateway(cfg)
	if err != nil {
		return err
	}
	db, err := openDB(ctx, cfg.db)
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := newShop(ctx, cfg, db, client)
	if err != nil {
		return err
	}

	server := &http.Server{Handler: s.routes(events), ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	worked, served := make(chan error, 1), make(chan error, 1)
	go func() { worked <- s.payments.Run(ctx); stop() }()
	go func() { served <- server.Serve(listener) }()
	slog.Info("shop: listening", "url", url)

	select {
	case <-ctx.Done():
	case err = <-served:
		stop()
	}
	grace, cancel := context.WithTimeout(context.Background(), gatewayTimeout+10*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), <-worked)
}

func openGateway(cfg config) (*payonce.Client, webhook.Source, error) {
	gateway, webhooks := payonce.Standard(cfg.gatewayURL, cfg.gatewayKey), webhook.Standard
	if cfg.stripeKey != "" {
		gateway, webhooks = stripe.Gateway(stripe.Config{APIKey: cfg.stripeKey, BaseURL: cfg.gatewayURL}), stripe.Webhooks
	}
	client, err := payonce.NewClient(payonce.Config{Gateway: gateway, Namespace: cfg.namespace})
	if err != nil {
		return nil, nil, fmt.Errorf("give -stripe-key, or -gateway-url and -gateway-key: %w", err)
	}
	events, err := webhooks(cfg.webhookSecret)
	if err != nil {
		return nil, nil, fmt.Errorf("-webhook-secret: %w", err)
	}
	return client, events, nil
}

func openDB(ctx context.Context, source string) (*sql.DB, error) {
	if !strings.Contains(source, "://") {
		return orders.OpenSQLite(ctx, source)
	}
	db, err := sql.Open("pgx", source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(10)
	db.SetMaxIdleConns(10)
	return db, nil
}
