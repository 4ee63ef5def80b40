package driver

import (
	"context"
	"slices"

	"github.com/createonce/createonce/internal/protocol"
)

// turn is one batch on its way through a lane's stages.
type turn struct {
	driver      *Driver
	lane        *lane
	rank        int
	began       protocol.Instant
	size        int
	firstCall   uint64 // the lowest number of its jobs, in a write lane
	lastSession *Session
	mixed       bool // it has jobs of several sessions, so an ID may repeat

	jobs  []*Job // those that are still with it
	next  stage  // the earliest that it has not passed
	split split

	// The present exchange.
	stage  stage
	due    []*Job
	sent   protocol.Time
	answer protocol.Answer
	silent bool // a write of a document got no answer, so it may still land
	// While it only reads: the callers that need it, and the way to end it. Guarded by the driver's mutex.
	wantedBy []*Session
	cancel   context.CancelFunc
}

// split says why the server refused the last exchange as a whole, if it may take the parts.
type split uint8

const (
	notSplit split = iota
	tooLarge
	malformed
)

// work takes batches for as long as the lane has them ready.
func (d *Driver) work(l *lane) {
	for {
		// One reply wakes many callers. Those that can already run get to join this batch.
		d.config.World.Yield(l.rank)
		t := d.beginTurn(l)
		if t == nil {
			return
		}
		for {
			ctx := t.advance()
			if ctx == nil {
				break
			}
			t.exchange(ctx)
			d.config.World.Resume(t.rank)
		}
	}
}

func (d *Driver) beginTurn(l *lane) *turn {
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	l.idleWorkers--
	d.touch(l)
	if !d.hasSlot(l, now) || !d.ready(l, now) {
		return nil
	}
	d.ranks++
	t := &turn{driver: d, lane: l, rank: d.ranks, began: now, sent: protocol.Time{Mono: now}, jobs: d.take(l, now), next: l.key.last}
	if l.key.last == writing {
		t.next = resolving
		slices.SortFunc(t.jobs, byStart) // some may have been round another lane
		t.firstCall = t.jobs[0].number
	}
	t.size, t.lastSession = len(t.jobs), t.jobs[len(t.jobs)-1].session
	t.mixed = slices.ContainsFunc(t.jobs, func(j *Job) bool { return j.session != t.lastSession })
	t.due = make([]*Job, 0, t.size)
	l.turns = append(l.turns, t)
	return t
}

// advance routes away the jobs that cannot go on in this turn, and picks those of the next exchange.
// It is the last step before a request leaves, so it is where NotAfter is tested. It returns the
// request's context, or nil if the turn is over.
func (t *turn) advance() context.Context {
	d := t.driver
	d.mu.Lock()
	now := d.now()
	defer d.unlock(now)
	d.touch(t.lane)
	t.endExchange(now)

	t.stage = noStage
	var checked *Session
	t.jobs = slices.DeleteFunc(t.jobs, func(j *Job) bool {
		if j.session != checked {
			checked = j.session
			if err := checked.Err(); err != nil {
				d.cancel(checked, err, now)
			}
		}
		return !t.keep(j, now)
	})
	t.split = notSplit
	if len(t.jobs) == 0 {
		t.lane.turns = slices.DeleteFunc(t.lane.turns, func(other *turn) bool { return other == t })
		t.lane.idleWorkers++
		return nil
	}
	t.pickDue(now)
	t.next = t.stage + 1
	t.sent = protocol.Time{Mono: now, Wall: d.config.World.Now()}
	return t.beginExchange()
}

// keep reports whether the job goes on in this turn. If not, it routes the job.
func (t *turn) keep(j *Job, now protocol.Instant) bool {
	d := t.driver
	action := j.call.Action()
	s := stageOf(j)
	waits := action.NotBefore > now || j.isAbandoned() || d.life.Err() != nil
	switch {
	case !waits && t.split != notSplit && s == t.next-1:
		d.push(t.lane, j, true) // it keeps its place, for a smaller batch
		d.observe(j)
		return false
	case waits, s < t.next, s > t.lane.key.last:
	case now > action.NotAfter:
		j.call.Step(new(protocol.TooLate()), now)
		d.stats.count(protocol.Retried)
	default:
		d.observe(j)
		t.stage = min(t.stage, s)
		return true
	}
	d.route(j, now)
	return false
}

// pickDue keeps one ID out of the same bulk twice for one index, since its reply is matched by those two.
func (t *turn) pickDue(now protocol.Instant) {
	type item struct{ id, index string }
	var items map[item]bool
	if t.mixed && t.stage == writing {
		items = make(map[item]bool, len(t.jobs))
	}
	t.due = t.due[:0]
	t.jobs = slices.DeleteFunc(t.jobs, func(j *Job) bool {
		if stageOf(j) != t.stage {
			return false
		}
		if items != nil {
			own := item{j.ID, j.call.Action().Place.WriteName()}
			if items[own] {
				t.driver.route(j, now)
				return true
			}
			items[own] = true
		}
		if t.stage == writing {
			j.outlook.inDoubt, j.outlook.unanswered = !j.Repeatable(), true
		}
		t.due = append(t.due, j)
		return false
	})
}

// beginExchange gives the request the context values of its first caller, but no caller can cancel it.
// Only a write's reply tells its call whether it has a claim to release.
func (t *turn) beginExchange() context.Context {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.due[0].context()))
	t.cancel = cancel
	if t.stage.writes() {
		return ctx
	}
	for _, j := range t.due {
		if j.call.Action().Tidy {
			t.wantedBy = t.wantedBy[:0]
			break
		}
		if len(t.wantedBy) == 0 || t.wantedBy[len(t.wantedBy)-1] != j.session {
			t.wantedBy = append(t.wantedBy, j.session)
		}
	}
	return ctx
}

func (t *turn) endExchange(now protocol.Instant) {
	if t.cancel != nil {
		t.cancel()
		t.lane.noteExchange(t.sent.Mono, now)
		if t.stage == writing {
			t.driver.noteAnswers(t.due, now)
		}
	}
	if t.silent {
		t.driver.startedAtSilence = t.driver.started
	}
	t.cancel, t.wantedBy, t.silent = nil, t.wantedBy[:0], false
	switch t.split {
	case tooLarge:
		size := 0
		for _, j := range t.due {
			size += j.size()
		}
		t.driver.refused.lower(size, now)
	case malformed:
		for _, j := range t.due {
			j.batchLimit = len(t.due) / 2
		}
	}
}

// cancelIfUnwanted ends a read once all of its callers have gone, and any request once the driver has given up.
func (t *turn) cancelIfUnwanted() {
	waiting := func(s *Session) bool { return s.err == nil }
	unwanted := len(t.wantedBy) > 0 && !slices.ContainsFunc(t.wantedBy, waiting)
	if t.cancel != nil && (unwanted || t.driver.life.Err() != nil) {
		t.cancel()
	}
}
