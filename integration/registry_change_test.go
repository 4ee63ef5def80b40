package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

// requirePatterns requires a finished backfill, and the patterns both as this build and as the first release reads them.
func (s *site) requirePatterns(patterns ...string) {
	s.t.Helper()
	patterns = strings.Split(s.name(strings.Join(patterns, ",")), ",")
	state, err := s.openVia(s.url).State(s.t.Context())
	require.NoError(s.t, err)
	require.Equal(s.t, []registry.Scope{{Name: registry.DefaultScope, Indices: patterns, Moves: registry.MovesSeries}}, state.Scopes)
	require.Equal(s.t, `["`+strings.Join(patterns, `","`)+`"]`, s.do("GET /~/_mapping").Get("*.mappings._meta.createonce.indices").Raw)
}

// initAround runs an Init, and runs between just before that one's nth write of the mapping arrives.
func (s *site) initAround(nth int64, between func()) {
	var writes atomic.Int64
	client := clientFor(s.t, s.gateway(func(x *exchange) {
		if x.request.Method == http.MethodPut && strings.HasSuffix(x.request.URL.Path, "/_mapping") && writes.Add(1) == nth {
			between()
		}
		x.pass()
	}))
	_, err := registry.Init(s.t.Context(), client, s.prefix, registry.Spec{})
	require.NoError(s.t, err)
	require.GreaterOrEqual(s.t, writes.Load(), nth)
}

func TestScenarioRacingInit(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 3, `{}`)
	s.init(registry.Spec{})
	patterns := []string{"~-*"}
	for nth := range int64(3) { // at the start, the progress and the end
		added := fmt.Sprint("~added", nth)
		s.do("PUT /"+added+"/_doc/"+added, `{}`)
		s.initAround(nth+1, func() { s.init(registry.Spec{Scope: registry.DefaultScope, Indices: []string{s.name(added)}}) })
		patterns = append(patterns, added)
		s.requirePatterns(patterns...)
	}
	s.initAround(1, func() { s.init(registry.Spec{Remove: []string{s.name("~added1")}}) })
	s.requirePatterns("~-*", "~added0", "~added2")
}

func TestPatternsAreWarnedOfAndRemoved(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 3, `{}`)
	run := s.command("init", "--json", "--indices", "~-*,~typo.*").exits(0)
	require.Contains(t, run.stderr.String(), s.name(`"~typo.*" matches no index`))
	require.Equal(t, s.name(`["~typo.*"]`), run.json().Get("unmatched").Raw)

	for range 2 {
		require.Empty(t, s.command("init", "--json", "--remove", "~typo.*").exits(0).counts(), "nothing is read")
		s.requirePatterns("~-*")
	}
	require.Contains(t, s.command("init", "--remove", "~other").exits(2).stderr.String(), "cannot be removed")
	require.Contains(t, s.command("init", "--remove", "~-*").exits(2).stderr.String(), "at least one pattern")

	s.do("PUT /~typo.1/_doc/meanwhile", `{}`)
	s.command("init", "--scope", "default", "--indices", "~typo.*", "--remove", "~-*").exits(0)
	s.requirePatterns("~typo.*")
	require.True(t, s.hasClaim("meanwhile"))
}

func (s *site) registrySetting(key string) string {
	return s.do("GET /~/_settings").Get("*.settings.index." + key).Str
}

func TestSplitKeepsClaimsAndTheirVersions(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 100, `{}`)
	alias := s.init(registry.Spec{}).Alias()
	g := s.guard(guard.Config{})
	rewrite := func(read string) int {
		status, _ := s.try(http.MethodPut, "/"+alias+"/_doc/id-7?"+read, `{"index":"~-1"}`)
		return status
	}
	version := func() string {
		claim := s.do("GET /~/_doc/id-7")
		return fmt.Sprintf("if_seq_no=%s&if_primary_term=%s", claim.Get("_seq_no"), claim.Get("_primary_term"))
	}
	var outdated []string
	for _, shards := range []string{"3", "6"} {
		current := version()
		require.Empty(t, s.command("init", "--json", "--shards", shards).exits(0).counts())
		require.Equal(t, shards, s.registrySetting("number_of_shards"))
		require.Equal(t, http.StatusOK, rewrite(current))
		outdated = append(outdated, current)
		for _, read := range outdated {
			require.Equal(t, http.StatusConflict, rewrite(read))
		}
		s.expect(g, s.request("id-9", "~-2"), guard.Located, "~-1")
		s.expect(g, s.request("new"+shards, "~-2"), guard.Created, "~-2")
	}
	for _, shards := range []string{"2", "9", "18", "1536"} {
		require.Contains(t, s.command("init", "--shards", shards).exits(2).stderr.String(), "shard count")
	}
	s.command("init", "--shards", "6", "--replicas", "0").exits(0)
	require.Equal(t, "false 0", s.registrySetting("auto_expand_replicas")+" "+s.registrySetting("number_of_replicas"))
	s.requirePatterns("~-*")
	require.Equal(t, map[string]int{"documents": 102, "claims": 102}, s.command("audit", "--json").exits(0).counts())
}

func TestSplitThatFailsOrDiesLosesNothing(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	splitVia := func(handle func(*exchange)) error {
		_, err := registry.Init(t.Context(), clientFor(t, s.gateway(handle)), s.prefix, registry.Spec{Shards: 2})
		return err
	}

	require.Error(t, splitVia(func(x *exchange) {
		if s.handsOver(x) {
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}))
	require.Empty(t, s.registrySetting("blocks.write"))
	require.Len(t, s.do("GET /_resolve/index/~*?expand_wildcards=all").Get("indices").Array(), 2, "the copy is gone, and the lock index stays")

	var dead atomic.Bool
	require.ErrorContains(t, splitVia(func(x *exchange) {
		if dead.Load() || s.handsOver(x) {
			dead.Store(true)
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}), "may still be write-blocked")
	s.do("PUT /~/_settings", `{"index.blocks.write":null}`)
	s.expect(g, s.request("after the copy", "~-1"), guard.Created, "~-1")

	require.NoError(t, splitVia(func(x *exchange) {
		if s.handsOver(x) {
			x.passUnheard()
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}))
	require.Equal(t, "2", s.registrySetting("number_of_shards"))
	s.expect(g, s.request("after the copy", "~-2"), guard.Located, "~-1")
}

func TestPatternAddedDuringASplitStays(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	var adding sync.WaitGroup
	client := clientFor(t, s.gateway(func(x *exchange) {
		if s.handsOver(x) { // the copy has been made and verified
			adding.Go(func() { s.init(registry.Spec{Scope: registry.DefaultScope, Indices: []string{s.name("~late")}}) })
			s.eventually(func() bool { return strings.Contains(s.do("GET /~/_mapping").Raw, s.name("~late")) })
		}
		x.pass()
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: 2})
	require.NoError(t, err)
	adding.Wait()
	s.requirePatterns("~-*", "~late")
}

// The gateway gives the answer that a write of the mapping gets if a split ends under it.
func TestPatternWrittenAsASplitEndsIsWrittenAgain(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	var refused atomic.Bool
	client := clientFor(t, s.gateway(func(x *exchange) {
		if x.request.Method == http.MethodPut && !refused.Swap(true) {
			x.WriteHeader(http.StatusNotFound)
			_, _ = fmt.Fprint(x, s.name(`{"error":{"type":"index_not_found_exception","reason":"no such index [~]","index":"~"}}`))
			return
		}
		x.pass()
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Scope: registry.DefaultScope, Indices: []string{s.name("~late")}})
	require.NoError(t, err)
	s.requirePatterns("~-*", "~late")
}

func TestSplitWhoseHandOverLandsLateLeavesTheNewIndex(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 20, `{}`)
	s.init(registry.Spec{})
	handOver := make(chan string, 1)
	var delayed atomic.Bool
	client := clientFor(t, s.gateway(func(x *exchange) {
		switch {
		case !strings.Contains(x.body, "remove_index"):
			x.pass()
		case !delayed.Swap(true):
			handOver <- x.body
			x.WriteHeader(http.StatusBadGateway)
		default: // it lands just before the call drops the copy
			s.do("POST /_aliases", <-handOver)
			x.pass()
		}
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: 2})
	require.Error(t, err)
	require.Equal(t, "2", s.registrySetting("number_of_shards"))
	require.Equal(t, 20, s.command("audit", "--json").exits(0).counts()["claims"])
}

// The gateway stands in for a cluster that balances three zones, with OpenSearch's words.
func TestDefaultReplicasSuitThreeZones(t *testing.T) {
	s := newSite(t)
	client := clientFor(t, s.gateway(func(x *exchange) {
		if strings.Contains(x.body, `"0-1"`) {
			x.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprint(x, `{"error":{"type":"illegal_argument_exception","reason":
				"Validation Failed: 1: expected max cap on auto expand to be a multiple of total awareness attributes [3];"}}`)
			return
		}
		x.pass()
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Indices: []string{s.name("~-*")}})
	require.NoError(t, err)
	require.Equal(t, "0-2", s.registrySetting("auto_expand_replicas"))
}

func TestTheRegistryFiltersLookUpsOfNewIDs(t *testing.T) {
	needOpenSearch(t, "a setting for that filter")
	const setting = "optimize_doc_id_lookup.fuzzy_set.enabled"
	s := newSite(t)
	g := s.guard(guard.Config{})
	require.Equal(t, "true", s.registrySetting(setting))

	ids := []string{"a", "b", "c"}
	for _, id := range ids {
		s.expect(g, s.request(id, "~-1"), guard.Created, "~-1")
		s.do("POST /~/_flush")
	}
	s.do("POST /~/_forcemerge?max_num_segments=1")
	for _, id := range ids {
		s.expect(s.guard(guard.Config{}), s.request(id, "~-2"), guard.Located, "~-1")
	}

	s.do("PUT /~/_settings", `{"index.`+setting+`":false}`)
	s.init(registry.Spec{})
	require.Equal(t, "false", s.registrySetting(setting), "an operator's choice stands")
}
