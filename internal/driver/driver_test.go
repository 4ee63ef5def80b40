package driver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/protocol"
)

// idleDriver has queues and no engine, so that a test can look at what it would send.
func idleDriver(change func(*Config)) *Driver {
	d := &Driver{config: Defaults(), lanes: map[laneKey]*lane{}, answering: map[string]protocol.Instant{}, history: newHistory()}
	d.history.observe(false)
	change(&d.config)
	return d
}

func asItIs(*Config) {}

// startedJob is a create that is about to resolve its name.
func (d *Driver) startedJob(s *Session, index string, bodySize int) *Job {
	j := &Job{Request: protocol.Request{ID: "id", Name: index}, Body: make([]byte, bodySize), session: s}
	j.call.Start(&d.config.Rules, j.Request, nil, 0, 0)
	return j
}

func (d *Driver) queued(s *Session, index string, count, bodySize int) (l *lane) {
	for range count {
		j := d.startedJob(s, index, bodySize)
		l = d.laneFor(j, 0)
		d.push(l, j, false)
	}
	return l
}

func TestABatchEndsAtItsCountOrItsSize(t *testing.T) {
	d := idleDriver(func(c *Config) { c.BatchSize = 3 })
	require.Len(t, d.take(d.queued(&Session{}, "small", 5, 10), 0), 3)
	large := d.queued(&Session{}, "large", 3, 3<<20)
	require.Len(t, d.take(large, 0), 1)

	d.refused.lower(1000, 0)
	require.Len(t, d.take(d.queued(&Session{}, "refused", 3, 100), 0), 2, "half of what the server refused")
	require.Len(t, d.take(d.queued(&Session{}, "later", 3, 100), 2*time.Minute), 3)
}

func TestStragglersWaitForATurnButNotForLong(t *testing.T) {
	d := idleDriver(asItIs)
	l := d.queued(&Session{}, "index", 1, 10)
	require.True(t, d.ready(l, 0), "an idle lane sends at once")
	l.turns = []*turn{{size: 100, lastSession: &Session{}}}
	require.False(t, d.ready(l, longestHold-1))
	require.True(t, d.ready(l, longestHold))
	require.True(t, d.ready(d.queued(&Session{}, "index", 50, 10), 0), "these are worth a request of their own")
}

func TestAStalledTurnGivesUpItsSlotUnlessTheEngineIsAlwaysSlow(t *testing.T) {
	d := idleDriver(func(c *Config) { c.Concurrency = 1 })
	l := &lane{turns: []*turn{{}}}
	require.False(t, d.hasSlot(l, stallAfter-1))
	require.True(t, d.hasSlot(l, stallAfter))
	l.noteExchange(0, time.Minute)
	require.True(t, d.hasSlot(l, stallAfter), "one slow request is no habit")
	for n := range time.Duration(5) {
		sent := time.Minute + n*4*time.Second
		l.noteExchange(sent, sent+4*time.Second)
	}
	require.False(t, d.hasSlot(l, 10*time.Second))
}

func TestOnePauseOfTheEngineCountsOnceHoweverManyRequestsItHolds(t *testing.T) {
	d := idleDriver(func(c *Config) { c.Concurrency = 1 })
	l := &lane{turns: []*turn{{}}}
	for sent := range time.Duration(4) {
		l.noteExchange(sent*time.Second, 30*time.Second)
	}
	require.True(t, d.hasSlot(l, stallAfter))
}

func TestOnlyIndicesThatTakeWritesShareALaneAcrossCallers(t *testing.T) {
	d := idleDriver(asItIs)
	first, second := &Session{}, &Session{}
	for i := range ownLanes {
		require.Equal(t, string(rune('a'+i)), d.queued(first, string(rune('a'+i)), 1, 10).key.index)
	}
	require.Same(t, d.queued(first, "x", 1, 10), d.queued(first, "y", 1, 10))
	require.NotSame(t, d.queued(first, "x", 1, 10), d.queued(second, "y", 1, 10))
	d.answering["x"], d.answering["y"] = time.Minute, time.Minute
	require.Same(t, d.queued(first, "x", 1, 10), d.queued(second, "y", 1, 10))
}

func TestTheWindowBoundsBothItemsAndBytes(t *testing.T) {
	w := NewWindow(4, 400)
	for range 4 {
		require.True(t, w.TryAcquire(w.Weight(1)))
	}
	require.False(t, w.TryAcquire(w.Weight(1)))
	w.Release(w.Capacity())
	require.True(t, w.TryAcquire(w.Weight(1<<20)), "an item larger than the window passes alone")
	require.False(t, w.TryAcquire(w.Weight(1)))
}

func TestHistoryGuessesOnlyDuringAReplay(t *testing.T) {
	h := newHistory()
	observe := func(duplicate bool) {
		for range 200 {
			h.observe(duplicate)
		}
	}
	observe(false)
	require.Equal(t, plan{}, h.plan())
	observe(true)
	require.True(t, h.plan().guessAsked)
	observe(false)
	require.Equal(t, plan{}, h.plan())
}

func TestRetriesThatAreDueCloseTogetherShareATick(t *testing.T) {
	d := idleDriver(asItIs)
	var jobs []*Job
	for i, wait := range []time.Duration{900 * time.Millisecond, 1000 * time.Millisecond, 10 * time.Millisecond} {
		j := d.startedJob(&Session{}, "index", 0)
		j.number, j.call.Action().NotBefore = uint64(i), wait
		d.timers.add(j, 0)
		jobs = append(jobs, j)
	}
	require.Equal(t, jobs[2:], d.timers.due(time.Second))
	require.Equal(t, jobs[:2], d.timers.due(1024*time.Millisecond))
}
