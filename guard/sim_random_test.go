package guard_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/simnet"
)

var (
	schedules = flag.Uint64("schedules", defaultSchedules(), "how many random schedules TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first schedule")
)

func defaultSchedules() uint64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 500
	}
	return 10_000
}

type fault string

const (
	crash         fault = "caller dies"
	cancellation  fault = "caller is cancelled"
	lostRequest   fault = "request lost"
	lostReply     fault = "reply lost"
	lateRequest   fault = "request lands late"
	rerun         fault = "request re-run"
	lateCopy      fault = "copy lands late"
	throttled     fault = "429"
	unavailable   fault = "503"
	stored403     fault = "403 for a stored write"
	stored429     fault = "429 for a stored write"
	staleRead     fault = "stale read"
	failover      fault = "unreplicated write lost"
	pause         fault = "pause"
	clockSkew     fault = "clock skew"
	rollover      fault = "rollover"
	writeBlock    fault = "write block"
	deletedIndex  fault = "index deleted"
	noFault       fault = "(schedules with no fault)"
	streamGapSeen fault = "(copies from the data-stream gap)"
)

var allFaults = []fault{
	crash, cancellation, lostRequest, lostReply, lateRequest, rerun, lateCopy, throttled, unavailable, stored403, stored429,
	staleRead, failover, pause, clockSkew, rollover, writeBlock, deletedIndex, noFault,
}

func TestSimulation(t *testing.T) {
	var (
		mu    sync.Mutex
		total = map[fault]int{}
	)
	t.Run("workers", func(t *testing.T) {
		workers := uint64(runtime.GOMAXPROCS(0))
		for worker := range workers {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				for n := worker; n < *schedules; n += workers {
					_, counts := runSchedule(t, *firstSeed+n)
					mu.Lock()
					for kind, count := range counts {
						total[kind] += count
					}
					mu.Unlock()
				}
			})
		}
	})
	for _, kind := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d  %s", total[kind], kind)
	}
	if *schedules >= 500 && !t.Failed() {
		for _, kind := range allFaults {
			require.Positive(t, total[kind], "the run never met: %s", kind)
		}
	}
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	traces := map[string]bool{}
	const seeds = 200
	for seed := range uint64(seeds) {
		first, _ := runSchedule(t, seed)
		second, _ := runSchedule(t, seed)
		require.Equal(t, first, second, "seed %d", seed)
		traces[first] = true
	}
	require.Len(t, traces, seeds)
}

// search is one random schedule.
type search struct {
	*world
	random    *rand.Rand
	enabled   map[fault]bool // a schedule uses only some kinds, so that rare combinations come up
	counts    map[fault]int
	waiting   []plan
	favourite string // the client whose requests go next, for a while
	streaming bool
	rolled    int
}

func runSchedule(t *testing.T, seed uint64) (trace string, counts map[fault]int) {
	synctest.Test(t, func(t *testing.T) {
		s := &search{world: newWorld(t, seed), random: rand.New(rand.NewPCG(seed, 0)), enabled: map[fault]bool{}, counts: map[fault]int{}}
		defer s.close()
		faultless := s.oneIn(20)
		s.prepare(faultless)
		const longest = 400
		for moves := 0; moves < longest && s.broken == "" && s.move(); {
			moves++
		}
		if faultless {
			s.checkFaultless()
		}
		if s.broken == "" {
			s.checkNoStuckID()
		}
		s.requirePromisesKept()
		if len(s.Engine.Holdings("d-*", theID)) > 1 {
			s.counts[streamGapSeen]++
		}
		trace, counts = s.Trace(), s.counts
	})
	return trace, counts
}

func (s *search) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *search, from ...T) T { return from[s.random.IntN(len(from))] }

// strikes reports whether a fault happens now, and counts it.
func (s *search) strikes(kind fault, odds int) bool {
	if !s.enabled[kind] || !s.oneIn(odds) {
		return false
	}
	s.counts[kind]++
	return true
}

func (s *search) prepare(faultless bool) {
	for _, kind := range allFaults {
		s.enabled[kind] = !faultless && s.oneIn(2)
	}
	operations, targets := []operation{opCreate}, []string{"d-a", "d-b", "d-missing", alias}
	if !faultless {
		operations = append(operations, opCreate, opCreate, opCreate, opReplace, opUpdate, opDelete, opRelease, opGet)
	}
	switch {
	case s.oneIn(6):
		// What a data stream assumes besides: no skew, no second copy of a request, and sound reads.
		s.streaming, targets = true, []string{stream, stream, "d-a"}
		s.enabled[clockSkew], s.enabled[lateCopy] = false, false
		s.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
	case !faultless && s.oneIn(5):
		s.Note("d-1 holds the document, and the backfill is unfinished")
		s.Engine.Do(http.MethodPost, "/d-1/_bulk", `{"create":{"_id":"`+theID+`"}}`+"\n{}\n")
		mapping := gjson.Get(s.Engine.Do(http.MethodGet, "/registry", "").Body, "registry.mappings").Raw
		s.Engine.Do(http.MethodPut, "/registry/_mapping", strings.Replace(mapping, `"adopted":["d-*"]`, `"adopted":[]`, 1))
		s.waiting = append(s.waiting, plan{operation: opBackfill})
	}
	for i := range 3 + s.random.IntN(4) {
		p := plan{operation: pick(s, operations...), lookFirst: s.oneIn(4), fetch: s.oneIn(4)}
		if i < 2 {
			p.operation = opCreate
		}
		if p.operation == opCreate || p.operation == opReplace {
			p.index = pick(s, targets...)
		}
		if !faultless {
			p.badBody = s.oneIn(6)
			p.config = guard.Config{RecreateExpired: s.oneIn(2), RetryFor: pick(s, grace/2, 3*grace, 3*horizon), RequestTimeout: pick(s, 0, 0, 2*grace)}
		}
		if s.strikes(clockSkew, 2) {
			p.skew = pick(s, -maxSkew, -grace/2, grace/2, maxSkew)
		}
		s.waiting = append(s.waiting, p)
	}
	s.random.Shuffle(len(s.waiting)-1, func(i, j int) { s.waiting[i+1], s.waiting[j+1] = s.waiting[j+1], s.waiting[i+1] })
}

// move does one thing, and reports whether there is more to do.
func (s *search) move() bool {
	ops := s.Ops()
	running := slices.DeleteFunc(slices.Clone(s.order), (*caller).done)
	switch {
	case len(s.waiting) > 0 && (len(running) == 0 || s.oneIn(12)):
		s.favourite, s.waiting = s.start(s.waiting[0]).name, s.waiting[1:]
	case len(running) == 0 && len(ops) == 0:
		return false
	case len(running) > 0 && s.strikes(crash, 60):
		s.kill(pick(s, running...))
	case len(running) > 0 && s.strikes(cancellation, 80):
		c := pick(s, running...)
		s.Note(c.name + " is cancelled")
		c.cancel()
		s.Settle()
	case s.strikes(pause, 25):
		s.advance(pick(s, grace/2, grace+time.Second, grace+time.Second, horizon/2, horizon+maxSkew))
	case s.disturbCluster():
	default:
		s.moveRequest(ops, running)
	}
	return true
}

func (s *search) disturbCluster() bool {
	writeIndex := s.Engine.Peek(alias, theID).Index
	switch {
	case s.strikes(rollover, 25):
		s.rolled++
		s.Note("rollover")
		s.Engine.Do(http.MethodPost, fmt.Sprintf("/%s/_rollover/d-%d", alias, s.rolled+1), "")
		s.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		if s.strikes(writeBlock, 2) {
			s.setBlock(writeIndex, true)
		}
	case s.strikes(writeBlock, 50):
		s.setBlock(pick(s, "d-a", "d-b", "d-1"), !s.oneIn(3))
	case s.strikes(deletedIndex, 50):
		if index := pick(s, "d-a", "d-b", "d-missing", "d-1"); index != writeIndex {
			s.deleteIndex(index)
		}
	default:
		return false
	}
	return true
}

// moveRequest favours one client for a while, which is how the others come to be slow.
func (s *search) moveRequest(ops []*simnet.Op, running []*caller) {
	faulty := s.enabled[pause]
	if len(running) > 0 && s.oneIn(8) {
		s.favourite = pick(s, running...).name
	}
	favoured := slices.IndexFunc(ops, func(op *simnet.Op) bool { return op.Client == s.favourite && op.Awaited() })
	switch {
	case favoured >= 0 && !s.oneIn(15):
		s.moveOp(ops[favoured], ops)
	case len(ops) == 0:
		s.advance(grace / 20 * time.Duration(1+s.random.IntN(4)))
	case faulty && favoured < 0 && !s.callers[s.favourite].done() && !s.oneIn(4):
		s.advance(grace / 2)
	default:
		s.moveOp(pick(s, ops...), ops)
	}
}

func (s *search) moveOp(op *simnet.Op, ops []*simnet.Op) {
	const odds = 12
	if op.Landed {
		s.moveLanded(op, odds/2)
		return
	}
	if op.Awaited() && op.IsWrite() && s.strikes(lateCopy, odds/2) {
		s.callers[op.Client].reran = true
		s.Copy(op)
	}
	switch {
	case !op.Awaited():
		s.Land(op)
	case s.strikes(lostRequest, 2*odds):
		s.Drop(op)
	case op.IsWrite() && s.strikes(lateRequest, odds/2):
		s.Disconnect(op)
	case s.strikes(throttled, odds):
		s.Refuse(op, http.StatusTooManyRequests)
	case s.strikes(unavailable, 2*odds):
		s.Refuse(op, http.StatusServiceUnavailable)
	case op.IsWrite() && s.strikes(rerun, odds):
		s.callers[op.Client].reran = true
		s.Rerun(op)
	case op.IsWrite():
		s.Land(op)
	default:
		s.landRead(op, ops)
	}
}

func (s *search) moveLanded(op *simnet.Op, odds int) {
	stored := op.Awaited() && op.Unreplicated
	switch {
	case s.CanLose(op) && s.strikes(failover, odds/2):
		if s.FailOver(op); s.oneIn(2) {
			s.Drop(op)
		}
	case op.Awaited() && s.strikes(lostReply, odds):
		s.Disconnect(op)
	case stored && s.strikes(stored429, odds):
		s.Refuse(op, http.StatusTooManyRequests)
	case stored && !onClaim(op) && s.strikes(stored403, odds):
		s.callers[op.Client].reran = true
		s.setBlock(op.After.Index, true)
		s.Refuse(op, http.StatusForbidden)
	default:
		s.Answer(op)
	}
}

// landRead lets a claim be read at any age, and a document as a replica that is in sync may have it.
func (s *search) landRead(read *simnet.Op, ops []*simnet.Op) {
	searches := read.Path[len(read.Path)-1] == "_search"
	switch {
	case read.Item.Action == "get" && onClaim(read) && s.strikes(staleRead, 6):
		s.LandStale(read, pick(s, s.claimHistory...))
		return
	case searches, readsDocument(read) && (s.streaming || s.mayRelease(read)):
		for _, write := range ops {
			write.Unreplicated = write.Unreplicated && onClaim(write) // a sound read
		}
	case readsDocument(read):
		for _, write := range ops {
			if s.CanLose(write) && write.After.Index == read.Item.Index && s.strikes(staleRead, 2) {
				s.LandStale(read, write.Before)
				return
			}
		}
	case read.Item.Action == "":
		s.Answer(read)
		return
	}
	s.Land(read)
}

// checkFaultless holds a schedule with no faults to the stronger promises.
func (s *search) checkFaultless() {
	s.counts[noFault]++
	winners := 0
	for _, c := range s.order {
		if !c.done() || c.err != nil {
			s.breaks("OneWinner", "without faults %s did not succeed: %v", c.name, c.err)
		}
		if c.result.Diverted {
			s.breaks("NoMixing", "without faults %s was diverted", c.name)
		}
		if c.result.Outcome == guard.Created {
			winners++
		}
	}
	if winners != 1 {
		s.breaks("OneWinner", "without faults there are %d winners", winners)
	}
}
