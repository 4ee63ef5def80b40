package driver

// This file decides when a lane's waiting jobs leave: at once, or after a turn that is under way, to go with more.

import (
	"time"

	"github.com/createonce/createonce/internal/protocol"
)

// How long a turn holds back the jobs behind it. A caller's first to an index may have to make it,
// and decides its mapping, so that one holds back for longer a queue of that caller's jobs alone.
const (
	longestHold      = 500 * time.Millisecond
	longestFirstHold = 5 * time.Second
)

// ready reports whether the lane's jobs should take a free slot now, or wait to go with more.
func (d *Driver) ready(l *lane, now protocol.Instant) bool {
	if l.waiting() == 0 {
		return false
	}
	underWay, overtaken := 0, 0 // jobs, and turns of the caller whose jobs wait
	for _, t := range l.turns {
		if now < l.heldUntil(t) {
			underWay += t.size
			if len(l.queue) > 0 && l.queue[0].session == t.lastSession {
				overtaken++
			}
		}
	}
	switch {
	case underWay == 0:
		return true
	case l.key.last == writing && len(l.urgent) == 0 && d.history.isEmpty() && l.queue[0].Offers():
		return false // the first batch shows whether this is a replay, which starts in another way
	case d.isFull(l, now):
		return true
	case overtaken > 1 && l.queue[0].session.storedIn[l.queue[0].Name]:
		// The caller's batches are side by side already, so a small one need not wait for all of them, and then go alone.
		return l.waiting() >= d.config.BatchSize/4
	case overtaken > 0:
		return false // the engine maps a new field by the first value that it sees
	default:
		// A request costs as much as dozens of small documents, so stragglers go with the next one.
		return l.waiting() >= underWay/2
	}
}

// heldUntil returns when the turn stops holding back the jobs that wait now.
func (l *lane) heldUntil(t *turn) protocol.Instant {
	caller := t.lastSession
	isCallers := len(l.urgent) == 0 && !l.isShared && l.queue[0].session == caller
	if isCallers && l.queue[0].Offers() && !caller.storedIn[l.queue[0].Name] {
		return t.began + longestFirstHold
	}
	return t.began + longestHold
}

// isFull reports whether the lane has a whole batch, or as much as a slot can expect of a small window.
func (d *Driver) isFull(l *lane, now protocol.Instant) bool {
	c := &d.config
	return l.waiting() >= min(c.BatchSize, c.MaxInFlight/c.Concurrency) ||
		l.bytes >= min(d.refused.limit(now), c.MaxInFlightBytes/c.Concurrency)
}

// setAlarm looks at the lane again when a turn stops holding it back. Another caller's job can shorten a hold.
func (d *Driver) setAlarm(l *lane, now protocol.Instant) {
	if l.alarm != nil {
		return
	}
	wait := longestHold
	for _, t := range l.turns {
		if left := t.began + longestHold - now; left > 0 {
			wait = min(wait, left)
		}
	}
	l.alarm = time.AfterFunc(wait, func() {
		d.mu.Lock()
		defer d.unlock(d.now())
		l.alarm = nil
		d.touch(l)
	})
}

// stallAfter is the least time after which a request that has no answer counts as stalled.
const stallAfter = time.Second

// hasSlot reports whether the lane may begin another turn. A stalled one gives up its slot, or a few lost
// requests would stop the lane until they time out. The window still bounds what all of them hold.
func (d *Driver) hasSlot(l *lane, now protocol.Instant) bool {
	busy := 0
	for _, t := range l.turns {
		if now-t.sent.Mono < max(stallAfter, 3*l.usualExchange) {
			busy++
		}
	}
	return busy < d.config.Concurrency
}

// noteExchange learns how long the lane's requests take, so that a slow engine gets no more of them than a fast one.
// One that was slow by accident moves the figure only a little.
func (l *lane) noteExchange(sent, now protocol.Instant) {
	took := now - sent
	switch {
	case took <= l.usualExchange:
		l.usualExchange = max(took, l.usualExchange*7/8)
	case sent >= l.usualRaisedAt: // one pause of the engine holds all that are under way, and counts once
		l.usualExchange = min(took, 2*l.usualExchange+stallAfter/3)
		l.usualRaisedAt = now
	}
}
