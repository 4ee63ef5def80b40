package guard

import (
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

// Every error of this package matches exactly one of these four, which says what to do.
var (
	// ErrRejected means that the request can never succeed as it is. Dead-letter it.
	ErrRejected = fault.ErrRejected
	// ErrTemporary means that the call did not finish. Repeat it.
	ErrTemporary = fault.ErrTemporary
	// ErrUnknown means that a change may have been applied, and that a repeat could apply it twice
	// or undo a later write. Read the document, and decide.
	ErrUnknown = fault.ErrUnknown
	// ErrStop means that a person must act.
	ErrStop = fault.ErrStop
)

// These tell some causes apart.
var (
	// ErrPending means that an earlier write of the ID may still land, so this one must wait. It matches ErrTemporary.
	ErrPending = fmt.Errorf("%w: an earlier write of the ID is unsettled", ErrTemporary)
	// ErrMoveRefused means that the ID's document is in a place that the write does not name, and
	// may not be moved. The error also matches ErrRejected, or ErrStop if a person must decide.
	ErrMoveRefused = protocol.ErrMoveRefused
	// ErrClosed means that the guard has been closed. It matches ErrStop.
	ErrClosed = driver.ErrClosed
)

// Error is the failure of one request. Test its class with errors.Is.
type Error struct {
	ID string

	// The engine's details, if the cause is an answer from it. Reason may quote the document.
	Status int
	Type   string
	Reason string

	failure protocol.Failure
	cause   error
}

func newError(id string, failure protocol.Failure, cause error) *Error {
	e := &Error{ID: id, failure: failure, cause: fault.Only(failure.Public(), cause)}
	if refusal, ok := errors.AsType[*es.Error](cause); ok {
		e.Status, e.Type, e.Reason = refusal.Status, refusal.Type, refusal.Reason
	}
	return e
}

// errorOf returns the error of a call that failed, and nil for any other.
func errorOf(id string, result *protocol.Result) error {
	if result.Outcome != protocol.Failed {
		return nil
	}
	return newError(id, result.Failure, result.Err)
}

func (e *Error) Error() string {
	if e.failure == protocol.Stop {
		return fmt.Sprintf("ID %.80q: %v", e.ID, e.cause)
	}
	return fmt.Sprintf("ID %.80q: %v: %v", e.ID, e.failure.Public(), e.cause)
}

// Is reports whether the error is of the class target.
func (e *Error) Is(target error) bool {
	return errors.Is(e.failure.Public(), target) || e.failure == protocol.Pending && errors.Is(ErrPending, target)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// severity orders errors by how much they ask of the caller.
type severity int

const (
	succeeded severity = iota
	deadLetter
	repeat
	findOut
	stop
)

func severityOf(err error) severity {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, ErrRejected):
		return deadLetter
	case errors.Is(err, ErrTemporary):
		return repeat
	case errors.Is(err, ErrUnknown):
		return findOut
	default:
		return stop
	}
}

// failureCount sums up results. Its error wraps only the first of the worst, so that it matches only their class.
type failureCount struct {
	results, failed int
	worst           error
}

func (c *failureCount) add(err error) {
	c.results++
	if err == nil {
		return
	}
	c.failed++
	if severityOf(err) > severityOf(c.worst) {
		c.worst = err
	}
}

func (c *failureCount) err() error {
	if c.worst == nil {
		return nil
	}
	return fmt.Errorf("%d of %d requests failed: %w", c.failed, c.results, c.worst)
}

func batchError(results []Result) error {
	var count failureCount
	for i := range results {
		count.add(results[i].Err)
	}
	return count.err()
}
