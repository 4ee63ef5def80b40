// Package guard stores each ID at most once across many Elasticsearch or OpenSearch indices.
//
// The engine keeps an ID unique only inside one index. A guard first records the ID's place in a
// registry, with a create-only write, and then creates the document there, with another. The registry
// decides where the document lives, and that index decides who wrote it. If a creator dies between
// the two writes, the next caller that names that index finishes the job, so no clock decides a race.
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
// A [Request] can also replace, update or delete the document, and can carry an external version, so
// that changes may arrive in any order. It means what it means to the engine, and reaches only the
// indices that it names. Where the engine would store a second copy, the guard moves the document.
//
// [Guard.Update], [Guard.Delete] and [Guard.Move] reach a document by its ID alone.
//
// # Errors
//
// A duplicate is a result, not an error. After a create, a nil error means that a document with the
// ID is stored, and you may discard your copy. An error says what to do:
//
//   - [ErrRejected]: this request can never succeed. Dead-letter it.
//   - [ErrTemporary]: repeat the call.
//   - [ErrUnknown]: a change may have been applied. Read the document, and decide.
//   - [ErrStop]: tell a person.
//
// docs/guarantees.md states the promises and what they assume.
package guard
