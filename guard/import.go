package guard

import (
	"context"
	"errors"
	"iter"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
)

// Import is CreateOrLocateAll for a stream of any length.
//
// Every request taken from source gives one call of each, in order. each runs on another goroutine
// than source, so results arrive even while source waits for input. Import stops reading while
// Config.MaxInFlight results are undelivered, which bounds its memory.
//
// Import returns nil only if every request succeeded. It goes on past a failed request, unless that
// matches ErrStop, and at the end reports the failures as CreateOrLocateAll does. It returns the
// error of source or of each as it is. Except after an error of each, it first delivers the results
// of all requests taken. It cannot interrupt source, so one that blocks should watch ctx.
//
// each may be nil.
func (g *Guard) Import(ctx context.Context, source iter.Seq2[Request, error], each func(Result) error) error {
	work, abandon := context.WithCancel(ctx)
	defer abandon()
	s, err := g.driver.Open(work)
	if err != nil {
		return err
	}
	defer s.Close()

	if each == nil {
		each = func(Result) error { return nil }
	}
	reading, stopReading := context.WithCancel(work)
	defer stopReading()
	const longestQueue = 1 << 16
	run := importRun{
		driver:      g.driver,
		session:     s,
		undelivered: driver.NewWindow(g.config.MaxInFlight, g.config.MaxInFlightBytes),
		queue:       make(chan queued, min(g.config.MaxInFlight, longestQueue)+1),
		stopReading: stopReading,
	}
	deliveryErr := fault.Public(errors.New("the callback ended its goroutine"))
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		defer run.discard()
		defer abandon()
		deliveryErr = driver.Protect(func() error { return run.deliver(each) })
	}()
	sourceErr := run.read(reading, source, delivered)

	driver.Repanic(deliveryErr)
	switch {
	case deliveryErr != nil:
		return deliveryErr
	case ctx.Err() != nil:
		return fault.Public(ctx.Err())
	case sourceErr != nil:
		return sourceErr
	default:
		return run.failures.err()
	}
}

type importRun struct {
	driver      *driver.Driver
	session     *driver.Session
	undelivered driver.Window
	queue       chan queued
	stopReading func()
	failures    failureCount
}

type queued struct {
	job    *driver.Job
	weight int64 // in the window of undelivered results
}

// read returns once all that it has taken is delivered, even if source panics.
func (r *importRun) read(ctx context.Context, source iter.Seq2[Request, error], delivered <-chan struct{}) error {
	defer func() { <-delivered }()
	defer close(r.queue)
	for req, err := range source {
		if err != nil {
			return err
		}
		j := driver.NewJob()
		weight := r.undelivered.Weight(req.submit(r.session, j))
		r.session.Flush()
		err = ctx.Err()
		if err == nil && !r.undelivered.TryAcquire(weight) {
			err = r.undelivered.Acquire(ctx, weight)
		}
		if err != nil {
			weight = 0
		}
		r.queue <- queued{j, weight}
		if r.driver.Closed() {
			return ErrClosed
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *importRun) deliver(each func(Result) error) (fatal error) {
	// Room goes back in lots. Waking the reader for each result would cost more than the result.
	const lots = 32
	var room int64
	giveBack := func() {
		r.undelivered.Release(room)
		room = 0
	}
	for next := range r.queue {
		if !next.job.Done() {
			giveBack()
		}
		result := newResult(next.job, r.session.Await(next.job))
		next.job.Recycle()
		r.failures.add(result.Err)
		if fatal == nil && severityOf(result.Err) == stop {
			fatal = result.Err
			r.stopReading()
		}
		if err := each(result); err != nil {
			return err
		}
		room += next.weight
		if len(r.queue) == 0 || room >= r.undelivered.Capacity()/lots {
			giveBack()
		}
	}
	return fatal
}

// discard keeps the reader from waiting for a deliverer that has stopped.
func (r *importRun) discard() {
	for next := range r.queue {
		next.job.Recycle()
	}
}
