package guard_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const refusedBody = `{"_id":"a body may not have this field"}`

// rig is a guard on an in-memory engine, in a bubble of virtual time.
type rig struct {
	*guard.Guard
	engine *memengine.Engine
	// intercept, if set, sees each request first. Returning true stands for the engine's reply.
	intercept func(*http.Request, memengine.Request) (memengine.Reply, bool)
}

func newRig(t testing.TB, config guard.Config) *rig {
	r := &rig{engine: memengine.New()}
	client := memengine.Transport(func(raw *http.Request, req memengine.Request) (memengine.Reply, error) {
		if r.intercept != nil {
			if reply, ok := r.intercept(raw, req); ok {
				return reply, raw.Context().Err()
			}
		}
		return r.engine.Handle(req), nil
	}).Client()
	reg, err := registry.Init(t.Context(), client, "registry", registry.Spec{Indices: []string{"d-*"}})
	require.NoError(t, err)
	r.Guard, err = guard.New(reg, config)
	require.NoError(t, err)
	return r
}

func withRig(t *testing.T, config guard.Config, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config)
		test(t, r)
		require.NoError(t, r.Close(t.Context()))
	})
}

// hold keeps bulks of documents from the engine until the returned function is called.
func (r *rig) hold() (release func()) {
	return r.holdIf(func(req memengine.Request) bool { return req.Path[0] == "_bulk" })
}

func (r *rig) holdIf(matches func(memengine.Request) bool) (release func()) {
	gate := make(chan struct{})
	r.intercept = func(raw *http.Request, req memengine.Request) (memengine.Reply, bool) {
		if matches(req) {
			select {
			case <-gate:
			case <-raw.Context().Done():
			}
		}
		return memengine.Reply{}, raw.Context().Err() != nil
	}
	return func() { close(gate) }
}

func (r *rig) failIndex(index string, status int) {
	r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
		return memengine.Reply{Status: status}, req.Path[len(req.Path)-1] == index
	}
}

func request(id, body string) guard.Request { return guard.Request{ID: id, Index: "d-1", Body: body} }

func outcomes(results []guard.Result) (names []string) {
	for _, result := range results {
		names = append(names, result.Outcome.String())
	}
	return names
}

func TestInvalidRequestIsRejectedAlone(t *testing.T) {
	for cause, bad := range map[string]guard.Request{
		"ID is empty":           request("", `{}`),
		"513 bytes":             request(strings.Repeat("x", 513), `{}`),
		"ID is not valid UTF-8": request("\xff", `{}`),
		"body is empty":         {ID: "bad", Index: "d-1"},
		"not valid JSON":        request("bad", "{}\n{\"delete\":{\"_id\":\"good\"}}"),
		"not a JSON object":     request("bad", `[1]`),
		"body is not valid UTF": request("bad", "{\"a\":\"\xff\"}"),
		"exceeded max depth":    request("bad", strings.Repeat(`{"a":`, 1_000_000)),
		"marshal":               {ID: "bad", Index: "d-1", Body: make(chan int)},
		"routing":               {ID: "bad", Index: "d-1", Body: `{}`, Routing: "\xff"},
		"dynamic templates":     {ID: "bad", Index: "d-1", Body: `{}`, DynamicTemplates: "{}}}\n"},
		"refresh policy":        {ID: "bad", Index: "d-1", Body: `{}`, Refresh: "soon"},
	} {
		withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
			results, err := r.CreateOrLocateAll(t.Context(), []guard.Request{request("good", `{}`), bad})
			require.ErrorIs(t, err, guard.ErrRejected)
			require.ErrorContains(t, err, cause)
			require.Equal(t, []string{"created", "failed"}, outcomes(results))
			require.Equal(t, guard.Stats{Created: 1, Rejected: 1}, r.Stats())
		})
	}
}

func TestBatchErrorMatchesOnlyItsWorstClass(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		reqs := []guard.Request{request("a", refusedBody), {ID: "b", Index: "d-2", Body: `{}`}}
		r.failIndex("d-2", http.StatusServiceUnavailable)
		_, err := r.CreateOrLocateAll(t.Context(), reqs)
		require.ErrorIs(t, err, guard.ErrTemporary)
		require.NotErrorIs(t, err, guard.ErrRejected)

		r.failIndex("d-2", http.StatusUnauthorized)
		_, err = r.CreateOrLocateAll(t.Context(), reqs)
		require.ErrorContains(t, err, "2 of 2 requests failed")
		require.NotErrorIs(t, err, guard.ErrTemporary)
		require.NotErrorIs(t, err, guard.ErrRejected)
	})
}

func TestRepeatedIDsTakeTurns(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		reqs := []guard.Request{request("a", refusedBody), request("a", `{"v":1}`), request("a", `{"v":2}`), request("a", `{"v":3}`), request("a", `{"v":4}`)}
		reqs[2].Index, reqs[3].Replace, reqs[4].Replace = "d-2", true, true
		began := time.Now()
		results, _ := r.CreateOrLocateAll(t.Context(), reqs)
		require.Equal(t, []string{"failed", "created", "located", "replaced", "replaced"}, outcomes(results))
		require.Zero(t, time.Since(began), "nobody waits")
		require.JSONEq(t, `{"v":4}`, r.engine.Peek("d-1", "a").Source)
	})
}

func TestCloseDrains(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		release := r.hold()
		go func() {
			_, err := r.CreateOrLocate(t.Context(), request("a", `{}`))
			assert.NoError(t, err)
		}()
		synctest.Wait()
		time.AfterFunc(time.Second, release)
		require.NoError(t, r.Close(t.Context()))
		require.NotEmpty(t, r.engine.Peek("d-1", "a").Source)

		_, err := r.CreateOrLocate(t.Context(), request("b", `{}`))
		require.ErrorIs(t, err, guard.ErrClosed)
		require.ErrorIs(t, r.Delete(t.Context(), "a"), guard.ErrClosed)
	})
}

func TestCloseGivesUpWithItsContext(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.hold()
		result := make(chan error)
		go func() {
			_, err := r.CreateOrLocate(context.Background(), request("a", `{}`))
			result <- err
		}()
		synctest.Wait()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.Close(ctx), context.DeadlineExceeded)
		require.ErrorIs(t, <-result, guard.ErrTemporary)
		require.Equal(t, time.Second, time.Since(began))
	})
}

// numbers yields requests for ever, and counts them.
func numbers(taken *atomic.Int64, body string) func(func(guard.Request, error) bool) {
	return func(yield func(guard.Request, error) bool) {
		for {
			n := taken.Add(1)
			if !yield(guard.Request{ID: fmt.Sprint(n), Index: "d-1", Body: body, Tag: n}, nil) {
				return
			}
		}
	}
}

func TestImportKeepsToItsBoundsWhileTheEngineIsDown(t *testing.T) {
	for name, c := range map[string]struct{ bodyBytes, window int }{"items": {10, 500}, "bytes": {64 << 10, 64}} {
		t.Run(name, func(t *testing.T) {
			const bound = 4 << 20
			withRig(t, guard.Config{MaxInFlight: 500, MaxInFlightBytes: bound}, func(t *testing.T, r *rig) {
				r.intercept = func(*http.Request, memengine.Request) (memengine.Reply, bool) {
					return memengine.Reply{Status: http.StatusBadGateway}, true
				}
				var taken, delivered atomic.Int64
				before, enough := heap(), errors.New("enough")
				err := r.Import(t.Context(), numbers(&taken, `{"a":"`+strings.Repeat("x", c.bodyBytes-8)+`"}`), func(result guard.Result) error {
					if !errors.Is(result.Err, guard.ErrTemporary) {
						return fmt.Errorf("not a temporary failure: %+v", result)
					}
					assert.LessOrEqual(t, taken.Load()-delivered.Load(), int64(c.window+1))
					if delivered.Add(1) < int64(3*c.window) {
						return nil
					}
					assert.Less(t, heap()-before, int64(bound+bound/2))
					return enough
				})
				require.ErrorIs(t, err, enough)
			})
		})
	}
}

func heap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestImportDeliversEveryRequestInOrderHoweverItEnds(t *testing.T) {
	endings := map[string]func(r *rig, cancel func()){
		"HTTP 401":         func(r *rig, _ func()) { r.engine.Do(http.MethodPut, "/unauthorised", "") },
		"context canceled": func(_ *rig, cancel func()) { cancel() },
		"guard is closed":  func(r *rig, _ func()) { go func() { _ = r.Close(context.Background()) }() },
	}
	for cause, end := range endings {
		withRig(t, guard.Config{MaxInFlight: 50}, func(t *testing.T, r *rig) {
			r.intercept = func(*http.Request, memengine.Request) (memengine.Reply, bool) {
				return memengine.Reply{Status: http.StatusUnauthorized}, r.engine.Do(http.MethodGet, "/unauthorised", "").Status == http.StatusOK
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var taken, delivered atomic.Int64
			err := r.Import(ctx, numbers(&taken, `{}`), func(result guard.Result) error {
				if assert.Equal(t, delivered.Add(1), result.Tag); delivered.Load() == 200 {
					end(r, cancel)
				}
				return nil
			})
			require.ErrorContains(t, err, cause)
			require.Equal(t, taken.Load(), delivered.Load())
		})
	}
}

func TestImportDeliversWhileItsSourceWaits(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		answered, broken := make(chan guard.Outcome), errors.New("the source broke")
		err := r.Import(t.Context(), func(yield func(guard.Request, error) bool) {
			body := []byte(`{"v":1}`)
			yield(guard.Request{ID: "a", Index: "d-1", Body: body}, nil)
			clear(body) // as a source that reuses its buffer does
			require.Equal(t, guard.Created, <-answered)
			yield(guard.Request{}, broken)
		}, func(result guard.Result) error {
			answered <- result.Outcome
			return nil
		})
		require.ErrorIs(t, err, broken)
		require.JSONEq(t, `{"v":1}`, r.engine.Peek("d-1", "a").Source)
	})
}

func TestLogsHoldNoContent(t *testing.T) {
	var log bytes.Buffer
	withRig(t, guard.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}, func(t *testing.T, r *rig) {
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			return memengine.Reply{Status: http.StatusTooManyRequests, Body: `{"error":{"type":"busy","reason":"with secret"}}`}, req.Path[0] == "_bulk"
		}
		_, err := r.CreateOrLocate(t.Context(), request("a", `{"secret":1}`))
		require.ErrorIs(t, err, guard.ErrTemporary)
	})
	require.Contains(t, log.String(), "429 busy")
	require.NotContains(t, log.String(), "secret")
}

func TestNegativeConfigIsRefused(t *testing.T) {
	reg, err := registry.Init(t.Context(), memengine.New().Client(), "registry", registry.Spec{Indices: []string{"d-*"}})
	require.NoError(t, err)
	_, err = guard.New(reg, guard.Config{Grace: -1})
	require.ErrorContains(t, err, "Config.Grace")
}
