package redisstore_test

import (
	"context"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/redisstore"
)

// This example needs a Redis server, so it is compiled but not run.
func Example() {
	// For a cluster: redis.NewClusterClient.
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	store, err := redisstore.New(context.Background(), client)
	if err != nil {
		log.Fatal(err)
	}
	mw, err := idempotency.New(idempotency.Config{Store: store, Scope: accountOf})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /v1/charges", mw.Wrap(http.HandlerFunc(createCharge)))
}

// accountOf stands for your authentication.
func accountOf(*http.Request) string { return "acct_1" }

func createCharge(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }
