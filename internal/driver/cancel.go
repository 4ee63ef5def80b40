package driver

// This file takes the jobs of a caller that has gone out of their queues, under the driver's mutex.

import (
	"context"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/protocol"
)

// sweep is what cancellations have left in the queues. Finding their jobs means looking at all, so when thousands of
// callers leave at once, one look serves many. A job that a worker meets before then is not sent either.
type sweep struct {
	abandoned int64
	isDue     bool
}

// cancel abandons a session's jobs. Those in a request hear its answer first, since they may have a claim to release.
func (d *Driver) cancel(s *Session, why error, now protocol.Instant) {
	if s.err != nil {
		return
	}
	s.err = why
	d.sweep.abandoned += int64(s.unfinished)
	const worthALook, soon = 16, 50 * time.Millisecond // one job in so many
	switch {
	case d.sweep.abandoned*worthALook >= d.stats.InFlight:
		d.recallAbandoned(now)
	case !d.sweep.isDue:
		d.sweep.isDue = true
		time.AfterFunc(soon, func() {
			d.mu.Lock()
			now := d.now()
			defer d.unlock(now)
			d.sweep.isDue = false
			d.recallAbandoned(now)
		})
	}
}

func (d *Driver) recallAbandoned(now protocol.Instant) {
	d.sweep.abandoned = 0
	d.recall(now, (*Job).isAbandoned)
}

// recall routes some waiting jobs anew, and ends each read that has only such jobs.
func (d *Driver) recall(now protocol.Instant, matches func(*Job) bool) {
	recalled := d.timers.remove(matches)
	for _, l := range d.lanes {
		recalled = append(recalled, l.remove(matches)...)
		d.touch(l)
		for _, t := range l.turns {
			t.cancelIfUnwanted()
		}
	}
	// The order of a map must not show in the order of requests.
	slices.SortFunc(recalled, byStart)
	for _, j := range recalled {
		d.route(j, now)
	}
}

type lingerKey struct{}

// Lingering makes a call under ctx return only once its jobs have let go of their memory. A caller that has left
// otherwise returns at once, while its documents are in a request that nobody counts any more.
func Lingering(ctx context.Context) context.Context { return context.WithValue(ctx, lingerKey{}, true) }

// linger waits until the session has no job left.
func (s *Session) linger() {
	for {
		s.driver.mu.Lock()
		isDone := s.unfinished == 0 && len(s.unprepared) == 0
		s.driver.mu.Unlock()
		if isDone {
			return
		}
		<-s.wake
	}
}
