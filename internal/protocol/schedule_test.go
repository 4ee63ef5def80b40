package protocol

// This file lists what can happen next in a state of the model.

import (
	"slices"
	"unsafe"
)

// turn is one thing that happens.
type turn struct {
	who   int8 // a caller, or -1 for an event
	fate  misfortune
	event uint8
}

func (t turn) String() string {
	switch {
	case t.who < 0:
		return events[t.event].name
	case t.fate == none:
		return callerName(int(t.who))
	default:
		return callerName(int(t.who)) + " " + misfortuneNames[t.fate]
	}
}

func callerName(who int) string { return string(rune('A' + who)) }

// event is a turn of time, the network or an operator. It reports whether it can happen.
type event struct {
	name       string
	isFault    bool
	byOperator bool // it happens only to a cast that lists it
	happen     func(*model, *state) bool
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

const (
	rollover   = "rollover"
	swap       = "the alias is swapped"
	backfill   = "the backfill claims it"
	aIsBlocked = "a is blocked"
	aIsDeleted = "a is deleted"
	archived   = "it is archived"
)

var events = []event{
	{"late write lands", false, false, landLate(0)},
	{"earlier late write lands", false, false, landLate(1)},
	{"late writes are lost", false, false, func(_ *model, s *state) bool {
		s.late = [2]modelWrite{}
		return true
	}},
	// Time passes only as a pause, which is a fault like any other.
	{"Grace passes", true, false, func(_ *model, s *state) bool {
		s.second += graceSeconds
		toStream := func(w modelWrite) bool { return w.op == CreateDoc && w.at >= generation1 }
		return s.claim != 0 && !s.hasLateWrite(toStream)
	}},
	{"Horizon passes", true, false, func(_ *model, s *state) bool {
		for i := range s.docs {
			if s.docs[i].at == nowhere {
				s.docs[i].number = 0
			}
		}
		s.second += horizonSeconds
		return s.claim != 0 && !s.hasLateWrite(func(w modelWrite) bool { return w.op.WritesDoc() })
	}},
	{"failover", false, false, func(_ *model, s *state) bool {
		could := s.unreplicated
		s.claim, s.unreplicated = s.before, false
		for who := range s.callers {
			caller := &s.callers[who]
			caller.unanswered = caller.unanswered || caller.effect == Moved && !caller.done // the record of its move may be lost
		}
		return could
	}},
	{rollover, false, true, func(_ *model, s *state) bool {
		s.rolledOver = true
		return true
	}},
	{swap, false, true, func(_ *model, s *state) bool {
		s.swapped = true
		return true
	}},
	{backfill, false, true, func(m *model, s *state) bool {
		could := s.claim == 0 && s.docs[m.cast.seed].at != nowhere
		s.claim = m.internClaim(Claim{ID: "x", Place: places[m.cast.seed], Version: Version{SeqNo: 1, PrimaryTerm: 1}})
		return could
	}},
	{aIsBlocked, true, true, func(_ *model, s *state) bool {
		s.blocked |= setOf(inA)
		return true
	}},
	{aIsDeleted, true, true, func(m *model, s *state) bool {
		if m.cast.oneGuard && s.hasLateWrite(func(w modelWrite) bool { return w.isSilent && w.op.canCreate() }) {
			return false // a create that is repeated unknown to its caller lands before any delete
		}
		if move := m.claims[s.claim].Move; move != nil && placeOf(move.To).index() == inA {
			s.unsound = true // the document goes with its new index, a moment later than the index does
		}
		if s.document.at.index() == inA {
			s.unsound = s.unsound || m.claims[s.claim].Move != nil || s.unreplicated
			s.document = modelDoc{}
		}
		s.gone, s.blocked, s.docs[inA] = s.gone|setOf(inA), 0, modelDoc{}
		for who := range s.callers {
			s.callers[who].unanswered = s.callers[who].started // a new index of that name remembers nothing
		}
		return true
	}},
	{archived, true, true, func(_ *model, s *state) bool {
		working := func(c modelCaller) bool { return c.started && !c.done }
		could := s.docs[inA].at == inA && s.late == [2]modelWrite{} && !slices.ContainsFunc(s.callers[:], working) && !s.unreplicated
		s.docs[shrunk], s.docs[inA] = s.docs[inA], modelDoc{}
		s.docs[shrunk].at, s.document.at = shrunk, shrunk
		return could && s.docs[inB].at == nowhere
	}},
}

// successors calls each with every turn that is possible, and the state after it.
func (m *model) successors(from *state, each func(turn, *state)) {
	for who := range from.callers {
		if from.callers[who].done {
			continue
		}
		ready := &m.ready
		*ready = *from
		m.catchUp(ready, who)
		if ready.callers[who].done {
			each(turn{who: int8(who)}, ready)
			continue
		}
		for fate := range misfortuneCount {
			if fate != none && ready.faults == 0 {
				break
			}
			m.next = *ready
			if m.serve(&m.next, who, fate) {
				each(turn{who: int8(who), fate: fate}, m.next.tidied())
			}
			m.broken = ""
		}
	}
	for i, e := range events {
		if e.isFault && from.faults == 0 || e.byOperator && !slices.Contains(m.cast.events, e.name) {
			continue
		}
		m.next = *from
		if m.happen(&m.next, e) && m.next.tidied().text() != from.text() {
			each(turn{who: -1, event: uint8(i)}, &m.next)
		}
		m.broken = ""
	}
}

func (m *model) happen(s *state, e event) bool {
	if e.isFault {
		s.faults--
	}
	if !e.happen(m, s) {
		return false
	}
	m.observe(s)
	return true
}

// catchUp starts a caller, or lets it hear an answer that was held back.
func (m *model) catchUp(s *state, who int) {
	caller := &s.callers[who]
	if !caller.started {
		caller.started, caller.floor = true, s.remembered
		m.watch(s, who)
	}
	if caller.call == 0 || caller.reply.given {
		m.advance(s, who)
	}
}

// serve carries out a caller's action, and lets it hear the answer. It hears "absent" only with its
// next turn, so that time can pass between that read and the verdict.
func (m *model) serve(s *state, who int, fate misfortune) bool {
	caller := &s.callers[who]
	call := m.calls[caller.call]
	op := call.action.Op
	if fate != none {
		s.faults--
	}
	if !m.carryOut(s, who, fate) {
		return false
	}
	m.observe(s)
	caller.reply.given = true
	if op == ReadClaim || op == WriteClaim || op == MendClaim {
		caller.reply.second = s.second
	}
	if m.trace != nil {
		m.trace(who, call, m.toAnswer(who, caller.reply, &call.action), fate)
	}
	if op != ReadPlace || caller.reply.presence != Absent || s.faults == 0 {
		m.advance(s, who)
	}
	return true
}

// text is the state's own memory.
func (s *state) text() string { return unsafe.String((*byte)(unsafe.Pointer(s)), unsafe.Sizeof(*s)) }

// tidied forgets what can no longer matter, so that more states are the same.
func (s *state) tidied() *state {
	if s.faults == 0 && !s.unreplicated {
		s.before = 0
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
			caller.call, caller.writes, caller.done = 0, 0, true
			return
		case Resolve, Describe, CheckRole, Change:
			caller.reply = m.read(s, who, call.Action())
			if m.trace != nil {
				m.trace(who, call, m.toAnswer(who, caller.reply, &call.action), none)
			}
		default:
			return
		}
	}
}
