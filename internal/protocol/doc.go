// Package protocol decides, for one call on one ID, which request comes next. docs/guarantees.md
// says what it promises, and the traces in testdata show it at work.
//
// It is a pure state machine, with no goroutine, clock or I/O. [Call.Start] returns the first
// [Action]. Whoever carries that out gives the [Answer] to [Call.Step], and so on until [Done].
//
// Three rules hold throughout:
//
//  1. A document is created only at its claim's place, and only after this call's own acknowledged
//     write of the claim. A read never authorises a write: it can be stale, or undone by a failover.
//  2. A claim's place changes only to follow a document that is already elsewhere. A claim is removed
//     only by the releases in release.go.
//  3. Nothing beneath resends a write. Every answer but success or a rejected body means "may be stored".
//
// Read create.go first, then look.go and finish.go. A method in the present tense, such as claim,
// asks for something. Its partner in the past tense, claimed, hears the answer.
package protocol
