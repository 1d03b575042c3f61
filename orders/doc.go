// Package orders makes payments durable: an order is charged once and fulfilled
// once, across crashes and machines. It keeps its own payonce_* tables in your
// SQLite or PostgreSQL database, keyed by your order IDs.
//
// Call [Migrate], make a [Service] with [New], start [Service.Run] and mount
// [Service.Webhook]. Then [Service.Pay] records each attempt before it calls the
// gateway. Replies, webhooks and the reconciler all feed one state machine, and
// whatever it cannot explain becomes a [Review].
//
// [Config.OnChange] runs exactly once for each change, in its transaction.
// [Config.Fulfil] runs in the background, at least once, under a stable key.
package orders
