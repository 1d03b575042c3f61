// Package crashtest runs real processes of examples/shop against a faulty
// sandbox, kills them and cuts their database connections, and then compares the
// gateway's ledger, the orders, the shop's own table and the warehouse's log.
//
// It has only tests. The PostgreSQL run needs PAYONCE_TEST_POSTGRES, with a role
// that may create databases. For a long run:
//
//	go test ./internal/crashtest -v -count=1 -timeout 30m -run TestCrash/postgres \
//		-crash.orders 100000 -crash.kills 150 -crash.seed 1
//
// A request that met a stored 500 and did no work stays in doubt for hours, by
// design. The test moves the stored times of those orders, and no others, back by
// a day, and requires them to settle too.
//
// The seed fixes each shopper's plan, the sequence of faults, and the points in
// the workload at which kills and cuts come. What each of them hits is up to
// timing. With -artifacts the instances' logs are kept, and with -race the shop
// is built with the race detector too.
package crashtest
