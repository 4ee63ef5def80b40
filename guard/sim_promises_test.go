package guard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
)

// promises is what the world remembers in order to judge the callers.
type promises struct {
	broken      string
	histories   []*history
	writes      []*write
	known       map[*simnet.Op]*write
	superseding int    // writes that were not sent
	troubles    int    // faults and pauses so far
	clock       int64  // counts the starts and ends of calls
	routed      bool   // requests name routings, which the judge of histories does not know
	copiedIndex string // the one that an operator has shrunk or reindexed

	superseded         string // an index whose documents the engine has copied to another
	movedAway          string // one that was then deleted
	movedAt, swappedAt time.Time
}

func newPromises() promises { return promises{known: map[*simnet.Op]*write{}} }

// history is what has happened to one ID.
type history struct {
	id          string
	claims      []memengine.Holding
	claimedAt   map[string]time.Time // when each machine sent its last acknowledged write of the claim
	lastClaimBy map[string]string    // and what it wrote
	justClaimed map[string]bool      // it has written no document since
	copies      int                  // at the last check
	allowed     int                  // how many copies are explained
	mayVanish   bool                 // a user or an operator has deleted a copy
	slowWrite   bool                 // a write to the data stream was under way for more than half of Grace
	gapWrite    *write               // the write that made a second copy there
	unsound     bool                 // something has happened that linearizability is not promised to survive
	staleClaim  bool                 // a read has shown an old claim
	highest     int64                // of the external versions that were acknowledged
}

// record is what has happened to one caller.
type record struct {
	beganAt, endedAt int64
	reaches          [][]string // each set of indices that its name has stood for
	lostReply        bool
	judged           bool
	silenced         bool            // its machine died before it returned
	existedAt        map[string]bool // where the document has existed during the call
	acknowledged     bool            // it has been told that its own create was stored
	reran            bool            // the engine re-ran one of its writes
	spansMove        bool            // it was still running when a moved index was deleted
	stored           bool            // its body has been stored
	strayed          bool            // and that out of its reach
	applied          int             // its updates or deletes that stand
	wiped            int             // those of them whose index has since been deleted
	appliedIn        string
	outlived         []string // the indices that were deleted while it ran
}

// write is an op that writes, as last seen.
type write struct {
	*simnet.Op
	history      *history
	author       *caller // nil for a claim, and for the deletes that tidy up
	isMoveStep   bool    // it writes or deletes a copy, or commits a move
	stood, heard bool
	remadeMoved  bool // it began before a move ended, and has since landed under the old name
	troubles     int  // when it was heard
}

func (w *world) historyOf(id string) *history {
	for _, h := range w.histories {
		if h.id == id {
			return h
		}
	}
	h := &history{id: id, claimedAt: map[string]time.Time{}, lastClaimBy: map[string]string{}, justClaimed: map[string]bool{}, allowed: 1}
	w.histories = append(w.histories, h)
	return h
}

func (w *world) watch(c *caller) {
	c.existedAt = map[string]bool{}
	w.clock++
	c.beganAt = w.clock
	w.historyOf(c.id)
	w.noteReach(c)
}

func (w *world) noteReach(c *caller) {
	if c.index == "" {
		return
	}
	reach := append(w.Engine.Names(c.index), c.index)
	if len(c.reaches) == 0 || !slices.Equal(reach, c.reaches[len(c.reaches)-1]) {
		c.reaches = append(c.reaches, reach)
	}
}

func (c *caller) hasReached(index string) bool {
	return slices.ContainsFunc(c.reaches, func(reach []string) bool { return slices.Contains(reach, index) })
}

func (h *history) hasBegunMove() bool {
	return slices.ContainsFunc(h.claims, func(claim memengine.Holding) bool { return gjson.Get(claim.Source, "to").Exists() })
}

// moves counts those that were committed.
func (h *history) moves() int {
	seen := map[string]bool{"": true}
	for _, claim := range h.claims {
		seen[gjson.Get(claim.Source, "from").Raw] = true
	}
	return len(seen) - 1
}

func (w *world) breaks(promise, format string, args ...any) {
	if w.broken == "" {
		w.broken = promise + " is broken: " + fmt.Sprintf(format, args...)
		w.Note(w.broken)
	}
}

func (w *world) requirePromisesKept() {
	if w.broken != "" {
		w.t.Fatalf("seed %d: %s\n%s", w.seed, w.broken, w.Trace())
	}
}

// check runs after every move.
func (w *world) check() {
	ops := w.Ops()
	for _, c := range w.order {
		if !c.judged || !c.done() {
			w.noteReach(c)
		}
	}
	w.watchWrites(ops)
	for _, h := range w.histories {
		everywhere := slices.DeleteFunc(w.Engine.Everywhere(h.id), isHeldByTwin)
		w.checkCopies(h, everywhere)
		for _, op := range ops {
			if op.Unreplicated && op.Item.ID == h.id && op.Before.Source != "" {
				everywhere = append(everywhere, op.Before) // still there on a replica
			}
		}
		for _, c := range w.order {
			if c.id != h.id || c.judged {
				continue
			}
			for _, held := range everywhere {
				c.existedAt[held.Index] = true
			}
		}
	}
	for _, c := range w.order {
		if !c.judged && c.returned() {
			w.clock++
			c.judged, c.endedAt = true, w.clock
			w.judge(c)
		}
		w.checkReport(c)
	}
}

// copiesIn leaves out the claim, and a copy of the engine's making.
func (w *world) copiesIn(everywhere []memengine.Holding) []memengine.Holding {
	return slices.DeleteFunc(slices.Clone(everywhere), func(held memengine.Holding) bool {
		return held.Index == "registry" || held.Index == w.superseded || isHeldByTwin(held)
	})
}

func (w *world) checkCopies(h *history, everywhere []memengine.Holding) {
	if claim := w.Engine.Peek("registry", h.id); len(h.claims) == 0 || h.claims[len(h.claims)-1] != claim {
		h.claims = append(h.claims, claim)
	}
	copies := w.copiesIn(everywhere)
	// A move's copy counts only when the original is gone, and then only if the move is ready.
	claim := gjson.Parse(h.claims[len(h.claims)-1].Source)
	move := claim.Get("to")
	if len(copies) > 1 || move.Get("stage").Str != "ready" {
		copies = slices.DeleteFunc(copies, func(held memengine.Holding) bool {
			return move.Exists() && held.Index == w.Engine.Peek(move.Get("index").Str, h.id).Index
		})
	}
	h.unsound = h.unsound || w.routed || w.copiedIndex != ""
	// No move may be under way when an operator copies one of its indices.
	if move.Exists() && slices.Contains([]string{claim.Get("index").Str, move.Get("index").Str}, w.copiedIndex) {
		h.allowed, h.mayVanish = 2, true
	}
	if len(copies) == 2 && w.moveExplains(h, copies) {
		h.allowed = max(h.allowed, 2)
	}
	switch {
	case len(copies) > h.allowed:
		w.breaks("Unique", "%s has copies in %s and %s", h.id, copies[0].Index, copies[1].Index)
	case len(copies) == 0 && h.copies > 0 && !h.mayVanish && !w.undoneByFailover(h):
		w.breaks("NoLoss", "the last copy of %s is gone, and nobody deleted it", h.id)
	case len(copies) == 1 && copies[0].Version.Number < h.highest:
		w.breaks("HighestVersion", "%s has version %d, and %d was acknowledged", h.id, copies[0].Version.Number, h.highest)
	}
	h.copies = len(copies)
}

// undoneByFailover reports whether the ID has no write that was both stored and answered.
func (w *world) undoneByFailover(h *history) (undone bool) {
	for _, x := range w.writes {
		switch {
		case x.history != h, !createsDocument(x.Op):
		case !x.stood:
			undone = true
		case x.After.Index != w.superseded:
			return false
		}
	}
	return undone
}

func (w *world) judge(c *caller) {
	w.Note(fmt.Sprint(c.name, " returns: ", c.summary()))
	r := c.result
	if r.Superseded {
		w.superseding++
	}
	hasPlace := c.err == nil && r.Index != "" && r.Outcome != guard.NotFound && r.Outcome != guard.Stale
	switch {
	case c.err != nil && !c.isUpkeep() && len(classesOf(c.err)) != 1:
		w.breaks("OneClass", "%s reports an error of the classes %v: %v", c.name, classesOf(c.err), c.err)
	case r.Superseded && r.Outcome != guard.Stale && !w.hasStoredSuccessor(c):
		w.breaks("NoLoss", "%s is told that it was superseded, and no later body of its machine was stored", c.name)
	case r.Superseded:
	case r.Outcome == guard.Created && !c.acknowledged:
		w.breaks("OneWinner", "%s reports Created, and no create of its own was acknowledged", c.name)
	case hasPlace && !c.existedAt[r.Index]:
		w.breaks("TrueLocation", "%s reports %s, where the document was not during the call", c.name, r.Index)
	case r.Outcome == guard.Replaced && !c.stored:
		w.breaks("NoLoss", "%s reports Replaced, and its body was never stored", c.name)
	case r.Outcome == guard.Located && c.compare && c.operation == opCreate && !r.Differs && !r.Uncompared && !w.mayTakeForRepeat(c):
		w.breaks("NoLoss", "%s is told that it repeats the document, and its body was never stored", c.name)
	case c.version != 0:
		w.judgeVersioned(c)
	case c.operation != opUpdate && c.operation != opPatch:
	case c.applied-c.wiped > 1 && !c.reran:
		w.breaks("AtMostOnce", "%s applied its %s %d times", c.name, c.operation, c.applied)
	case c.err == nil && r.Outcome != guard.NotFound && c.applied == 0:
		w.breaks("AtMostOnce", "%s reports an update that was not applied", c.name)
	}
}

func (w *world) hasStoredSuccessor(c *caller) bool {
	return slices.ContainsFunc(c.on.callers, func(other *caller) bool {
		return other != c && other.id == c.id && other.stored && other.version >= c.version
	})
}

// mayTakeForRepeat reports whether the caller's body was stored, or its fingerprint can have misled it.
func (w *world) mayTakeForRepeat(c *caller) bool {
	h := w.historyOf(c.id)
	return c.stored || h.staleClaim || w.copiedIndex != "" || h.allowed > 1
}

func (w *world) judgeVersioned(c *caller) {
	h := w.historyOf(c.id)
	isAsHigh := func(other *caller) bool {
		return other.id == c.id && (other.version > c.version || other == c && (c.stored || c.deletes()))
	}
	switch {
	case c.err != nil:
	case c.result.Outcome == guard.NotFound && c.result.Index == "": // the document may be out of its reach
	case c.result.Outcome == guard.Located, c.result.Outcome == guard.Unchanged:
	case c.result.Outcome != guard.Stale:
		h.highest = max(h.highest, c.version)
	case !slices.ContainsFunc(w.order, isAsHigh):
		w.breaks("HighestVersion", "%s is told that it is stale, and no higher version was offered", c.name)
	}
}

// checkReport holds a result, failed or not, to what its call's writes do, even after it has returned.
func (w *world) checkReport(c *caller) {
	switch {
	case !c.judged || c.silenced:
	case c.strayed:
		w.breaks("Reach", "%s asked for %s, and its body is in an index that this does not reach", c.name, c.index)
	case c.reran:
	case c.stored && c.operation == opCreate && c.badBody:
		w.breaks("Rejected", "%s had a body stored that the engine refuses", c.name)
	case c.err != nil && !errors.Is(c.err, guard.ErrUnknown) && c.applied > c.wiped && (c.operation == opUpdate || c.operation == opPatch):
		w.breaks("AtMostOnce", "%s applied its %s and reports: %v", c.name, c.operation, c.err)
	}
}

func (c *caller) summary() string {
	// A cancelled caller need not wait for its call to say why it was unfinished.
	if errors.Is(c.err, context.Canceled) && errors.Is(c.err, guard.ErrTemporary) {
		return guard.ErrTemporary.Error()
	}
	for _, class := range []error{guard.ErrPending, guard.ErrTemporary, guard.ErrRejected, guard.ErrUnknown} {
		if errors.Is(c.err, class) {
			return class.Error()
		}
	}
	switch {
	case c.err != nil:
		return "an error"
	case c.result.Outcome != guard.Failed:
		return c.result.Outcome.String() + " in " + c.result.Index
	default:
		return "done"
	}
}

func (w *world) endAllCalls() {
	w.killAll()
	for _, op := range w.Ops() {
		if !op.Landed {
			w.beforeLanding(op)
		}
		w.Answer(op)
	}
	w.slowNames = false
}

// checkNoStuckID ends every caller, and then expects a new one to succeed in the promised time.
func (w *world) checkNoStuckID() {
	w.endAllCalls()
	failed := w.offerAll(w.histories, "d-fresh")
	for _, h := range failed {
		claim := gjson.Parse(w.Engine.Peek("registry", h.id).Source)
		claimed := claim.Get("index").Str
		index := w.Engine.Do(http.MethodGet, "/"+claimed, "")
		takesWrites := index.Status == http.StatusOK && !gjson.Get(index.Body, `*.settings.index\.blocks\.write`).Bool()
		// A create that names a dead creator's index finishes its job at once. It waits for other writes that may still land.
		waits := claim.Get("vacant").Bool() || claim.Get("to").Exists() || w.isVersioned() || claimed == retired
		if takesWrites && !claim.Get("stream").Exists() && !waits && len(w.offerAll([]*history{h}, claimed)) > 0 {
			w.breaks("NoStuckID", "%s is still blocked after Grace", h.id)
		}
	}
	if len(failed) == 0 {
		return
	}
	w.advance(horizon + maxSkew)
	for _, h := range failed {
		if move := gjson.Get(w.Engine.Peek("registry", h.id).Source, "to"); move.Exists() {
			w.setBlock(move.Get("index").Str, false) // a copy in a blocked index needs a person
		}
	}
	if failed = w.offerAll(failed, "d-fresh"); len(failed) > 0 {
		w.breaks("NoStuckID", "%s is still blocked after Horizon", failed[0].id)
	}
}

func (w *world) isVersioned() bool {
	return slices.ContainsFunc(w.order, func(c *caller) bool { return c.version != 0 })
}

// offerAll offers each ID to an index, and returns those that fail. An ID that has external
// versions is offered with the lowest, which must change nothing.
func (w *world) offerAll(histories []*history, index string) (failed []*history) {
	plans := make([]plan, len(histories))
	for i, h := range histories {
		plans[i] = plan{operation: opCreate, id: h.id, index: index}
		plans[i].config = guard.Config{RetryFor: 2 * grace}
		if w.isVersioned() {
			plans[i].operation, plans[i].version = opReplace, 1
		}
	}
	for i, c := range w.finish(w.start(plans...)).on.callers {
		isAnswered := c.version != 0 && w.moves != registry.MovesAlways && errors.Is(c.err, guard.ErrMoveRefused) // d-fresh is of no series
		if c.err != nil && !isAnswered {
			failed = append(failed, histories[i])
		}
	}
	for _, h := range histories {
		w.finish(w.start(plan{operation: opGet, id: h.id})) // so that the history shows what is left
	}
	return failed
}
