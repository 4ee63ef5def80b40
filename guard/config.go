package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/createonce/createonce/internal/driver"
)

// Config adjusts a Guard. The zero value of each field selects its default.
type Config struct {
	// Grace is how long a creator or a mover is given before another caller of its ID steps in.
	// Uniqueness rests on it only in a data stream, where a write that is delayed longer can land
	// after a rollover. The default is 5 seconds.
	Grace time.Duration
	// RetryFor is how long a call keeps retrying before it returns ErrTemporary. Keep it above Grace.
	// The default is 1 minute.
	RetryFor time.Duration
	// RequestTimeout bounds one request to the engine, whether it reads or writes, unless it waits for a refresh.
	// The default is 30 seconds.
	RequestTimeout time.Duration

	// MaxInFlight and MaxInFlightBytes bound the requests being worked on, and their bodies.
	// Further calls wait. The defaults are 8,192 and 32 MiB; a larger body goes alone.
	MaxInFlight      int
	MaxInFlightBytes int

	// RequireIndex rejects a request for a missing index, which is otherwise created.
	RequireIndex bool

	// Logger hears of retries, releases and finished claims, but never of a document's content.
	// The default logs nothing.
	Logger *slog.Logger

	// Concurrency is how many batches are under way at once for one index, and BatchSize how many
	// requests make a batch. The defaults are 4 and 2,000; a batch also ends at 5 MiB.
	Concurrency int
	BatchSize   int
	// CreateIndex, if set, makes a missing index in the guard's place, for example with a mapping.
	// It may be called for an index that another caller has just made.
	CreateIndex func(ctx context.Context, index string) error
	// TrustRole lets a role that is granted only part of a covered pattern search for moved documents and
	// release claims. Set it only if you know that the role sees every covered index that exists.
	TrustRole bool
}

func (c Config) forDriver() driver.Config {
	d := driver.Defaults()
	d.Grace = cmp.Or(c.Grace, d.Grace)
	d.RetryFor = cmp.Or(c.RetryFor, d.RetryFor)
	d.RequestTimeout = cmp.Or(c.RequestTimeout, d.RequestTimeout)
	d.MaxInFlight = cmp.Or(c.MaxInFlight, d.MaxInFlight)
	d.MaxInFlightBytes = cmp.Or(c.MaxInFlightBytes, d.MaxInFlightBytes)
	d.Concurrency = cmp.Or(c.Concurrency, d.Concurrency)
	d.BatchSize = cmp.Or(c.BatchSize, d.BatchSize)
	d.Logger = cmp.Or(c.Logger, d.Logger)
	d.RequireIndex, d.CreateIndex = c.RequireIndex, c.CreateIndex
	d.TrustRole = c.TrustRole
	return d
}

func (c Config) validate() error {
	return errors.Join(
		notNegative("Grace", c.Grace),
		notNegative("RetryFor", c.RetryFor),
		notNegative("RequestTimeout", c.RequestTimeout),
		notNegative("MaxInFlight", c.MaxInFlight),
		notNegative("MaxInFlightBytes", c.MaxInFlightBytes),
		notNegative("Concurrency", c.Concurrency),
		notNegative("BatchSize", c.BatchSize),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("guard: Config.%s is %v, and must not be negative", field, value)
	}
	return nil
}
