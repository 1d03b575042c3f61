// Package peers tests payonce against the vendors' own tools and schemas. It is
// a module of its own, so that no other SDK enters payonce's go.mod.
//
// The tests against Adyen's and Square's schemas need PAYONCE_TEST_SPECS: a
// folder with CheckoutService-v72.json and Webhooks-v1.json from
// github.com/Adyen/adyen-openapi, and api.json from
// github.com/square/connect-api-specification.
//
// For the benchmarks, run
//
//	go run ./cmd/compare
package peers
