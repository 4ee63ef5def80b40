package driver

// This file moves jobs between queues, under the driver's mutex.

import (
	"context"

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
		d.push(d.laneFor(j, now), j, action.Op.WritesDoc())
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
	if j.superseded != nil && !d.finishRun(j, now) {
		return
	}
	d.count(j)
	d.passTurnInLine(j, now)
	d.passTurnInSession(j, now)
	d.handOver(j)
}

func (d *Driver) count(j *Job) {
	d.stats.InFlight--
	d.stats.record(j)
	d.history.observePlace(j)
	d.freed += j.weight
	j.session.unfinished--
	if j.result().HasDocument() {
		j.session.noteStored(j.Name)
	}
}

func (d *Driver) handOver(j *Job) {
	s := j.session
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

func (d *Driver) wakeTimers() {
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	for _, j := range d.timers.due(now) {
		d.route(j, now)
	}
}
