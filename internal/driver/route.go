package driver

// This file moves jobs between queues, under the driver's mutex.

import (
	"context"
	"slices"

	"github.com/createonce/createonce/internal/protocol"
)

// route puts a job where its next action waits.
func (d *Driver) route(j *Job, now protocol.Instant) {
	action := j.call.Action()
	if j.isAbandoned() {
		action = j.call.Step(new(protocol.Abandoned(j.session.err)), now)
	}
	d.observe(j)
	switch {
	case action.Op == protocol.Done:
		d.finish(j, now)
	case d.life.Err() != nil:
		*j.result() = j.unfinished(context.Canceled)
		d.finish(j, now)
	case action.NotBefore > now:
		d.timers.add(j, now)
	case action.Op == protocol.Change:
		j.state.Store(parked)
		d.wake(j.session)
	default:
		d.enqueue(j, action.Op.WritesDoc())
	}
}

// isAbandoned reports whether the job's next action is for a caller that has gone.
func (j *Job) isAbandoned() bool {
	action := j.call.Action()
	return j.session.err != nil && action.Op != protocol.Done && !action.Tidy
}

// observe notes what the job's last steps have shown.
func (d *Driver) observe(j *Job) {
	_, j.outlook.cause = j.call.Events()
	j.outlook.inDoubt, j.outlook.unanswered = j.call.InDoubt(), j.call.MayHaveWritten()
	if j.observed || !j.Offers() {
		return
	}
	if duplicate, known := j.call.Duplicate(); known {
		j.observed = true
		d.history.observe(duplicate)
	}
}

// finish hands over a job's result, and gives the next jobs with its ID their turn.
func (d *Driver) finish(j *Job, now protocol.Instant) {
	s := j.session
	d.stats.InFlight--
	d.stats.record(j)
	d.history.observePlace(j)
	d.freed += j.weight
	s.unfinished--
	if j.result().HasDocument() {
		s.noteStored(j.Name)
	}
	d.passTurn(j, now)
	j.state.Store(done) // from here on the job is its caller's
	d.wake(s)
	d.leave()
}

func (d *Driver) wake(s *Session) {
	if !s.isWaking {
		s.isWaking = true
		d.waking = append(d.waking, s)
	}
}

// cancel abandons a session's jobs. Those in a request hear its answer first, since they may have a claim to release.
func (d *Driver) cancel(s *Session, why error, now protocol.Instant) {
	if s.err == nil {
		s.err = why
		d.recall(now, (*Job).isAbandoned)
	}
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

func (d *Driver) wakeTimers() {
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	for _, j := range d.timers.due(now) {
		d.route(j, now)
	}
}
