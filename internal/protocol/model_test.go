package protocol

// This file is a small model of the engine and the network, for three callers of one ID. The callers
// are the real state machine. The model keeps to the assumptions in docs/guarantees.md.

import (
	"math/bits"

	"github.com/createonce/createonce/internal/fault"
)

const (
	graceSeconds   = 2
	horizonSeconds = 60 // also how long the engine remembers a delete
)

// index is one of the model's indices.
type index uint8

const (
	noIndex index = iota
	indexA
	indexB
	shrunk
	generation1
	generation2
	indexCount
)

type indexSet uint8

func (s indexSet) has(i index) bool { return s&(1<<i) != 0 }

type modelClaim struct {
	index                    index
	version                  uint8 // zero if there is no claim
	owner, second, tombstone uint8
}

type modelDoc struct {
	exists          bool
	version, number uint8
}

// modelWrite is a write as the engine gets it.
type modelWrite struct {
	op        Op
	index     index
	claim     modelClaim
	condition uint8
	by        uint8
}

// reply is an Answer, small enough to be part of a state.
type reply struct {
	given     bool
	class     fault.Class
	abandoned bool
	tooLate   bool
	second    uint8 // when its request was sent
	claim     modelClaim
	index     index
	presence  Presence
	doc       modelDoc
	flag      bool // the index is missing, or blocked
	recreated bool
	nonce     uint8
}

type modelCaller struct {
	call   uint16 // a position in model.calls; zero before it starts
	reply  reply  // not heard yet
	nonces uint8
	acked  bool // a create of its own was acknowledged
	done   bool
}

// state is everything in the model.
type state struct {
	callers [3]modelCaller
	claim   modelClaim
	before  modelClaim // what a stale read shows, and a failover brings back
	docs    [indexCount]modelDoc
	late    [2]modelWrite // writes under way that nobody waits for

	unreplicated             bool // the claim's last write
	gone, blocked, recreated indexSet
	everHeld                 indexSet
	rolledOver               bool
	second                   uint8
	claimWrites, docWrites   uint8
	highest                  uint8 // of the acknowledged external versions
	faults                   uint8 // that may still strike
}

func (s *state) copies() int {
	var held indexSet
	for i, doc := range s.docs {
		if doc.exists {
			held |= 1 << i
		}
	}
	return bits.OnesCount8(uint8(held))
}

func (s *state) writeIndex() index {
	if s.rolledOver {
		return generation2
	}
	return generation1
}

// apply lets a write land.
func (m *model) apply(s *state, w modelWrite) reply {
	if !w.op.WritesDoc() {
		return s.applyToClaim(w)
	}
	at := w.index
	if w.op == CreateDoc && at >= generation1 {
		at = s.writeIndex()
	}
	role, doc := &m.cast[w.by], &s.docs[at]
	answer := reply{index: at, presence: Absent}
	if doc.exists {
		answer.presence = Present
	}
	conditional := w.op == ReplaceDoc || w.op == DeleteDoc
	if w.op != DeleteDoc {
		s.gone &^= 1 << at
	}
	switch {
	case s.blocked.has(at):
		answer.class = fault.Blocked
	case role.badBody && w.op != DeleteDoc:
		answer.class = fault.Rejected
	case w.op == CreateDoc && doc.exists,
		conditional && (!doc.exists || doc.version != w.condition),
		role.version != 0 && role.version <= doc.number:
		answer.class = fault.Conflict
	default:
		s.docWrites++
		*doc = modelDoc{exists: w.op != DeleteDoc && w.op != DeleteVersioned, version: s.docWrites, number: role.version}
		answer.doc = *doc
		if doc.exists {
			s.everHeld |= 1 << at
		}
	}
	return answer
}

func (s *state) applyToClaim(w modelWrite) reply {
	if w.claim.version != s.claim.version {
		return reply{class: fault.Conflict}
	}
	s.before, s.claim, s.unreplicated = s.claim, modelClaim{}, false
	if w.op != DeleteClaim {
		s.claimWrites++
		s.claim = w.claim
		s.claim.version = s.claimWrites
	}
	return reply{claim: s.claim}
}

// read answers every action that does not write.
func (m *model) read(s *state, who int, action *Action) reply {
	at, blind := indexOf(action.Place), m.cast[who].blind
	first := func(among ...index) reply {
		for _, i := range among {
			if s.docs[i].exists && !blind {
				return reply{index: i, presence: Present, doc: s.docs[i]}
			}
		}
		return reply{index: at, presence: Absent}
	}
	switch action.Op {
	case Resolve:
		return m.resolve(s, who, action)
	case ReadClaim:
		return reply{claim: s.claim}
	case Search:
		return first(indexA, indexB, shrunk, generation1, generation2)
	case ReadNamed:
		return first(at)
	case Describe:
		return reply{flag: s.blocked.has(at), recreated: s.recreated.has(at)}
	case CheckRole:
		if blind {
			return reply{class: fault.Refused}
		}
	case ReadPlace, ReadIndex:
		switch {
		case s.gone.has(at):
			return reply{index: at, presence: IndexGone}
		case at == generation1 && action.Op == ReadPlace && action.Before == "":
			return first(generation1, generation2)
		default:
			return first(at)
		}
	}
	return reply{}
}

func (m *model) resolve(s *state, who int, action *Action) reply {
	caller, at := &s.callers[who], m.cast[who].index
	if at == generation1 {
		at = s.writeIndex()
	}
	if action.MakeIndex {
		s.gone &^= 1 << at
	}
	if m.calls[caller.call].nonce == "" {
		caller.nonces++
	}
	return reply{index: at, flag: s.gone.has(at), nonce: uint8(who+1)*10 + caller.nonces}
}

// misfortune is what becomes of a request. All but the first cost a fault.
type misfortune uint8

const (
	none misfortune = iota
	replyLost
	landsLate
	throttledYetStored
	rerun
	copied
	unreplicated
	staleRead
	cancelled
	misfortuneCount
)

var misfortuneNames = [...]string{"", "reply lost", "lands late", "429", "re-run", "copied", "unreplicated", "stale", "cancelled"}

// carryOut gives a caller's action its fate. It reports whether that fate can befall such an action.
func (m *model) carryOut(s *state, who int, fate misfortune) bool {
	caller := &s.callers[who]
	action := m.calls[caller.call].Action()
	switch {
	case fate == cancelled:
		caller.reply = reply{abandoned: true}
		return !action.Tidy
	case seconds(s.second) > action.NotAfter:
		caller.reply = reply{tooLate: true}
		return fate == none
	case action.Op.writes():
		return m.carryOutWrite(s, who, toModelWrite(action, who, s.second), fate)
	case fate == staleRead:
		caller.reply = reply{claim: s.before}
		return action.Op == ReadClaim && s.before != s.claim
	default:
		caller.reply = m.read(s, who, action)
		return fate == none
	}
}

func (m *model) carryOutWrite(s *state, who int, w modelWrite, fate misfortune) bool {
	caller := &s.callers[who]
	inStream := w.op == CreateDoc && w.index >= generation1
	if fate == landsLate || fate == copied || fate == throttledYetStored && !inStream {
		s.late[1], s.late[0] = s.late[0], w
	} else {
		caller.reply = m.apply(s, w)
	}
	switch fate {
	case replyLost, landsLate:
		caller.reply = reply{class: fault.Unknown}
	case throttledYetStored:
		caller.reply = reply{class: fault.Throttled}
	case rerun, copied:
		caller.reply = m.apply(s, w)
	case unreplicated:
		s.unreplicated = caller.reply.class == fault.OK && !w.op.WritesDoc()
		caller.reply = reply{class: fault.Unknown}
		return s.unreplicated
	case staleRead:
		return false
	}
	creates := w.op == CreateDoc || w.op == IndexVersioned
	caller.acked = caller.acked || creates && caller.reply.class == fault.OK
	return fate != copied || !inStream
}
