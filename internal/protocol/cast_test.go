package protocol

// This file joins the model to the real state machine.

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// name is what a request is sent to.
type name uint8

const (
	byID name = iota
	toA
	toB
	toC
	toOtherShard // a, under a routing
	toSameShard
	toBoth   // an alias of a and b, which writes to b
	toMoving // an alias that is swapped from a to b
	toTenant // an alias of a that fixes a routing
	toStream
)

var (
	places = [placeCount]Place{
		inA: {Index: "a-2025.01"}, inB: {Index: "a-2025.02"}, inC: {Index: "a-2025.03"}, shrunk: {Index: "shrunk"},
		otherShard: {Index: "a-2025.01", Routing: "far"}, sameShard: {Index: "a-2025.01", Routing: "near"},
		generation1: {Index: "stream-1", Stream: "stream"}, generation2: {Index: "stream-2", Stream: "stream"},
	}
	placeNames = [placeCount]string{"", "a", "b", "c", "a/far", "a/near", "shrunk", "stream-1", "stream-2"}
	aliases    = map[name]string{toBoth: "both", toMoving: "moving", toTenant: "tenant"}
)

func placeOf(p Place) place {
	at := slices.IndexFunc(places[:], func(known Place) bool { return known.Index == p.Index && known.Routing == p.Routing })
	return place(max(at, 0))
}

func (n name) writesTo(swapped bool) place {
	if n == toMoving && swapped {
		return inB
	}
	return [...]place{nowhere, inA, inB, inC, otherShard, sameShard, inB, inA, sameShard, generation1}[n]
}

// reach is the model's own idea of what a name reaches.
func (n name) reach(swapped bool) placeSet {
	switch at := n.writesTo(swapped); {
	case n == byID:
		return ^placeSet(0)
	case n == toBoth:
		return setOf(inA, otherShard, sameShard, inB)
	case n == toSameShard:
		return setOf(inA, sameShard)
	case n == toStream:
		return setOf(generation1, generation2)
	case at == inA:
		return setOf(inA, otherShard, sameShard)
	default:
		return setOf(at)
	}
}

// role is what one caller does.
type role struct {
	kind    Kind
	name    name
	version uint8 // external, if not zero
	ifSeed  bool  // it is conditional on the version of the first document
	badBody bool
	blind   bool
	guesses bool
}

// cast is the callers of one search, and what they find.
type cast struct {
	roles    []role // two or three
	faults   uint8  // that the tests let strike
	seed     place  // where a document is stored at the start, if anywhere
	version  uint8  // its external version
	settings Settings
	events   []string // what an operator may do
	// unrefreshed keeps the callers' own writes from searches.
	unrefreshed bool
	// oneGuard lets the callers know which of each other's writes have been answered.
	oneGuard bool
}

// hasPlainCreate reports whether a caller creates without a version. As in the engine, no remembered delete stops that.
func (c *cast) hasPlainCreate() bool {
	return slices.ContainsFunc(c.roles, func(r role) bool { return r.kind == Create })
}

// moves reports whether a caller can come to move the document.
func (c *cast) moves() bool {
	return c.settings.Moves != MoveNever && slices.ContainsFunc(c.roles, func(r role) bool {
		return r.kind == Replace || r.kind == Upsert || r.kind == Relocate
	})
}

// stepper is Call.Step, or a design that wraps it.
type stepper func(c *Call, a *Answer, now Instant) *Action

type model struct {
	cast    cast
	stepper stepper
	broken  string

	// Each different Call and Claim is kept once, and each step is made once.
	calls    []*Call
	callIDs  map[string]uint32
	claims   []Claim
	claimIDs map[string]claimID
	steps    map[stepKey]uint32
	writes   map[writeKey]modelWrite
	// trace, if set, hears of every step.
	trace func(who int, c *Call, a *Answer, fate misfortune)

	ready, next state // scratch space
}

type stepKey struct {
	who    int
	call   uint32
	reply  reply
	second uint8
}

type writeKey struct {
	call          uint32
	second, count uint8
}

func newModel(c cast, step stepper) *model {
	return &model{
		cast: c, stepper: step, calls: []*Call{nil}, claims: []Claim{{}},
		callIDs: map[string]uint32{}, claimIDs: map[string]claimID{}, steps: map[stepKey]uint32{}, writes: map[writeKey]modelWrite{},
	}
}

const seedVersion = 1

// first returns the state in which a search starts.
func (m *model) first(faults uint8) state {
	s := state{faults: faults}
	s.callers[2].done = len(m.cast.roles) == 2
	if m.cast.seed == nowhere {
		return s
	}
	s.docs[m.cast.seed.slot()] = modelDoc{at: m.cast.seed, content: seedContent, version: seedVersion, number: max(m.cast.version, 1)}
	s.document = s.docs[m.cast.seed.slot()]
	if !m.cast.settings.Backfilling {
		claim := Claim{ID: "x", Place: places[m.cast.seed], Owner: "seed", Writes: Writes{At: epoch}, Version: Version{SeqNo: 1, PrimaryTerm: 1}}
		claim.Highest = external(m.cast.version)
		s.claim = m.internClaim(claim)
		s.before = s.claim
	}
	return s
}

func external(version uint8) External {
	if version == 0 {
		return External{}
	}
	return External{int64(version), Greater}
}

func (m *model) step(who int, from uint32, r reply, second uint8) uint32 {
	key := stepKey{who, from, r, second}
	if to, known := m.steps[key]; known {
		return to
	}
	var c Call
	if from == 0 {
		m.cast.roles[who].start(&c, seconds(second))
		c.nonce = callerName(who)
	} else {
		c = *m.calls[from]
		askedPermit := c.action.Claim != nil && c.permit.status == noPermit && c.permit.owner != ""
		m.stepper(&c, m.toAnswer(who, r, &c.action), seconds(second))
		if askedPermit && r.leftNoTrace {
			c.permits, c.permit = c.permits-1, permit{}
		}
	}
	m.steps[key] = m.intern(&c)
	return m.steps[key]
}

// intern leaves out what only paces a call, or words its error. Any action may come at any time here.
func (m *model) intern(c *Call) uint32 {
	c.now, c.deadline, c.waits, c.events, c.action.NotBefore = 0, rules.RetryFor, 0, 0, 0
	c.known, c.duplicate, c.cause = false, false, errModel
	c.watched, c.watchedSince = c.claim.Version, c.readAt.Mono-rules.Grace/10 // with no skew, a claim's own time says as much
	c.action.NotAfter = min(c.action.NotAfter, time.Hour)
	if c.action.Claim == nil {
		c.outgoing = Claim{}
	}
	if c.permit.answer != fault.Blocked {
		c.permit.answeredAt = 0
	}
	text := describeValue(c)
	if _, known := m.callIDs[text]; !known {
		m.callIDs[text] = uint32(len(m.calls))
		m.calls = append(m.calls, c)
	}
	return m.callIDs[text]
}

func (m *model) internClaim(claim Claim) claimID {
	text := describeValue(&claim)
	if _, known := m.claimIDs[text]; !known {
		m.claimIDs[text] = claimID(len(m.claims))
		m.claims = append(m.claims, claim)
	}
	return m.claimIDs[text]
}

// describeValue returns the same text for values that are alike, whatever their pointers are.
func describeValue[T any](value *T) string {
	var (
		text []byte
		walk func(reflect.Value)
	)
	walk = func(v reflect.Value) {
		switch {
		case v.IsZero():
		case v.Type() == reflect.TypeFor[*time.Location](), v.Kind() == reflect.Interface, v.Kind() == reflect.Bool:
			text = append(text, '!')
		case v.Kind() == reflect.Pointer:
			text = append(text, '&')
			walk(v.Elem())
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				walk(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case v.CanInt():
			text = strconv.AppendInt(text, v.Int(), 36)
		case v.CanUint():
			text = strconv.AppendUint(text, v.Uint(), 36)
		default:
			text = append(text, v.String()...)
		}
		text = append(text, ',')
	}
	walk(reflect.ValueOf(value))
	return string(text)
}

var (
	errModel = errors.New("an error")
	epoch    = time.Unix(1e9, 0).UTC()
	rules    = Rules{Grace: seconds(graceSeconds), Horizon: seconds(horizonSeconds), RetryFor: 24 * time.Hour, RequestTimeout: 24 * time.Hour}
)

func (o Op) writes() bool { return o >= WriteClaim }

func seconds(n uint8) time.Duration { return time.Duration(n) * time.Second }

func (r role) start(c *Call, now Instant) {
	asked := places[r.name.writesTo(false)]
	req := Request{ID: "x", Kind: r.kind, Name: asked.WriteName(), Routing: asked.Routing, External: external(r.version), Fetch: r.kind == Locate}
	if alias := aliases[r.name]; alias != "" {
		req.Name, req.Routing = alias, ""
	}
	if r.ifSeed {
		req.If = Version{SeqNo: seedVersion, PrimaryTerm: 1}
	}
	c.Start(&rules, req, nil, now, 0)
}

func (m *model) target(n name, at place, missing, swapped bool) *Target {
	target := &Target{Place: places[at], Missing: missing, Indirect: aliases[n] != "", Settings: m.cast.settings}
	if n != toTenant {
		target.Routing = ""
	}
	for p := inA; p < placeCount && n != byID; p++ {
		if n.reach(swapped).has(p) && !slices.Contains(target.Members, places[p].Index) {
			target.Members = append(target.Members, places[p].Index)
		}
	}
	return target
}

// toWrite returns a caller's action as the engine gets it. A version names its writer and that writer's
// count, so that different orders of the same writes lead to the same state.
func (m *model) toWrite(s *state, who int) modelWrite {
	caller := &s.callers[who]
	key := writeKey{caller.call, s.second, caller.writes}
	if w, known := m.writes[key]; known {
		return w
	}
	call := m.calls[caller.call]
	action := &call.action
	w := modelWrite{op: action.Op, by: uint8(who), version: uint8(who+1)*20 + caller.writes}
	switch {
	case action.Op.WritesDoc():
		w.at, w.content, w.condition = placeOf(action.Place), 1<<who, uint8(action.If.SeqNo)
		w.external, w.orEqual = uint8(action.External.Version), action.External.Versioning == GreaterOrEqual
		w.mustExist = action.Place.WriteName() != call.Name
		w.isCopy, w.isOwn = call.state == Copying, call.state == Changing || call.state == Writing
		if action.CopiesSource {
			w.content = contentOf(&call.doc)
		} else if call.Kind == Update {
			w.content = contentOf(&call.doc).with(w.by)
		}
	case action.Op == DeleteClaim:
		w.condition = uint8(call.outgoing.Version.SeqNo)
	default:
		claim := call.outgoing.SentAt(epoch.Add(seconds(s.second)))
		w.condition, claim.Version = uint8(claim.Version.SeqNo), Version{SeqNo: int64(w.version), PrimaryTerm: 1}
		w.claim = m.internClaim(claim)
	}
	m.writes[key] = w
	return w
}

func contentOf(doc *Sighting) content {
	number, _ := strconv.Atoi(strings.Trim(doc.Source, "{}"))
	return content(number)
}

func (m *model) toAnswer(who int, r reply, action *Action) *Answer {
	switch {
	case r.abandoned:
		return new(Abandoned(errModel))
	case r.tooLate:
		return new(TooLate())
	}
	role := &m.cast.roles[who]
	a := &Answer{Class: r.class, MayLand: r.mayLand, Sent: Time{seconds(r.second), epoch.Add(seconds(r.second))}, Claim: m.claims[r.claim]}
	if r.class != fault.OK {
		a.Err = errModel
	}
	switch {
	case action.Op == Resolve:
		a.Target = m.target(role.name, r.at, r.flag, r.swapped)
		if role.guesses {
			a.Advice = Advice{Guess: places[role.name.writesTo(false)].Index, LookFirst: true}
		}
	case action.Op == WriteClaim && action.Fresh:
		a.Target = m.target(role.name, role.name.writesTo(r.swapped), false, r.swapped)
	case action.Op == ReadClaim:
		a.OwnerAnswered = r.flag
	case action.Op == Describe:
		a.Facts = &IndexFacts{Blocked: r.flag}
	case r.presence != 0:
		a.Doc = Sighting{Presence: r.presence, Place: places[r.at]}
		if r.doc.version != 0 {
			a.Doc.Version = Version{SeqNo: int64(r.doc.version), PrimaryTerm: 1, Number: int64(r.doc.number)}
		}
		if r.doc.content != 0 && !action.Op.writes() {
			a.Doc.Source, a.Doc.Repeats = fmt.Sprintf("{%d}", r.doc.content), r.doc.content == 1<<who
		}
	}
	return a
}
