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
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
)

var (
	schedules = flag.Uint64("schedules", defaultSchedules(), "how many random schedules TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first schedule")
)

func defaultSchedules() uint64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 200 // the detector makes each schedule about ten times slower
	}
	return 5000
}

type fault string

const (
	crash            fault = "caller dies"
	cancellation     fault = "caller is cancelled"
	lostRequest      fault = "request lost"
	lostReply        fault = "reply lost"
	lateRequest      fault = "request lands late"
	rerun            fault = "request re-run"
	lateCopy         fault = "copy lands late"
	throttled        fault = "429"
	unavailable      fault = "503"
	stored403        fault = "403 for a stored write"
	stored429        fault = "429 for a stored write"
	staleRead        fault = "stale read"
	failover         fault = "unreplicated write lost"
	pause            fault = "pause"
	clockSkew        fault = "clock skew"
	rollover         fault = "rollover"
	writeBlock       fault = "write block"
	deletedIndex     fault = "index deleted"
	tooLarge         fault = "413"
	slowRefresh      fault = "wait for a refresh"
	blindRole        fault = "role that hides documents"
	upkeepRun        fault = "repair or prune"
	upkeepLoop       fault = "upkeep's loop"
	releasedByUpkeep fault = "(claims that the loop released)"
	mendedByUpkeep   fault = "(moves and claims that the loop mended)"
	shrink           fault = "shrink"
	reindex          fault = "reindex and swap"
	aliasSwap        fault = "alias swapped"
	movedDocument    fault = "(moves that were committed)"
	judgedHistory    fault = "(histories judged linearizable)"
	externalVersions fault = "(schedules with external versions)"
	secondScope      fault = "(requests in a second scope with the same IDs)"
	superseded       fault = "(writes that a later one superseded)"
	stallProbe       fault = "(new calls beside requests that got no answer)"
	sharedBatch      fault = "(batches of several items)"
	noFault          fault = "(schedules with no fault)"
	streamGapLeft    fault = "(copies from the data-stream gap that stayed)"
	streamGapClosed  fault = "(copies from the data-stream gap that were taken back)"
)

var allFaults = []fault{
	crash, cancellation, lostRequest, lostReply, lateRequest, rerun, lateCopy, throttled, unavailable, stored403, stored429,
	staleRead, failover, pause, clockSkew, rollover, writeBlock, deletedIndex,
	tooLarge, slowRefresh, blindRole, upkeepRun, upkeepLoop, releasedByUpkeep, mendedByUpkeep, shrink, reindex, aliasSwap, movedDocument, judgedHistory, externalVersions, secondScope, sharedBatch, noFault,
	superseded, stallProbe,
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
					var counts map[fault]int
					// A subtest lets the other seeds run after one has failed.
					t.Run(fmt.Sprint(*firstSeed+n), func(t *testing.T) { _, counts = runSchedule(t, *firstSeed+n) })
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
		require.Equal(t, first(), second(), "seed %d", seed)
		traces[first()] = true
	}
	require.Len(t, traces, seeds)
}

// search is one random schedule.
type search struct {
	*world
	random    *rand.Rand
	enabled   map[fault]bool // a schedule uses only some kinds, so that rare combinations come up
	counts    map[fault]int
	waiting   [][]plan // calls that have not started
	operator  []func() // steps of a move that have not been taken
	favourite string   // the client whose requests go next, for a while
	disturbed []string // the indices that may be blocked or deleted
	streaming bool
	rolled    int
}

func runSchedule(t *testing.T, seed uint64) (trace func() string, counts map[fault]int) {
	synctest.Test(t, func(t *testing.T) {
		s := &search{random: rand.New(rand.NewPCG(seed, 0)), enabled: map[fault]bool{}, counts: map[fault]int{}}
		moves := pick(s, registry.MovesAlways, registry.MovesAlways, registry.MovesAlways, registry.MovesSeries, registry.MovesNever)
		s.world = newWorld(t, seed, setUp{moves: moves, twoScopes: s.oneIn(4)})
		s.disturbed = []string{"d-a", "d-b", "d-missing", "d-000001"}
		defer s.close()
		faultless := s.oneIn(20)
		s.prepare(faultless)
		const longest = 900
		for moves := 0; moves < longest && s.broken == "" && s.move(); {
			moves++
		}
		if faultless {
			s.checkFaultless()
		}
		if s.broken == "" {
			s.checkGapIsClosed()
			if s.oneIn(8) {
				s.checkUpkeepSettles()
			}
			s.checkNoStuckID()
			s.counts[judgedHistory] += s.checkLinearizable()
		}
		s.counts[superseded] += s.superseding
		s.counts[secondScope] += s.checkTwins()
		s.countUpkeep()
		s.requirePromisesKept()
		for _, h := range s.histories {
			s.counts[movedDocument] += h.moves()
			if h.gapWrite != nil && h.copies > 1 {
				s.counts[streamGapLeft]++
			} else if h.gapWrite != nil {
				s.counts[streamGapClosed]++
			}
		}
		trace, counts = s.Trace, s.counts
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
	s.troubles++
	return true
}

// move does one thing, and reports whether there is more to do.
func (s *search) move() bool {
	ops := s.Ops()
	running := slices.DeleteFunc(slices.Clone(s.order), (*caller).done)
	switch {
	case len(s.waiting) > 0 && (len(running) == 0 || s.oneIn(12)):
		s.shareMachine(s.waiting[0])
		s.favourite, s.waiting = s.start(s.waiting[0]...).on.name, s.waiting[1:]
	case len(s.operator) > 0 && s.oneIn(12):
		s.operator[0]()
		s.operator = s.operator[1:]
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
	case len(ops) > 0 && s.strikes(stallProbe, 150):
		s.checkNoStall(pick(s, ops...))
	case s.disturbCluster():
	default:
		s.moveRequest(ops, running)
	}
	return true
}

func (s *search) disturbCluster() bool {
	writeIndex := fmt.Sprintf("d-%06d", s.rolled+1)
	switch {
	case s.strikes(rollover, 25):
		s.rollOver()
		if s.strikes(writeBlock, 2) {
			s.setBlock(writeIndex, true)
		}
	case s.strikes(writeBlock, 50):
		s.setBlock(pick(s, s.disturbed...), !s.oneIn(3))
	case s.strikes(deletedIndex, 50):
		if index := pick(s, s.disturbed...); index != writeIndex {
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
		s.favourite = pick(s, running...).on.name
	}
	isFavourite := func(c *caller) bool { return c.on.name == s.favourite }
	favoured := slices.IndexFunc(ops, func(op *simnet.Op) bool { return op.Client == s.favourite && op.Awaited() })
	switch {
	case favoured >= 0 && !s.oneIn(15):
		s.moveOp(ops[favoured], ops)
	case len(ops) == 0:
		s.advance(grace / 20 * time.Duration(1+s.random.IntN(4)))
	case faulty && favoured < 0 && slices.ContainsFunc(running, isFavourite) && !s.oneIn(4):
		s.troubles++
		s.advance(grace / 2)
	default:
		s.moveOp(pick(s, ops...), ops)
	}
}

func (s *search) moveOp(op *simnet.Op, ops []*simnet.Op) {
	const odds = 12
	if isOfTwin(op) {
		s.moveTwinOp(op)
		return
	}
	if op.Landed {
		s.moveLanded(op, odds/2)
		return
	}
	s.beforeLanding(op)
	if s.refusesAsTooLarge(op) {
		return
	}
	if op.Awaited() && op.IsWrite() && s.strikes(lateCopy, odds/2) {
		s.noteRerun(op)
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
		s.noteRerun(op)
		s.Rerun(op)
	case op.IsWrite():
		s.Land(op)
	default:
		s.landRead(op, ops)
	}
}

func (s *search) noteRerun(op *simnet.Op) {
	if c := s.authorOf(op); c != nil {
		c.reran = true
	}
}

// refusesAsTooLarge plays a gateway, which may be slow about it.
func (s *search) refusesAsTooLarge(op *simnet.Op) bool {
	batch, limit := op.Batch(), s.machines[op.Client].largestBatch
	if len(batch) == 1 || !op.Awaited() || slices.ContainsFunc(batch, func(op *simnet.Op) bool { return op.Landed }) {
		return false
	}
	s.counts[sharedBatch]++
	if limit == 0 || len(batch) <= limit || !s.strikes(tooLarge, 1) {
		return false
	}
	s.RefuseAsTooLarge(op)
	return true
}

func (s *search) moveLanded(op *simnet.Op, odds int) {
	stored := op.Awaited() && op.Unreplicated
	switch {
	case op.Awaited() && op.Params.Get("refresh") == "wait_for" && s.strikes(slowRefresh, 2):
		op.Unreplicated = false
		s.advance(pick(s, grace, 3*grace)) // meanwhile its lane's queue waits
	case s.CanLose(op) && s.strikes(failover, odds/2):
		s.historyOf(op.Item.ID).unsound = true // a read may have seen the write
		if s.FailOver(op); s.oneIn(2) {
			s.Drop(op)
		}
	case op.Awaited() && s.strikes(lostReply, odds):
		s.Disconnect(op)
	case stored && s.strikes(stored429, odds):
		s.noteRerun(op)
		op.Unreplicated = false // the engine is done with a write that it has answered
		s.Refuse(op, http.StatusTooManyRequests)
	case stored && !onClaim(op) && s.strikes(stored403, odds):
		s.noteRerun(op)
		s.setBlock(op.After.Index, true)
		op.Unreplicated = false
		s.Refuse(op, http.StatusForbidden)
	default:
		s.Answer(op)
	}
}

// landRead lets a claim be read at any age, and a document as a replica that is in sync may have it.
func (s *search) landRead(read *simnet.Op, ops []*simnet.Op) {
	searches := read.Path[len(read.Path)-1] == "_search"
	switch {
	case read.Item.Action == "get" && onClaim(read) && !s.historyOf(read.Item.ID).hasBegunMove() && s.strikes(staleRead, 6):
		h := s.historyOf(read.Item.ID)
		h.unsound, h.staleClaim = true, true
		s.LandStale(read, pick(s, h.claims...))
		return
	case searches, readsDocument(read) && (s.streaming || s.mayFreePlace(read)):
		for _, write := range ops {
			write.Unreplicated = write.Unreplicated && onClaim(write) // a sound read
		}
	case readsDocument(read):
		for _, write := range ops {
			if s.CanLose(write) && write.After.Index == read.Item.Index && write.Item.ID == read.Item.ID && s.strikes(staleRead, 2) {
				s.historyOf(read.Item.ID).unsound = true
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
	winners := map[string]int{}
	for _, c := range s.order {
		if !c.done() || c.err != nil {
			s.breaks("OneWinner", "without faults %s did not succeed: %v", c.name, c.err)
		}
		if c.result.Outcome == guard.Created {
			winners[c.id]++
		}
	}
	for _, h := range s.histories {
		if winners[h.id] != 1 {
			s.breaks("OneWinner", "without faults %s has %d winners", h.id, winners[h.id])
		}
	}
}
