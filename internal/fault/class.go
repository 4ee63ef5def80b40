// Package fault says what an error means for the operation that met it, and how long to wait after one.
package fault

import "errors"

// Class says what an error means for the operation that met it.
type Class uint8

// Only OK, NotSent and Rejected say whether a write was stored. The engine re-runs a shard's bulk
// when its primary fails, so every other answer can come from the second run of a stored write.
const (
	OK        Class = iota
	Refused         // a person must act: credentials, a closed index, a missing pipeline
	NotSent         // never reached the engine
	Unknown         // no usable answer
	Throttled       // 429
	Conflict        // 409
	Rejected        // the document or its target can never be stored as given
	Blocked         // the index refuses writes
	NoIndex         // the index does not exist
)

// Transient reports whether waiting and asking again can help.
func (c Class) Transient() bool { return c == NotSent || c == Unknown || c == Throttled }

// Classify returns the class of err. An error from elsewhere is Refused.
func Classify(err error) Class {
	if err == nil {
		return OK
	}
	if known, ok := errors.AsType[classified](err); ok {
		return known.Class()
	}
	return Refused
}

type classified interface {
	error
	Class() Class
}

type marked struct {
	error
	as Class
}

func (m marked) Class() Class  { return m.as }
func (m marked) Unwrap() error { return m.error }

// Unsent marks err as NotSent.
func Unsent(err error) error { return marked{err, NotSent} }

// Uncertain marks err as Unknown.
func Uncertain(err error) error { return marked{err, Unknown} }

// Reject marks err as Rejected.
func Reject(err error) error { return marked{err, Rejected} }

// Mark gives err a class, whatever it wraps.
func Mark(class Class, err error) error { return marked{err, class} }
