// Package protocol decides, for one call on one ID, which request comes next. docs/internals/protocol.md
// says what it promises, and the traces in testdata show it at work.
//
// It is a pure state machine, with no goroutine, clock or I/O. [Call.Start] returns the first
// [Action]. Whoever carries that out gives the [Answer] to [Call.Step], and so on until [Done].
// A call's [State] says which answer it is waiting for.
//
// Four rules hold throughout:
//
//  1. A write that can make a document needs a permit: this call's own acknowledged write of the
//     claim, which names the place. A read is no permit, since it can be stale or undone by a failover.
//  2. A claim leaves its place only when none of the writes that it permitted can still land there.
//  3. Every other write of a document is conditional on the version that was read, so it does
//     nothing if it comes late or twice.
//  4. Nothing beneath the protocol sends a write again.
//
// Read state.go first. A new ID takes start.go and create.go. Any other call gathers evidence in
// look.go, and goes on to change.go, delete.go, move.go or create.go. A method in the present tense,
// such as create, asks for something. Its partner in the past tense, created, hears the answer.
package protocol
