package guard_test

// This file draws a schedule's cast: who calls what, from which machine, and what the operator has in mind.

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
)

// theme is what a schedule is about. Each has the assumptions that docs/internals/protocol.md states for it.
type theme struct {
	targets    []string
	routings   []string
	operations []operation
	creators   int // how many of the first calls create
	versioned  bool
}

var (
	anyOperation = []operation{opCreate, opCreate, opCreate, opCreate, opReplace, opRemove, opUpdate, opDelete, opRelease, opGet}
	anyChange    = []operation{opCreate, opReplace, opReplace, opReplace, opRemove, opRemove, opPatch, opUpsert, opMove, opUpdate, opDelete, opGet}
)

func (s *search) prepare(faultless bool) {
	for _, kind := range allFaults {
		s.enabled[kind] = !faultless && s.oneIn(2)
	}
	s.slowNames = s.oneIn(8)
	th := s.chooseTheme(faultless)
	if faultless {
		th.operations = []operation{opCreate}
	}
	ids := []string{theID, theID, "y", "z"}[:pick(s, 1, 1, 3, 4)]
	versions := s.random.Perm(40)
	for i := range 3 + s.random.IntN(4) {
		call := make([]plan, 1)
		call[0].operation = pick(s, th.operations...)
		if i < th.creators {
			call[0].operation = opCreate
		}
		if call[0].isRequest() && len(ids) > 1 {
			call = slices.Repeat(call, 1+s.random.IntN(4))
		}
		isHot := call[0].operation == opReplace && s.oneIn(6)
		if isHot {
			call = slices.Repeat(call[:1], 4+s.random.IntN(2))
		}
		index, refresh := pick(s, th.targets...), pick(s, guard.RefreshNone, guard.RefreshNone, guard.RefreshWaitFor)
		for n := range call {
			p := &call[n]
			p.id, p.fetch, p.refresh = pick(s, ids...), s.oneIn(5), refresh
			if s.twoScopes && p.isRequest() && s.oneIn(2) {
				p.twinIn = pick(s, twinIndices...)
			}
			p.compare = s.oneIn(4)
			p.badBody = !faultless && s.oneIn(6)
			if p.isRequest() || p.operation == opMove {
				p.index, p.routing = pick(s, index, index, pick(s, th.targets...)), pick(s, th.routings...)
			}
			if isHot {
				p.id, p.index, p.routing = theID, index, ""
			}
			if p.index == tenant {
				p.routing = ""
			}
			if th.versioned && p.isRequest() {
				p.version, versions = int64(versions[0]+3), versions[1:]
			} else if n > 0 && p.deletes() {
				p.operation = opReplace // the checker tells a machine's deletes apart by ID and version
			}
		}
		call[0].machinePlan = s.chooseMachine(faultless)
		s.waiting = append(s.waiting, call)
	}
	if !th.versioned && s.strikes(upkeepRun, 3) {
		s.waiting = append(s.waiting, []plan{{operation: pick(s, opRepair, opPrune)}})
	}
	s.planRounds()
	rest := s.waiting[1:]
	s.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
}

func (s *search) chooseTheme(faultless bool) theme {
	th := theme{targets: []string{"d-a", "d-b", "d-missing", alias}, routings: []string{""}, operations: anyOperation, creators: 2}
	switch roll := s.random.IntN(24); {
	case roll < 3:
		// What a data stream assumes besides: no skew, no second copy of a request, and sound reads.
		s.streaming, th.targets = true, []string{stream, stream, stream, "d-a"}
		s.disable(clockSkew, lateCopy)
		s.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
	case faultless:
	case roll == 3:
		s.plantUnclaimed()
	case roll == 4:
		s.plantDuplicate()
	case roll == 5:
		s.planShrink()
	case roll == 6:
		th.targets = []string{live, live, "d-a"}
		s.planReindex()
	case roll == 7:
		s.planSweep()
	case roll >= 12:
		th = s.planChanges()
	case roll >= 9:
		// A tombstone lasts as long as its claim, which an index that is blocked or gone can cost.
		if s.oneIn(2) {
			s.finish(s.start(plan{operation: opReplace, index: "d-a", version: 2}))
		}
		th.versioned, th.creators, th.operations = true, 0, []operation{opReplace, opReplace, opReplace, opRemove, opMove, opGet}
		s.disable(writeBlock, stored403, deletedIndex)
		s.counts[externalVersions]++
	}
	return th
}

// planChanges is the theme of moves, updates and deletes, through every kind of name.
func (s *search) planChanges() theme {
	th := theme{targets: []string{january, january, february, february, march, months}, routings: []string{""}, operations: anyChange, creators: 1}
	s.makeMonths()
	s.disturbed = []string{january, february, march}
	alias := func(verb, index, name, more string) string {
		return `{"` + verb + `":{"index":"` + index + `","alias":"` + name + `"` + more + `}}`
	}
	change := func(actions ...string) {
		s.Engine.Do(http.MethodPost, "/_aliases", `{"actions":[`+strings.Join(actions, ",")+`]}`)
	}
	switch s.random.IntN(5) {
	case 0:
		th.targets, th.routings = append(th.targets, tenant, "d-2025*"), []string{"", "r1", "r2"}
		change(alias("add", january, tenant, `,"index_routing":"r1"`))
		s.routed = true
	case 1:
		th.targets = []string{current, current, current, january, february}
		change(alias("add", january, current, ""))
		s.operator = []func(){func() {
			s.Note(current + " swapped to " + february)
			change(alias("remove", january, current, ""), alias("add", february, current, ""))
			s.counts[aliasSwap]++
		}}
	}
	if !s.oneIn(3) {
		s.finish(s.start(createIn(january))) // with no fault, so that its claim is not marked and it can move
		th.creators = 0
		if s.oneIn(6) {
			s.planDeadMover()
		}
	}
	return th
}

func (s *search) disable(kinds ...fault) {
	for _, kind := range kinds {
		s.enabled[kind] = false
	}
}

func (s *search) chooseMachine(faultless bool) (m machinePlan) {
	m.lookFirst, m.guessFirst = s.oneIn(5), s.oneIn(5)
	if !faultless {
		m.config.RetryFor, m.config.RequestTimeout = pick(s, grace/2, 3*grace, 3*horizon), pick(s, 0, 0, 2*grace)
	}
	m.config.Concurrency, m.config.BatchSize = pick(s, 0, 1, 2), pick(s, 0, 0, 2)
	if s.strikes(clockSkew, 2) {
		m.skew = pick(s, -maxSkew, -grace/2, grace/2, maxSkew)
	}
	if s.enabled[tooLarge] && s.oneIn(2) {
		m.largestBatch = pick(s, 1, 2)
	}
	m.blind = s.strikes(blindRole, 5)
	return m
}

// shareMachine moves a call to a machine that has had one, where their requests can meet in a batch or a queue.
func (s *search) shareMachine(call []plan) {
	if len(s.order) == 0 || !s.oneIn(2) {
		return
	}
	m := pick(s, s.order...).on
	// The checker knows whose a delete is by its machine.
	mayDelete := func(p plan) bool { return p.isUpkeep() || p.deletes() && p.version == 0 }
	if !m.dead && !mayDelete(call[0]) && !mayDelete(m.callers[0].plan) {
		call[0].on = m
	}
}

func (s *search) put(index, body string) {
	s.Engine.Do(http.MethodPost, "/"+index+"/_bulk", `{"create":{"_id":"`+theID+`"}}`+"\n"+body+"\n")
}

func (s *search) plantUnclaimed() {
	s.Note("d-000001 holds the document, and the backfill is unfinished")
	s.put("d-000001", `{"by":"nobody"}`)
	s.historyOf(theID).unsound = true
	mapping := gjson.Get(s.Engine.Do(http.MethodGet, "/registry", "").Body, "registry.mappings").Raw
	adopted := gjson.Get(mapping, "_meta.createonce.adopted").Raw
	s.Engine.Do(http.MethodPut, "/registry/_mapping", strings.Replace(mapping, `"adopted":`+adopted, `"adopted":[]`, 1))
	s.waiting = append(s.waiting, []plan{{operation: opBackfill}})
}

func (s *search) plantDuplicate() {
	s.Note("d-000001 and d-b hold the document, and the claim names d-000001")
	s.put("d-000001", `{"by":"nobody"}`)
	s.put("d-b", `{"by":"nobody"}`)
	s.put("registry", `{"index":"d-000001"}`)
	s.historyOf(theID).allowed = 2
	s.waiting = append(s.waiting, []plan{{operation: opRepair}}, []plan{{operation: opRepair}})
}

// An operator who moves an index leaves it alone otherwise.
func (s *search) planMove(kind fault, steps ...func()) {
	s.disable(writeBlock, stored403, deletedIndex)
	s.operator = steps
	s.operator = append(s.operator, func() { s.counts[kind]++ })
}

func (s *search) planShrink() {
	const target = "d-shrunk"
	s.planMove(shrink,
		func() { s.copyIndex("d-a", target) },
		func() { s.dropSource("d-a", target, s.oneIn(3)) },
		func() { s.makeIndex("d-a") })
}

func (s *search) planReindex() {
	const target = "v2"
	s.planMove(reindex,
		func() {
			s.copyIndex(retired, target)
			s.swap(target)
		},
		func() {
			if s.oneIn(2) {
				s.dropSource(retired, target, false)
			} else {
				s.setBlock(retired, false)
			}
		})
}

func (s *search) rollOver() {
	s.rolled++
	s.Note("rollover")
	s.Engine.Do(http.MethodPost, fmt.Sprintf("/%s/_rollover/d-%06d", alias, s.rolled+1), "")
	s.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
}
