package guard_test

// This file is what time and operators do to the cluster, within the assumptions of docs/internals/protocol.md.

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/simnet"
)

// advance lets time pass, within the assumption that a create has landed, or never will, by landWithin.
func (w *world) advance(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		stride := min(time.Until(end), landWithin/2)
		for _, op := range w.Ops() {
			if w.hasDeadline(op) && time.Since(op.Sent)+stride > landWithin {
				if !op.Landed {
					w.beforeLanding(op)
					w.Land(op)
				}
				op.Unreplicated = false
			}
		}
		w.Advance(stride)
	}
}

// hasDeadline reports whether the write was sent under a permit.
func (w *world) hasDeadline(op *simnet.Op) bool {
	_, versioned := op.Item.ExternalVersion()
	return createsDocument(op) || versioned || w.known[op] != nil && w.known[op].isMoveStep
}

func (w *world) exists(index string) bool {
	return w.Engine.Do(http.MethodGet, "/"+index, "").Body[2:2+len(index)] == index
}

func (w *world) setBlock(index string, blocked bool) {
	if !blocked {
		w.outlastCopies(index)
	}
	w.Note(fmt.Sprint(index, " write-blocked: ", blocked))
	w.Engine.Do(http.MethodPut, "/"+index+"/_settings", fmt.Sprintf(`{"index.blocks.write":%t}`, blocked))
}

func (w *world) replicate(index string) {
	for _, op := range w.Ops() {
		op.Unreplicated = op.Unreplicated && op.After.Index != index
	}
}

func (w *world) deleteIndex(index string) {
	w.outlastCopies(index)
	w.replicate(index)
	for _, op := range w.Ops() {
		// As before any delete of a document, a create that was repeated unknown to its caller has landed by now.
		if op.IsCopy() && !op.Landed && createsDocument(op) && w.Engine.Peek(op.Item.Index, op.Item.ID).Index == index {
			w.Drop(op)
		}
	}
	for _, c := range w.order {
		if !c.done() {
			c.outlived = append(c.outlived, index)
		}
		if c.appliedIn == index {
			c.wiped = c.applied // a new index of this name repeats its versions, which no client can detect
		}
	}
	for _, h := range w.histories {
		h.mayVanish = h.mayVanish || w.Engine.Peek(index, h.id).Source != ""
		h.unsound = true
	}
	w.Note(index + " deleted")
	w.Engine.Do(http.MethodDelete, "/"+index, "")
	w.Settle()
}

// outlastCopies is the assumption that a block stays until no copy of a write that met it is left.
func (w *world) outlastCopies(index string) {
	for _, op := range w.Ops() {
		unheard := changesDocument(op) && !op.Landed && !op.Awaited()
		if unheard && (w.machines[op.Client].metBlock || w.isAboutToMeetBlock(op.Client)) && w.Engine.Peek(op.Item.Index, op.Item.ID).Index == index {
			w.Drop(op)
		}
	}
}

// isAboutToMeetBlock reports whether a block has refused a write of the client, and the answer is still on its way.
func (w *world) isAboutToMeetBlock(client string) bool {
	return slices.ContainsFunc(w.Ops(), func(op *simnet.Op) bool {
		return op.Client == client && op.Landed && op.Awaited() && op.IsWrite() && op.Status() == http.StatusForbidden
	})
}

// dropCopiesOf is the same assumption for a write that met a missing index: no copy of it finds that index made again.
func (w *world) dropCopiesOf(refused *write) {
	for _, op := range w.Ops() {
		if op.IsCopy() && !op.Landed && op.String() == refused.String() {
			w.Drop(op)
		}
	}
}

// mayFreePlace reports whether a claim could leave its place because of this read, which must then be sound.
func (w *world) mayFreePlace(read *simnet.Op) bool {
	m, claim := w.machines[read.Client], gjson.Parse(w.Engine.Peek("registry", read.Item.ID).Source)
	onlyAdds := func(c *caller) bool {
		return c.operation == opCreate || c.operation == opUpdate || c.operation == opPatch
	}
	isOld := time.Since(time.UnixMilli(claim.Get("at").Int()))+maxSkew >= horizon
	return m.metBlock || isOld || claim.Get("to").Exists() || slices.ContainsFunc(m.callers, func(c *caller) bool { return !onlyAdds(c) })
}

// beforeLanding keeps two assumptions about a delete that is about to land. A create that was repeated
// unknown to its caller has landed by then. So has a move's copy, or it could pass for the document.
func (w *world) beforeLanding(op *simnet.Op) {
	if op.Item.Action != "delete" || onClaim(op) {
		return
	}
	for _, x := range w.writes {
		isLate := x.Item.ID == op.Item.ID && createsDocument(x.Op) && (!x.Landed || x.Unreplicated)
		switch {
		case isLate && (x.IsCopy() || !x.Landed && x.author != nil && x.author.reran):
			w.Drop(x.Op)
		case isLate && x.isMoveStep:
			x.history.unsound = true
		}
	}
}

// copyIndex blocks an index and copies its documents, as a shrink or a reindex does.
func (w *world) copyIndex(source, target string) {
	w.setBlock(source, true)
	w.replicate(source)
	w.Note(source + " copied to " + target)
	w.Engine.Do(http.MethodPut, "/"+source+"/_clone/"+target, "")
	w.superseded, w.copiedIndex = source, source
	w.Settle()
}

// dropSource ends a shrink. An index is made again later than any clock's idea of its claims' times.
func (w *world) dropSource(source, target string, keepName bool) {
	w.advance(maxSkew + time.Second)
	w.deleteIndex(source)
	w.superseded, w.movedAway, w.movedAt = "", source, time.Now()
	for _, c := range w.order {
		c.spansMove = !c.returned()
	}
	if keepName && !w.exists(source) {
		w.Note(source + " is an alias of " + target)
		w.Engine.Do(http.MethodPost, "/_aliases", `{"actions":[{"add":{"index":"`+target+`","alias":"`+source+`"}}]}`)
	}
}

func (w *world) makeIndex(index string) {
	w.Note(index + " made")
	w.Engine.Do(http.MethodPut, "/"+index, "")
}

// makeMonths makes January and February, behind an alias that writes to February.
func (w *world) makeMonths() {
	w.Engine.Do(http.MethodPut, "/"+january, `{"aliases":{"`+months+`":{"is_write_index":false}}}`)
	w.Engine.Do(http.MethodPut, "/"+february, `{"aliases":{"`+months+`":{"is_write_index":true}}}`)
}

// swap ends a reindex. The retired index takes writes again once no guard has its name cached.
func (w *world) swap(target string) {
	w.Note(live + " swapped to " + target)
	w.Engine.Do(http.MethodPost, "/_aliases",
		`{"actions":[{"remove":{"index":"`+retired+`","alias":"`+live+`"}},{"add":{"index":"`+target+`","alias":"`+live+`"}}]}`)
	w.swappedAt = time.Now()
	w.advance(time.Millisecond)
}
