package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func TestScenarioHalfDoneArchive(t *testing.T) {
	s := newSite(t)
	for _, id := range []string{"plain", "edited", "tied"} {
		s.do("PUT /~-2023/_doc/"+id, `{"rev":1,"from":"archive"}`)
	}
	s.do("PUT /~-live/_doc/plain", `{"rev":2}`)
	s.do("PUT /~-live/_doc/edited", `{"rev":2}`)
	s.do("PUT /~-live/_doc/tied", `{"rev":1}`)
	s.init(registry.Spec{Confirm: true})

	audit := s.command("audit").exits(3).stdout.String()
	require.Contains(t, audit, s.name("duplicate\tplain\tin ~-2023, in ~-live, claimed for ~-2023\n"))
	require.Contains(t, s.command("repair", "--apply", "--backup", s.path("backup")).exits(3).stdout.String(), "--keep")
	require.Equal(t, 2, s.command("repair", "--keep", "highest:rev", "--json").exits(3).counts()["deleted"])
	require.Len(t, s.documents(false), 6, "without --apply nothing changes")

	var edit sync.Once
	backup := s.path("backup")
	gateway := s.gateway(func(x *exchange) {
		if strings.Contains(x.body, `{"delete":{"_id":"edited"`) {
			assert.Contains(t, s.read(backup), `"edited"`, "a copy is saved before it is deleted")
			edit.Do(func() { s.do("PUT /~-2023/_doc/edited", `{"rev":3}`) })
		}
		x.pass()
	})
	run := s.command("repair", "--keep", "highest:rev", "--apply", "--json", "--backup", backup, "--url", gateway).exits(3)
	require.Equal(t, map[string]int{"documents": 6, "claims": 3, "duplicates": 3, "differing": 3, "mended": 1, "deleted": 1, "left": 2}, run.counts())
	require.Equal(t, []string{s.name("~-live")}, s.holders()["plain"])
	require.JSONEq(t, `{"rev":3}`, s.source("~-2023", "edited"))
	require.Contains(t, s.read(backup), s.name(`{"_index":"~-2023","_id":"plain","_source":{"rev":1,"from":"archive"}}`))

	s.command("repair", "--keep", "index:~-2023", "--apply", "--backup", backup).exits(0)
	s.command("audit").exits(0)
	require.Equal(t, s.name("plain\t~-live\nedited\t~-2023\n"), s.command("locate", "plain", "edited").exits(0).stdout.String())
}

func TestAuditFindsEachKindOnce(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":8}}`)
	for _, id := range []string{"fine", "orphan", "moved", "thrice", "routed?routing=r0"} {
		s.do("PUT /~-1/_doc/"+id, `{}`)
	}
	s.do("PUT /~-old/_doc/expired", `{}`)
	s.init(registry.Spec{})
	for _, change := range []string{
		"DELETE /~-1/_doc/orphan", "DELETE /~-1/_doc/moved", "DELETE /~-old",
	} {
		s.do(change)
	}
	for _, path := range []string{"~-2/_doc/moved", "~-2/_doc/thrice", "~-3/_doc/thrice", "~-1/_doc/routed?routing=r1", "~-2/_doc/stray", "~-2/_doc/strays", "~-3/_doc/strays"} {
		s.do("PUT /"+path, `{}`)
	}

	findings := s.path("findings")
	run := s.command("audit", "--json", "--findings", findings).exits(3)
	require.Equal(t, map[string]int{"documents": 10, "claims": 6, "duplicates": 3, "unclaimed": 2, "misclaimed": 1, "orphans": 2, "expired": 1}, run.counts())
	var found []string
	for _, line := range jsonLines(s.read(findings)) {
		found = append(found, line.Get("problem").Str+" "+line.Get("id").Str)
	}
	require.ElementsMatch(t, []string{
		"orphan orphan", "expired expired", "misclaimed moved", "unclaimed stray", "duplicate thrice", "duplicate routed", "duplicate strays",
	}, found)

	require.Equal(t, 6, s.command("repair", "--keep", "index:~-*", "--apply", "--json", "--backup", s.path("backup")).exits(3).counts()["mended"])
	s.command("prune", "--apply").exits(0)
	s.command("audit").exits(0)
	s.requireUnique(6)
}

func TestAuditDoesNotTakeAFailedShardForAnEmptyOne(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-red?wait_for_active_shards=0", `{"settings":{"index.routing.allocation.require._name":"no such node"}}`)
	run := s.command("audit", "--json").exits(1)
	require.Empty(t, run.stdout.String())
	require.Contains(t, run.stderr.String(), s.name("~-red"))
}

func TestRepairBesideLiveWritersFindsNothing(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				_, err := g.CreateOrLocate(t.Context(), s.request(numberedID(i), fmt.Sprint("~-", writer%2)))
				assert.NoError(t, err)
			}
		})
	}
	for range 3 {
		counts := s.command("repair", "--keep", "claimed", "--apply", "--json").exits(0).counts()
		require.Zero(t, counts["mended"])
	}
	stop()
	writers.Wait()
	s.requireUnique(int(g.Stats().Created))
}

func TestCheck(t *testing.T) {
	s := newSite(t)
	require.Contains(t, s.command("check").exits(2).stdout.String(), "init creates it")
	s.rolloverAlias()
	s.init(registry.Spec{})
	require.Contains(t, s.command("check", "--index", "~-write").exits(0).stdout.String(), s.name(`"~-write" writes to index "~-000001"`))
	require.False(t, s.command("check", "--json", "--index", "~other").exits(2).json().Get("safe").Bool())
}

func TestCheckReadsPipelines(t *testing.T) {
	needIngest(t)
	needScripts(t)
	s := newSite(t)
	s.init(registry.Spec{})
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"script":{"source":"ctx['_routing'] = ctx.user"}}]}`)
	require.Contains(t, s.command("check", "--pipeline", "~").exits(0).stdout.String(), "_routing")
}

func TestRepairsWithOppositeRulesNeverDeleteBothCopies(t *testing.T) {
	const count = 500
	s := newSite(t)
	s.load("~-1", count, `{"v":1}`)
	s.load("~-2", count, `{"v":2}`)
	s.init(registry.Spec{Confirm: true})
	var repairs []*process
	for _, rule := range []string{"claimed", "highest:v", "lowest:v"} {
		repairs = append(repairs, s.command("repair", "--keep", rule, "--apply", "--confirm", "--backup", s.path("backup")).start())
	}
	for _, repair := range repairs {
		_ = repair.Wait() // each may have had to leave some IDs
	}
	require.Len(t, s.holders(), count)
	s.command("repair", "--keep", "claimed", "--apply", "--confirm", "--backup", s.path("backup")).exits(0)
	s.requireUnique(count)
}

func TestRepairTellsCopiesApartByShard(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":2},"aliases":{"~filtered":{"filter":{"match_none":{}}}}}`)
	byShard := map[int64][]string{}
	for i := range 20 {
		routing := fmt.Sprint("r", i)
		shard := s.do("GET /~-1/_search_shards?routing=" + routing).Get("shards.0.0.shard").Int()
		byShard[shard] = append(byShard[shard], routing)
	}
	s.init(registry.Spec{Indices: []string{s.name("~filtered")}})
	// Whichever way the two copies sort, the claim leads to one under another routing for its shard.
	for shard, id := range []string{"a", "b"} {
		own, other := byShard[int64(shard)], byShard[int64(1-shard)]
		s.do("PUT /~/_doc/"+id, `{"index":"~-1","routing":"`+own[1]+`"}`)
		s.do("PUT /~-1/_doc/"+id+"?routing="+own[0], `{"claimed":true}`)
		s.do("PUT /~-1/_doc/"+id+"?routing="+other[0], `{"claimed":false}`)
	}
	backup := s.path("backup")
	s.command("repair", "--keep", "claimed", "--backup", backup, "--findings", backup).exits(2)
	run := s.command("repair", "--keep", "claimed", "--apply", "--json", "--backup", backup).exits(0)
	require.Equal(t, map[string]int{"documents": 4, "claims": 2, "duplicates": 2, "differing": 2, "mended": 2, "deleted": 2}, run.counts())
	require.NotContains(t, s.read(backup), "true")
	s.command("locate", "a", "b").exits(0)
}

func TestClaimWithoutARequiredRoutingCanBeReleased(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-1", `{"mappings":{"_routing":{"required":true}}}`)
	require.Contains(t, s.importInto("~-1", s.file("in", events(1)...)).exits(3).stderr.String(), "routing is required")
	s.do("PUT /~/_doc/left", `{"index":"~-1"}`)
	require.Equal(t, 1, s.command("audit", "--json").exits(3).counts()["orphans"])
	s.command("release", "left").exits(0)
}
