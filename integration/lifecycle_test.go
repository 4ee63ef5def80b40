package integration

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// shortHorizon leaves half of itself for a write, on a machine that is running other tests.
const shortHorizon = 12 * time.Second

func TestScenarioReadOnlyPast(t *testing.T) {
	s := newSite(t)
	s.rolloverAlias()
	s.init(registry.Spec{Horizon: shortHorizon})
	s.expect(s.guard(guard.Config{}), s.request("stored", "~-write"), guard.Created, "~-000001")
	s.crashCreator(s.request("crashed", "~-write"))
	s.rollOver()
	s.block("~-000001")

	g := s.guard(guard.Config{Grace: time.Second, RetryFor: 2 * time.Second})
	_, err := g.CreateOrLocate(t.Context(), s.request("crashed", "~-write"))
	require.ErrorIs(t, err, guard.ErrPending)
	s.expect(g, s.request("stored", "~-write"), guard.Located, "~-000001")
	s.expect(g, s.request("stored", "~-000001"), guard.Located, "~-000001")

	correction := s.request("stored", "~-write")
	correction.Replace = true
	correction.Body = `{"corrected":true}`
	_, err = g.CreateOrLocate(t.Context(), correction)
	requireStop(t, err, "--immutable")

	time.Sleep(shortHorizon)
	s.expect(g, s.request("crashed", "~-write"), guard.Created, "~-000002")
	s.requireUnique(2)
}

func TestRolloverThenReadOnlyInTheMiddleOfAnImport(t *testing.T) {
	const count = 5000
	s := importing(t)
	s.rolloverAlias()
	var (
		bulks  atomic.Int64
		retire sync.Once
	)
	gateway := s.gateway(func(x *exchange) {
		if x.writesDocuments() && bulks.Add(1) > 2 {
			retire.Do(func() {
				s.rollOver()
				s.block("~-000001")
			})
		}
		x.pass()
	})
	run := s.importInto("~-write", s.file("in", events(count)...), "--url", gateway, "--grace", "1s").exits(0)
	require.Equal(t, count, run.counts()["created"]+run.counts()["located"])
	s.requireUnique(count)
	require.Positive(t, s.do("GET /~-000002/_count").Get("count").Int())
	s.command("audit").exits(0)
}

func TestBlockedTargetIsAnErrorAndKeepsNoClaim(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"index.blocks.write":true}}`)
	_, err := s.guard(guard.Config{Grace: 100 * time.Millisecond}).CreateOrLocate(t.Context(), s.request("a", "~-1"))
	requireStop(t, err, "cluster_block_exception")
	require.False(t, s.hasClaim("a"))
}

func TestFloodStageBlockIsWaitedOut(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"index.blocks.read_only_allow_delete":true}}`)
	s.init(registry.Spec{})
	var writes atomic.Int64
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && writes.Add(1) == 3 {
			s.do("PUT /~-1/_settings", `{"index.blocks.read_only_allow_delete":null}`)
		}
		x.pass()
	}), guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	require.Zero(t, g.Stats().Released)
}

func TestClosedIndexIsNeverTakenForEmpty(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	s.do("POST /~-1/_close")

	_, err := g.CreateOrLocate(t.Context(), s.request("a", "~-2"))
	requireStop(t, err, "closed")
	_, err = s.guard(guard.Config{}).CreateOrLocate(t.Context(), s.request("b", "~-1"))
	requireStop(t, err, "closed")
	s.command("locate", "a").exits(2)
	for _, command := range []string{"init", "audit", "prune"} {
		require.Contains(t, s.command(command).exits(2).stderr.String(), "is closed")
		s.command(command, "--skip-closed").exits(0)
	}

	s.do("POST /~-1/_open")
	s.expect(g, s.request("a", "~-2"), guard.Located, "~-1")
}

// hasForgottenSource reports whether the engine no longer says what an index was shrunk or cloned from.
// Elasticsearch 8 forgets that once the index has started, and its documents then count as duplicates.
func (s *site) hasForgottenSource(index string) bool {
	return !strings.Contains(s.do("GET /"+index+"/_settings").Raw, `"resize"`)
}

func TestShrunkIndex(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":2,"number_of_replicas":0}}`)
	g := s.guard(guard.Config{})
	_, err := g.CreateOrLocateAll(t.Context(), s.requests(20, "~-1"))
	require.NoError(t, err)
	s.crashCreator(s.request("crashed", "~-1"))
	s.block("~-1")
	s.do("POST /~-1/_shrink/~-shrunk?wait_for_active_shards=1", `{"settings":{"number_of_shards":1,"number_of_replicas":0,"index.blocks.write":null}}`)

	during := s.command("repair", "--keep", "claimed", "--confirm", "--apply", "--json", "--backup", s.path("backup")).exits(3)
	want := map[string]int{"documents": 40, "claims": 21, "orphans": 1, "left": 1}
	if s.hasForgottenSource("~-shrunk") {
		want["duplicates"], want["left"] = 20, 21 // none is deleted
	}
	require.Equal(t, want, during.counts())
	require.Equal(t, want["duplicates"], s.command("init", "--json").exits(0).counts()["duplicates"])

	s.do("POST /_aliases", `{"actions":[{"add":{"index":"~-shrunk","alias":"~-1"}},{"remove_index":{"index":"~-1"}}]}`)
	s.expect(g, s.request("id-3", "~-2"), guard.Located, "~-shrunk")
	_, err = g.CreateOrLocate(t.Context(), s.request("crashed", "~-2"))
	require.ErrorIs(t, err, guard.ErrPending)
	s.expect(g, s.request("crashed", "~-1"), guard.Created, "~-shrunk")
	_, err = g.Update(t.Context(), "id-4", func(resolver.Document) (any, error) { return `{"v":2}`, nil })
	require.NoError(t, err)
	s.command("audit").exits(0)
	s.requireUnique(21)
}

func TestDeletedIndex(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: shortHorizon})
	s.importInto("~-old", s.file("in", events(6)...)).exits(0)
	s.importInto("~-kept", s.file("in", `{"id":"kept"}`)).exits(0)
	s.do("PUT /~-reindexed/_doc/id-5", `{}`)
	s.do("DELETE /~-old")
	first := s.file("first", events(1)...)

	require.Contains(t, s.importInto("~-new", first).exits(1).stderr.String(), "is gone")
	s.command("release", "id-1").exits(1)
	s.command("locate", "id-1").exits(4)
	require.Equal(t, map[string]int{"claims": 7, "expired": 5, "too_young": 5, "moved": 1}, s.command("prune", "--apply", "--json").exits(0).counts())

	time.Sleep(shortHorizon)
	require.Equal(t, 1, s.importInto("~-new", first).exits(0).counts()["created"])
	s.command("release", "id-1", "never-seen").exits(0)
	s.command("release", "kept").exits(3)
	require.Contains(t, s.command("release", "id-5").exits(3).stdout.String(), "has moved")
	require.Equal(t, map[string]int{"claims": 6, "expired": 3, "moved": 1}, s.command("prune", "--json").exits(0).counts())
	require.Equal(t, map[string]int{"claims": 6, "expired": 3, "released": 3, "moved": 1}, s.command("prune", "--apply", "--json").exits(0).counts())
	s.command("repair", "--keep", "claimed", "--apply").exits(0)
	require.Equal(t, map[string]int{"read": 6, "created": 4, "located": 2}, s.importInto("~-new", s.file("in", events(6)...)).exits(0).counts())
	s.requireUnique(7)
}

func TestScenarioPipelineSetsTheID(t *testing.T) {
	needIngest(t)
	for field, value := range map[string]string{"_id": "{{v}}-other", "_index": "~-elsewhere"} {
		t.Run(field, func(t *testing.T) {
			s := newSite(t)
			s.do("PUT /_ingest/pipeline/~inner", `{"processors":[{"set":{"field":"`+field+`","value":"`+value+`"}}]}`)
			s.do("PUT /_ingest/pipeline/~outer", `{"processors":[{"pipeline":{"name":"~inner"}}]}`)
			s.do("PUT /~-1", `{"settings":{"default_pipeline":"~outer"}}`)
			g := s.guard(guard.Config{Grace: 100 * time.Millisecond})
			for _, outcome := range []guard.Outcome{guard.Created, guard.Located} {
				result := s.expect(g, s.request("a", "~-1"), outcome, map[string]string{"_id": "~-1", "_index": "~-elsewhere"}[field])
				require.Contains(t, s.requireUnique(1), result.ID)
			}
		})
	}
}

func TestPipelineThatDropsOrFails(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[
		{"drop":{"if":"ctx.v==1"}}, {"fail":{"if":"ctx.v==2","message":"no twos"}}, {"set":{"field":"copy","value":"{{_id}}"}}]}`)
	g := s.guard(guard.Config{})
	reqs := s.requests(60, "~-1")
	for i := range reqs {
		reqs[i].Pipeline, reqs[i].Body = s.prefix, map[string]int{"v": i % 3}
	}
	results, _ := g.CreateOrLocateAll(t.Context(), reqs)
	for i, result := range results {
		if cause := []string{"", "dropped", "no twos"}[i%3]; cause != "" {
			require.ErrorIs(t, result.Err, guard.ErrRejected)
			require.ErrorContains(t, result.Err, cause)
		}
		require.Equal(t, i%3 == 0, s.hasClaim(result.ID))
	}
	s.requireUnique(20)
	require.JSONEq(t, `{"v":0,"copy":"id-3"}`, s.source("~-1", "id-3"))
	s.command("check", "--pipeline", "~", "--index", "~-1").exits(0)

	missing := s.request("x", "~-1")
	missing.Pipeline = s.name("~missing")
	_, err := g.CreateOrLocate(t.Context(), missing)
	requireStop(t, err, "does not exist")
	status, _ := s.try(http.MethodGet, "/~-1/_doc/x", "")
	require.Equal(t, http.StatusNotFound, status)
}
