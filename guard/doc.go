// Package guard stores each ID at most once across many Elasticsearch or OpenSearch indices.
//
// The engine keeps an ID unique only inside one index. A guard first records the ID's place in a
// registry, with a create-only write, and then creates the document there, with another. The registry
// decides where the document lives, and that index decides who wrote it. If a creator dies between
// the two writes, the next caller finishes the job in the same place, so no clock decides a race.
//
// # Starting
//
// Open a registry with package registry, pass it to [New], and share that one [Guard] among all your
// goroutines. Package connect adapts go-elasticsearch and opensearch-go, and package guardtest is an
// engine for your unit tests.
//
// # Calls
//
// [Guard.CreateOrLocate] stores one document or says where it already is. [Guard.CreateOrLocateAll]
// does so for a slice and [Guard.Import] for a stream. All three share one batched path: concurrent
// single calls become bulks by themselves.
//
// A [Request] can also replace or delete the document, and can carry an external version, so that
// changes may arrive in any order. [Guard.Update] and [Guard.Delete] reach a document by its ID alone.
//
// A replace or a delete follows the ID to its index, even if the request names another. Where that
// must not happen, as between tenants, set [Config.Confine].
//
// # Errors
//
// A duplicate is a result, not an error. After a create, a nil error means that a document with the
// ID is stored, and you may discard your copy. An error says what to do:
//
//   - [ErrRejected]: this request can never succeed. Dead-letter it.
//   - [ErrTemporary]: repeat the call. That is always safe.
//   - [ErrUnknown], from Update and Delete only: read the document, and decide.
//   - Anything else: stop and tell a person.
//
// docs/guarantees.md states the promises and what they assume.
package guard
