package protocol

import (
	"fmt"
	"unsafe"
)

// This file lists what can happen next in a state of the model, and judges what has.

// move is one thing that happens.
type move struct {
	who   int8 // a caller, or -1 for an event
	fate  misfortune
	event uint8
}

func (mv move) String() string {
	switch {
	case mv.who < 0:
		return events[mv.event].name
	case mv.fate == none:
		return callerName(int(mv.who))
	default:
		return callerName(int(mv.who)) + " " + misfortuneNames[mv.fate]
	}
}

func callerName(who int) string { return string(rune('A' + who)) }

// event is a move of time, the network or an operator. It reports whether it can happen.
type event struct {
	name    string
	isFault bool
	happen  func(*model, *state) bool
}

func (s *state) hasLateWrite(matches func(modelWrite) bool) bool {
	return matches(s.late[0]) || matches(s.late[1])
}

func landLate(slot int) func(*model, *state) bool {
	return func(m *model, s *state) bool {
		w := s.late[slot]
		s.late[slot] = modelWrite{}
		if w.op != Done {
			m.apply(s, w)
		}
		return w.op != Done
	}
}

var events = []event{
	{"late write lands", false, landLate(0)},
	{"earlier late write lands", false, landLate(1)},
	{"late writes are lost", false, func(_ *model, s *state) bool {
		s.late = [2]modelWrite{}
		return true
	}},
	// Time passes only as a pause, which is a fault like any other.
	{"Grace passes", true, func(_ *model, s *state) bool {
		s.second += graceSeconds
		toStream := func(w modelWrite) bool { return w.op == CreateDoc && w.index >= generation1 }
		return s.claimWrites > 0 && !s.hasLateWrite(toStream)
	}},
	{"Horizon passes", true, func(_ *model, s *state) bool {
		for i := range s.docs {
			if !s.docs[i].exists {
				s.docs[i].number = 0
			}
		}
		s.second += horizonSeconds
		return s.claimWrites > 0 && !s.hasLateWrite(func(w modelWrite) bool { return w.op.WritesDoc() })
	}},
	{"failover", false, func(_ *model, s *state) bool {
		could := s.unreplicated
		s.claim, s.unreplicated = s.before, false
		return could
	}},
	{"rollover", false, func(m *model, s *state) bool {
		s.rolledOver = true
		return m.cast[0].index == generation1
	}},
	{"a is blocked", true, func(m *model, s *state) bool {
		s.blocked |= 1 << indexA
		return m.mayDisturbA()
	}},
	{"a is deleted", true, func(m *model, s *state) bool {
		s.gone, s.blocked, s.docs[indexA] = s.gone|1<<indexA, 0, modelDoc{}
		return m.mayDisturbA()
	}},
	{"a is shrunk and made again", true, func(m *model, s *state) bool {
		underWay := s.late != [2]modelWrite{} || s.recreated != 0
		for _, caller := range s.callers {
			underWay = underWay || caller.call != 0
		}
		s.docs[shrunk], s.docs[indexA] = s.docs[indexA], modelDoc{}
		s.recreated, s.everHeld = 1<<indexA, s.everHeld|1<<shrunk
		return s.docs[shrunk].exists && !underWay && m.mayDisturbA()
	}},
}

// mayDisturbA spares external versions, since a tombstone lasts only as long as its claim.
func (m *model) mayDisturbA() bool { return m.cast[0].index == indexA && m.cast[0].version == 0 }

// successors calls each with every move that is possible, and the state after it.
func (m *model) successors(from *state, each func(move, *state)) {
	for who, caller := range from.callers {
		if caller.done {
			continue
		}
		ready := &m.ready
		*ready = *from
		if caller.call == 0 || caller.reply.given {
			m.advance(ready, who)
		}
		if ready.callers[who].done {
			each(move{who: int8(who)}, ready)
			continue
		}
		for fate := range misfortuneCount {
			if fate != none && ready.faults == 0 {
				break
			}
			m.next = *ready
			if m.serve(&m.next, who, fate) {
				each(move{who: int8(who), fate: fate}, m.next.tidied())
			}
		}
	}
	for i, e := range events {
		m.next = *from
		if (!e.isFault || m.next.spendFault()) && e.happen(m, &m.next) && m.next.tidied().text() != from.text() {
			each(move{who: -1, event: uint8(i)}, &m.next)
		}
	}
}

// serve carries out a caller's action, and lets it hear the answer. It hears "absent" only with its
// next move, so that time can pass between that read and the verdict.
func (m *model) serve(s *state, who int, fate misfortune) bool {
	caller := &s.callers[who]
	op := m.calls[caller.call].action.Op
	if fate != none && !s.spendFault() || !m.carryOut(s, who, fate) {
		return false
	}
	caller.reply.given = true
	if op == ReadClaim || op == WriteClaim {
		caller.reply.second = s.second
	}
	if m.trace != nil {
		m.trace(who, m.calls[caller.call], m.toAnswer(who, caller.reply, op), fate)
	}
	if op != ReadPlace || caller.reply.presence != Absent {
		m.advance(s, who)
	}
	return true
}

// text is the state's own memory, which has no pointer. Padding is copied with the rest, and stays zero.
func (s *state) text() string { return unsafe.String((*byte)(unsafe.Pointer(s)), unsafe.Sizeof(*s)) }

func (s *state) spendFault() bool {
	s.faults--
	return s.faults < 255
}

// tidied forgets what can no longer matter, so that more states are the same.
func (s *state) tidied() *state {
	if s.faults == 0 && !s.unreplicated {
		s.before = modelClaim{}
	}
	return s
}

// advance lets a caller hear its last answer, and go on until it needs a claim or a document.
func (m *model) advance(s *state, who int) {
	caller := &s.callers[who]
	for {
		caller.call = m.step(who, caller.call, caller.reply, s.second)
		caller.reply = reply{}
		switch call := m.calls[caller.call]; call.action.Op {
		case Done:
			m.judge(s, who, call.Result())
			if m.trace != nil {
				m.trace(who, call, nil, none)
			}
			*caller = modelCaller{done: true}
			return
		case Resolve, Describe, CheckRole, Change:
			caller.reply = m.read(s, who, call.Action())
			caller.reply.second = s.second
			if m.trace != nil {
				m.trace(who, call, m.toAnswer(who, caller.reply, call.action.Op), none)
			}
		default:
			return
		}
	}
}

func (m *model) judge(s *state, who int, result *Result) {
	role := &m.cast[who]
	switch {
	case result.Outcome == Created && !s.callers[who].acked:
		m.broken = fmt.Sprintf("OneWinner: %s reports Created, and no create of its own was acknowledged", callerName(who))
	case result.Outcome == Located && !s.everHeld.has(indexOf(result.Doc.Place)):
		m.broken = fmt.Sprintf("TrueLocation: %s reports a place that never had the document", callerName(who))
	case result.Outcome != Failed && result.Outcome != Stale:
		s.highest = max(s.highest, role.version)
	}
}

// check returns the promise that a state breaks, if any.
func (m *model) check(s *state) string {
	broken := m.broken
	m.broken = ""
	if s.copies() > 1 {
		return "Unique: there are two copies"
	}
	for _, doc := range s.docs {
		if doc.exists && doc.number < s.highest {
			return "HighestVersion: an older version stands"
		}
	}
	return broken
}
