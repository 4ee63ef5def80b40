package driver

import "github.com/createonce/createonce/internal/protocol"

// history learns from recent calls how the next should start. A wrong start costs a request, and no more.
type history struct {
	duplicates share
	// Of the duplicates: those that were in the index asked for, and those in the same as the one before.
	atAsked, atNeighbour share
	neighbour            string
}

func newHistory() history { return history{atAsked: share{value: 1}} }

// share is a moving average of how often something was so.
type share struct {
	value   float64
	samples int
}

func (s *share) add(so bool) {
	const inertia = 64
	s.samples = min(s.samples+1, inertia)
	sample := 0.0
	if so {
		sample = 1
	}
	s.value += (sample - s.value) / float64(s.samples)
}

func (h *history) isEmpty() bool { return h.duplicates.samples == 0 }

func (h *history) observe(duplicate bool) { h.duplicates.add(duplicate) }

func (h *history) observePlace(j *Job) {
	outcome, doc := j.result().Outcome, &j.result().Doc
	foundInPlace := outcome == protocol.Located || outcome == protocol.Replaced && j.result().From.Index == ""
	if !j.observed || !foundInPlace && outcome != protocol.Replaced {
		return
	}
	asked := j.call.Asked()
	sameRouting := foundInPlace && doc.Routing == asked.Routing
	h.atAsked.add(sameRouting && doc.Index == asked.Index)
	h.atNeighbour.add(sameRouting && doc.Index == h.neighbour)
	h.neighbour = doc.Index
}

// plan is how the calls of one batch start.
type plan struct {
	guessAsked bool
	guess      string
	lookFirst  bool
}

// plan weighs a read that may be wasted on a new ID against the requests that it saves a duplicate.
func (h *history) plan() (p plan) {
	const guessAbove, lookAbove = 1.0 / 4, 1.0 / 3
	duplicates := h.duplicates.value
	hits := duplicates * max(h.atAsked.value, h.atNeighbour.value)
	switch {
	case hits <= guessAbove:
		hits = 0
	case h.atAsked.value >= h.atNeighbour.value:
		p.guessAsked = true
	default:
		p.guess = h.neighbour
	}
	p.lookFirst = duplicates-hits > lookAbove*(1-hits)
	return p
}

func (p plan) advice(target *protocol.Target) protocol.Advice {
	advice := protocol.Advice{Guess: p.guess, LookFirst: p.lookFirst}
	if p.guessAsked && !target.Missing {
		advice.Guess = target.Index
	}
	return advice
}

// Expect puts the history in the state that a run of duplicates would: found where they were asked
// for, or elsewhere. It is for tests.
func (d *Driver) Expect(atAsked bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	const run = 64
	for range run {
		d.history.duplicates.add(true)
		d.history.atAsked.add(atAsked)
	}
}
