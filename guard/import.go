package guard

import (
	"cmp"
	"context"
	"errors"
	"iter"
)

// Import is CreateOrLocateAll for a stream of any length.
//
// Every request taken from source gives one call of each, in order. each runs on another goroutine
// than source, so results arrive even while source waits for input; it may be nil. Import stops
// reading while Config.MaxInFlight results are undelivered, which bounds its memory.
//
// Rejected and temporary failures go only to each. Import returns the error of source, of each, or
// of ctx, or the first failure that means stop. Except after an error of each, it first delivers the
// results of all requests taken. It cannot interrupt source, so one that blocks should watch ctx.
func (g *Guard) Import(ctx context.Context, source iter.Seq2[Request, error], each func(Result) error) error {
	work, abandon := context.WithCancel(ctx)
	defer abandon()
	s, err := g.openSession(work)
	if err != nil {
		return err
	}
	defer s.close()

	reading, stopReading := context.WithCancel(s.ctx)
	defer stopReading()
	run := importRun{
		session:     s,
		undelivered: newWindow(g.config),
		jobs:        make(chan queued, g.config.MaxInFlight+1),
		stopReading: stopReading,
	}
	deliveryErr := errors.New("the callback ended its goroutine")
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		defer abandon()
		deliveryErr = run.deliver(each)
	}()
	sourceErr := run.read(reading, source)
	<-delivered
	return cmp.Or(deliveryErr, ctx.Err(), sourceErr)
}

type importRun struct {
	session     *session
	undelivered window
	jobs        chan queued // has room for a full window and one more, so a send never blocks
	stopReading func()
}

type queued struct {
	*job
	inWindow bool // false for the last job of a run that stopped while it waited for room
}

func (r importRun) read(ctx context.Context, source iter.Seq2[Request, error]) error {
	defer close(r.jobs)
	for req, err := range source {
		if err != nil {
			return err
		}
		j := r.session.submit(req)
		err = r.undelivered.acquire(ctx, j.size)
		r.jobs <- queued{j, err == nil}
		if r.session.guard.isClosed() {
			return ErrClosed
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r importRun) deliver(each func(Result) error) (fatal error) {
	for next := range r.jobs {
		result := r.session.await(next.job)
		if fatal == nil && severityOf(result.Err) == stop {
			fatal = result.Err
			r.stopReading()
		}
		if each != nil {
			if err := each(result); err != nil {
				return err
			}
		}
		if next.inWindow {
			r.undelivered.release(next.size)
		}
	}
	return fatal
}
