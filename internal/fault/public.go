package fault

import (
	"context"
	"errors"
)

// Every error of every public package matches exactly one of these, which says what its caller should do.
var (
	ErrRejected  = errors.New("rejected")        // dead-letter the request
	ErrTemporary = errors.New("not finished")    // repeat the call
	ErrUnknown   = errors.New("outcome unknown") // find out what happened
	ErrStop      = errors.New("stopped")         // tell a person
)

// Only makes err match one of the four public errors and none of the others, whatever it wraps.
func Only(public, err error) error {
	if known, ok := err.(*only); err == nil || ok && known.public == public { //nolint:errorlint // only the outermost counts
		return err
	}
	return &only{public, err}
}

// Public is Only for the error of a call that is safe to repeat, and that stores no document.
func Public(err error) error {
	ended := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if ended || Classify(err).Transient() || errors.Is(err, ErrTemporary) {
		return Only(ErrTemporary, err)
	}
	return Only(ErrStop, err)
}

// only has no Unwrap, with which errors.Is would go on to find another class among the causes.
type only struct{ public, cause error }

func (o *only) Error() string { return o.cause.Error() }

func (o *only) As(target any) bool { return errors.As(o.cause, target) }

func (o *only) Is(target error) bool {
	switch target {
	case ErrRejected, ErrTemporary, ErrUnknown, ErrStop:
		return target == o.public
	default:
		return errors.Is(o.cause, target)
	}
}
