package guard_test

// This file is what time and operators do to the cluster, within the assumptions of docs/guarantees.md.

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/simnet"
)

// advance lets time pass, within the assumption that a create has landed, or never will, by landWithin.
func (w *world) advance(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		stride := min(time.Until(end), landWithin/2)
		for _, op := range w.Ops() {
			if createsDocument(op) && time.Since(op.Sent)+stride > landWithin {
				if !op.Landed {
					w.Land(op)
				}
				op.Unreplicated = false
			}
		}
		w.Advance(stride)
	}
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
	for _, c := range w.order {
		if c.appliedIn == index {
			c.wiped = c.applied // a new index of this name repeats its versions, which no client can detect
		}
	}
	for _, h := range w.histories {
		h.mayVanish = h.mayVanish || w.Engine.Peek(index, h.id).Source != ""
	}
	w.Note(index + " deleted")
	w.Engine.Do(http.MethodDelete, "/"+index, "")
	w.Settle()
}

// outlastCopies is release B's assumption: a block stays until no copy of a write that met it is left.
func (w *world) outlastCopies(index string) {
	for _, op := range w.Ops() {
		unheard := createsDocument(op) && !op.Landed && !op.Awaited()
		if unheard && w.machines[op.Client].metBlock && w.Engine.Peek(op.Item.Index, op.Item.ID).Index == index {
			w.Drop(op)
		}
	}
}

// mayRelease reports whether a release could rest on this read, which must then be sound.
func (w *world) mayRelease(read *simnet.Op) bool {
	at := gjson.Get(w.Engine.Peek("registry", read.Item.ID).Source, "at").Int()
	return w.machines[read.Client].metBlock || time.Since(time.UnixMilli(at))+maxSkew >= horizon
}

// copyIndex blocks an index and copies its documents, as a shrink or a reindex does.
func (w *world) copyIndex(source, target string) {
	w.setBlock(source, true)
	w.replicate(source)
	w.Note(source + " copied to " + target)
	w.Engine.Do(http.MethodPut, "/"+source+"/_clone/"+target, "")
	w.superseded = source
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

// swap ends a reindex. The retired index takes writes again once no guard has its name cached.
func (w *world) swap(target string) {
	w.Note(live + " swapped to " + target)
	w.Engine.Do(http.MethodPost, "/_aliases",
		`{"actions":[{"remove":{"index":"`+retired+`","alias":"`+live+`"}},{"add":{"index":"`+target+`","alias":"`+live+`"}}]}`)
	w.swappedAt = time.Now()
	w.advance(time.Millisecond)
}
