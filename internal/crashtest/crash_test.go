package crashtest

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/payonce/payonce/internal/sqldb"
	"github.com/payonce/payonce/internal/testdb"
	"github.com/payonce/payonce/orders"
	"github.com/payonce/payonce/paytest"
)

var (
	seedFlag     = flag.Uint64("crash.seed", 1, "seed of the shoppers, faults, kills and cuts")
	ordersFlag   = flag.Int("crash.orders", 0, "orders in each run (default: a small run)")
	killsFlag    = flag.Int("crash.kills", 0, "kills in each run, and as many cuts on PostgreSQL (default: by size)")
	shoppersFlag = flag.Int("crash.shoppers", 0, "shoppers at once (default: by size)")
	dialectFlag  = flag.String("crash.dialect", "", "standard or stripe (default: standard on PostgreSQL, stripe on SQLite)")
)

const (
	namespace = "crashtest"
	// lease is short, so that a dead instance's work is taken over soon. On a
	// loaded machine a live one's is too, which must be as safe.
	lease = 2 * time.Second
	// patience bounds every wait. Only a fault comes near it.
	patience = 2 * time.Minute
)

// A plan is the shape and size of one run.
type plan struct {
	postgres                           bool
	dialect                            paytest.Dialect
	instances, orders, kills, shoppers int
}

func TestCrash(t *testing.T) {
	program := buildShop(t)
	t.Run("sqlite", func(t *testing.T) {
		crash(t, program, plan{dialect: paytest.Stripe, instances: 1, orders: 500, kills: 5, shoppers: 64})
	})
	t.Run("postgres", func(t *testing.T) {
		crash(t, program, plan{postgres: true, dialect: paytest.Standard, instances: 3, orders: 2400, kills: 15, shoppers: 128})
	})
}

// sized applies the flags. A slower build gets fewer orders, in about the same time.
func (p plan) sized() plan {
	switch {
	case *ordersFlag > 0:
		p.orders, p.kills, p.shoppers = *ordersFlag, max(p.kills, *ordersFlag/500), 2*p.shoppers
	case testing.Short():
		p.orders, p.kills, p.shoppers = p.orders/8, max(2, p.kills/3), p.shoppers/4
	case raceBuild():
		p.orders, p.kills, p.shoppers = p.orders/4, p.kills/2, p.shoppers/4
	}
	p.kills, p.shoppers = cmp.Or(*killsFlag, p.kills), cmp.Or(*shoppersFlag, p.shoppers)
	p.dialect = cmp.Or(paytest.Dialect(*dialectFlag), p.dialect)
	return p
}

// A run is one shop, with the world around it.
type run struct {
	plan
	t         *testing.T
	db        *sql.DB
	admin     *orders.Admin
	gateway   *gateway
	warehouse *warehouse
	fleet     *fleet
	browser   *http.Client
	visits    []visit
	// What the run did. aged counts the orders that it moved a day ahead.
	killed, cuts, severed, aged int
}

func crash(t *testing.T, program string, p plan) {
	r := &run{plan: p.sized(), t: t}
	var source string
	if r.postgres {
		source = testdb.PostgresURL(t)
		r.db = testdb.Open(t, "pgx", source, 1)
	} else {
		source = filepath.Join(t.TempDir(), "shop.db")
		r.db = testdb.Open(t, "sqlite", sqldb.SQLiteDSN(source), 1)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if deadline, ok := t.Deadline(); ok { // a timeout would leave the processes running
		defer time.AfterFunc(time.Until(deadline)*9/10, cancel).Stop()
	}

	began := time.Now()
	r.gateway, r.warehouse = startGateway(t, r.dialect), startWarehouse(t)
	transport := &http.Transport{MaxIdleConnsPerHost: 4 * r.shoppers, IdleConnTimeout: 10 * time.Second}
	defer transport.CloseIdleConnections()
	r.browser = &http.Client{Transport: transport}
	r.fleet = startFleet(t, program, r.instances, append(r.gateway.flags(),
		"-db", source, "-namespace", namespace, "-lease", lease.String(), "-warehouse-url", r.warehouse.url))
	require.NoError(t, r.gateway.SendWebhooksTo(r.fleet.balancer(transport)+"/webhooks"))
	var err error
	r.admin, err = orders.NewAdmin(ctx, r.db, namespace)
	require.NoError(t, err)
	r.logUpdates()

	r.storm(ctx)
	stormed := time.Since(began)
	r.settle(ctx)
	transport.CloseIdleConnections() // a shutdown waits for those that were never used
	r.fleet.stop()
	found := r.audit()

	traffic, totals := r.gateway.Traffic(), r.gateway.Totals()
	t.Logf("seed %d, %s dialect, %d instances, %d shoppers at once\n"+
		"orders:  %d, by state %v\n"+
		"chaos:   %d kills, %d cuts of %d connections\n"+
		"gateway: %d faults in %d requests, %d stored 500s (%d orders aged a day to settle them)\n"+
		"money:   %d debits, %d orders debited twice, %d refunds, open reviews %v\n"+
		"tasks:   %d, %d redelivered\n"+
		"time:    %s, of which %s to settle and compare",
		*seedFlag, r.dialect, r.instances, r.shoppers, len(r.visits), found.states, r.killed, r.cuts, r.severed,
		traffic.Faults, traffic.Requests, r.gateway.stuck.count(), r.aged,
		totals.Debits, len(found.faults[debitedTwice]), totals.Refunds, found.reviews, found.tasks, found.redelivered,
		time.Since(began).Round(time.Second/10), (time.Since(began) - stormed).Round(time.Second/10))
	found.report(t)
	require.NoError(t, ctx.Err(), "the run needs a longer -timeout")
	require.Positive(t, totals.Debits)
	require.Positive(t, traffic.Faults)
}

// logUpdates has the database note every write of the shop's OnChange, since a
// second write of the same values would otherwise leave no trace.
func (r *run) logUpdates() {
	const note = `INSERT INTO updates (order_id, state, refunded) VALUES (NEW.id, NEW.state, NEW.refunded);`
	serial, trigger := "INTEGER", "BEGIN "+note+" END"
	if r.postgres {
		serial, trigger = "BIGSERIAL", "EXECUTE FUNCTION note()"
		r.exec(`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + note + ` RETURN NULL; END $$`)
	}
	r.exec(`CREATE TABLE updates (n ` + serial + ` PRIMARY KEY, order_id TEXT, state TEXT, refunded BIGINT)`)
	r.exec(`CREATE TRIGGER note AFTER UPDATE OF state ON shop_orders FOR EACH ROW ` + trigger)
}

// storm lets every shopper in. Kills and cuts are paced by the orders, not by the
// clock, so that a machine of any speed has them all, and under load.
func (r *run) storm(ctx context.Context) {
	r.visits = make([]visit, r.orders)
	random := rand.New(rand.NewPCG(*seedFlag, 0))
	blows := map[int][]func(){}
	for range r.kills {
		at, victim := random.IntN(r.orders), random.IntN(r.instances)
		blows[at] = append(blows[at], func() {
			r.fleet.crash(victim)
			r.killed++
		})
		if r.postgres {
			at = random.IntN(r.orders)
			blows[at] = append(blows[at], r.cut)
		}
	}

	next, due := make(chan int), make(chan func())
	var wg sync.WaitGroup
	for range r.shoppers {
		wg.Go(func() {
			for n := range next {
				r.visits[n] = r.shop(ctx, n)
			}
		})
	}
	wg.Go(func() {
		for blow := range due {
			blow()
		}
	})
	for n := 0; n < r.orders && ctx.Err() == nil && !r.t.Failed(); n++ {
		next <- n
		for _, blow := range blows[n] {
			due <- blow
		}
	}
	close(next)
	close(due)
	wg.Wait()
}

// cut ends about half of the shop's connections, in this run's database alone.
func (r *run) cut() {
	var ended int
	err := r.db.QueryRow(`SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM (SELECT pid FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND backend_type = 'client backend'
		AND pid <> pg_backend_pid() ORDER BY random() LIMIT $1) AS victims`, 5*r.instances).Scan(&ended)
	if err != nil {
		r.t.Errorf("cut connections: %v", err)
	}
	r.cuts, r.severed = r.cuts+1, r.severed+ended
}

func (r *run) exec(query string, args ...any) {
	r.t.Helper()
	_, err := r.db.Exec(query, args...)
	require.NoError(r.t, err)
}

// each calls row for every row of the query, after scanning it into dest.
func (r *run) each(query string, row func(), dest ...any) {
	r.t.Helper()
	rows, err := r.db.Query(query)
	require.NoError(r.t, err)
	defer rows.Close()
	for rows.Next() {
		require.NoError(r.t, rows.Scan(dest...))
		row()
	}
	require.NoError(r.t, rows.Err())
}

func (r *run) ids(query string) (ids []string) {
	r.t.Helper()
	var id string
	r.each(query, func() { ids = append(ids, id) }, &id)
	return ids
}

func checkoutKey(n int) string { return fmt.Sprint("checkout-", n) }
