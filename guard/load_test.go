package guard_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
)

// took makes a call that must succeed, and returns how much virtual time it took.
func (r *rig) took(t *testing.T, req guard.Request) time.Duration {
	began := time.Now()
	_, err := r.CreateOrLocate(t.Context(), req)
	if err != nil {
		t.Error(err) // it may be called from any goroutine
	}
	return time.Since(began)
}

func TestScenarioOneLostLookUp(t *testing.T) {
	for _, lost := range []string{"registry", "_resolve", "_ingest"} {
		withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
			r.mustStore(t, request("first", `{}`))
			time.Sleep(time.Hour)
			var seen atomic.Bool
			r.holdIf(func(req memengine.Request) bool {
				return req.Method == http.MethodGet && strings.HasPrefix(req.Path[0], lost) && !seen.Swap(true)
			})
			require.LessOrEqual(t, r.took(t, request("second", `{}`)), 2*time.Second, lost)
			require.True(t, seen.Load(), lost)
		})
	}
}

func TestScenarioBlackHole(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.mustStore(t, request("first", `{}`))
		mended := time.Now().Add(3 * time.Second)
		r.holdIf(func(req memengine.Request) bool { return req.Path[0] == "_bulk" && time.Now().Before(mended) })
		var calls sync.WaitGroup
		for i := 0; time.Now().Before(mended); i++ {
			calls.Go(func() { r.took(t, request(fmt.Sprint(i), `{}`)) })
			time.Sleep(50 * time.Millisecond)
		}
		require.LessOrEqual(t, r.took(t, request("after", `{}`)), time.Second)
		calls.Wait()
	})
}

func TestScenarioTwelveRedIndices(t *testing.T) {
	withRig(t, guard.Config{RetryFor: 10 * time.Second}, func(t *testing.T, r *rig) {
		r.mustStore(t, request("first", `{}`))
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			isRed := req.Path[0] == "_bulk" && strings.Contains(req.Body, "d-red")
			if isRed {
				time.Sleep(2500 * time.Millisecond)
			}
			return memengine.Reply{Status: http.StatusServiceUnavailable}, isRed
		}
		var calls sync.WaitGroup
		for n := range 100 {
			for i := range 12 {
				index := fmt.Sprint("d-red", i)
				r.engine.Do(http.MethodPut, "/"+index, "")
				calls.Go(func() {
					_, _ = r.CreateOrLocate(t.Context(), guard.Request{ID: fmt.Sprint(index, "-", n), Index: index, Body: `{}`})
				})
			}
			synctest.Wait()
			require.Less(t, r.took(t, request(fmt.Sprint(n), `{}`)), 100*time.Millisecond)
			time.Sleep(100 * time.Millisecond)
		}
		calls.Wait()
	})
}

func TestScenarioManyNewIndices(t *testing.T) {
	withRig(t, guard.Config{RetryFor: 10 * time.Second}, func(t *testing.T, r *rig) {
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			if strings.Contains(req.Body, "createonce-makes-the-index") {
				time.Sleep(2 * time.Second)
			}
			return memengine.Reply{}, false
		}
		var reqs []guard.Request
		for i := range 500 {
			reqs = append(reqs, numbered(1, fmt.Sprint("d-", i))...)
		}
		_, err := r.CreateOrLocateAll(t.Context(), reqs)
		require.NoError(t, err)
	})
}

func TestCallersThatLeaveTogetherAreAllLetGo(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.mustStore(t, request("first", `{}`))
		release := r.hold()
		var calls sync.WaitGroup
		ctx, leave := context.WithCancel(t.Context())
		for _, req := range numbered(2000, "d-1") {
			calls.Go(func() {
				_, err := r.CreateOrLocate(ctx, req)
				assert.ErrorIs(t, err, guard.ErrTemporary)
			})
			synctest.Wait()
		}
		leave()
		calls.Wait()
		time.Sleep(100 * time.Millisecond)
		require.LessOrEqual(t, r.Stats().InFlight, int64(4), "only those that are in a request")
		release()
	})
}

// BenchmarkMassCancellation shows that the time for each caller that leaves does not grow with their number.
func BenchmarkMassCancellation(b *testing.B) {
	for _, callers := range []int{400, 4000} {
		b.Run(fmt.Sprint(callers), func(b *testing.B) {
			var leaving time.Duration
			for b.Loop() {
				leaving += timeToLeave(b, callers)
			}
			b.ReportMetric(float64(leaving.Microseconds())/float64(b.N*callers), "µs/caller")
		})
	}
}

func timeToLeave(b *testing.B, callers int) time.Duration {
	r := newRig(b, guard.Config{})
	release := r.hold()
	defer release()
	var calls sync.WaitGroup
	ctx, leave := context.WithCancel(b.Context())
	for _, req := range numbered(callers, "d-1") {
		calls.Go(func() { _, _ = r.CreateOrLocate(ctx, req) })
	}
	for r.Stats().InFlight < int64(callers) {
		time.Sleep(time.Millisecond)
	}
	began := time.Now()
	leave()
	calls.Wait()
	return time.Since(began)
}

// hotRun returns writes of one ID: replaces and deletes, with or without versions, and now and then one that is refused.
func hotRun(random *rand.Rand) []guard.Request {
	reqs := make([]guard.Request, 4+random.IntN(12))
	versionType := []guard.VersionType{guard.VersionNone, guard.VersionExternal, guard.VersionExternalGTE}[random.IntN(3)]
	for i := range reqs {
		reqs[i] = guard.Request{ID: "hot", Index: "d-1", Replace: true, Body: fmt.Sprintf(`{"n":%d}`, i), VersionType: versionType}
		if random.IntN(4) == 0 {
			reqs[i].Replace, reqs[i].Delete, reqs[i].Body = false, true, nil
		}
		if versionType != guard.VersionNone {
			reqs[i].Version = int64(1 + random.IntN(12))
		}
	}
	if last := &reqs[len(reqs)-1]; last.Replace && random.IntN(4) == 0 {
		last.Body = refusedBody
	}
	return reqs
}

func TestARunOfWritesEndsAsIfEachHadBeenSent(t *testing.T) {
	superseded := 0
	for seed := range uint64(300) {
		reqs := hotRun(rand.New(rand.NewPCG(seed, 0)))
		var ends [2][]string
		for i, size := range []int{1, len(reqs)} {
			withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
				for chunk := range slices.Chunk(reqs, size) {
					results, _ := r.CreateOrLocateAll(t.Context(), chunk)
					ends[i] = append(ends[i], outcomes(results)...)
					superseded += len(slices.DeleteFunc(results, func(r guard.Result) bool { return !r.Superseded }))
				}
				ends[i] = append(ends[i], r.engine.Peek("d-1", "hot").Source)
			})
		}
		require.Equal(t, ends[0], ends[1], "seed %d: %v", seed, reqs)
	}
	require.Greater(t, superseded, 300)
}

func TestScenarioHotRow(t *testing.T) {
	replace := func(n int) guard.Request {
		return guard.Request{ID: "hot", Index: "d-1", Replace: true, Body: fmt.Sprintf(`{"n":%d}`, n)}
	}
	for name, nth := range map[string]func(n int) guard.Request{
		"replaces": replace,
		"versions": func(n int) guard.Request {
			req := replace(n)
			req.Version, req.VersionType = int64(n), guard.VersionExternal
			return req
		},
		"pairs": func(n int) guard.Request {
			if n%2 == 0 {
				return guard.Request{ID: "hot", Index: "d-1", Delete: true}
			}
			return replace(n)
		},
	} {
		withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
			traffic, began := r.watch(briefly), time.Now()
			reqs := make([]guard.Request, 1000)
			for n := range reqs {
				reqs[n] = nth(n)
			}
			_, err := r.CreateOrLocateAll(t.Context(), reqs)
			require.NoError(t, err)
			require.JSONEq(t, `{"n":999}`, r.engine.Peek("d-1", "hot").Source)
			require.LessOrEqual(t, len(traffic.bulks), 3, name)
			require.Less(t, time.Since(began), time.Second, name)
		})
	}
}

func TestCallersOfAHotIDShareRoundsAndSurviveEachOther(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		traffic := r.watch(briefly)
		var calls sync.WaitGroup
		for n := range 200 {
			ctx, leave := context.WithTimeout(t.Context(), []time.Duration{time.Hour, 15 * time.Millisecond}[n%2])
			calls.Go(func() {
				defer leave()
				result, err := r.CreateOrLocate(ctx, guard.Request{ID: "hot", Index: "d-1", Replace: true, Body: fmt.Sprintf(`{"n":%d}`, n)})
				assert.True(t, err == nil || n%2 == 1, "%d: %v", n, err)
				if result.Superseded {
					assert.Less(t, result.Version.SeqNo, r.engine.Peek("d-1", "hot").Version.SeqNo)
				}
			})
			synctest.Wait()
		}
		calls.Wait()
		require.LessOrEqual(t, len(traffic.bulks), 5)
	})
}
