package protocol

import (
	"flag"
	"hash/maphash"
	"maps"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
)

var moreFaults = flag.Int("more-faults", defaultMoreFaults(), "how many faults TestExhaustiveSearch adds to those of each cast")

func defaultMoreFaults() int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return -2 // the search has no goroutine to race, and the detector makes it ten times slower
	}
	return -1
}

func create(in name) role   { return role{kind: Create, name: in} }
func replace(in name) role  { return role{kind: Replace, name: in} }
func remove(from name) role { return role{kind: Delete, name: from} }
func patch(in name) role    { return role{kind: Patch, name: in} }
func upsert(in name) role   { return role{kind: Upsert, name: in} }
func relocateToB() role     { return role{kind: Relocate, name: toB} }
func locate(in name) role   { return role{kind: Locate, name: in} }

func (r role) at(version uint8) role { r.version = version; return r }
func (r role) guessing() role        { r.guesses = true; return r }
func (r role) refused() role         { r.badBody = true; return r }
func (r role) hidden() role          { r.blind = true; return r }
func (r role) ifUnchanged() role     { r.ifSeed = true; return r }

type roles = []role

var (
	disturbances = []string{aIsBlocked, aIsDeleted, archived}
	never        = Settings{Moves: MoveNever}
	always       = Settings{Moves: MoveAlways}
)

// Each further fault makes a search some twenty times larger. So moves are searched both with three
// callers and few faults, and with two callers and more.
var casts = map[string]cast{
	"creators":   {faults: 2, roles: roles{create(toA), create(toB), create(toA).guessing()}, events: disturbances, unrefreshed: true},
	"finisher":   {faults: 2, roles: roles{create(toA), create(toBoth), create(toB)}, events: disturbances, unrefreshed: true},
	"bad body":   {faults: 2, roles: roles{create(toA).refused(), create(toB), create(toB)}, events: disturbances},
	"release":    {faults: 2, roles: roles{create(toA), {kind: Release}, create(toB)}, events: disturbances, unrefreshed: true},
	"delete":     {faults: 2, roles: roles{create(toA), remove(byID), create(toB)}, events: disturbances},
	"stream":     {faults: 2, roles: roles{create(toStream), create(toStream), create(toB)}, events: []string{rollover}, unrefreshed: true},
	"blind role": {faults: 2, roles: roles{create(toStream), create(toStream).hidden(), role{kind: Release}.hidden()}, events: []string{rollover}},
	"alias swap": {faults: 1, roles: roles{create(toMoving), replace(toMoving), remove(toMoving)}, events: []string{swap}, settings: always},
	"retention":  {faults: 2, roles: roles{create(toA), create(toA), create(toB)}, events: []string{aIsDeleted}, oneGuard: true},
	"backfill":   {faults: 1, roles: roles{create(toB), replace(toB), remove(toA)}, seed: inA, events: []string{backfill}, settings: Settings{Backfilling: true}},
	"confined":   {faults: 2, roles: roles{create(toA), create(toB), replace(toB)}, settings: never},
	"tenants":    {faults: 2, roles: roles{replace(toTenant), remove(toTenant), locate(toTenant)}, seed: inA},

	"changes":     {faults: 2, roles: roles{replace(toA).guessing(), patch(toA), remove(toA)}, seed: inA},
	"late delete": {faults: 2, roles: roles{remove(toA), create(toA), {kind: Update}}, seed: inA},
	"conditions":  {faults: 1, roles: roles{replace(toA).ifUnchanged(), remove(toA).ifUnchanged(), replace(toB)}, seed: inA},
	"upserts":     {faults: 1, roles: roles{upsert(toA), upsert(toB), remove(toBoth)}},

	"move a new one":  {faults: 1, roles: roles{create(toA), create(toA), replace(toB)}},
	"move and delete": {faults: 1, roles: roles{replace(toB), remove(byID), create(toC)}, seed: inA},
	"move and change": {faults: 1, roles: roles{relocateToB(), patch(toBoth), remove(toA)}, seed: inA},
	"move and read":   {faults: 1, roles: roles{replace(toB), remove(toA), locate(byID)}, seed: inA, events: disturbances},
	"move and guess":  {faults: 1, roles: roles{relocateToB(), patch(toB), create(toB).guessing()}, seed: inA},
	"move and back":   {faults: 0, roles: roles{replace(toB), replace(toA), patch(toA)}, seed: inA},
	"three movers":    {faults: 0, roles: roles{relocateToB(), replace(toB), replace(toC)}, seed: inA},
	"move and expire": {faults: 1, roles: roles{replace(toA), remove(byID), create(toC)}, seed: inB, events: []string{aIsDeleted}, oneGuard: true},
	"refused move":    {faults: 1, roles: roles{replace(toB).refused(), {kind: Mend}, patch(toA)}, seed: inA, events: disturbances},
	"routings":        {faults: 1, roles: roles{replace(toOtherShard), upsert(toSameShard)}, seed: inA},
	"new routing":     {faults: 1, roles: roles{replace(toSameShard), patch(toA), remove(toA)}, seed: inA},

	"mover and deleter": {faults: 2, roles: roles{relocateToB(), remove(byID)}, seed: inA, events: disturbances},
	"mover and updater": {faults: 2, roles: roles{replace(toB), patch(toBoth)}, seed: inA, events: disturbances},
	"two movers":        {faults: 2, roles: roles{upsert(toB), replace(toB)}, seed: inA},
	"move and mend":     {faults: 2, roles: roles{replace(toB), {kind: Mend}}, seed: inA, events: disturbances},
	"opposite movers":   {faults: 2, roles: roles{replace(toB), replace(toA)}, seed: inA},

	"expired version": {faults: 1, roles: roles{create(toA), remove(toB).at(2), create(toB)}, events: []string{aIsDeleted}, oneGuard: true},
	"versions":        {faults: 1, roles: roles{replace(toA).at(1), remove(toA).at(3), replace(toB).at(2)}},
	"new partition":   {faults: 2, roles: roles{replace(toB).at(2), remove(toA).at(2)}, seed: inA, version: 1},
	"versioned moves": {faults: 2, roles: roles{replace(toB).at(3), replace(toA).at(2)}, seed: inA, version: 1},
	"equal version":   {faults: 1, roles: roles{replace(toB).at(1), replace(toA).at(2)}, seed: inA, version: 1},
	"kept version":    {faults: 1, roles: roles{relocateToB(), replace(toBoth).at(6)}, seed: inA, version: 5},
}

// search visits every state that the callers can reach with so many faults, nearest first. It stops at
// one that breaks a promise, and returns that promise and the way there. It knows a state by a 64-bit hash.
func (m *model) search(faults uint8) (states int, broken string, schedule []string) {
	type edge struct {
		from int32
		by   turn
	}
	var (
		edges   = []edge{{}} // one for each state, in the order of the visits
		level   = []state{m.first(faults)}
		next    []state
		visited int32
	)
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
	discover := func(by turn, s *state) {
		hash := maphash.String(seed, s.text())
		if _, known := seen[hash]; broken == "" && (!known || m.broken != "") {
			seen[hash], broken = struct{}{}, m.broken
			edges, next = append(edges, edge{visited, by}), append(next, *s)
		}
	}
	for ; len(level) > 0 && broken == ""; level, next = next, level[:0] {
		for i := range level {
			m.successors(&level[i], discover)
			visited++
		}
	}
	for at := int32(len(edges) - 1); at != 0 && broken != ""; at = edges[at].from {
		schedule = append(schedule, edges[at].by.String())
	}
	slices.Reverse(schedule)
	return len(edges), broken, schedule
}

// searchUpTo allows one more fault at a time, so that it finds a short way to a broken promise.
func searchUpTo(faults uint8, c cast, step stepper) (states int, broken string, schedule []string) {
	for allowed := uint8(0); allowed <= faults && broken == ""; allowed++ {
		states, broken, schedule = newModel(c, step).search(allowed)
	}
	return states, broken, schedule
}

func TestExhaustiveSearch(t *testing.T) {
	var total atomic.Int64
	t.Cleanup(func() { t.Logf("%d states in all", total.Load()) })
	for _, name := range slices.Sorted(maps.Keys(casts)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			faults := int(casts[name].faults) + *moreFaults
			if faults < 0 {
				t.Skip("this cast is too large for a quick search")
			}
			states, broken, schedule := searchUpTo(uint8(faults), casts[name], (*Call).Step)
			if broken != "" {
				t.Fatalf("%s\n%s", broken, replay(t, casts[name], (*Call).Step, schedule))
			}
			t.Logf("%s: %d states, with %d faults", name, states, faults)
			total.Add(int64(states))
		})
	}
}
