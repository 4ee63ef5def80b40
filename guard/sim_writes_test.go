package guard_test

// This file follows each write of a document, to tell which second copies the stated assumptions allow.

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/linear"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
)

// watchWrites notes what each write has done, and what its client has been told of it.
func (w *world) watchWrites(current []*simnet.Op) {
	for _, x := range w.writes {
		if !x.heard && x.Heard() {
			w.hear(x)
		}
		if x.author != nil && !x.Awaited() && !x.heard {
			x.author.lostReply = true
		}
	}
	for _, op := range current {
		isProbe := strings.HasPrefix(op.Item.ID, "createonce")
		if op.IsWrite() && !isProbe && !isOfTwin(op) && w.known[op] == nil {
			w.known[op] = w.newWrite(op)
			w.writes = append(w.writes, w.known[op])
		}
	}
	for _, x := range w.writes {
		stood := x.Landed && (x.stood || x.After != x.Before)
		if stood != x.stood && !onClaim(x.Op) {
			w.land(x, stood)
		}
		x.stood = stood
	}
}

// newWrite holds a write to rule 1 as it leaves.
func (w *world) newWrite(op *simnet.Op) *write {
	x := &write{Op: op, history: w.historyOf(op.Item.ID), author: w.authorOf(op)}
	lastClaim := gjson.Parse(x.history.lastClaimBy[op.Client])
	stage := lastClaim.Get("to.stage").Str
	isCopy := stage == "begun" && op.Item.Action != "delete" && op.Item.Index == lastClaim.Get("to.index").Str
	x.isMoveStep = !onClaim(op) && (isCopy || op.Item.Action == "delete" && stage != "" && x.history.justClaimed[op.Client])
	if !onClaim(op) && !op.IsCopy() {
		x.history.justClaimed[op.Client] = false
	}
	if !createsDocument(op) {
		return x
	}
	authority := horizon / 2
	if op.Item.Index == stream {
		authority = grace / 2
	}
	if age := op.Sent.Sub(x.history.claimedAt[op.Client]); age > authority {
		w.breaks("Authority", "%s left %v after its claim's write", op, age)
	}
	return x
}

// authorOf returns the caller whose body or delete the op is. A source that is moved has none.
func (w *world) authorOf(op *simnet.Op) *caller {
	version, _ := op.Item.ExternalVersion()
	body := gjson.Parse(op.Item.Body)
	if op.Item.Action == "update" {
		body = body.Get("doc")
	}
	writers := strings.Split(linear.Writers(body.Raw), "+")
	for _, c := range w.machines[op.Client].callers {
		deletes := op.Item.Action == "delete" && c.deletes() && c.id == op.Item.ID && c.version == version
		isOwnBody := c.name == writers[len(writers)-1] && (op.Item.Action == "update") == (c.operation == opPatch || c.operation == opUpsert)
		isSource := op.Item.SkipsPipeline() && (c.operation != opUpdate || c.judged && c.stored)
		if !onClaim(op) && (isOwnBody && !isSource || deletes) {
			return c
		}
	}
	return nil
}

func (w *world) hear(x *write) {
	x.heard, x.troubles = true, w.troubles
	m, status := w.machines[x.Client], x.Status()
	if x.author != nil && status >= http.StatusTooManyRequests {
		x.author.lostReply = true
	}
	switch {
	case onClaim(x.Op):
		if x.Item.Action != "delete" && status < http.StatusMultipleChoices && x.Sent.After(x.history.claimedAt[m.name]) {
			x.history.claimedAt[m.name] = x.Sent
			x.history.lastClaimBy[m.name], x.history.justClaimed[m.name] = x.Item.Body, true
		}
	case status == http.StatusForbidden:
		m.metBlock = true
	case status == http.StatusNotFound && createsDocument(x.Op):
		w.dropCopiesOf(x)
	case status == http.StatusCreated && x.author != nil:
		x.author.acknowledged = true
	}
}

// land notes that a write of a document has taken effect, or that a failover has undone it.
func (w *world) land(x *write, stands bool) {
	c, h := x.author, x.history
	// Versions start afresh in an index that is made again, so a delete that was meant for the old one can meet its condition.
	outlivedIndex := func(c *caller) bool { return c.id == h.id && slices.Contains(c.outlived, x.Item.Index) }
	h.mayVanish = h.mayVanish || x.Item.Action == "delete" && slices.ContainsFunc(w.machines[x.Client].callers, outlivedIndex)
	switch {
	case c == nil, x.isMoveStep && x.Item.Action == "delete" && !c.deletes():
	case c.operation == opUpdate && strings.Contains(x.Before.Source, c.addition()[1:]) && x.Before.Source == x.Item.Body:
		// Another call of its machine has given the updated source a new routing.
	case !stands && !createsDocument(x.Op):
		c.applied--
	case !stands:
	case createsDocument(x.Op):
		if c.operation == opUpsert {
			c.applied++
		}
		w.explainStreamCopy(x)
		// For a young claim, a role searches only what it can see.
		x.remadeMoved = x.Item.Index == w.movedAway && (!c.started.After(w.movedAt) || c.on.blind && w.hasYoungClaim(h))
	default:
		c.appliedIn = x.Item.Index
		c.applied++
		h.mayVanish = h.mayVanish || c.deletes()
		if c.deletes() && x.After.Index == retired && !w.swappedAt.IsZero() && !c.started.After(w.swappedAt) {
			h.allowed = 2 // it was under way during the reindex, whose copy of the document it has missed
		}
		if x.Before.Source == "" && x.After.Source != "" {
			w.breaks("Unique", "%s made a document without a create", c.name)
		}
		// A copy that another call creates meanwhile comes after this change, which began on the only copy.
		if x.After.Index == retired && c.foundLive && c.started.After(w.swappedAt) && w.Engine.Peek(live, h.id).Source != "" {
			w.breaks("Follow", "%s changed the retired copy of %s", c.name, h.id)
		}
	}
	if c != nil && stands && x.After.Source != "" {
		c.stored = true
		if c.hasReached(x.Item.Index) && !c.hasReached(x.After.Index) {
			// The write is late, and its name has come to stand for another index, as after a stream's rollover.
			c.reaches = append(c.reaches, []string{x.After.Index})
		}
		c.strayed = c.strayed || c.index != "" && !c.hasReached(x.After.Index)
	}
}

// hasYoungClaim reports whether the ID was claimed less than a horizon before its index was made again.
func (w *world) hasYoungClaim(h *history) bool {
	return slices.ContainsFunc(h.claims, func(claim memengine.Holding) bool {
		at := time.UnixMilli(gjson.Get(claim.Source, "at").Int())
		return at.Before(w.movedAt) && w.movedAt.Sub(at) < horizon+maxSkew
	})
}

// explainStreamCopy allows a second copy in the gap that docs/internals/protocol.md names for data streams.
func (w *world) explainStreamCopy(x *write) {
	h := x.history
	if x.Item.Index != stream {
		return
	}
	h.slowWrite = h.slowWrite || time.Since(x.Sent) > grace/2-time.Millisecond
	copies := len(w.copiesIn(w.Engine.Everywhere(h.id)))
	if copies > h.allowed && h.slowWrite {
		h.allowed, h.gapWrite = copies, x
	}
}

// moveExplains reports whether a copy under a moved index's old name comes from a write that was under way
// when that index was deleted, which docs/internals/protocol.md rules out.
func (w *world) moveExplains(h *history, copies []memengine.Holding) bool {
	if !slices.ContainsFunc(copies, func(held memengine.Holding) bool { return held.Index == w.movedAway }) {
		return false
	}
	return slices.ContainsFunc(w.writes, func(x *write) bool {
		if x.history != h || !x.stood {
			return false
		}
		if !onClaim(x.Op) {
			return x.remadeMoved
		}
		// Such a claim is no older than the next index of that name, so nobody suspects it.
		claim := gjson.Parse(x.Item.Body)
		isFresh := claim.Get("index").Str == w.movedAway && claim.Get("at").Int() >= w.movedAt.UnixMilli()
		return isFresh && w.onlyOldRequestsCanHaveSent(x)
	})
}

// onlyOldRequestsCanHaveSent tells the author of a rewritten claim, which names no owner, by who was running.
func (w *world) onlyOldRequestsCanHaveSent(x *write) (old bool) {
	for _, c := range w.machines[x.Client].callers {
		switch {
		case c.id != x.history.id || !c.isRequest() || c.started.After(x.Sent):
		case c.spansMove:
			old = true
		case c.started.After(w.movedAt):
			return false
		}
	}
	return old
}

// checkGapIsClosed expects a writer that heard of its second copy in a data stream, and met no trouble since, to have taken it back.
func (w *world) checkGapIsClosed() {
	for _, h := range w.histories {
		x := h.gapWrite
		if x != nil && h.allowed == 2 && h.copies > 1 && x.author.acknowledged && x.heard && x.troubles == w.troubles && x.author.done() && !x.author.on.blind {
			w.breaks("Unique", "%s heard of its second copy of %s, and left it", x.author.name, h.id)
		}
	}
}
