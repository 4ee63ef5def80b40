package integration

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestScenarioFailedSetUp(t *testing.T) {
	// Each request of Init fails in turn, until there is none left to fail.
	for failing, failed := int64(1), true; failed; failing++ {
		s := newSiteAt(t, engineURL(t))
		var seen atomic.Int64
		client := clientFor(t, s.gateway(func(x *exchange) {
			if seen.Add(1) == failing {
				x.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			x.pass()
		}))
		spec := registry.Spec{Indices: []string{s.name("~-*")}}
		_, err := registry.Init(t.Context(), client, s.prefix, spec)
		failed = seen.Swap(failing) >= failing // no later request fails
		require.Equal(t, failed, err != nil, "request %d: %v", failing, err)

		reg, err := registry.Init(t.Context(), client, s.prefix, spec)
		require.NoError(t, err)
		state, err := reg.State(t.Context())
		require.NoError(t, err)
		require.Equal(t, []registry.Scope{{Name: registry.DefaultScope, Indices: spec.Indices, Moves: registry.MovesSeries}}, state.Scopes)
		mappings := s.do("GET /~/_mapping").Get("*.mappings")
		require.Equal(t, "false", mappings.Get("enabled").Raw)
		require.EqualValues(t, 2, mappings.Get("_meta.createonce.format").Int())
	}
}

func TestRacingInitsShareOneRegistry(t *testing.T) {
	s := newSite(t)
	aliases := make([]string, 6)
	var racing sync.WaitGroup
	for i := range aliases {
		racing.Go(func() {
			reg, err := registry.Init(t.Context(), s.client, s.prefix, registry.Spec{Indices: []string{s.name("~-*")}})
			if assert.NoError(t, err) {
				aliases[i] = reg.Alias()
			}
		})
	}
	racing.Wait()
	for _, alias := range aliases {
		require.Equal(t, aliases[0], alias)
	}

	_, err := registry.Init(t.Context(), s.client, s.prefix, registry.Spec{Horizon: time.Hour})
	require.ErrorContains(t, err, "horizon of 15m")
}

func TestRegistryIsSafeFromTemplatesAndPatterns(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"drop":{}}]}`)
	s.do("PUT /~-1")
	s.do("PUT /_index_template/~", `{"index_patterns":["~*"],"template":{
		"settings":{"default_pipeline":"~","final_pipeline":"~","translog.durability":"async"},
		"aliases":{"~-everything":{}},
		"mappings":{"dynamic":"strict","_routing":{"required":true},"properties":{"index":{"type":"long"}}}}}`)
	s.init(registry.Spec{Indices: []string{s.name("~*")}})
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	s.expect(g, s.request("a", "~-1"), guard.Located, "~-1")

	described := s.do("GET /~").Get("*")
	require.Equal(t, "request", described.Get("settings.index.translog.durability").Str)
	require.Len(t, described.Get("aliases").Map(), 1)

	_, err := g.CreateOrLocate(t.Context(), s.request("b", "~"))
	require.ErrorIs(t, err, guard.ErrRejected, "the registry is no target, though the pattern matches it")
	s.init(registry.Spec{OnConflict: func(c registry.Conflict) { t.Errorf("the registry was adopted: %v", c) }})

	s.do("PUT /~/_settings", `{"index.translog.durability":"async"}`)
	_, err = registry.Open(t.Context(), s.client, s.prefix)
	require.ErrorIs(t, err, registry.ErrNotReady)
	require.ErrorContains(t, err, "durability")
}

func TestDeletedRegistryIsAnError(t *testing.T) {
	s := newSite(t)
	r, g := resolver.New(s.init(registry.Spec{})), s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	requireNotReady := func() {
		_, err := g.CreateOrLocate(t.Context(), s.request("a", "~-1"))
		require.ErrorIs(t, err, registry.ErrNotReady)
		requireStop(t, err, "deleted")
		_, err = r.Locate(t.Context(), "a")
		require.ErrorIs(t, err, registry.ErrNotReady)
	}

	s.do("DELETE /~")
	requireNotReady()
	require.Len(t, s.do("GET /_resolve/index/~*?expand_wildcards=all").Get("indices").Array(), 1, "no index was created")

	s.init(registry.Spec{})
	requireNotReady()
	s.expect(s.guard(guard.Config{}), s.request("a", "~-2"), guard.Located, "~-1")
}
