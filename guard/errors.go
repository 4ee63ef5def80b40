package guard

import (
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
)

var (
	// ErrRejected means that the request can never succeed as it is. Dead-letter it.
	ErrRejected = errors.New("rejected")
	// ErrTemporary means that the call did not finish, and that repeating it is safe.
	ErrTemporary = fault.ErrTemporary
	// ErrPending means that the ID is claimed, its document is not stored, and this call may not
	// settle that yet. It matches ErrTemporary.
	ErrPending = fmt.Errorf("%w: the ID is claimed but not stored", ErrTemporary)
	// ErrUnknown means that an Update or Delete may or may not have taken effect.
	// It does not match ErrTemporary, because repeating the call could apply it twice.
	ErrUnknown = errors.New("outcome unknown")
	// ErrClosed means that the guard has been closed.
	ErrClosed = driver.ErrClosed
	// ErrConfined means that Config.Confine or Config.MayFinishAt kept the request from the place of
	// its ID. The error also matches ErrRejected, or ErrPending if the ID has no document.
	ErrConfined = protocol.ErrConfined
)

// Error is the failure of one request. Test its class with errors.Is.
type Error struct {
	ID string

	// The engine's details, if the cause is an answer from it. Reason may quote the document.
	Status int
	Type   string
	Reason string

	class error // nil means stop
	cause error
}

func newError(id string, class, cause error) *Error {
	e := &Error{ID: id, class: class, cause: cause}
	if refusal, ok := errors.AsType[*es.Error](cause); ok {
		e.Status, e.Type, e.Reason = refusal.Status, refusal.Type, refusal.Reason
	}
	return e
}

var classes = [...]error{
	protocol.Stop: nil, protocol.Rejected: ErrRejected, protocol.Temporary: ErrTemporary,
	protocol.Pending: ErrPending, protocol.Unknown: ErrUnknown,
}

// errorOf returns the error of a call that failed, and nil for any other.
func errorOf(id string, result *protocol.Result) error {
	if result.Outcome != protocol.Failed {
		return nil
	}
	return newError(id, classes[result.Failure], result.Err)
}

func (e *Error) Error() string {
	if e.class == nil {
		return fmt.Sprintf("ID %.80q: %v", e.ID, e.cause)
	}
	return fmt.Sprintf("ID %.80q: %v: %v", e.ID, e.class, e.cause)
}

// Is reports whether the error is of the class target.
func (e *Error) Is(target error) bool { return e.class != nil && errors.Is(e.class, target) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// severity orders errors by how much they ask of the caller.
type severity int

const (
	succeeded severity = iota
	deadLetter
	repeat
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

func (c *failureCount) addResult(result Result) error {
	c.add(result.Err)
	return nil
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
