package integration

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

func (s *site) createAll(g *guard.Guard, count int, index string) {
	s.t.Helper()
	results, err := g.CreateOrLocateAll(s.t.Context(), s.requests(count, index))
	require.NoError(s.t, err)
	require.Equal(s.t, map[guard.Outcome]int{guard.Created: count}, tally(results))
}

func TestScenarioRecreatedDay(t *testing.T) {
	const horizon = 4 * time.Second
	s := newSite(t)
	s.do("PUT /~-day/_doc/adopted", `{}`)
	s.do("PUT /~-kept/_doc/deleted", `{}`)
	s.init(registry.Spec{Horizon: horizon})
	g := s.guard(guard.Config{})
	s.createAll(g, 100, "~-day")
	s.expect(g, s.request("deleted too", "~-kept"), guard.Created, "~-kept")
	claimed := time.Now()
	s.do("DELETE /~-kept/_doc/deleted")
	s.do("DELETE /~-kept/_doc/deleted%20too")
	s.do("DELETE /~-day")
	s.expect(g, s.request("late", "~-day"), guard.Created, "~-day")
	s.do("PUT /~-day/_doc/id-7", `{}`)
	s.do("PUT /~-kept/_doc/id-8", `{}`)
	time.Sleep(time.Until(claimed.Add(horizon)))

	want := map[string]int{"claims": 104, "expired": 99, "recreated": 99, "moved": 1}
	require.Equal(t, want, s.command("prune", "--json").exits(0).counts())
	want["released"] = 99
	require.Equal(t, want, s.command("prune", "--apply", "--json").exits(0).counts())
	require.True(t, s.hasClaim("deleted"))
	require.Equal(t, map[string]int{"claims": 5, "deleted": 2, "released": 2, "moved": 1}, s.command("prune", "--apply", "--deleted", "--json").exits(0).counts())
	require.False(t, s.hasClaim("deleted"))
	for id := range s.requireUnique(3) {
		require.True(t, s.hasClaim(id))
	}
}

func TestPruneLeavesYoungClaims(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	s.createAll(g, 3, "~-day")
	s.do("DELETE /~-day")
	s.do("PUT /~-day")
	s.crashCreator(s.request("under way", "~-day"))
	require.Equal(t, map[string]int{"claims": 4, "expired": 3, "recreated": 3, "deleted": 1, "too_young": 4},
		s.command("prune", "--apply", "--deleted", "--json").exits(0).counts())
}

func TestPruneKeepsTheMemoryOfAVersionedDeleteUnlessTold(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	s.do("PUT /~-1")
	s.do("PUT /~/_doc/row", `{"index":"~-1","at":1700000000000,"deleted":7}`)
	require.Contains(t, s.command("explain", "row").exits(0).stdout.String(), "external version 7")
	require.Equal(t, map[string]int{"claims": 1}, s.command("prune", "--apply", "--json").exits(0).counts())
	require.Equal(t, 1, s.command("prune", "--apply", "--deleted", "--json").exits(0).counts()["released"])
}

func TestRepairFollowsAnAliasSwapAtOnce(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-v1", `{"aliases":{"~orders":{}}}`)
	s.init(registry.Spec{Indices: []string{s.name("~orders")}})
	s.createAll(s.guard(guard.Config{}), 10, "~orders")
	s.load("~-v2", 9, `{"reindexed":true}`)
	s.do("POST /_aliases", `{"actions":[{"remove":{"index":"~-v1","alias":"~orders"}},{"add":{"index":"~-v2","alias":"~orders"}}]}`)

	require.Equal(t, map[string]int{"scanned": 9, "misclaimed": 9}, s.command("init", "--json").exits(0).counts())
	explained := s.command("explain", "--json", "id-0").exits(0).json()
	require.JSONEq(t, s.name(`["misclaimed",["~-v2","~-v1"]]`), explained.Get("[state,copies.#.index]").Raw)
	claimedAt := s.do("GET /~/_doc/id-0").Get("_source.at").Int()

	run := s.command("repair", "--keep", "claimed", "--apply", "--json", "--backup", s.path("backup")).exits(0)
	require.Equal(t, map[string]int{"documents": 9, "claims": 10, "unclaimed": 9, "misclaimed": 9, "mended": 9}, run.counts())
	require.Len(t, s.documents(false), 19, "no copy is deleted")
	require.Equal(t, claimedAt, s.do("GET /~/_doc/id-0").Get("_source.at").Int())
	require.Equal(t, s.name("id-0\t~-v2\nid-9\t~-v1\n"), s.command("locate", "id-0", "id-9").exits(0).stdout.String())
	s.command("audit").exits(0)
}

func TestRepairOfSomeKindsOnly(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	for id, index := range map[string]string{"shrunk": "~-source", "twice": "~-1", "strayed": "~-1"} {
		s.expect(g, s.request(id, index), guard.Created, index)
		s.do("PUT /~-2/_doc/"+id, `{}`)
	}
	s.do("DELETE /~-source")
	s.do("DELETE /~-1/_doc/strayed")
	s.do("PUT /~-2/_doc/unclaimed", `{}`)

	require.Contains(t, s.command("repair", "--only", "duplicate").exits(3).stdout.String(), "--keep")
	require.Contains(t, s.command("repair", "--only", "typo").exits(2).stderr.String(), "misclaimed")
	findings := s.file("findings", "left from an earlier run")
	run := s.command("repair", "--only", "misclaimed", "--apply", "--json", "--findings", findings).exits(3)
	require.Equal(t, map[string]int{"documents": 5, "claims": 3, "duplicates": 1, "unclaimed": 3, "misclaimed": 2, "mended": 1, "left": 1}, run.counts())
	require.Len(t, jsonLines(s.read(findings)), 2)
	require.Equal(t, s.name("~-2"), s.do("GET /~/_doc/shrunk").Get("_source.index").Str)
	require.Contains(t, s.read(findings), "younger than the horizon", "a claim whose index stands may have a write under way")
	require.False(t, s.hasClaim("unclaimed"))
	require.Len(t, s.holders()["twice"], 2)
}

func TestExplainTellsEveryStateApart(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"~-1/_doc/stored", "~-1/_doc/duplicate", "~-1/_doc/misclaimed", "~-1/_doc/orphan", "~-old/_doc/expired"} {
		s.do("PUT /"+path, `{}`)
	}
	g := s.guard(guard.Config{})
	s.expect(g, s.request("young", "~-old"), guard.Created, "~-old")
	s.do("PUT /~-2", `{"settings":{"refresh_interval":-1}}`)
	for _, id := range []string{"duplicate", "misclaimed", "unclaimed"} {
		s.do("PUT /~-2/_doc/"+id, `{}`)
	}
	for _, path := range []string{"~-1/_doc/misclaimed", "~-1/_doc/orphan", "~-old"} {
		s.do("DELETE /" + path)
	}

	states := []string{"stored", "duplicate", "unclaimed", "misclaimed", "orphan", "expired", "unknown"}
	lines := jsonLines(s.command(append([]string{"explain", "--json"}, states...)...).exits(0).stdout.String())
	require.Len(t, lines, len(states))
	for i, copies := range []int{1, 2, 1, 1, 0, 0, 0} {
		require.Equal(t, states[i], lines[i].Get("state").Str)
		require.Len(t, lines[i].Get("copies").Array(), copies)
		require.False(t, lines[i].Get("wait_seconds").Exists())
	}
	young := s.command("explain", "--json", "young").exits(0).json()
	require.InDelta(t, 900, young.Get("wait_seconds").Int()+young.Get("claim.age_seconds").Int(), 30)
	require.Contains(t, s.command("explain", "duplicate").exits(0).stdout.String(),
		s.name("duplicate\tduplicate\n  claim: ~-1, adopted, which counts as old\n  copy:  ~-1\n  copy:  ~-2\n"))

	s.do("POST /~-1/_close")
	require.Contains(t, s.command("explain", "stored").exits(2).stderr.String(), "which is closed")
	require.Contains(t, s.command("explain", "unknown").exits(0).stderr.String(), "closed")
}

func TestUpkeepFromGo(t *testing.T) {
	s := newSite(t)
	checked, err := upkeep.Check(t.Context(), s.client, s.prefix, upkeep.CheckOptions{})
	require.NoError(t, err)
	require.False(t, checked.Safe())

	s.load("~-old", 3, `{}`)
	s.load("~-new", 1, `{}`)
	reg := s.init(registry.Spec{})
	s.do("DELETE /~-old")
	checked, err = upkeep.Check(t.Context(), s.client, s.prefix, upkeep.CheckOptions{Targets: []string{s.name("~-new")}})
	require.NoError(t, err)
	require.True(t, checked.Safe(), checked)
	require.EqualValues(t, 3, checked.Claims)

	audited, err := upkeep.Audit(t.Context(), reg, upkeep.AuditOptions{})
	require.NoError(t, err)
	require.Equal(t, upkeep.AuditReport{Documents: 1, Claims: 3, Findings: map[upkeep.Problem]int64{upkeep.Expired: 2}}, audited)
	enough := errors.New("enough")
	var first upkeep.Finding
	_, err = upkeep.Audit(t.Context(), reg, upkeep.AuditOptions{OnFinding: func(f upkeep.Finding) error {
		first = f
		return enough
	}})
	require.ErrorIs(t, err, enough)
	require.Equal(t, &upkeep.Place{Index: s.name("~-old")}, first.Claim)

	pruned, err := upkeep.Prune(t.Context(), reg, upkeep.PruneOptions{Apply: true})
	require.NoError(t, err)
	require.Equal(t, upkeep.PruneReport{Claims: 3, Expired: 2, Released: 2, Indices: map[string]int64{s.name("~-old"): 2}}, pruned)

	away := clientFor(t, s.gateway(func(x *exchange) { x.WriteHeader(http.StatusServiceUnavailable) }))
	_, err = upkeep.Check(t.Context(), away, s.prefix, upkeep.CheckOptions{})
	require.ErrorIs(t, err, registry.ErrTemporary)
}
