package driver

import (
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
)

// stage is a kind of exchange with the engine.
type stage uint8

// A write lane takes a batch through the first four stages in one turn. So a claim is written only
// when its document's write can follow at once, and no authority runs out in a queue.
// Every other lane has one stage.
const (
	resolving stage = iota
	guessing
	claiming
	writing

	resolvingOnly // these two are for calls that only read, or that have no name
	guessingOnly
	readingClaims
	readingPlaces
	readingNamed
	searching
	describing
	checkingRoles
	mendingClaims

	stageCount
	noStage = stageCount
)

var stages = [...]stage{
	protocol.Done: noStage, protocol.Change: noStage,
	protocol.Resolve: resolving, protocol.ReadIndex: guessing, protocol.WriteClaim: claiming,
	protocol.CreateDoc: writing, protocol.UpsertDoc: writing, protocol.PatchDoc: writing, protocol.ReplaceDoc: writing, protocol.DeleteDoc: writing,
	protocol.IndexVersioned: writing, protocol.DeleteVersioned: writing,
	protocol.ReadClaim: readingClaims, protocol.ReadPlace: readingPlaces, protocol.ReadNamed: readingNamed,
	protocol.Search: searching, protocol.Describe: describing, protocol.CheckRole: checkingRoles,
	protocol.MendClaim: mendingClaims, protocol.DeleteClaim: mendingClaims,
}

func stageOf(j *Job) stage {
	switch s := stages[j.call.Action().Op]; {
	case s == resolving && !j.writesByName():
		return resolvingOnly
	case s == guessing && !j.writesByName():
		return guessingOnly
	default:
		return s
	}
}

func (s stage) writes() bool { return s == claiming || s == writing || s == mendingClaims }

// laneKey keeps apart what could hold each other up: a sick index, or a bulk that waits for a refresh.
type laneKey struct {
	last    stage
	index   string   // empty for a lane that several indices share
	caller  *Session // if they are those of one caller alone
	options Options
}

// ownLanes is how many indices get a lane of a kind to themselves. More would make batches small.
const ownLanes = 8

func keyOf(j *Job) laneKey {
	action := j.call.Action()
	switch s := stageOf(j); {
	case s == readingPlaces, s == guessingOnly:
		return laneKey{last: s, index: action.Place.Index}
	case s > writing:
		return laneKey{last: s}
	case s == claiming && !action.Claim.Same(j.call.Asked()):
		return laneKey{last: writing, index: action.Claim.WriteName(), options: j.Options}
	case s == writing && !action.Place.Same(j.call.Asked()):
		return laneKey{last: writing, index: action.Place.WriteName(), options: j.Options}
	default:
		return laneKey{last: writing, index: j.Name, options: j.Options}
	}
}

// lane is a queue of jobs that can share requests. It exists only while it has work.
type lane struct {
	key    laneKey
	rank   int
	urgent []*Job // these go first, as their claims are written
	queue  []*Job
	bytes  int
	turns  []*turn

	usualExchange time.Duration
	usualRaisedAt protocol.Instant
	idleWorkers   int // those that are about to take a batch
	isTouched     bool
	isShared      bool        // the queue has had jobs of several callers since it was last empty
	alarm         *time.Timer // set while jobs are held back
}

// laneFor returns the lane of an index, or else one that it shares. The engine answers a bulk only when it has given up on
// each shard that is down, so an index shares bulks with other callers only while it is known to take writes.
func (d *Driver) laneFor(j *Job, now protocol.Instant) *lane {
	key := keyOf(j)
	l := d.lanes[key]
	if l == nil && d.ownLanes[key.last] >= ownLanes {
		if key.last == writing && now >= d.answering[key.index] {
			key.caller = j.session
		}
		key.index = ""
		l = d.lanes[key]
	}
	if l == nil {
		d.ranks++
		l = &lane{key: key, rank: d.ranks}
		d.lanes[key] = l
		if key.index != "" {
			d.ownLanes[key.last]++
		}
	}
	return l
}

// noteAnswers remembers which names have taken their writes, while there are more of them than lanes.
func (d *Driver) noteAnswers(jobs []*Job, now protocol.Instant) {
	const lifetime, mostNames = 30 * time.Second, 100_000
	if d.ownLanes[writing] < ownLanes && len(d.answering) == 0 {
		return
	}
	if len(d.answering) > mostNames {
		clear(d.answering)
	}
	for _, j := range jobs {
		switch {
		case j.call.Action().Op != protocol.Done && j.call.MayHaveWritten():
			delete(d.answering, j.Name)
		case j.result().HasDocument() && d.answering[j.Name] < now+lifetime/2:
			d.answering[strings.Clone(j.Name)] = now + lifetime
		}
	}
}

func (d *Driver) push(l *lane, j *Job, urgent bool) {
	if urgent {
		l.urgent = append(l.urgent, j)
	} else {
		l.isShared = len(l.queue) > 0 && (l.isShared || l.queue[0].session != j.session)
		l.queue = append(l.queue, j)
	}
	l.bytes += j.size()
	d.touch(l)
}

func (d *Driver) touch(l *lane) {
	if !l.isTouched {
		l.isTouched = true
		d.touched = append(d.touched, l)
	}
}

func (l *lane) waiting() int { return len(l.urgent) + len(l.queue) }

func (l *lane) remove(matches func(*Job) bool) []*Job {
	var removed, more []*Job
	l.urgent, removed = partition(l.urgent, matches)
	l.queue, more = partition(l.queue, matches)
	removed = append(removed, more...)
	for _, j := range removed {
		l.bytes -= j.size()
	}
	return removed
}

// dispatch gives a lane another worker if it needs one, or drops it if it has no work.
func (d *Driver) dispatch(l *lane, now protocol.Instant) {
	l.isTouched = false
	switch {
	case l.idleWorkers > 0:
	case d.hasSlot(l, now) && d.ready(l, now):
		l.idleWorkers++
		go d.work(l)
	case l.waiting() > 0:
		d.setAlarm(l, now)
	case len(l.turns) == 0:
		d.drop(l)
	}
}

func (d *Driver) drop(l *lane) {
	if l.alarm != nil {
		l.alarm.Stop()
	}
	if d.lanes[l.key] != l {
		return
	}
	delete(d.lanes, l.key)
	if l.key.index != "" {
		d.ownLanes[l.key.last]--
	}
}

// take removes the next batch from the lane.
func (d *Driver) take(l *lane, now protocol.Instant) []*Job {
	batch := make([]*Job, 0, min(l.waiting(), d.config.BatchSize))
	room := d.refused.limit(now)
	from := func(queue []*Job) []*Job {
		taken := 0
		for _, j := range queue {
			if len(batch) == cap(batch) || j.batchLimit > 0 && len(batch) >= j.batchLimit || len(batch) > 0 && l.key.last.writes() && j.size() > room {
				break
			}
			batch = append(batch, j)
			room -= j.size()
			l.bytes -= j.size()
			taken++
		}
		return slices.Delete(queue, 0, taken)
	}
	if len(l.urgent) > 0 {
		l.urgent = from(l.urgent) // alone, or they would wait for the others' claims
	} else {
		l.queue = from(l.queue)
	}
	return batch
}

// sizeLimit remembers for a while how large a request the server refused.
type sizeLimit struct {
	bytes int
	until protocol.Instant
}

func (s *sizeLimit) limit(now protocol.Instant) int {
	if now < s.until {
		return s.bytes
	}
	return es.BatchBytes
}

func (s *sizeLimit) lower(refused int, now protocol.Instant) {
	const lifetime = time.Minute
	s.bytes, s.until = min(s.limit(now), refused/2), now+lifetime
}
