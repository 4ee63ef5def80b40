package driver

// This file makes the jobs of one ID take turns, under the driver's mutex.

import (
	"bytes"
	"context"
	"errors"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// admit starts a job, or puts it behind an earlier one of its session with the same ID.
func (d *Driver) admit(s *Session, j *Job, batchSize int, now protocol.Instant) {
	j.GeneratedID = es.LooksGenerated(j.ID)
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
		s.newest = make(map[store.Key]*Job, batchSize)
		s.newest[s.only.turnKey()] = s.only
	}
	earlier := s.newest[j.turnKey()]
	s.newest[j.turnKey()] = j
	if earlier != nil {
		earlier.nextOfID = j
		return
	}
	d.line(j, now)
}

// line makes all callers' changes of one ID take turns. Side by side, all but one would conflict each time.
// An Update stays out of the line, since its caller's function can take any time.
func (d *Driver) line(j *Job, now protocol.Instant) {
	if j.Changes() && j.Kind != protocol.Update {
		earlier := d.changing[j.turnKey()]
		d.changing[j.turnKey()], j.isChanging = j, true
		if earlier != nil {
			earlier.nextChange = j
			return
		}
	}
	d.start(j, now)
}

func (d *Driver) start(j *Job, now protocol.Instant) {
	d.started++
	j.number, j.Supersedes = d.started, j.superseded != nil
	j.call.Start(&d.config.Rules, j.Request, j.session.setbacks.find(j.turnKey(), now), now, d.config.World.JitterSeed+d.started)
	d.route(j, now)
}

// passTurnInLine starts the change of another session that has waited for a job that is done.
func (d *Driver) passTurnInLine(j *Job, now protocol.Instant) {
	next := j.nextChange
	if j.isChanging && next == nil {
		delete(d.changing, j.turnKey())
	}
	j.isChanging, j.nextChange = false, nil
	if next != nil && !d.share(next, j, now) {
		d.start(d.successorOf(next, nextInLine, now), now)
	}
}

// passTurnInSession starts the job of its own session that has waited for it.
func (d *Driver) passTurnInSession(j *Job, now protocol.Instant) {
	d.noteSetback(j, now)
	switch next := j.nextOfID; {
	case next == nil:
		delete(j.session.newest, j.turnKey())
	case !d.share(next, j, now):
		d.line(d.successorOf(next, nextInSession, now), now)
	}
}

// share finishes next if the result of the earlier job answers it too.
func (d *Driver) share(next, earlier *Job, now protocol.Instant) bool {
	if next.superseded != nil {
		return false // the jobs that it stands for need a result of its own
	}
	result := earlier.result()
	gaveUp := result.Outcome == protocol.Failed && earlier.session.err == nil && !errors.Is(result.Err, context.Canceled)
	alike := next.Pipeline == earlier.Pipeline && (next.session == earlier.session || result.Failure == protocol.Temporary)
	waitedLong := now-next.submitted >= d.config.RetryFor/2
	shared := next.call.Share(next.Request, &earlier.call, next.Compare && bytes.Equal(next.Body, earlier.Body)) ||
		gaveUp && alike && waitedLong && next.call.ShareFailure(next.Request, &earlier.call)
	if shared {
		d.finish(next, now)
	}
	return shared
}

// noteSetback remembers a failed request, so that a later one of its ID in the bulk does not overtake it.
// Guard.Import has no last request, so there the failures are kept for a limited time and in a limited number.
func (d *Driver) noteSetback(j *Job, now protocol.Instant) {
	s, setback := j.session, j.call.Setback()
	switch {
	case setback == nil:
		s.setbacks.forget(j.turnKey())
	case s.isBulk:
		s.setbacks.add(j.turnKey(), datedSetback{setback, forEver})
	case j.nextOfID == nil && setback.Failure != protocol.Rejected && setback.Failure != protocol.Stop:
		s.setbacks.forget(j.turnKey()) // its caller may send it again on this stream
	default:
		s.setbacks.limit(d.config.MaxInFlight)
		s.setbacks.add(j.turnKey(), datedSetback{setback, now + d.config.RetryFor})
	}
}

// setbacks holds a session's latest, by ID.
type setbacks struct{ recent, older map[store.Key]datedSetback }

type datedSetback struct {
	*protocol.Setback
	until protocol.Instant
}

func (s *setbacks) add(id store.Key, setback datedSetback) {
	if s.recent == nil {
		s.recent = map[store.Key]datedSetback{}
	}
	s.recent[id] = setback
}

// limit forgets all but the latest, of which it keeps at least so many.
func (s *setbacks) limit(count int) {
	if len(s.recent) >= count {
		s.older, s.recent = s.recent, nil
	}
}

func (s *setbacks) forget(id store.Key) {
	delete(s.recent, id)
	delete(s.older, id)
}

func (s *setbacks) find(id store.Key, now protocol.Instant) *protocol.Setback {
	found, known := s.recent[id]
	if !known {
		found = s.older[id]
	}
	if now > found.until {
		return nil
	}
	return found.Setback
}
