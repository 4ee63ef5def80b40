package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

func TestCheckFindsADeletedIDThatWasStoredAroundTheGuard(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	g := s.guard(guard.Config{})
	s.createAll(g, 2, "~-1")
	require.NoError(t, g.Delete(t.Context(), "id-0"))
	s.command("check").exits(0)

	s.do("PUT /~-2/_doc/id-0", `{}`)
	s.command("check").refuses(`"id-0" in ~-2`, "a replay could double it")
}

// The gateway stands in for a role that may not search one index.
func TestCheckGoesOnPastAnIndexThatItCannotSample(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	for i, index := range []string{"~-1", "~-2", "~-3"} {
		s.bypass(index, i, 1)
	}
	gateway := s.gateway(func(x *exchange) {
		if x.request.URL.Path == s.name("/~-2/_search") {
			x.WriteHeader(http.StatusForbidden)
			return
		}
		x.pass()
	})
	s.command("check", "--url", gateway).refuses("2 of 2 sampled documents", `sample index "~-2"`)
}

func TestCheckDoesNotCallAClosedIndexSafe(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 1, `{}`)
	s.do("POST /~-1/_close")
	s.init(registry.Spec{SkipClosed: true})

	text := s.command("check").exits(0).stdout.String()
	require.NotContains(t, text, "is safe")
	require.Contains(t, text, "--skip-closed")
	verdict := s.command("check", "--json").exits(0).json()
	require.Equal(t, "false", verdict.Get("safe").Raw)
	ofEngine := strings.Count(text, "could not check its version") // Elastic's test distribution has no GET /
	require.EqualValues(t, 1+ofEngine, verdict.Get("unchecked").Int())
}

func TestRepairRefusesASmallRebuild(t *testing.T) {
	s := newSite(t)
	s.load("~-v1", 2, `{"n":1}`)
	s.init(registry.Spec{})
	s.load("~-v2", 2, `{"n":1}`)
	s.command("repair", "--apply", "--backup", s.path("backup")).refuses("2 of the 2 documents", "rebuild", "--confirm")
	require.Len(t, s.documents(false), 4)

	s.command("repair", "--apply", "--confirm", "--backup", s.path("backup")).exits(0)
	s.requireUnique(2)
}

func TestUpkeepFollowsABackingIndexThatIsReplaced(t *testing.T) {
	s := newSite(t)
	s.makeStream("~-stream")
	s.init(registry.Spec{Horizon: upkeepHorizon})
	request := guard.Request{ID: "event", Index: s.name("~-stream"), Body: `{"@timestamp":"2024-05-06T07:08:09Z"}`}
	_, err := s.guard(guard.Config{}).CreateOrLocate(t.Context(), request)
	require.NoError(t, err)
	claimedIndex := func() string { return s.do("GET /~/_doc/event").Get("_source.index").Str }
	first := claimedIndex()
	u := s.upkeepVia(s.url)
	u.rounds(1)

	// Not every engine can swap a backing index, so the document goes to the next one instead.
	next := s.do("POST /~-stream/_rollover").Get("new_index").Str
	s.do("DELETE /" + first)
	s.do("PUT /~-stream/_create/event", `{"@timestamp":"2024-05-06T07:08:09Z"}`)
	u.rounds(8)
	require.Equal(t, next, claimedIndex())
	s.command("audit").exits(0)
}

func TestUpkeepReleasesBesideAClosedIndexWhoseClaimsHaveFollowed(t *testing.T) {
	s := newSite(t)
	s.load("~-source", 3, `{}`)
	s.do("PUT /~-expiring/_doc/expiring", `{}`)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	u := s.upkeepVia(s.url)
	s.block("~-source")
	s.do("POST /~-source/_clone/~-shrunk")
	u.rounds(2)
	s.do("DELETE /~-source")
	u.awaits(func(r upkeep.Report) bool { return r.Total.Followed == 3 })
	u.rounds(3)

	s.do("POST /~-shrunk/_close")
	s.do("DELETE /~-expiring")
	last := u.awaits(func(r upkeep.Report) bool {
		return r.Total.Released > 0 || strings.Contains(fmt.Sprint(r.Err), "no claim is released")
	})
	require.NoError(t, last.Err)
	require.False(t, s.hasClaim("expiring"))
	require.True(t, s.hasClaim("id-0"))
}

func TestUpkeepKeepsTheClaimsOfACopyThatIsClosedBeforeTheyFollow(t *testing.T) {
	s := newSite(t)
	s.load("~-source", 3, `{}`)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	s.block("~-source")
	s.do("POST /~-source/_clone/~-shrunk?wait_for_active_shards=1")
	var want upkeep.Work
	if s.hasForgottenSource("~-shrunk") {
		want.Duplicates = 3
	}
	// Upkeep starts only now, since a round that met the clone as it started would count no duplicates.
	u := s.upkeepVia(s.url)
	require.Equal(t, want, u.rounds(2).Total)

	s.do("POST /~-shrunk/_close")
	s.do("DELETE /~-source")
	isRefused := func(r upkeep.Report) bool { return strings.Contains(fmt.Sprint(r.Err), "no claim is released") }
	u.awaits(isRefused)
	require.Equal(t, want, u.awaits(isRefused).Total)

	s.do("POST /~-shrunk/_open")
	want.Followed = 3
	u.reaches(want)
}

func TestCheckFindsAnAsyncTranslogInATemplate(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	s.do("PUT /_template/~", `{"index_patterns":["~-new"],"settings":{"translog.durability":"async"}}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_template/~", "") })
	s.command("check", "--index", "~-new").refuses("~-new", "async translog")
}
