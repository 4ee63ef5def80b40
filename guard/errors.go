package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

var (
	// ErrRejected means that the request can never succeed as it is. Dead-letter it.
	ErrRejected = errors.New("rejected")
	// ErrTemporary means that the call did not finish, and that repeating it is safe.
	ErrTemporary = errors.New("not finished")
	// ErrPending means that the ID is claimed, its document is not stored, and this call may not
	// settle that yet. It matches ErrTemporary.
	ErrPending = fmt.Errorf("%w: the ID is claimed but not stored", ErrTemporary)
	// ErrUnknown means that an Update or Delete may or may not have taken effect.
	// It does not match ErrTemporary, because repeating the call could apply it twice.
	ErrUnknown = errors.New("outcome unknown")
	// ErrClosed means that the guard has been closed.
	ErrClosed = errors.New("the guard is closed")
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

// failure gives cause the class that it implies.
func failure(id string, cause error) *Error {
	if known, ok := errors.AsType[*Error](cause); ok {
		return known
	}
	switch class := fault.Classify(cause); {
	case class == fault.Rejected:
		return newError(id, ErrRejected, cause)
	case class.Transient(), errors.Is(cause, context.Canceled), errors.Is(cause, context.DeadlineExceeded):
		return newError(id, ErrTemporary, cause)
	default:
		return newError(id, nil, cause)
	}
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

// batchError wraps only the first of the worst errors, so that it matches only their class.
func batchError(results []Result) error {
	var worst error
	failed := 0
	for _, result := range results {
		if result.Err == nil {
			continue
		}
		if failed++; severityOf(result.Err) > severityOf(worst) {
			worst = result.Err
		}
	}
	if worst == nil {
		return nil
	}
	return fmt.Errorf("%d of %d requests failed: %w", failed, len(results), worst)
}
