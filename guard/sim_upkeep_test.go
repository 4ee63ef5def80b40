package guard_test

// This file has upkeep take part in the simulation: its commands, and the loop that runs by itself.

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

// opRounds runs the loop for long enough that it sweeps the claims of an index that is gone.
const opRounds operation = "upkeep"

func runUpkeep(ctx context.Context, c *caller) (err error) {
	reg := c.on.registry
	switch c.operation {
	case opPrune:
		_, err = upkeep.Prune(ctx, reg, upkeep.PruneOptions{Scope: registry.DefaultScope, Apply: true, Deleted: true})
	case opRepair:
		backup := filepath.Join(c.on.locks.t.TempDir(), "backup")
		_, err = upkeep.Repair(ctx, reg, upkeep.RepairOptions{Scope: registry.DefaultScope, Keep: "claimed", Apply: true, Backup: backup})
	default:
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		rounds := int(horizon/upkeep.Interval(horizon)) + 2
		err = upkeep.Run(ctx, reg.Client(), reg.Name(), upkeep.Config{OnRound: func(report upkeep.Report) {
			c.on.locks.done = report.Total
			if rounds--; rounds == 0 {
				stop()
			}
		}})
	}
	return err
}

// privateLocks is a lock index that only one machine sees. So every loop holds the lock, and they work side by side.
type privateLocks struct {
	t      *testing.T
	once   sync.Once
	engine *memengine.Engine
	done   upkeep.Work
}

func isForLocks(req memengine.Request) bool {
	return strings.HasPrefix(req.Path[0], "registry-claims-locks")
}

func (p *privateLocks) handle(req memengine.Request) memengine.Reply {
	p.once.Do(func() { p.engine = memengine.New() })
	return p.engine.Handle(req)
}

// planRounds starts a loop or two among the callers.
func (s *search) planRounds() {
	for range 2 {
		if s.strikes(upkeepLoop, 4) {
			s.waiting = append(s.waiting, []plan{{operation: opRounds}})
		}
	}
}

// planSweep has the callers arrive just as a loop sweeps for an index that was deleted, or shrunk.
func (s *search) planSweep() {
	s.finish(s.start(createIn("d-a")))
	if s.oneIn(3) {
		s.disable(writeBlock, stored403, deletedIndex)
		s.copyIndex("d-a", "d-shrunk")
		s.dropSource("d-a", "d-shrunk", false)
	} else {
		s.deleteIndex("d-a")
	}
	gone, ops := time.Now(), s.random.IntN(12)
	loop := s.start(plan{operation: opRounds})
	s.until(loop, func(*simnet.Op) bool {
		if time.Since(gone) >= horizon {
			ops--
		}
		return ops < 0
	})
	s.favourite = loop.on.name
}

// planDeadMover has them arrive just as a loop settles a move whose mover has died.
func (s *search) planDeadMover() {
	mover, ops := s.start(plan{operation: opReplace, index: february}), 1+s.random.IntN(3)
	s.until(mover, func(op *simnet.Op) bool {
		if op.IsWrite() {
			ops--
		}
		return ops < 0
	})
	s.kill(mover)
	loop := s.start(plan{operation: opRounds})
	s.until(loop, (*simnet.Op).IsWrite)
	s.favourite = loop.on.name
}

// checkUpkeepSettles ends every caller, and then expects a loop to leave no move open.
func (w *world) checkUpkeepSettles() {
	w.endAllCalls()
	for _, index := range w.Engine.Names("d-*") {
		w.setBlock(index, false) // a copy in a blocked index needs a person
	}
	w.finish(w.start(plan{operation: opRounds}))
	for _, h := range w.histories {
		move := gjson.Get(w.Engine.Peek("registry", h.id).Source, "to")
		if move.Exists() && (move.Get("stage").Str != "abandoned" || w.Engine.Peek(move.Get("index").Str, h.id).Source != "") {
			w.breaks("Upkeep", "the move of %s is still open", h.id)
		}
	}
}

// countUpkeep shows that the loops have had something to do.
func (s *search) countUpkeep() {
	for _, m := range s.machines {
		s.counts[releasedByUpkeep] += int(m.locks.done.Released)
		s.counts[mendedByUpkeep] += int(m.locks.done.Followed + m.locks.done.Settled)
	}
}

func withWorld(t *testing.T, script func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, setUp{moves: registry.MovesAlways})
		defer w.close()
		script(t, w)
		w.requirePromisesKept()
	})
}

func releasesClaim(op *simnet.Op) bool { return op.Item.Action == "delete" && onClaim(op) }

func TestPausedUpkeepSparesTheClaimOfALaterWriter(t *testing.T) {
	withWorld(t, func(t *testing.T, w *world) {
		w.finish(w.start(createIn("d-a")))
		w.deleteIndex("d-a")
		loop := w.start(plan{operation: opRounds})
		require.NotNil(t, w.until(loop, releasesClaim))
		require.Equal(t, "created in d-b", w.finish(w.start(createIn("d-b"))).summary())
		w.finish(loop)
		require.Equal(t, "located in d-b", w.finish(w.start(createIn("d-000001"))).summary())
	})
}

func TestUpkeepKeepsARememberedDelete(t *testing.T) {
	withWorld(t, func(t *testing.T, w *world) {
		w.finish(w.start(plan{operation: opReplace, index: "d-a", version: 5}))
		w.finish(w.start(plan{operation: opRemove, index: "d-a", version: 7}))
		loop := w.start(plan{operation: opRounds})
		w.until(loop, func(op *simnet.Op) bool { return op.Item.Action == "get" || op.Path[0] == "d-a" })
		w.deleteIndex("d-a")
		w.finish(loop)
		require.Equal(t, "stale in ", w.finish(w.start(plan{operation: opReplace, index: "d-b", version: 6})).summary())
	})
}

func TestUpkeepClaimsABypassBesideAnotherLoop(t *testing.T) {
	withWorld(t, func(t *testing.T, w *world) {
		w.Engine.Do(http.MethodPost, "/d-a/_bulk", `{"create":{"_id":"`+theID+`"}}`+"\n{}\n")
		first := w.start(plan{operation: opRounds})
		require.NotNil(t, w.until(first, createsClaim))
		w.finish(w.start(plan{operation: opRounds}))
		require.Equal(t, "d-a", gjson.Get(w.Engine.Peek("registry", theID).Source, "index").Str)
		w.finish(first)
		require.Equal(t, "located in d-a", w.finish(w.start(createIn("d-b"))).summary())
	})
}
