package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestScenarioReload(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-000001", `{"settings":{"refresh_interval":-1},"aliases":{"~-write":{"is_write_index":true}}}`)
	s.load("~-write", 1000, `{}`)
	s.rollOver()
	require.Equal(t, map[string]int{"scanned": 1000, "claimed": 1000}, s.command("init", "--json", "--indices", "~-*").exits(0).counts())
	run := s.importInto("~-write", s.file("in", events(1010)...), "--on-duplicate", "skip").exits(0)
	require.Equal(t, map[string]int{"read": 1010, "created": 10, "located": 1000}, run.counts())
	s.requireUnique(1010)
}

func TestInitReportsDuplicatesCatchesUpAndWidens(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":4}}`)
	s.do("PUT /~-1/_doc/routed?routing=r", `{}`)
	s.do("PUT /~-1/_doc/twice", `{}`)
	s.do("PUT /~-2/_doc/twice", `{}`)
	s.do("PUT /~legacy", `{"aliases":{"~old":{}}}`)
	s.do("PUT /~legacy/_doc/aliased", `{}`)

	run := s.command("init", "--json", "--indices", "~-*").exits(0)
	require.Equal(t, map[string]int{"scanned": 3, "claimed": 2, "duplicates": 1}, run.counts())
	require.Contains(t, run.stderr.String(), s.name(`"twice" in ~-2 is also in ~-1`))
	require.Len(t, s.holders()["twice"], 2)

	s.do("PUT /~-2/_doc/later", `{}`)
	run = s.command("init", "--json", "--scope", "default", "--indices", "~old").exits(0)
	require.Equal(t, map[string]int{"scanned": 5, "claimed": 2, "duplicates": 1}, run.counts())
	g := s.guard(guard.Config{})
	require.Equal(t, "r", s.expect(g, s.request("routed", "~-3"), guard.Located, "~-1").Routing)
	s.expect(g, s.request("later", "~-3"), guard.Located, "~-2")
	s.expect(g, s.request("aliased", "~-3"), guard.Located, "~legacy")
	s.expect(g, s.request("new", "~old"), guard.Created, "~legacy")
}

func TestGuardsWorkDuringABackfillThatThenResumes(t *testing.T) {
	s := newSite(t)
	for _, index := range []string{"~-1", "~-2"} {
		s.do("PUT /"+index, `{"settings":{"refresh_interval":-1,"number_of_shards":2}}`)
	}
	s.load("~-1", 300, `{}`)
	for i := range 50 {
		s.do(fmt.Sprintf("PUT /~-2/_doc/late-%d?routing=r%[1]d", i), `{}`)
	}
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	client := clientFor(t, s.gateway(func(x *exchange) {
		if strings.Contains(x.body, "late-") {
			kill()
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}))
	_, err := registry.Init(ctx, client, s.prefix, registry.Spec{Indices: []string{s.name("~-*")}, Confirm: true})
	require.ErrorIs(t, err, context.Canceled)

	require.False(t, s.hasClaim("late-1"))
	found, err := resolver.New(s.openVia(s.url)).Locate(t.Context(), "late-1")
	require.NoError(t, err)
	require.Equal(t, resolver.Location{ID: "late-1", Index: s.name("~-2"), Routing: "r1"}, found)
	g := s.guard(guard.Config{})
	require.Equal(t, "r2", s.expect(g, s.request("late-2", "~-1"), guard.Located, "~-2").Routing)
	s.expect(g, s.request("new", "~-1"), guard.Created, "~-1")
	require.Contains(t, s.command("check").exits(0).stdout.String(), "backfill is unfinished")

	require.Equal(t, map[string]int{"scanned": 50, "claimed": 49}, s.command("init", "--json").exits(0).counts())
	s.command("audit").exits(0)
}

func TestReplayIntoADataStream(t *testing.T) {
	needStreams(t)
	s := newSite(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-logs*"],"data_stream":{}}`)
	s.load("~-logs", 10, `{"@timestamp":1}`)
	s.init(registry.Spec{Indices: []string{s.name("~-logs*")}})
	var results []guard.Result
	for generation, count := range []int{20, 30, 40} {
		if generation > 0 {
			s.do("POST /~-logs/_rollover")
		}
		var err error
		results, err = s.guard(guard.Config{}).CreateOrLocateAll(t.Context(), s.requests(count, "~-logs"))
		require.NoError(t, err)
		require.Equal(t, map[guard.Outcome]int{guard.Created: 10, guard.Located: count - 10}, tally(results))
	}
	where := s.requireUnique(40)
	for _, result := range results {
		require.Equal(t, where[result.ID], result.Index)
	}

	// A stream that is missing is created. A claim then names a write index that has been rolled over.
	g := s.guard(guard.Config{})
	first, err := g.CreateOrLocate(t.Context(), s.request("a", "~-logs2"))
	require.NoError(t, err)
	s.do("POST /~-logs2/_rollover")
	second, err := g.CreateOrLocate(t.Context(), s.request("b", "~-logs2"))
	require.NoError(t, err)
	require.NotEqual(t, first.Index, second.Index)
	s.do("POST /~-logs2/_rollover")
	s.expect(g, s.request("b", "~-logs2"), guard.Located, second.Index)
	s.command("audit").exits(0)

	_, err = g.CreateOrLocate(t.Context(), s.request("c", first.Index))
	require.ErrorContains(t, err, "backing index")
	s.do("DELETE /" + first.Index)
	require.Equal(t, guard.Created, s.storeAll(g, []guard.Request{s.request("a", "~-logs2")})[0].Outcome)
}

// A lifecycle action replaces a backing index with one of another name. OpenSearch has none that does,
// so the claim is given a name that the stream no longer lists.
func TestRenamedBackingIndex(t *testing.T) {
	needStreamRoutes(t)
	s := newSite(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-logs"],"data_stream":{}}`)
	g := s.guard(guard.Config{})
	created, err := g.CreateOrLocate(t.Context(), s.request("a", "~-logs"))
	require.NoError(t, err)
	s.do("POST /~-logs/_rollover")
	s.do("PUT /~/_doc/a", `{"index":".ds-~-logs-before","stream":"~-logs"}`)
	s.expect(g, s.request("a", "~-logs"), guard.Located, created.Index)
	require.Equal(t, map[string]int{"claims": 1}, s.command("prune", "--apply", "--json").exits(0).counts())
}

// Only Elasticsearch has time-series streams, so the gateway marks this one as its documentation does.
func TestTimeSeriesStreamIsRefused(t *testing.T) {
	needStreamRoutes(t)
	s := newSite(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-metrics"],"data_stream":{}}`)
	s.do("PUT /_data_stream/~-metrics")
	s.init(registry.Spec{})
	g := s.guardVia(s.gateway(func(x *exchange) {
		if index, ok := strings.CutSuffix(x.request.URL.Path[1:], "/_settings"); ok {
			_, _ = fmt.Fprintf(x, `{%q:{"settings":{"index":{"mode":"time_series"}}}}`, index)
			return
		}
		x.pass()
	}), guard.Config{RetryFor: time.Second})
	_, err := g.CreateOrLocate(t.Context(), s.request("a", "~-metrics"))
	requireStop(t, err, "time-series")
	require.False(t, s.hasClaim("a"))
}
