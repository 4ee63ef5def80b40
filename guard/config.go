package guard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/resolver"
)

// Config adjusts a Guard. The zero value of each field selects its default.
type Config struct {
	// Grace is how long a creator is given to store its document before another caller does it
	// for them, with that caller's body. Uniqueness rests on it only in a data stream, where a write
	// delayed longer can land after a rollover. The default is 5 seconds.
	Grace time.Duration
	// RetryFor is how long a call keeps retrying before it returns ErrTemporary. Keep it above Grace.
	// The default is 1 minute.
	RetryFor time.Duration
	// RequestTimeout bounds one request to the engine. The default is 30 seconds.
	RequestTimeout time.Duration

	// MaxInFlight and MaxInFlightBytes bound the requests being worked on, and their bodies.
	// Further calls wait. The defaults are 8,192 and 32 MiB; a larger body goes alone.
	MaxInFlight      int
	MaxInFlightBytes int

	// RequireIndex rejects a request for a missing index, which is otherwise created.
	RequireIndex bool
	// RecreateExpired lets an ID be created again once its index has been deleted.
	// Otherwise such an ID is rejected with resolver.ErrIndexGone.
	RecreateExpired bool
	// MayFinishAt, if set, is asked before a body is written to a place other than the one asked for.
	// Use it where indices or routings separate tenants. If it returns false, a create gives
	// ErrPending and a replace ErrRejected. It is called concurrently.
	MayFinishAt func(asked, claimed resolver.Location) bool

	// Logger hears of retries, releases and finished claims, but never of a document's content.
	// The default logs nothing.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Grace = cmp.Or(c.Grace, 5*time.Second)
	c.RetryFor = cmp.Or(c.RetryFor, time.Minute)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, es.DefaultTimeout)
	c.MaxInFlight = cmp.Or(c.MaxInFlight, 8192)
	c.MaxInFlightBytes = cmp.Or(c.MaxInFlightBytes, 32<<20)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

func (c Config) validate() error {
	return errors.Join(
		notNegative("Grace", c.Grace),
		notNegative("RetryFor", c.RetryFor),
		notNegative("RequestTimeout", c.RequestTimeout),
		notNegative("MaxInFlight", c.MaxInFlight),
		notNegative("MaxInFlightBytes", c.MaxInFlightBytes),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("guard: Config.%s is %v, and must not be negative", field, value)
	}
	return nil
}
