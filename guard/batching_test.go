package guard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

func TestConcurrentCallsShareRequests(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		var bulks atomic.Int64
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			if len(req.Items()) > 0 {
				bulks.Add(1)
				time.Sleep(time.Millisecond)
			}
			return memengine.Reply{}, false
		}
		var callers sync.WaitGroup
		for i := range 1000 {
			callers.Go(func() { _, _ = r.CreateOrLocate(t.Context(), request(fmt.Sprint(i), `{}`)) })
		}
		callers.Wait()
		require.EqualValues(t, 1000, r.Stats().Created)
		require.Less(t, bulks.Load(), int64(30))
	})
}

func TestCancelledCallersHarmNoNeighbour(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		release := r.holdIf(func(req memengine.Request) bool { return len(req.Items()) > 0 && req.Items()[0].Action == "create" })
		impatient, cancel := context.WithCancelCause(t.Context())
		errs := make([]error, 100)
		var patient, cancelled sync.WaitGroup
		for i := range errs {
			ctx, group := t.Context(), &patient
			if i%2 == 1 {
				ctx, group = impatient, &cancelled
			}
			group.Go(func() { _, errs[i] = r.CreateOrLocate(ctx, request(fmt.Sprint(i), `{}`)) })
			synctest.Wait()
		}
		time.Sleep(time.Second) // until all claims are under way
		began := time.Now()
		cancel(errors.New("the user left"))
		cancelled.Wait()
		require.Zero(t, time.Since(began))
		release()
		patient.Wait()
		require.NoError(t, r.Close(t.Context()))

		for i, err := range errs {
			id := fmt.Sprint(i)
			require.Equal(t, i%2 == 1, errors.Is(err, guard.ErrTemporary) && errors.Is(err, context.Canceled), "%s: %v", id, err)
			require.Equal(t, r.engine.Peek("d-1", id).Source == "", r.engine.Peek("registry", id).Source == "", "%s has a claim only if it was sent", id)
		}
		require.Positive(t, r.Stats().Released)
	})
}

func TestWaitingCallHoldsUpNoNeighbour(t *testing.T) {
	for name, waiting := range map[string]guard.Request{
		"for its release": request("refused", refusedBody),
		"for its move":    {ID: "elsewhere", Index: "d-1", Body: `{}`, Replace: true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
				const pairs = 50
				r.setMoves(t, registry.MovesAlways)
				stored, batch := []guard.Request{{ID: "elsewhere", Index: "d-2", Body: `{}`}}, []guard.Request(nil)
				for i := range pairs {
					old := request(fmt.Sprint("old", i), `{}`)
					stored, batch = append(stored, old), append(batch, old, request(fmt.Sprint("new", i), `{}`))
				}
				_, err := r.CreateOrLocateAll(t.Context(), stored)
				require.NoError(t, err)
				r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
					time.Sleep(time.Millisecond)
					if items := req.Items(); len(items) > 0 && items[0].Action == "delete" {
						time.Sleep(time.Second)
					}
					return memengine.Reply{}, false
				}
				go func() { _, _ = r.CreateOrLocateAll(t.Context(), slices.Insert(batch, pairs, waiting)) }()
				time.Sleep(time.Second / 2)
				require.EqualValues(t, 1, r.Stats().InFlight)
			})
		})
	}
}

func TestStalledBulkHoldsUpNoLaterCall(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		var stalled atomic.Bool
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			time.Sleep(time.Millisecond)
			if req.Path[0] == "_bulk" && len(req.Items()) > 100 && !stalled.Swap(true) {
				time.Sleep(20 * time.Second)
			}
			return memengine.Reply{}, false
		}
		var many []guard.Request
		for i := range 1000 {
			many = append(many, request(fmt.Sprint(i), `{}`))
		}
		go func() { _, _ = r.CreateOrLocateAll(t.Context(), many) }()
		time.Sleep(100 * time.Millisecond)
		require.True(t, stalled.Load())

		began := time.Now()
		_, err := r.CreateOrLocate(t.Context(), request("late", `{}`))
		require.NoError(t, err)
		require.Less(t, time.Since(began), time.Second)
	})
}

func TestCancelledCallLetsGoOfItsRead(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.intercept = func(raw *http.Request, req memengine.Request) (memengine.Reply, bool) {
			isRead := req.Path[len(req.Path)-1] == "_mget"
			if isRead {
				<-raw.Context().Done()
			}
			return memengine.Reply{}, isRead
		}
		r.ExpectDuplicates(false)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.CreateOrLocate(ctx, request("a", `{}`))
		require.ErrorIs(t, err, guard.ErrTemporary)
		synctest.Wait()
		require.Zero(t, r.Stats().InFlight)
	})
}

func TestTheLastBatchOfALargeCallGoesBesideTheOthers(t *testing.T) {
	withRig(t, guard.Config{BatchSize: 100, Concurrency: 3}, func(t *testing.T, r *rig) {
		const bulkTakes = 100 * time.Millisecond
		_, err := r.CreateOrLocate(t.Context(), request("first", `{}`))
		require.NoError(t, err)
		var sawFirst atomic.Bool
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			if len(req.Items()) > 0 && sawFirst.Swap(true) {
				time.Sleep(bulkTakes)
			}
			return memengine.Reply{}, false
		}
		var many []guard.Request
		for i := range 350 {
			many = append(many, request(fmt.Sprint(i), `{}`))
		}
		began := time.Now()
		_, err = r.CreateOrLocateAll(t.Context(), many)
		require.NoError(t, err)
		require.Equal(t, 3*bulkTakes, time.Since(began), "the last batch leaves when the first is done")
	})
}
