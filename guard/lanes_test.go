package guard_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
)

func numbered(count int, index string) []guard.Request {
	reqs := make([]guard.Request, count)
	for i := range reqs {
		reqs[i] = guard.Request{ID: fmt.Sprintf("%s-%04d", index, i), Index: index, Body: `{}`}
	}
	return reqs
}

// traffic records the bulks of documents, each of which takes some time.
type traffic struct {
	mu            sync.Mutex
	bulks         [][]string
	now, most     int
	unwritten     int // claims whose documents have not been sent
	mostUnwritten int
}

func (r *rig) watch(takes func(memengine.Request) time.Duration) *traffic {
	tr := &traffic{}
	count := func(change func()) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		change()
		tr.most, tr.mostUnwritten = max(tr.most, tr.now), max(tr.mostUnwritten, tr.unwritten)
	}
	r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
		var ids []string
		for _, item := range req.Items() {
			ids = append(ids, item.ID)
		}
		switch {
		case req.Path[0] == "_bulk":
			count(func() { tr.bulks, tr.now, tr.unwritten = append(tr.bulks, ids), tr.now+1, tr.unwritten-len(ids) })
			time.Sleep(takes(req))
			count(func() { tr.now-- })
		case strings.HasPrefix(req.Path[0], "registry") && req.Path[len(req.Path)-1] == "_bulk":
			count(func() { tr.unwritten += len(ids) })
		}
		return memengine.Reply{}, false
	}
	return tr
}

func briefly(memengine.Request) time.Duration { return 10 * time.Millisecond }

func TestConcurrencyAndBatchSizeAreKept(t *testing.T) {
	withRig(t, guard.Config{Concurrency: 3, BatchSize: 10}, func(t *testing.T, r *rig) {
		r.engine.Do(http.MethodPut, "/d-1", "")
		tr := r.watch(briefly)
		_, err := r.CreateOrLocateAll(t.Context(), numbered(200, "d-1"))
		require.NoError(t, err)
		require.Equal(t, 3, tr.most)
		require.Len(t, tr.bulks, 20)
		require.LessOrEqual(t, tr.mostUnwritten, 30, "no claim runs ahead of a free slot")
		for _, ids := range tr.bulks {
			require.Len(t, ids, 10)
			require.True(t, slices.IsSorted(ids))
		}
	})
}

func TestStreamedRequestsDoNotOvertakeOneAnother(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		tr := r.watch(briefly)
		require.NoError(t, r.Import(t.Context(), func(yield func(guard.Request, error) bool) {
			for _, req := range numbered(100, "d-1") {
				yield(req, nil)
				time.Sleep(time.Millisecond)
			}
		}, nil))
		require.Equal(t, 1, tr.most)
		require.True(t, slices.IsSorted(slices.Concat(tr.bulks...)))
	})
}

// The engine maps a new field by the first value that it sees.
func TestFirstStreamedRequestIsStoredFirstInANewIndex(t *testing.T) {
	for _, slowest := range []time.Duration{10 * time.Millisecond, 700 * time.Millisecond} {
		for seed := range uint64(50) {
			withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(seed, 0))
				pause := func(longest time.Duration) {
					mu.Lock()
					length := random.Int64N(int64(longest))
					mu.Unlock()
					time.Sleep(time.Duration(length))
				}
				r.intercept = func(*http.Request, memengine.Request) (memengine.Reply, bool) {
					pause(slowest)
					return memengine.Reply{}, false
				}
				reqs := numbered(20, "d-new")
				require.NoError(t, r.Import(t.Context(), func(yield func(guard.Request, error) bool) {
					for _, req := range reqs {
						yield(req, nil)
						pause(slowest / 2)
					}
				}, nil))
				time.Sleep(time.Minute) // for look-ups that refresh a cache
				require.Zero(t, r.engine.Peek("d-new", reqs[0].ID).Version.SeqNo, "seed %d, up to %v a request", seed, slowest)
			})
		}
	}
}

// delay slows the bulk that holds an ID.
func (r *rig) delay(id string, by time.Duration) {
	r.watch(func(req memengine.Request) time.Duration {
		if strings.Contains(req.Body, `"`+id+`"`) {
			return by
		}
		return 0
	})
}

// trickle imports requests one at a time.
func (r *rig) trickle(ctx context.Context, reqs []guard.Request) error {
	return r.Import(ctx, func(yield func(guard.Request, error) bool) {
		for _, req := range reqs {
			yield(req, nil)
			time.Sleep(50 * time.Millisecond)
		}
	}, nil)
}

func TestFirstStreamedRequestIsStoredFirstInEachNewIndex(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		second := numbered(2, "d-2")
		r.delay(second[0].ID, time.Second)
		require.NoError(t, r.trickle(t.Context(), append(numbered(1, "d-1"), second...)))
		require.Zero(t, r.engine.Peek("d-2", second[0].ID).Version.SeqNo)
	})
}

func TestSlowLaterRequestToAnIndexHoldsBackNoneForLong(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		reqs := slices.Insert(numbered(3, "d-1"), 1, numbered(1, "d-2")...)
		r.delay(reqs[2].ID, 20*time.Second)
		imported := make(chan error)
		go func() { imported <- r.trickle(t.Context(), reqs) }()
		time.Sleep(time.Second)
		stored := r.engine.Everywhere(reqs[3].ID)
		require.NoError(t, <-imported)
		require.Len(t, stored, 2, "the document and its claim")
	})
}

func TestSlowFirstRequestHoldsBackNoOtherCaller(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		reqs := numbered(200, "d-1")
		r.delay(reqs[0].ID, 20*time.Second)
		imported := make(chan error)
		go func() { imported <- r.trickle(t.Context(), reqs) }()
		time.Sleep(120 * time.Millisecond)
		began := time.Now()
		r.mustStore(t, request("other", `{}`))
		waited := time.Since(began) // on the bubble's clock
		require.NoError(t, <-imported)
		require.Less(t, waited, time.Second)
	})
}

func TestSlowRequestsHoldBackOnlyTheirOwnKind(t *testing.T) {
	for name, slow := range map[string]guard.Request{
		"a sick index":   {Index: "d-sick", Body: `{}`},
		"a refresh wait": {Index: "d-1", Body: `{}`, Refresh: guard.RefreshWaitFor},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
				r.watch(func(req memengine.Request) time.Duration {
					if strings.Contains(req.Body, "slow") {
						return 20 * time.Second
					}
					return 0
				})
				for i := range 6 {
					slow.ID = fmt.Sprint("slow", i)
					go func(req guard.Request) { _, _ = r.CreateOrLocate(t.Context(), req) }(slow)
					time.Sleep(time.Second)
				}
				began := time.Now()
				_, err := r.CreateOrLocate(t.Context(), request("healthy", `{}`))
				require.NoError(t, err)
				require.Zero(t, time.Since(began))
			})
		})
	}
}

func TestManyIndicesShareRequests(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		var reqs []guard.Request
		for i := range 300 {
			index := fmt.Sprint("d-", i)
			r.engine.Do(http.MethodPut, "/"+index, "")
			reqs = append(reqs, numbered(1, index)...)
		}
		requests := make(chan struct{}, 2000)
		r.intercept = func(*http.Request, memengine.Request) (memengine.Reply, bool) {
			requests <- struct{}{}
			return memengine.Reply{}, false
		}
		_, err := r.CreateOrLocateAll(t.Context(), reqs)
		require.NoError(t, err)
		require.Less(t, len(requests), 50)
	})
}

func TestOnlyTheDocumentThatIsTooLargeFails(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			return memengine.Reply{Status: http.StatusRequestEntityTooLarge}, len(req.Body) > 1000
		}
		reqs := numbered(100, "d-1")
		reqs[40].Body = `{"a":"` + strings.Repeat("x", 1000) + `"}`
		results, err := r.CreateOrLocateAll(t.Context(), reqs)
		require.ErrorContains(t, err, "1 of 100 requests failed")
		require.ErrorIs(t, results[40].Err, guard.ErrRejected)
		require.Empty(t, r.engine.Peek("registry", reqs[40].ID).Source)
	})
}

func TestRetriesShareRequests(t *testing.T) {
	withRig(t, guard.Config{RetryFor: 10 * time.Second}, func(t *testing.T, r *rig) {
		bulks := make(chan struct{}, 100_000)
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			if req.Path[0] == "_bulk" {
				bulks <- struct{}{}
			}
			return memengine.Reply{Status: http.StatusTooManyRequests}, req.Path[0] == "_bulk"
		}
		_, err := r.CreateOrLocateAll(t.Context(), numbered(500, "d-1"))
		require.ErrorIs(t, err, guard.ErrTemporary)
		require.Less(t, len(bulks), 300)
	})
}

func TestCancellationWakesACallThatIsBackingOff(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.failIndex("_bulk", http.StatusTooManyRequests)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, err := r.CreateOrLocate(ctx, request("a", `{}`))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "429")
		began := time.Now()
		require.NoError(t, r.Close(t.Context()))
		require.Zero(t, time.Since(began))
	})
}
