package protocol

// This file holds the model's callers to the promises. It watches the ID's one document, as an observer
// who could read everything at once. Each change of it must be what one call under way asks for, and
// each result must be true of some moment during its call. That makes the history linearizable.

import "fmt"

// history is what the observer has seen.
type history struct {
	document modelDoc
	// stands is the highest external version that was acknowledged as applied, and remembered also counts
	// the deletes that found nothing.
	stands, remembered uint8
	lastWriter         uint8 // of a document: the caller, plus one
	lastDeleter        uint8 // the same, of a caller's own delete that has not counted yet
	// unsound is set once something has happened that only Unique is promised to survive.
	unsound bool
	_       [2]bool
}

// record is what the observer has seen of one call.
type record struct {
	sawAt      placeSet // where the document has been during the call; nowhere if it was absent
	reach      placeSet // all that its name has stood for
	sawContent uint16   // a bit for each content, of a call that reads
	started    bool
	effect     Outcome
	floor      uint8 // the version that was remembered when it began
	outranked  bool  // a version that stops it was stored or being deleted
	unanswered bool  // a write of a document got no answer, or a false one
	repeated   bool  // one was run twice beneath it
	misled     bool  // it has read a claim that was out of date
	final      bool  // it has returned, and said that it can have no further effect
}

func (m *model) breaks(format string, args ...any) {
	if m.broken == "" {
		m.broken = fmt.Sprintf(format, args...)
	}
}

// noteWrite hears of each write that changes a document.
func (m *model) noteWrite(s *state, w modelWrite, before Presence) {
	s.lastWriter = w.by + 1
	if w.op != DeleteDoc && w.op != DeleteVersioned || before == Absent {
		return
	}
	if w.isOwn {
		s.lastDeleter = w.by + 1
		for who := range s.callers {
			// A creator that has had no answer cannot tell that its document was stored and deleted.
			caller := &s.callers[who]
			caller.repeated = caller.repeated || caller.unanswered && caller.effect == Created
		}
	}
	for i, late := range s.late {
		switch {
		case late.isSilent && (late.op == CreateDoc || late.op == UpsertDoc || late.isCopy):
			s.late[i] = modelWrite{} // a create that is repeated unknown to its caller lands before any delete
		case late.isCopy && w.isOwn:
			s.unsound = true // so does the copy of a move, but a late one must not stay
		}
	}
}

// current returns the ID's document, unless that depends on a move's fate or on a failover.
func (m *model) current(s *state) (doc modelDoc, decided bool) {
	doc, decided = m.documentBy(&m.claims[s.claim], s)
	if s.unreplicated {
		other, otherDecided := m.documentBy(&m.claims[s.before], s)
		decided = decided && otherDecided && other == doc
	}
	return doc, decided
}

func (m *model) documentBy(claim *Claim, s *state) (doc modelDoc, decided bool) {
	copyAt := nowhere
	if claim.Move != nil {
		copyAt = placeOf(claim.Move.To).slot()
	}
	count := 0
	for slot, stored := range s.docs {
		if stored.at != nowhere && place(slot) != copyAt {
			doc = stored
			count++
		}
	}
	switch {
	case count > 1:
		m.breaks("Unique: there are two copies")
	case count == 1 || claim.Move == nil:
	case claim.Move.Stage == Ready:
		doc = s.docs[copyAt]
	case claim.Move.Stage == Begun || s.docs[copyAt].at != nowhere:
		return doc, false
	}
	if doc.at == nowhere {
		doc = modelDoc{}
	}
	return doc, true
}

// observe runs after every move.
func (m *model) observe(s *state) {
	doc, decided := m.current(s)
	if decided && !s.unsound {
		if was := s.document; doc.at != was.at || doc.content != was.content {
			m.explain(s, was, doc)
		} else if doc.number < was.number && m.cast.version != 0 {
			m.breaks("HighestVersion: the version has gone down")
		}
		s.document, s.lastDeleter = doc, 0
		if doc.at != nowhere && doc.number < s.stands && !m.cast.hasPlainCreate() {
			m.breaks("HighestVersion: an older version stands")
		}
	}
	s.lastWriter = 0
	for who := range s.callers {
		if caller := &s.callers[who]; caller.started && !caller.done {
			m.watch(s, who)
		}
	}
}

// watch notes what would be a true result at this moment.
func (m *model) watch(s *state, who int) {
	caller, role := &s.callers[who], &m.cast.roles[who]
	caller.sawAt |= setOf(s.document.at)
	caller.reach |= role.name.reach(s.swapped)
	if role.kind == Locate {
		caller.sawContent |= 1 << (s.document.content &^ appliedTwice)
	}
	if role.version == 0 {
		return
	}
	caller.outranked = caller.outranked || s.document.number >= role.version
	for other, deleter := range m.cast.roles {
		stops := deleter.version > role.version || deleter.version == role.version && deleter.name.reach(false).has(role.name.writesTo(false))
		caller.outranked = caller.outranked || other != who && deleter.kind == Delete && s.callers[other].started && stops
	}
}

// explain finds the call that may have changed the document so.
func (m *model) explain(s *state, was, now modelDoc) {
	for who := range m.cast.roles {
		caller := &s.callers[who]
		effect := m.effectOf(s, who, was, now)
		// A create that was sent twice can land again after a delete, as it can without createonce.
		mayRepeat := caller.repeated || caller.unanswered && was.at == nowhere
		isFirst := caller.effect == Failed || caller.effect == Moved // a source may be moved again, and an upsert has its update to make
		if effect == Failed || !caller.started || !mayRepeat && (!isFirst || caller.final) {
			continue
		}
		caller.effect = effect
		if version := m.cast.roles[who].version; version != 0 && version < caller.floor && was.at == nowhere {
			m.breaks("HighestVersion: %s brings back a document that was deleted with a higher version", callerName(who))
		}
		return
	}
	m.breaks("Linearizable: no call explains that the document was %v, and is %v", was, now)
}

// effectOf returns the outcome with which a call may make this change, or Failed. It is the table of what a request means.
func (m *model) effectOf(s *state, who int, was, now modelDoc) Outcome {
	role, reach := &m.cast.roles[who], s.callers[who].reach
	own := content(1 << who)
	asked := setOf(role.name.writesTo(false), role.name.writesTo(s.swapped))
	mayMove := m.cast.settings.Moves != MoveNever && asked.has(now.at)
	inPlace := reach.has(was.at) && (now.at == was.at || asked.has(now.at) && now.at.index() == was.at.index() && mayMove)
	keepsVersion := role.kind == Replace && role.version == was.number && now.at != was.at // as in a client's reindex
	if role.ifSeed && was.version != seedVersion || role.version != 0 && role.version <= was.number && !keepsVersion {
		return Failed
	}
	switch {
	case now.at == nowhere:
		return outcomeIf(role.kind == Delete && reach.has(was.at) && int(s.lastDeleter) == who+1, Deleted)
	case was.at == nowhere && role.kind == Create:
		return outcomeIf(now.content == own && reach.has(now.at), Created)
	case was.at == nowhere && s.callers[who].repeated && now.content == own|appliedTwice:
		return Replaced
	case was.at == nowhere:
		return outcomeIf((role.kind == Replace || role.kind == Upsert) && now.content == own && reach.has(now.at), Created)
	case role.kind == Replace:
		return outcomeIf(now.content == own && (inPlace || mayMove), Replaced)
	case now.content == was.content:
		keepsVersion := m.cast.version == 0 || now.number == was.number
		return outcomeIf(keepsVersion && (role.kind == Relocate && asked.has(now.at) || role.kind == Upsert && mayMove) && m.isMover(s, who), Moved)
	default:
		merges := role.kind == Patch || role.kind == Upsert || role.kind == Update
		once := now.content&appliedTwice == 0 || was.content&appliedTwice != 0 || s.callers[who].repeated
		return outcomeIf(merges && once && reach.has(was.at) && now.at == was.at && now.content == was.content.with(uint8(who)), Replaced)
	}
}

func (m *model) isMover(s *state, who int) bool {
	switch claim := &m.claims[s.claim]; {
	case int(s.lastWriter) == who+1 && s.docs[inA].at != nowhere: // a new routing on one shard
		return true
	case claim.Move != nil:
		return claim.Move.From.Mover == callerName(who)
	default:
		return claim.From != nil && claim.From.Mover == callerName(who)
	}
}

func outcomeIf(so bool, outcome Outcome) Outcome {
	if so {
		return outcome
	}
	return Failed
}

// judge holds a result to what the observer has seen.
func (m *model) judge(s *state, who int, result *Result) {
	caller, role := &s.callers[who], &m.cast.roles[who]
	caller.unanswered = caller.unanswered || result.Unanswered
	if result.Outcome == Deleted && int(s.lastDeleter) == who+1 {
		// A move could still make its copy count. Now that the delete is reported, it must not.
		s.document, s.lastDeleter, caller.effect = modelDoc{}, 0, Deleted
	}
	caller.final = !result.Unanswered && !caller.repeated
	if role.version != 0 && result.Outcome != Failed && result.Outcome != Stale {
		if result.Outcome != NotFound {
			s.stands = max(s.stands, role.version)
		}
		if result.Outcome != NotFound || caller.sawAt == setOf(nowhere) {
			s.remembered = max(s.remembered, role.version)
		}
	}
	if !s.unsound && !s.unreplicated && !caller.misled && !m.isTrue(s, who, result) {
		m.breaks("Linearizable: %s reports %v in %q, and its effect was %v", callerName(who), result.Outcome, result.Doc.Index, caller.effect)
	}
	caller.sawAt, caller.sawContent, caller.outranked = 0, 0, false
}

func (m *model) isTrue(s *state, who int, result *Result) bool {
	caller, role := &s.callers[who], &m.cast.roles[who]
	at := placeOf(result.Doc.Place)
	// After a lost or false answer, a call can take its own write for another's.
	idle := caller.effect == Failed || caller.unanswered
	switch result.Outcome {
	case Failed:
		return idle || result.Unanswered || caller.effect == Moved && role.kind == Upsert
	case Created, Replaced:
		wrote := caller.effect == Created || caller.effect == Replaced
		return caller.effect == result.Outcome || wrote && caller.unanswered && role.kind != Create
	case Moved:
		return caller.effect == Moved
	case Deleted:
		return caller.effect == Deleted || caller.unanswered && caller.sawAt.has(nowhere)
	case Located:
		// A create that guesses can name the copy of a move that is under way.
		wasThere := caller.sawAt.has(at) || caller.sawAt.has(at.slot()) || role.kind == Create && caller.sawAt&^setOf(nowhere) != 0
		return idle && wasThere && (role.kind != Locate || caller.sawContent&(1<<(contentOf(&result.Doc)&^appliedTwice)) != 0)
	case NotFound:
		return idle && (caller.sawAt.has(nowhere) || caller.sawAt&^role.name.reach(false) != 0 || caller.sawAt&^role.name.reach(s.swapped) != 0 || role.blind)
	case Stale:
		return idle && caller.outranked || role.kind == Delete && caller.unanswered
	case Conflict:
		return idle && s.document.version != seedVersion
	default:
		return idle
	}
}
