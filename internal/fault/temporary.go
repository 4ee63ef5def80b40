package fault

import (
	"context"
	"errors"
)

// ErrTemporary is what every public package matches when repeating the call is safe, and may help.
var ErrTemporary = errors.New("not finished")

// Public makes an error that may pass, or the end of a context, match ErrTemporary.
// It is for the errors of calls that are safe to repeat.
func Public(err error) error {
	ended := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if ended || Classify(err).Transient() {
		return temporary{err}
	}
	return err
}

type temporary struct{ error }

func (t temporary) Is(target error) bool { return target == ErrTemporary }
func (t temporary) Unwrap() error        { return t.error }
