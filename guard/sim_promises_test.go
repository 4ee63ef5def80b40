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
)

// promises is what the world remembers in order to judge the callers.
type promises struct {
	broken       string
	inStreamGap  bool // a write to the data stream landed more than Grace after its claim's
	claimHistory []memengine.Holding
	watched      map[*simnet.Op]opState
}

type opState struct {
	stood, heard bool
	authorised   time.Time // when its caller had last sent a write of the claim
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
	w.watchWrites(ops)
	if claim := w.Engine.Peek("registry", theID); len(w.claimHistory) == 0 || w.claimHistory[len(w.claimHistory)-1] != claim {
		w.claimHistory = append(w.claimHistory, claim)
	}

	copies := w.Engine.Holdings("d-*", theID)
	if len(copies) > 1 && !w.inStreamGap {
		w.breaks("Unique", "there are copies in %s and %s", copies[0].Index, copies[1].Index)
	}
	for _, op := range ops {
		if op.Unreplicated && !onClaim(op) && op.Before.Source != "" {
			copies = append(copies, op.Before) // still there on a replica
		}
	}
	for _, c := range w.order {
		if c.judged {
			continue
		}
		for _, held := range copies {
			c.existedAt[held.Index] = true
		}
		if c.judged = c.done(); c.judged {
			w.judge(c)
		}
	}
}

// watchWrites notes what each caller's writes have done, and what it has been told of them.
func (w *world) watchWrites(current []*simnet.Op) {
	for _, op := range current {
		if _, known := w.watched[op]; !known && op.IsWrite() {
			w.watched[op] = opState{authorised: w.callers[op.Client].claimedAt}
			if onClaim(op) {
				w.callers[op.Client].claimedAt = op.Sent
			}
		}
	}
	for op, was := range w.watched {
		if onClaim(op) {
			continue
		}
		c := w.callers[op.Client]
		now := opState{stood: op.Landed && op.After != op.Before || was.stood && op.Landed, heard: op.Landed && !op.Awaited(), authorised: was.authorised}
		c.metBlock = c.metBlock || op.Status() == http.StatusForbidden
		switch {
		case createsDocument(op):
			c.acknowledged = c.acknowledged || now.heard && op.Status() == http.StatusCreated
			if now.stood && !was.stood && op.Item.Index == stream && time.Since(was.authorised) >= grace-time.Millisecond {
				w.inStreamGap = true
			}
		case now.stood && !was.stood:
			c.appliedIn = op.Item.Index
			if c.applied++; op.Before.Source == "" {
				w.breaks("Unique", "%s made a document without a create", c.name)
			}
		case was.stood && !now.stood:
			c.applied--
		}
		w.watched[op] = now
	}
}

func (w *world) judge(c *caller) {
	w.Note(fmt.Sprint(c.name, " returns: ", c.summary()))
	r := c.result
	switch {
	case r.Outcome == guard.Created && !c.acknowledged:
		w.breaks("OneWinner", "%s reports Created, and no create of its own was acknowledged", c.name)
	case c.err == nil && r.Index != "" && !c.existedAt[r.Index]:
		w.breaks("TrueLocation", "%s reports %s, where the document was not during the call", c.name, r.Index)
	case c.err == nil && !r.Diverted && w.isMixed(c):
		w.breaks("NoMixing", "%s asked for %s, its body is in %s, and it does not report Diverted", c.name, c.index, r.Index)
	case c.operation != opUpdate && c.operation != opDelete:
	case c.applied-c.wiped > 1 && !c.reran:
		w.breaks("AtMostOnce", "%s applied its %s %d times", c.name, c.operation, c.applied)
	case c.err == nil && c.operation == opUpdate && c.applied == 0:
		w.breaks("AtMostOnce", "%s reports an update that was not applied", c.name)
	case c.err != nil && !errors.Is(c.err, guard.ErrUnknown) && c.applied > 0 && !c.reran:
		w.breaks("AtMostOnce", "%s applied its %s and reports: %v", c.name, c.operation, c.err)
	}
}

func (w *world) isMixed(c *caller) bool {
	if c.index == "" || c.index == alias || c.index == stream {
		return false
	}
	return slices.ContainsFunc(w.Engine.Holdings("d-*", theID), func(held memengine.Holding) bool {
		return gjson.Get(held.Source, "by").Str == c.name && held.Index != c.index
	})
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

// checkNoStuckID ends every caller, and then expects a new one to succeed in the promised time.
func (w *world) checkNoStuckID() {
	w.close()
	for _, op := range w.Ops() {
		w.Answer(op)
	}
	latecomer := func() *caller {
		return w.finish(w.start(plan{operation: opCreate, index: "d-fresh", config: guard.Config{RecreateExpired: true, RetryFor: 2 * grace}}))
	}
	if latecomer().err == nil {
		return
	}
	claim := gjson.Parse(w.Engine.Peek("registry", theID).Source)
	index := w.Engine.Do(http.MethodGet, "/"+claim.Get("index").Str, "")
	takesWrites := index.Status == http.StatusOK && !gjson.Get(index.Body, `*.settings.index\.blocks\.write`).Bool()
	if takesWrites && !claim.Get("stream").Exists() {
		w.breaks("NoStuckID", "the ID is still blocked after Grace")
	}
	if w.advance(horizon + maxSkew); latecomer().err != nil {
		w.breaks("NoStuckID", "the ID is still blocked after Horizon")
	}
}
