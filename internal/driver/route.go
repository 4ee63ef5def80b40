package driver

// This file moves jobs between queues, under the driver's mutex.

import (
	"context"
	"errors"
	"slices"

	"github.com/createonce/createonce/internal/protocol"
)

// admit starts a job, or puts it behind an earlier one of its session with the same ID.
func (d *Driver) admit(s *Session, j *Job, now protocol.Instant) {
	j.session, j.submitted = s, now
	d.active++
	d.stats.InFlight++
	s.unfinished++
	if s.unfinished == 1 && s.newest == nil {
		s.only = j
		d.line(j, now)
		return
	}
	if s.newest == nil {
		s.newest = make(map[string]*Job, len(s.pending))
		s.newest[s.only.ID] = s.only
	}
	earlier := s.newest[j.ID]
	s.newest[j.ID] = j
	if earlier != nil {
		earlier.nextOfID = j
		return
	}
	d.line(j, now)
}

// line makes all callers' replaces and versioned writes of one ID take turns. Side by side, all but one would conflict each time.
func (d *Driver) line(j *Job, now protocol.Instant) {
	if j.Claims() && j.Kind != protocol.Create {
		earlier := d.changing[j.ID]
		d.changing[j.ID], j.isChanging = j, true
		if earlier != nil {
			earlier.nextChange = j
			return
		}
	}
	d.start(j, now)
}

func (d *Driver) start(j *Job, now protocol.Instant) {
	d.started++
	j.number = d.started
	j.call.Start(&d.config.Rules, j.Request, now, uint64(d.epoch.UnixNano())+d.started)
	d.route(j, now)
}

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
	j.outlook.inDoubt, j.outlook.diverted = j.call.InDoubt(), j.result().Diverted
	j.outlook.unanswered = j.result().Unanswered
	if j.observed || !j.Claims() {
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
	if j.leftDocument() {
		s.noteStored(j.Name)
	}
	if j.nextOfID == nil {
		delete(s.newest, j.ID)
	}
	if j.isChanging && j.nextChange == nil {
		delete(d.changing, j.ID)
	}
	if next := j.nextChange; next != nil && !d.inherit(next, j, now) {
		d.start(next, now)
	}
	if next := j.nextOfID; next != nil && !d.inherit(next, j, now) {
		d.line(next, now)
	}
	j.state.Store(done) // from here on the job is its caller's
	d.wake(s)
	d.leave()
}

// inherit finishes next if the result of the earlier job with its ID answers it too.
func (d *Driver) inherit(next, earlier *Job, now protocol.Instant) bool {
	switch result := earlier.result(); {
	case result.Outcome == protocol.Failed:
		// Otherwise a thousand jobs for one blocked ID would each retry for RetryFor, one after another.
		gaveUp := result.Failure != protocol.Rejected && earlier.session.err == nil && !errors.Is(result.Err, context.Canceled)
		alike := next.Name == earlier.Name && next.Routing == earlier.Routing && next.Pipeline == earlier.Pipeline &&
			(next.session == earlier.session || result.Failure == protocol.Temporary)
		if !gaveUp || !alike || now-next.submitted < d.config.RetryFor/2 {
			return false
		}
		*next.result() = protocol.Result{Failure: result.Failure, Err: result.Err}
		if result.Failure == protocol.Unknown {
			next.result().Failure = protocol.Temporary
		}
	case next.Kind != protocol.Create, !earlier.leftDocument():
		return false
	case next.Fetch && (result.Doc.Source == "" || next.Name != earlier.Name), earlier.SkipRouting && !next.SkipRouting:
		return false
	default:
		*next.result() = protocol.Result{Outcome: protocol.Located, Foreign: result.Foreign, Doc: result.Doc}
	}
	d.finish(next, now)
	return true
}

func (j *Job) leftDocument() bool {
	outcome := j.result().Outcome
	return outcome == protocol.Created || outcome == protocol.Located || outcome == protocol.Replaced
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
