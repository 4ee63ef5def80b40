package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/devcluster"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// copyIndex copies the documents of one index to a new one, as a reindex does, on any engine.
func (s *site) copyIndex(source, target string) {
	s.block(source)
	s.do("POST /"+source+"/_clone/"+target+"?wait_for_active_shards=1", `{"settings":{"index.blocks.write":null}}`)
	s.do("POST /" + target + "/_refresh")
}

func TestScenarioAliasSwap(t *testing.T) {
	for name, pattern := range map[string]string{"the alias is covered": "~live", "both indices are covered": "~-*"} {
		t.Run(name, func(t *testing.T) {
			needReindex(t)
			s := newSite(t)
			s.do("PUT /~-v1", `{"aliases":{"~live":{}}}`)
			s.do("PUT /~-v2", `{"settings":{"number_of_shards":3}}`)
			r := resolver.New(s.init(registry.Spec{Indices: []string{s.name(pattern)}}))
			g, proxy := s.guard(guard.Config{}), s.serve()
			reqs := s.requests(7, "~live")
			reqs[1].Routing = "r"
			s.storeAll(g, reqs)
			s.do("POST /~-v1/_refresh")
			s.do("POST /_reindex?refresh=true", `{"source":{"index":"~-v1"},"dest":{"index":"~-v2"}}`)
			s.do("POST /_aliases", `{"actions":[{"remove":{"index":"~-v1","alias":"~live"}},{"add":{"index":"~-v2","alias":"~live"}}]}`)

			s.expect(g, guard.Request{ID: "id-0", Index: s.name("~live"), Body: `{"v":2}`, Replace: true}, guard.Replaced, "~-v2")
			s.expect(g, guard.Request{ID: "id-1", Index: s.name("~live"), Delete: true}, guard.Deleted, "~-v2")
			proxy.bulk("/~live/_bulk", `{"index":{"_id":"id-2"}}`, `{"v":2}`, `{"update":{"_id":"id-3"}}`, `{"doc":{"v":2}}`, `{"delete":{"_id":"id-4"}}`)
			if pattern != "~live" {
				s.do("DELETE /~-v1") // until then a call with no name cannot tell which of two covered copies is meant
			}
			_, err := g.Update(t.Context(), "id-5", increment)
			require.NoError(t, err)
			s.try(http.MethodDelete, "/~-v1", "")

			s.do("POST /~live/_refresh")
			values := map[string]int64{}
			for _, hit := range s.do("GET /~live/_search").Get("hits.hits").Array() {
				values[hit.Get("_id").Str] = hit.Get("_source.v").Int()
			}
			require.Equal(t, map[string]int64{"id-0": 2, "id-2": 2, "id-3": 2, "id-5": 2, "id-6": 1}, values)
			found, err := r.Locate(t.Context(), "id-6")
			require.NoError(t, err)
			require.Equal(t, s.name("~-v2"), found.Index)
		})
	}
}

func TestDeleteAfterASwapMovesTheClaimThoughNoSearchSeesTheCopy(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-v1", `{"aliases":{"~live":{}}}`)
	s.do("PUT /~-v2", `{"settings":{"refresh_interval":-1}}`)
	s.init(registry.Spec{Indices: []string{s.name("~live")}})
	s.expect(s.guard(guard.Config{}), s.request("a", "~live"), guard.Created, "~-v1")
	s.do("PUT /~-v2/_doc/a", `{}`)
	s.do("POST /_aliases", `{"actions":[{"remove":{"index":"~-v1","alias":"~live"}},{"add":{"index":"~-v2","alias":"~live"}}]}`)

	g := s.guardVia(s.url, guard.Config{})
	s.expect(g, guard.Request{ID: "a", Index: s.name("~live"), Delete: true}, guard.Deleted, "~-v2")
	s.expect(g, s.request("a", "~live"), guard.Created, "~-v2")
}

func TestScenarioShrinkAndLateEvent(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":2,"number_of_replicas":0}}`)
	g := s.guard(guard.Config{})
	s.storeAll(g, s.requests(100, "~-1"))
	s.block("~-1")
	s.do("POST /~-1/_shrink/~-shrunk?wait_for_active_shards=1", `{"settings":{"number_of_shards":1,"number_of_replicas":0,"index.blocks.write":null}}`)
	s.do("DELETE /~-1")
	s.expect(s.guard(guard.Config{}), s.request("late", "~-1"), guard.Created, "~-1")

	for _, result := range s.storeAll(g, s.requests(100, "~-1")) {
		require.Equal(t, "located in "+s.name("~-shrunk"), result.Outcome.String()+" in "+result.Index)
	}
	require.EqualValues(t, 100, g.Stats().Followed)
	s.requireUnique(101)
	s.command("audit").exits(0)
}

func TestScenarioArchiver(t *testing.T) {
	needReindex(t)
	const horizon = 4 * time.Second
	s := newSite(t)
	s.init(registry.Spec{Horizon: horizon})
	s.expect(s.guard(guard.Config{}), guard.Request{ID: "a", Index: s.name("~-open"), Body: `{"first":1}`, Refresh: guard.RefreshNow}, guard.Created, "~-open")
	proxy := s.serve()
	s.do("POST /_reindex?refresh=true", `{"source":{"index":"~-open"},"dest":{"index":"~-archive"}}`)
	s.do("POST /~-open/_delete_by_query?refresh=true", `{"query":{"match_all":{}}}`)
	time.Sleep(horizon)

	const upsert = `{"doc":{"second":2},"doc_as_upsert":true}`
	require.Equal(t, http.StatusServiceUnavailable, proxy.status("POST /~-open/_update/a", upsert))
	proxy.do("POST /~-*/_update/a", upsert)
	require.Equal(t, s.name("~-archive"), s.requireUnique(1)["a"])
	require.JSONEq(t, `{"first":1,"second":2}`, s.source("~-archive", "a"))
}

func TestScenarioRedThenDeleted(t *testing.T) {
	const horizon = 8 * time.Second
	s := newSite(t)
	s.init(registry.Spec{Horizon: horizon})
	s.makeRed("~-000001", `"~-write":{"is_write_index":true}`)
	_, err := s.guard(guard.Config{Grace: time.Second, RetryFor: time.Second}).CreateOrLocateAll(t.Context(), s.requests(10, "~-write"))
	require.ErrorIs(t, err, guard.ErrTemporary)
	s.rollOver()
	s.do("DELETE /~-000001")

	g := s.guard(guard.Config{})
	s.eventually(func() bool {
		results, err := g.CreateOrLocateAll(t.Context(), s.requests(10, "~-write"))
		for _, result := range results {
			if result.Err != nil {
				require.ErrorIs(t, result.Err, guard.ErrPending, "a shipper would drop anything else")
			}
		}
		time.Sleep(horizon / 10)
		return err == nil
	})
	s.requireUnique(10)
}

func TestScenarioLongStream(t *testing.T) {
	generations, count := 12, 400
	if devcluster.IsLongRun() {
		generations, count = 200, 4000
	}
	s := newSite(t)
	s.makeStream("~-logs")
	for range generations - 1 {
		s.do("POST /~-logs/_rollover")
	}
	s.init(registry.Spec{})
	dying := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}), guard.Config{RetryFor: time.Nanosecond})
	_, err := dying.CreateOrLocateAll(t.Context(), s.requests(count, "~-logs"))
	require.ErrorIs(t, err, guard.ErrTemporary)
	const grace = 3 * time.Second
	time.Sleep(grace)

	var reads atomic.Int64
	rerun := s.guardVia(s.gateway(func(x *exchange) {
		if x.request.URL.Path == "/_mget" {
			reads.Add(int64(strings.Count(x.body, `"_id"`)))
		}
		x.pass()
	}), guard.Config{Grace: grace})
	require.Equal(t, map[guard.Outcome]int{guard.Created: count}, tally(s.storeAll(rerun, s.requests(count, "~-logs"))))
	require.LessOrEqual(t, reads.Load(), int64(4*count))
}

func TestScenarioClosedPast(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-logs")
	s.init(registry.Spec{})
	oldest := s.do("POST /~-logs/_rollover").Get("old_index").Str
	s.do("POST /" + oldest + "/_close")
	var throttled atomic.Bool
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && !throttled.Swap(true) {
			x.WriteHeader(http.StatusTooManyRequests)
			return
		}
		x.pass()
	}), guard.Config{})
	require.Equal(t, guard.Created, s.storeAll(g, s.requests(1, "~-logs"))[0].Outcome)
	require.True(t, throttled.Load())
}

// The setting is the whole cluster's, so it names only this test's indices.
func TestIndexThatTheClusterForbidsIsNotCreated(t *testing.T) {
	s := newSite(t)
	s.do("PUT /_cluster/settings", `{"persistent":{"action.auto_create_index":"-~-forbidden*,+*"}}`)
	t.Cleanup(func() { s.do("PUT /_cluster/settings", `{"persistent":{"action.auto_create_index":null}}`) })
	g := s.guard(guard.Config{})
	_, err := g.CreateOrLocate(t.Context(), s.request("a", "~-forbidden"))
	require.ErrorIs(t, err, guard.ErrRejected)
	require.ErrorContains(t, err, "action.auto_create_index")
	table := s.file("in.csv", "id,kg", "b,9")
	require.Contains(t, s.importInto("~-forbidden", table).exits(3).stderr.String(), "action.auto_create_index")
	s.importInto("~-forbidden", table, "--mapping", s.file("mapping", `{"properties":{}}`)).exits(2)
	require.Empty(t, s.do("GET /_resolve/index/~-*").Get("indices").Array())
	s.importInto("~-typed", table).exits(0)
	require.Zero(t, s.expect(g, s.request("a", "~-allowed"), guard.Created, "~-allowed").Version.SeqNo, "making an index stores nothing")
}

func TestNewIDAndPlainDuplicateCostNoFurtherRequest(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1")
	s.do("PUT /~-2")
	s.init(registry.Spec{})
	requests := make(chan string, 100)
	gateway := s.gateway(func(x *exchange) {
		if x.request.Method != http.MethodGet || strings.Contains(x.request.URL.Path, "*") {
			requests <- x.request.URL.Path[strings.LastIndex(x.request.URL.Path, "/"):]
		}
		x.pass()
	})
	s.expect(s.guardVia(gateway, guard.Config{}), s.request("a", "~-1"), guard.Created, "~-1")
	s.expect(s.guardVia(gateway, guard.Config{}), s.request("a", "~-2"), guard.Located, "~-1")
	var sent []string
	for len(requests) > 0 {
		sent = append(sent, <-requests)
	}
	require.Equal(t, "[/_bulk /_bulk /_bulk /_mget /_mget]", fmt.Sprint(sent))
}

func TestResolverFollowsAndFindsMany(t *testing.T) {
	s := newSite(t)
	r, g := resolver.New(s.init(registry.Spec{})), s.guard(guard.Config{})
	s.storeAll(g, s.requests(2, "~-1"))
	s.expect(g, s.request("expired", "~-2"), guard.Created, "~-2")
	s.copyIndex("~-1", "~-copy")
	s.do("DELETE /~-1,~-2")

	results, err := r.GetAll(t.Context(), []string{"id-1", "never", "expired", "id-0", "id-1"})
	require.NoError(t, err)
	require.ErrorIs(t, results[1].Err, resolver.ErrNotFound)
	require.ErrorIs(t, results[2].Err, resolver.ErrIndexGone)
	for _, i := range []int{0, 3, 4} {
		require.Equal(t, s.name("~-copy"), results[i].Index)
		require.EqualValues(t, s.request("", "").Body, results[i].Source)
	}
	results, err = r.LocateAll(t.Context(), []string{"id-0", ""})
	require.ErrorContains(t, err, "empty")
	require.Equal(t, resolver.Location{ID: "id-0", Index: s.name("~-copy")}, results[0].Location)
	require.Nil(t, results[0].Source)
}
