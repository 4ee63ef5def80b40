package protocol

// This file is a small model of the engine and the network, for three callers of one ID. The callers
// are the real state machine. The model keeps to the assumptions in docs/internals/protocol.md.

import (
	"strings"

	"github.com/createonce/createonce/internal/fault"
)

const (
	graceSeconds   = 2
	horizonSeconds = 60 // also how long the engine remembers a delete
)

// place is one of the model's places.
type place uint8

const (
	nowhere    place = iota
	inA              // a and b are of one series
	inB              //
	inC              //
	otherShard       // of a, under a routing
	sameShard        // as inA, under a routing
	shrunk
	generation1
	generation2
	placeCount
)

// slot returns the place under which the model keeps a document.
func (p place) slot() place {
	if p == sameShard {
		return inA
	}
	return p
}

func (p place) index() place {
	if p == sameShard || p == otherShard {
		return inA
	}
	return p
}

type placeSet uint16

func setOf(places ...place) (set placeSet) {
	for _, p := range places {
		set |= 1 << p
	}
	return set
}

func (s placeSet) has(p place) bool { return s&(1<<p) != 0 }

// content says whose writes a document holds: a bit for each caller.
type content uint8

const (
	seedContent  content = 1 << 3
	appliedTwice content = 1 << 4
)

type modelDoc struct {
	at      place // with its stored routing; nowhere if there is no document
	content content
	version uint8 // identifies the write
	number  uint8 // the engine's _version, which outlives a delete
}

// claimID is a position in model.claims. Zero is no claim.
type claimID uint32

// modelWrite is a write as the engine gets it.
type modelWrite struct {
	claim     claimID
	op        Op
	at        place
	by        uint8
	content   content
	condition uint8
	version   uint8 // that it gives
	external  uint8
	orEqual   bool
	mustExist bool // it may not make its index
	isCopy    bool // of a move
	isOwn     bool // it is the caller's own delete, and no step of a move
	isSilent  bool // nobody knows that it is under way
	_         bool
}

// reply is an Answer, small enough to be part of a state.
type reply struct {
	claim     claimID
	doc       modelDoc
	given     bool
	class     fault.Class
	mayLand   bool
	abandoned bool
	tooLate   bool
	second    uint8 // when its request was sent
	at        place
	presence  Presence
	flag      bool // the index is missing, or blocked, or the claim's owner has had its answers
	swapped   bool
	// leftNoTrace lets the model forget a write that met a conflict, so that more states are the same.
	leftNoTrace bool
	_           bool
}

type modelCaller struct {
	call   uint32 // a position in model.calls; zero before it starts
	reply  reply  // not heard yet
	writes uint8
	done   bool
	record
}

// state is everything in the model. It has no pointer and no padding, so that it can be hashed as bytes.
type state struct {
	callers [3]modelCaller
	claim   claimID
	before  claimID       // what a stale read shows, and a failover brings back
	late    [2]modelWrite // writes under way that nobody waits for
	docs    [placeCount]modelDoc
	history

	gone, blocked placeSet
	unreplicated  bool // the claim's last write
	rolledOver    bool
	swapped       bool // the moving alias has left a for b
	second        uint8
	faults        uint8 // that may still strike
}

func (s *state) writeIndex() place {
	if s.rolledOver {
		return generation2
	}
	return generation1
}

// apply lets a write land.
func (m *model) apply(s *state, w modelWrite) reply {
	if !w.op.WritesDoc() {
		return m.applyToClaim(s, w)
	}
	if w.op == CreateDoc && w.at >= generation1 {
		w.at = s.writeIndex()
	}
	doc := &s.docs[w.at.slot()]
	answer := reply{at: w.at, presence: Absent}
	if doc.at != nowhere {
		answer.presence = Present
	}
	deletes := w.op == DeleteDoc || w.op == DeleteVersioned
	if !w.mustExist && w.op != DeleteDoc {
		s.gone &^= setOf(w.at.index())
	}
	switch {
	case s.gone.has(w.at.index()):
		answer.class = fault.NoIndex
	case s.blocked.has(w.at.index()):
		answer.class = fault.Blocked
	case m.cast.roles[w.by].badBody && !deletes:
		answer.class = fault.Rejected
	case w.conflictsWith(doc):
		answer.class = fault.Conflict
	default:
		w.store(doc)
		answer.doc = *doc
		m.noteWrite(s, w, answer.presence)
	}
	return answer
}

func (w modelWrite) conflictsWith(doc *modelDoc) bool {
	switch w.op {
	case CreateDoc:
		return doc.at != nowhere
	case UpsertDoc:
		return false
	case IndexVersioned, DeleteVersioned:
		return w.external < doc.number || w.external == doc.number && !w.orEqual
	default:
		return doc.at == nowhere || doc.version != w.condition
	}
}

func (w modelWrite) store(doc *modelDoc) {
	stored := modelDoc{at: w.at, content: w.content, version: w.version, number: doc.number + 1}
	if w.external != 0 {
		stored.number = w.external
	}
	switch {
	case w.op == DeleteDoc, w.op == DeleteVersioned:
		stored = modelDoc{number: stored.number}
	case (w.op == PatchDoc || w.op == UpsertDoc) && doc.at != nowhere:
		stored.at, stored.content = doc.at, doc.content.with(w.by)
	}
	if w.isSilent {
		stored.version += 100 // it is a write of its own
	}
	*doc = stored
}

func (c content) with(who uint8) content {
	if c&(1<<who) != 0 {
		return c | appliedTwice
	}
	return c | 1<<who
}

func (m *model) applyToClaim(s *state, w modelWrite) reply {
	if int64(w.condition) != m.claims[s.claim].Version.SeqNo {
		return reply{class: fault.Conflict}
	}
	s.before, s.claim, s.unreplicated = s.claim, w.claim, false
	return reply{claim: s.claim}
}

// read answers every action that does not write.
func (m *model) read(s *state, who int, action *Action) reply {
	at, blind := placeOf(action.Place), m.cast.roles[who].blind
	first := func(among ...place) reply {
		for _, p := range among {
			if doc := s.docs[p.slot()]; doc.at != nowhere && !blind {
				if action.Detail != WithSource {
					doc.content = 0
				}
				if action.Detail == Existence {
					doc.at = p // the engine does not say under which routing it is stored
				}
				return reply{at: doc.at, presence: Present, doc: doc}
			}
		}
		return reply{at: at, presence: Absent}
	}
	switch action.Op {
	case Resolve:
		return m.resolve(s, who, action)
	case ReadClaim:
		return m.readClaim(s, s.claim)
	case Search:
		if m.cast.unrefreshed {
			return first(shrunk) // only what an operator has moved is sure to have been refreshed
		}
		return first(inA, inB, inC, otherShard, shrunk, generation1, generation2)
	case ReadNamed:
		return first(namedPlaces(action)...)
	case Describe:
		return reply{flag: s.blocked.has(at.index())}
	case CheckRole:
		if blind {
			return reply{class: fault.Refused}
		}
	case ReadPlace, ReadIndex:
		switch {
		case s.gone.has(at.index()):
			return reply{at: at, presence: IndexGone}
		case at == generation1 && action.Op == ReadPlace && action.Before == "":
			return first(generation1, generation2)
		default:
			return first(at)
		}
	}
	return reply{}
}

func (m *model) readClaim(s *state, id claimID) reply {
	owner, _, _ := strings.Cut(m.claims[id].Owner, PermitSeparator)
	answer := reply{claim: id, flag: m.cast.oneGuard && owner == "seed"}
	for who, caller := range s.callers {
		if m.cast.oneGuard && owner == callerName(who) {
			mayWrite := caller.call != 0 && m.calls[caller.call].action.Op.writes()
			answer.flag = !mayWrite && !s.hasLateWrite(func(w modelWrite) bool { return w.op.WritesDoc() && w.by == uint8(who) && !w.isSilent })
		}
	}
	return answer
}

func namedPlaces(action *Action) (all []place) {
	for _, routing := range action.Routings {
		for _, index := range action.Indices {
			if p := placeOf(Place{Index: index, Routing: routing}); p != nowhere {
				all = append(all, p)
			}
		}
	}
	return all
}

// resolve answers from a cache that has missed the alias's swap, unless it is told not to.
func (m *model) resolve(s *state, who int, action *Action) reply {
	answer := reply{swapped: s.swapped && action.Fresh}
	answer.at = m.cast.roles[who].name.writesTo(answer.swapped)
	if answer.at == generation1 {
		answer.at = s.writeIndex()
	}
	if action.MakeIndex {
		s.gone &^= setOf(answer.at)
	}
	answer.flag = s.gone.has(answer.at)
	return answer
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
	const mostWrites = 10 // a caller that gets nowhere, as behind a tombstone, is taken to have died
	caller := &s.callers[who]
	call := m.calls[caller.call]
	switch action := call.Action(); {
	case fate == cancelled:
		caller.reply = reply{abandoned: true}
		return !action.Tidy
	case seconds(s.second) > action.NotAfter:
		caller.reply = reply{tooLate: true}
		return fate == none
	case action.Op.writes():
		caller.writes++
		possible := caller.writes <= mostWrites && m.carryOutWrite(s, who, m.toWrite(s, who), fate)
		if fate == none && caller.reply.class == fault.Conflict {
			caller.writes--
			caller.reply.leftNoTrace = true
		}
		return possible
	case fate == staleRead:
		// A move needs reads that show every acknowledged write. Nothing else does.
		caller.reply, caller.misled = m.readClaim(s, s.before), !s.unreplicated
		return action.Op == ReadClaim && s.before != s.claim && (s.unreplicated || !m.cast.moves())
	default:
		caller.reply = m.read(s, who, action)
		return fate == none
	}
}

func (m *model) carryOutWrite(s *state, who int, w modelWrite, fate misfortune) bool {
	caller := &s.callers[who]
	// The engine's own 429 for a write that it has stored comes from a second run of it.
	isRepeated := fate == rerun || fate == copied || fate == throttledYetStored && m.calls[caller.call].Repeatable()
	caller.repeated = caller.repeated || isRepeated && w.op.WritesDoc()
	remembersDelete := m.cast.roles[who].kind == Delete && m.cast.roles[who].version != 0
	caller.unanswered = caller.unanswered || fate != none && (w.op.WritesDoc() || remembersDelete)
	if fate == landsLate || fate == copied {
		s.late[1], s.late[0] = s.late[0], w
		s.late[0].isSilent = fate == copied
	}
	if fate != landsLate {
		caller.reply = m.apply(s, w)
	}
	switch fate {
	case replyLost, landsLate:
		caller.reply = reply{class: fault.Unknown, mayLand: true}
	case throttledYetStored:
		caller.reply = reply{class: fault.Throttled}
	case rerun:
		w.isSilent = true
		caller.reply = m.apply(s, w)
	case unreplicated:
		s.unreplicated = caller.reply.class == fault.OK && !w.op.WritesDoc()
		caller.reply = reply{class: fault.Unknown}
		return s.unreplicated
	case staleRead:
		return false
	}
	if !w.op.WritesDoc() {
		caller.reply.swapped = s.swapped // for a look-up beside the write
	}
	return fate != copied || w.op != CreateDoc || w.at < generation1
}
