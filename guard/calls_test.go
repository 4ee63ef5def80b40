package guard_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/guard/lock"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func sourceOf(reqs ...guard.Request) func(func(guard.Request, error) bool) {
	return func(yield func(guard.Request, error) bool) {
		slices.Values(reqs)(func(req guard.Request) bool { return yield(req, nil) })
	}
}

func (r *rig) mustStore(t *testing.T, reqs ...guard.Request) {
	_, err := r.CreateOrLocateAll(t.Context(), reqs)
	require.NoError(t, err)
}

func TestImportWithNoCallbackReportsFailures(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Import(t.Context(), sourceOf(request("a", `{}`)), nil))
		err := r.Import(t.Context(), sourceOf(request("b", refusedBody), request("c", `{}`)), nil)
		require.ErrorIs(t, err, guard.ErrRejected)
		require.ErrorContains(t, err, "1 of 2")
	})
}

func TestRequestTimeoutCoversEveryRead(t *testing.T) {
	for _, hanging := range []string{"registry", "_mget", "_resolve"} {
		withRig(t, guard.Config{RequestTimeout: time.Second, RetryFor: time.Millisecond}, func(t *testing.T, r *rig) {
			r.mustStore(t, request("a", `{}`))
			time.Sleep(time.Minute)
			r.intercept = func(raw *http.Request, req memengine.Request) (memengine.Reply, bool) {
				hangs := strings.HasPrefix(req.Path[0], hanging)
				if hangs {
					<-raw.Context().Done()
				}
				return memengine.Reply{}, hangs
			}
			began := time.Now()
			_, err := r.CreateOrLocate(t.Context(), guard.Request{ID: "a", Index: "d-1", Delete: true})
			require.ErrorIs(t, err, guard.ErrTemporary)
			require.ErrorContains(t, err, "did not answer in time")
			if hanging != "_resolve" {
				require.ErrorIs(t, r.Delete(t.Context(), "a"), guard.ErrTemporary)
			}
			require.LessOrEqual(t, time.Since(began), 2*time.Second, hanging)
		})
	}
}

func TestIdleCloseSucceedsUnderAnEndedContext(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.mustStore(t, request("a", `{}`))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, r.Close(ended))
	})
}

func TestPanicReachesItsCaller(t *testing.T) {
	config := guard.Config{
		CreateIndex: func(context.Context, string) error { panic("in CreateIndex") },
	}
	withRig(t, config, func(t *testing.T, r *rig) {
		r.engine.Do(http.MethodPut, "/d-1", "")
		r.mustStore(t, request("a", `{}`))
		for value, call := range map[string]func(){
			"in CreateIndex": func() { _, _ = r.CreateOrLocate(t.Context(), guard.Request{ID: "b", Index: "d-2", Body: `{}`}) },
			"in each": func() {
				_ = r.Import(t.Context(), sourceOf(numbered(50, "d-1")...), func(guard.Result) error { panic("in each") })
			},
			"in source": func() { _ = r.Import(t.Context(), func(func(guard.Request, error) bool) { panic("in source") }, nil) },
			"in change": func() { _, _ = r.Update(t.Context(), "a", func(resolver.Document) (any, error) { panic("in change") }) },
		} {
			require.PanicsWithValue(t, value, call)
		}
		r.mustStore(t, request("afterwards", `{}`))
	})
}

func TestHugeLimitsDoNotPanic(t *testing.T) {
	huge := guard.Config{MaxInFlight: math.MaxInt, MaxInFlightBytes: math.MaxInt, Concurrency: math.MaxInt, BatchSize: math.MaxInt}
	for _, config := range []guard.Config{{MaxInFlight: math.MaxInt}, huge, {Grace: math.MaxInt64, RetryFor: math.MaxInt64, RequestTimeout: math.MaxInt64}} {
		withRig(t, config, func(t *testing.T, r *rig) {
			require.NoError(t, r.Import(t.Context(), sourceOf(numbered(10, "d-1")...), nil))
			r.mustStore(t, numbered(10, "d-2")...)
		})
	}
}

func TestContextValuesReachTheTransport(t *testing.T) {
	type key struct{}
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		time.Sleep(time.Minute) // so that nothing is cached
		r.intercept = func(raw *http.Request, req memengine.Request) (memengine.Reply, bool) {
			assert.Equal(t, "traced", raw.Context().Value(key{}), req.Path)
			return memengine.Reply{}, false
		}
		ctx := context.WithValue(t.Context(), key{}, "traced")
		_, err := r.CreateOrLocate(ctx, request("a", `{}`))
		require.NoError(t, err)
		require.NoError(t, r.Delete(ctx, "a"))
	})
}

func TestEveryPackageSaysWhetherToRepeat(t *testing.T) {
	for status, repeat := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusUnauthorized: false} {
		engine, failing := memengine.New(), false
		client := memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
			if failing {
				return memengine.Reply{Status: status}, nil
			}
			return engine.Handle(req), nil
		}).Client()
		reg, err := registry.Init(t.Context(), client, "registry", registry.Spec{Indices: []string{"d-*"}})
		require.NoError(t, err)
		locker, err := lock.New(t.Context(), client, lock.Config{})
		require.NoError(t, err)

		failing = true
		_, openErr := registry.Open(t.Context(), client, "registry")
		_, initErr := registry.Init(t.Context(), client, "registry", registry.Spec{})
		_, locateErr := resolver.New(reg).Locate(t.Context(), "a")
		_, lockErr := locker.TryLock(t.Context(), "job")
		for err, temporary := range map[error]error{
			openErr: registry.ErrTemporary, initErr: registry.ErrTemporary, locateErr: resolver.ErrTemporary, lockErr: lock.ErrTemporary,
		} {
			require.Error(t, err)
			require.Equal(t, repeat, errors.Is(err, temporary), err.Error())
		}
	}
}

func TestDuplicateIsLocatedThoughItsNeighbourMayNotMakeTheIndex(t *testing.T) {
	withRig(t, guard.Config{RequireIndex: true, BatchSize: 20}, func(t *testing.T, r *rig) {
		r.engine.Do(http.MethodPut, "/d-1", "")
		stored := numbered(200, "d-1")
		r.mustStore(t, stored...)
		var reqs []guard.Request
		for i, fresh := range numbered(200, "d-missing") {
			stored[i].Index = fresh.Index
			reqs = append(reqs, stored[i], fresh)
		}
		results, _ := r.CreateOrLocateAll(t.Context(), reqs)
		require.Equal(t, slices.Repeat([]string{"located", "failed"}, 200), outcomes(results))
	})
}

func versioned(index string, version int64, body string) guard.Request {
	return guard.Request{ID: "a", Index: index, Body: body, Delete: body == "", Version: version, VersionType: guard.VersionExternal}
}

func TestTombstoneOutlivesEveryAutomaticRelease(t *testing.T) {
	for name, newer := range map[string]guard.Request{
		"to the blocked index": versioned("d-1", 10, `{}`),
		"with a bad body":      versioned("d-2", 10, refusedBody),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
				r.mustStore(t, versioned("d-1", 1, `{}`), versioned("d-1", 9, ""))
				time.Sleep(time.Hour)
				r.engine.Do(http.MethodPut, "/d-1/_settings", `{"index.blocks.write":true}`)
				results, _ := r.CreateOrLocateAll(t.Context(), []guard.Request{newer, versioned("d-2", 3, `{}`), versioned("d-2", 11, `{}`)})
				require.Equal(t, []string{"failed", "stale", "created"}, outcomes(results))
				require.Equal(t, "d-2", results[2].Index)
			})
		})
	}
}

func TestVersionedDeleteOfAStrayLeavesTheClaimInPlace(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.mustStore(t, versioned("d-1", 1, `{}`))
		r.engine.Do(http.MethodPost, "/d-2/_bulk", `{"create":{"_id":"a"}}`+"\n{}\n")
		results, err := r.CreateOrLocateAll(t.Context(), []guard.Request{versioned("d-2", 5, ""), versioned("d-1", 2, `{}`)})
		require.NoError(t, err)
		require.Equal(t, []string{"deleted", "replaced"}, outcomes(results))
		require.Equal(t, []string{"d-2", "d-1"}, []string{results[0].Index, results[1].Index})
	})
}

func TestMovesNeverWithholdsAnotherTenantsBody(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.setMoves(t, registry.MovesNever)
		fetch := func(index, body string) guard.Request {
			return guard.Request{ID: "a", Index: index, Body: body, Fetch: true}
		}
		const secret = `{"secret":1}`
		r.mustStore(t, fetch("d-own", secret), guard.Request{ID: "b", Index: "d-other", Body: `{}`})

		results, err := r.CreateOrLocateAll(t.Context(), []guard.Request{fetch("d-own", `{}`), fetch("d-other", `{}`), fetch("d-other", secret)})
		require.NoError(t, err)
		require.JSONEq(t, secret, string(results[0].Source))
		for i, differs := range map[int]bool{1: true, 2: false} {
			require.Equal(t, guard.Located, results[i].Outcome)
			require.Empty(t, results[i].Source)
			require.Equal(t, differs, results[i].Differs)
		}
	})
}
