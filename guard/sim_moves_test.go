package guard_test

// This file has scripted schedules in which something else is at the destination of a move.

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/simnet"
)

// holdUpdateAcrossDeletion returns an update that was sent to d-b under routing r1, before that index was deleted
// and made again. The first document of the new index will have the version that the update names.
func (w *world) holdUpdateAcrossDeletion() *simnet.Op {
	w.finish(w.start(plan{operation: opCreate, index: "d-b", routing: "r1"}))
	update := w.until(w.start(plan{operation: opUpdate}), changesDocument)
	w.deleteIndex("d-b")
	w.makeIndex("d-b")
	w.advance(horizon + maxSkew)
	require.Equal(w.t, "created in d-a", w.finish(w.start(createIn("d-a"))).summary())
	return update
}

func TestCopyOfADeadMoverIsSettledThoughALateUpdateHasChangedItsRouting(t *testing.T) {
	for name, stage := range map[string]struct {
		nextStep func(*simnet.Op) bool
		index    string
	}{
		"begun": {onClaim, "d-a"},
		"ready": {changesDocument, "d-b"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				update := w.holdUpdateAcrossDeletion()
				mover := w.start(plan{operation: opMove, index: "d-b", routing: "r2"})
				w.Answer(w.until(mover, createsDocument))
				w.Drop(w.until(mover, stage.nextStep))
				w.kill(mover)
				w.Answer(update)
				require.Equal(w.t, "r1", w.Engine.Peek("d-b", theID).Routing)

				w.advance(horizon + maxSkew)
				require.NoError(w.t, w.finish(w.start(plan{operation: opUpdate})).err, w.Trace())
				left := w.Engine.Holdings("d-*", theID)
				require.Len(w.t, left, 1, w.Trace())
				require.Equal(w.t, stage.index, left[0].Index)
			})
		})
	}
}

// storeUnguarded writes past the guards, with the version that a document has after a change or a reindex.
func (w *world) storeUnguarded(index, routing, source string) {
	w.historyOf(theID).allowed++
	action := `{"index":{"_id":"` + theID + `","routing":"` + routing + `","version":3,"version_type":"external"}}`
	w.Engine.Do(http.MethodPost, "/"+index+"/_bulk", action+"\n"+source+"\n")
}

func (w *world) deleteUnguarded(index string) {
	w.historyOf(theID).mayVanish = true
	w.Engine.Do(http.MethodPost, "/"+index+"/_bulk", `{"delete":{"_id":"`+theID+`"}}`+"\n")
}

func TestArchivedDocumentIsNotTakenForTheCopyOfAnAbandonedMove(t *testing.T) {
	simulate(t, func(w *world) {
		w.finish(w.start(plan{operation: opCreate, index: "d-a", routing: "r1"}))
		mover := w.start(plan{operation: opMove, index: "d-b", routing: "r2"})
		w.Drop(w.until(mover, createsDocument))
		w.kill(mover)
		require.NoError(w.t, w.finish(w.start(plan{operation: opUpdate})).err)

		w.storeUnguarded("d-b", "r1", w.Engine.Peek("d-a", theID).Source)
		w.deleteUnguarded("d-a")
		update := w.finish(w.start(plan{operation: opUpdate}))
		require.NoError(w.t, update.err, w.Trace())
		require.Equal(w.t, "d-b", update.result.Index)
		require.Len(w.t, w.Engine.Holdings("d-*", theID), 1)
	})
}

func TestMoveOverwritesNoUnclaimedDocument(t *testing.T) {
	const unclaimed = `{"by":"an unguarded writer"}`
	for name, test := range map[string]struct{ claimedIn, moveTo, routing, want string }{
		"ByIndex":                 {january, february, "r2", "located in " + february},
		"ByAlias":                 {january, months, "r2", "located in " + february},
		"ByAliasAfterAnArchiving": {"d-a", months, "r2", "located in " + february},
		"ByIndexAndNewRouting":    {january, february, "r1", "moved in " + february},
		"ByAliasAndNewRouting":    {january, months, "r1", "moved in " + february},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.makeMonths()
				w.finish(w.start(plan{operation: opCreate, index: test.claimedIn, routing: "r2"}))
				if test.claimedIn != january {
					w.storeUnguarded(january, "r2", w.Engine.Peek(test.claimedIn, theID).Source)
					w.deleteUnguarded(test.claimedIn)
				}
				w.storeUnguarded(february, "r2", unclaimed)

				mover := w.finish(w.start(plan{operation: opMove, index: test.moveTo, routing: test.routing}))
				require.JSONEq(w.t, unclaimed, w.Engine.Peek(february, theID).Source, w.Trace())
				require.NotEmpty(w.t, w.Engine.Peek(january, theID).Source)
				require.Equal(w.t, test.want, mover.summary())
			})
		})
	}
}
