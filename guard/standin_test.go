package guard_test

// These tests run on stand-ins. They answer as Elasticsearch's source and documentation say that it
// does, in versions and with features that the project's test engines do not have.

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// answerWrites gives the next bulks of documents these items, and leaves later ones to the engine.
func (r *rig) answerWrites(count int64, items string) {
	var answered atomic.Int64
	r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
		return memengine.Reply{Status: http.StatusOK, Body: `{"items":[` + items + `]}`}, req.Path[0] == "_bulk" && answered.Add(1) <= count
	}
}

func TestStandInMappingTimeoutPasses(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.answerWrites(1, `{"create":{"_id":"a","status":500,"error":{"type":"mapper_exception","reason":"timed out while waiting for a dynamic mapping update"}}}`)
		r.mustStore(t, request("a", `{}`))
	})
}

func TestStandInFailureStoreIsNoSuccessAndReleasesNothing(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.answerWrites(1, `{"create":{"_index":".fs-d-1","_id":"generated","status":201,"failure_store":"used"}},
			{"create":{"_index":"d-1","_id":"b","status":201}}`)
		results, err := r.CreateOrLocateAll(t.Context(), []guard.Request{request("a", `{}`), request("b", `{}`)})
		require.ErrorIs(t, err, guard.ErrRejected)
		require.ErrorContains(t, err, "failure store")
		require.Equal(t, []string{"failed", "created"}, outcomes(results))
		require.NotEmpty(t, r.engine.Peek("registry", "a").Source)
	})
}

func TestStandInUpdateKeepsVectors(t *testing.T) {
	const refusal = `{"error":{"type":"illegal_argument_exception","reason":"request [/_mget] contains unrecognized parameter: [_source_exclude_vectors]"}}`
	for _, leavesVectorsOut := range []bool{true, false} {
		withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
			r.mustStore(t, request("a", `{"vector":[1],"n":0}`))
			refused := 0
			r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
				switch asksForVectors := req.Params.Get("_source_exclude_vectors") == "false"; {
				case leavesVectorsOut && !asksForVectors:
					reply := r.engine.Handle(req)
					reply.Body = strings.ReplaceAll(reply.Body, `"vector":[1],`, "")
					return reply, true
				case !leavesVectorsOut && asksForVectors:
					refused++
					return memengine.Reply{Status: http.StatusBadRequest, Body: refusal}, true
				default:
					return memengine.Reply{}, false
				}
			}
			for range 2 {
				_, err := r.Update(t.Context(), "a", func(doc resolver.Document) (any, error) { return doc.Source, nil })
				require.NoError(t, err)
			}
			require.Contains(t, r.engine.Peek("d-1", "a").Source, "vector")
			require.LessOrEqual(t, refused, 1)
		})
	}
}

func TestStandInWarmIndexNamesItsBlock(t *testing.T) {
	withRig(t, guard.Config{RetryFor: 5 * time.Second}, func(t *testing.T, r *rig) {
		r.answerWrites(1000, `{"create":{"_id":"a","status":429,"error":{"type":"cluster_block_exception","reason":"read-only-allow-delete block"}}}`)
		_, err := r.CreateOrLocate(t.Context(), request("a", `{}`))
		require.ErrorIs(t, err, guard.ErrTemporary)
		require.ErrorContains(t, err, "read-only-allow-delete")
	})
}

func TestStandInPlainTimeSeriesIndexIsRefused(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.engine.Do(http.MethodPut, "/d-1", "")
		r.intercept = func(_ *http.Request, req memengine.Request) (memengine.Reply, bool) {
			return memengine.Reply{Status: http.StatusOK, Body: `{"d-1":{"settings":{"index":{"mode":"time_series"}}}}`}, req.Path[len(req.Path)-1] == "_settings"
		}
		for range 2 {
			_, err := r.CreateOrLocate(t.Context(), request("a", `{}`))
			require.ErrorContains(t, err, "time-series")
			require.NotErrorIs(t, err, guard.ErrRejected)
			time.Sleep(time.Minute)
		}
		require.Empty(t, r.engine.Everywhere("a"))
	})
}

func TestPipelineThatRenamedAWriteGetsNoFurtherOne(t *testing.T) {
	withRig(t, guard.Config{}, func(t *testing.T, r *rig) {
		r.engine.Do(http.MethodPut, "/d-1", `{"settings":{"index.default_pipeline":"renames"}}`)
		r.answerWrites(1, `{"create":{"_index":"d-1","_id":"its own","status":201}}`)
		for _, id := range []string{"a", "b"} {
			_, err := r.CreateOrLocate(t.Context(), request(id, `{}`))
			require.ErrorContains(t, err, `"renames"`)
		}
		require.Empty(t, r.engine.Everywhere("b"))
		r.mustStore(t, guard.Request{ID: "b", Index: "d-1", Body: `{}`, Pipeline: "_none"})
	})
}

func (r *rig) setMoves(t *testing.T, moves registry.Moves) {
	_, err := registry.Init(t.Context(), r.engine.Client(), "registry", registry.Spec{Moves: moves})
	require.NoError(t, err)
}
