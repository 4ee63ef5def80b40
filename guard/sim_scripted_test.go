package guard_test

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/simnet"
	"github.com/createonce/createonce/registry"
)

func createIn(index string) plan { return plan{operation: opCreate, index: index} }

// tidy lets a caller delete its claim, if that is the next thing that it does.
func (w *world) tidy(c *caller) {
	if op := w.awaited(c); op != nil && op.Item.Action == "delete" {
		w.Answer(op)
	}
}

// Each script is the schedule that breaks one tempting design.
// It returns the caller that arrives last, and what that caller should be told.
var scripts = map[string]func(w *world) (*caller, string){
	"TimedOutWriteLandsLater": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		write := w.until(a, createsDocument)
		w.Disconnect(write)
		w.tidy(a)
		b := w.finish(w.start(createIn("d-b")))
		w.Land(write)
		return b, guard.ErrPending.Error()
	},
	"FirstCreatorWasOnlyPaused": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		w.until(a, createsDocument)
		w.finish(w.start(createIn("d-b")))
		w.finish(w.start(createIn("d-a")))
		return w.finish(a), "located in d-a"
	},
	"ClaimWasUnreplicated": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		claim := w.until(a, createsClaim)
		w.Land(claim)
		b := w.start(createIn("d-a"))
		w.until(b, createsDocument)
		if w.CanLose(claim) {
			w.FailOver(claim)
		}
		w.kill(a)
		w.finish(w.start(createIn("d-missing")))
		return w.finish(b), "created in d-a"
	},
	"ThrottledWriteHasAnotherCopy": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		write := w.until(a, createsDocument)
		twin := w.Copy(write)
		w.Refuse(write, http.StatusTooManyRequests)
		w.tidy(a)
		b := w.finish(w.start(createIn("d-b")))
		w.Land(twin)
		return b, guard.ErrPending.Error()
	},
	"FinisherGotThe201": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		w.Drop(w.until(a, createsDocument))
		w.until(a, createsDocument)
		w.finish(w.start(createIn("d-b")))
		w.finish(w.start(createIn("d-a")))
		return w.finish(a), "located in d-a"
	},
	"FirstSendLandsAfterDelete": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		first := w.until(a, createsDocument)
		w.Disconnect(first)
		w.finish(a)
		w.finish(w.start(plan{operation: opDelete}))
		b := w.finish(w.start(createIn("d-b")))
		w.Land(first)
		return b, guard.ErrPending.Error()
	},
	"LateWriteRecreatesTheIndex": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		w.until(a, createsDocument)
		w.deleteIndex("d-a")
		b := w.finish(w.start(plan{operation: opCreate, index: "d-b"}))
		w.finish(a)
		return b, guard.ErrPending.Error()
	},
	"FinishersWriteIsStillToCome": func(w *world) (*caller, string) {
		a := w.start(plan{operation: opCreate, index: "d-a", badBody: true})
		w.until(a, createsDocument)
		b := w.start(createIn("d-a"))
		w.until(b, createsDocument)
		w.finish(a)
		w.finish(w.start(createIn("d-missing")))
		return w.finish(b), "created in d-a"
	},
	"DocumentIsStoredAfterTheRead": func(w *world) (*caller, string) {
		a := w.start(createIn("d-a"))
		w.until(a, createsDocument)
		releaser := w.start(plan{operation: opRelease})
		w.Land(w.until(releaser, readsDocument))
		w.finish(a)
		w.advance(horizon)
		w.finish(releaser)
		return w.finish(w.start(createIn("d-b"))), "located in d-a"
	},
	"CreatorSleepsPastHorizon": func(w *world) (*caller, string) {
		a := w.start(plan{operation: opCreate, index: "d-a", machinePlan: machinePlan{config: guard.Config{RetryFor: 5 * horizon}}})
		w.Land(w.until(a, createsClaim))
		w.advance(horizon)
		w.finish(w.start(plan{operation: opRelease}))
		w.finish(w.start(createIn("d-b")))
		return w.finish(a), "located in d-b"
	},
	"ThrottledStreamWriteWasStored": func(w *world) (*caller, string) {
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		a := w.start(createIn(stream))
		write := w.until(a, createsDocument)
		w.Land(write)
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		w.Refuse(write, http.StatusTooManyRequests)
		return w.finish(a), "located in .ds-d-stream-000001"
	},
}

func TestScriptedSchedule(t *testing.T) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				last, told := script(w)
				w.requirePromisesKept()
				require.Equal(w.t, told, last.summary(), w.Trace())
			})
		})
	}
}

func simulate(t *testing.T, script func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, setUp{moves: registry.MovesAlways})
		defer w.close()
		script(w)
		w.requirePromisesKept()
	})
}

func TestCancelledCallerThatSentNothingLeavesNoClaim(t *testing.T) {
	for name, fate := range map[string]func(*world, *simnet.Op){
		"claim acknowledged": func(w *world, claim *simnet.Op) { w.Answer(claim) },
		"claim's reply lost": func(w *world, claim *simnet.Op) { w.Land(claim); w.Disconnect(claim) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				a := w.start(createIn("d-a"))
				claim := w.until(a, createsClaim)
				a.cancel()
				w.Settle()
				require.ErrorIs(w.t, a.err, guard.ErrTemporary, "it has returned, with its claim still under way")
				fate(w, claim)
				require.Nil(w.t, w.until(a, createsDocument))
				require.Empty(w.t, w.Engine.Holdings("*", theID), w.Trace())
			})
		})
	}
}

func TestHolderLeavesABlockedIndexAfterGrace(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start(createIn(alias))
		w.until(a, createsDocument)
		w.Engine.Do(http.MethodPost, "/"+alias+"/_rollover/d-2", "")
		w.setBlock("d-000001", true)
		require.Equal(w.t, "created in d-2", w.finish(a).summary(), w.Trace())
		require.EqualValues(w.t, 1, a.on.guard.Stats().Released)
	})
}

func TestCreateFinishesAClaimInAnIndexThatItsAliasHasJustGained(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPost, "/_aliases", `{"actions":[{"add":{"index":"d-000001","alias":"`+alias+`","is_write_index":true}}]}`)
		dead := w.start(createIn("d-a"))
		w.until(dead, createsDocument)
		w.kill(dead)
		b := w.start(createIn(alias))
		w.until(b, readsDocument) // it has looked the alias up
		w.Engine.Do(http.MethodPost, "/_aliases", `{"actions":[{"add":{"index":"d-a","alias":"`+alias+`"}}]}`)
		require.Equal(w.t, "created in d-a", w.finish(b).summary(), w.Trace())
	})
}

func TestHolderDoesNotMakeARetiredIndexAgain(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start(plan{operation: opCreate, index: live})
		write := w.until(a, createsDocument)
		w.copyIndex(retired, "v2")
		w.swap("v2")
		w.Answer(write)
		w.dropSource(retired, "v2", false)
		require.Equal(w.t, "created in v2", w.finish(a).summary(), w.Trace())
	})
}

func TestChangeDoesNotFallBackToTheRetiredCopyAfterADelete(t *testing.T) {
	simulate(t, func(w *world) {
		w.finish(w.start(createIn(live)))
		w.copyIndex(retired, "v2")
		w.swap("v2")
		w.setBlock(retired, false)
		slow := w.start(plan{operation: opReplace, index: live})
		w.until(slow, readsDocument) // it has read the claim, which names the retired index
		require.NoError(w.t, w.finish(w.start(plan{operation: opDelete})).err)
		require.Equal(w.t, "created in v2", w.finish(slow).summary(), w.Trace())
	})
}

func TestWriteIsNotRejectedForAClaimThatHasFollowedItsDocument(t *testing.T) {
	simulate(t, func(w *world) {
		w.finish(w.start(createIn("d-000001")))
		w.copyIndex("d-000001", "d-shrunk")
		w.dropSource("d-000001", "d-shrunk", false)
		w.setBlock("d-shrunk", false)
		slow := w.start(plan{operation: opReplace, index: "d-shrunk"})
		w.until(slow, readsDocument) // it has read the claim, which names the deleted index
		require.NoError(w.t, w.finish(w.start(plan{operation: opDelete})).err)
		require.Equal(w.t, "created in d-shrunk", w.finish(slow).summary(), w.Trace())
	})
}

func TestLostReplyOfUpdateIsUnknown(t *testing.T) {
	simulate(t, func(w *world) {
		w.finish(w.start(createIn("d-a")))
		updater := w.start(plan{operation: opUpdate})
		write := w.until(updater, (*simnet.Op).IsWrite)
		w.Land(write)
		w.Disconnect(write)
		require.ErrorIs(w.t, w.finish(updater).err, guard.ErrUnknown)
		require.NotErrorIs(w.t, updater.err, guard.ErrTemporary)
		require.Equal(w.t, 1, updater.applied)
	})
}

func TestCallDoesNotWaitForItself(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start(createIn("d-a"))
		w.Drop(w.until(a, createsDocument))
		require.Equal(w.t, "created in d-a", w.finish(a).summary())
		require.Zero(w.t, a.on.guard.Stats().TakenOver)
	})
}

func TestBackfillTrustsNoClaimThatAFailoverCanUndo(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPost, "/d-000001/_bulk", `{"create":{"_id":"`+theID+`"}}`+"\n{}\n")
		backfill := w.start(plan{operation: opBackfill})
		first := w.until(backfill, createsClaim)
		w.Disconnect(first)
		w.Land(first)
		require.NoError(w.t, w.finish(backfill).err)
		if w.CanLose(first) {
			w.FailOver(first)
		}
		require.Equal(w.t, "located in d-000001", w.finish(w.start(createIn("d-a"))).summary(), w.Trace())
	})
}

func TestFinisherInAStreamTrustsNoReadFromWithinGrace(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		a := w.start(createIn(stream))
		w.until(a, createsDocument)
		b := w.start(createIn(stream))
		w.Land(w.until(b, readsDocument))
		w.finish(a)
		w.advance(2 * grace)
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		require.Equal(w.t, guard.Located, w.finish(b).result.Outcome, w.Trace())
	})
}

func createsIn(index string, ids ...string) (plans []plan) {
	for _, id := range ids {
		plans = append(plans, plan{operation: opCreate, id: id, index: index})
	}
	return plans
}

func TestStreamWriteThatQueuesBehindARefreshMakesNoCopy(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		m := w.newMachine(machinePlan{config: guard.Config{Concurrency: 2}})
		waitFor := func(id string) *caller {
			return w.start(plan{operation: opCreate, id: id, index: stream, refresh: guard.RefreshWaitFor, on: m})
		}
		serveAllButWrites := func() {
			for {
				ops := slices.DeleteFunc(w.Ops(), createsDocument)
				if len(ops) == 0 {
					return
				}
				w.Answer(ops[0])
			}
		}
		var queued *caller
		for _, id := range []string{"y", "z", theID} {
			queued = waitFor(id)
			serveAllButWrites()
			w.advance(grace / 3)
		}
		w.finish(w.start(createIn(stream)))
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		require.Equal(w.t, "located in .ds-d-stream-000001", w.finish(queued).summary(), w.Trace())
	})
}

func TestNoPartOfASplitBulkLeavesAfterItsAuthority(t *testing.T) {
	simulate(t, func(w *world) {
		plans := createsIn("d-a", "w", theID, "y", "z")
		plans[0].config.RetryFor = 5 * horizon
		a := w.start(plans...)
		for op := w.until(a, createsDocument); op != nil; op = w.until(a, createsDocument) {
			if len(op.Batch()) > 1 {
				w.Advance(landWithin)
				w.RefuseAsTooLarge(op)
			} else {
				w.Answer(op)
			}
		}
		require.Equal(w.t, "created in d-a", a.summary(), w.Trace())
	})
}

func TestFailedResultSaysThatItsBodyMayBeStored(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.start(createIn("d-a"))
		w.Drop(w.until(a, createsDocument))
		w.kill(a)
		b := w.start(createIn("d-a"))
		write := w.until(b, createsDocument)
		b.cancel()
		w.Land(write)
		require.ErrorIs(w.t, b.err, guard.ErrTemporary)
		require.True(w.t, b.result.Unanswered)
	})
}

func TestLateWriterInAStreamRidesOutAFailedLookUp(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		a := w.start(createIn(stream))
		write := w.until(a, createsDocument)
		w.finish(w.start(createIn(stream)))
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		w.slowNames = true
		w.Answer(write)
		w.Refuse(w.awaited(a), http.StatusServiceUnavailable)
		w.finish(a)
		require.Len(w.t, w.Engine.Holdings(stream, theID), 1, w.Trace())
	})
}

func TestLateWriterInAStreamTakesItsCopyBack(t *testing.T) {
	simulate(t, func(w *world) {
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		a := w.start(createIn(stream))
		w.until(a, createsDocument)
		w.finish(w.start(createIn(stream)))
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		require.Equal(w.t, "located in .ds-d-stream-000001", w.finish(a).summary(), w.Trace())
		require.Len(w.t, w.Engine.Holdings(stream, theID), 1)
	})
}

func TestMoverTakesBackACopyThatLandsAfterADelete(t *testing.T) {
	simulate(t, func(w *world) {
		w.finish(w.start(createIn("d-a")))
		slow := w.start(plan{operation: opMove, index: "d-b"})
		lateCopy := w.until(slow, createsDocument)
		require.Equal(w.t, "replaced in d-b", w.finish(w.start(plan{operation: opReplace, index: "d-b"})).summary())
		require.NoError(w.t, w.finish(w.start(plan{operation: opDelete})).err)
		w.Answer(lateCopy)
		require.ErrorIs(w.t, w.finish(slow).err, guard.ErrRejected, w.Trace())
		require.Empty(w.t, w.Engine.Holdings("d-*", theID), w.Trace())
	})
}

func TestFailedCheckOfEarlierGenerationsIsCountedAndLogged(t *testing.T) {
	simulate(t, func(w *world) {
		var log strings.Builder
		w.Engine.Do(http.MethodPut, "/_data_stream/"+stream, "")
		p := createIn(stream)
		p.config = guard.Config{RetryFor: grace, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		a := w.start(p)
		write := w.until(a, createsDocument)
		w.Engine.Do(http.MethodPost, "/"+stream+"/_rollover", "")
		w.Answer(write)
		for read := w.until(a, readsDocument); read != nil; read = w.until(a, readsDocument) {
			w.Refuse(read, http.StatusServiceUnavailable)
		}
		require.Equal(w.t, "created in .ds-d-stream-000002", a.summary())
		require.EqualValues(w.t, 1, a.on.guard.Stats().UncheckedInStreams)
		require.Contains(w.t, log.String(), "could not check a data stream's earlier indices")
	})
}
