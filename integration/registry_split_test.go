package integration

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

func TestSplitIsRefusedWhileAnotherIsUnderWay(t *testing.T) {
	for _, step := range []string{"/_block/", "/_stats/"} {
		t.Run(strings.Trim(step, "/_"), func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			s.expect(g, s.request("old", "~-1"), guard.Created, "~-1")
			var overlapping sync.Once // it also holds back a slow read that is sent again
			second := make(chan error, 1)
			client := clientFor(t, s.gateway(func(x *exchange) {
				if strings.Contains(x.request.URL.Path, step) {
					overlapping.Do(func() {
						_, err := registry.Init(t.Context(), s.client, s.prefix, registry.Spec{Shards: 4})
						second <- err
					})
				}
				x.pass()
			}))
			_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: 2})
			require.NoError(t, err)
			require.Len(t, second, 1)
			refusal := <-second
			require.ErrorIs(t, refusal, registry.ErrTemporary)
			require.ErrorContains(t, refusal, "another split")
			require.Equal(t, "2", s.registrySetting("number_of_shards"))
			s.expect(g, s.request("old", "~-2"), guard.Located, "~-1")
			s.expect(g, s.request("new", "~-1"), guard.Created, "~-1")
		})
	}
}

func TestSplitThatIsOvertakenGoesOnFromTheNewIndex(t *testing.T) {
	for _, shards := range []int{2, 4} {
		t.Run(strconv.Itoa(shards), func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			var overtaken atomic.Bool
			client := clientFor(t, s.gateway(func(x *exchange) {
				if x.request.Method == http.MethodPut && !overtaken.Swap(true) {
					s.init(registry.Spec{Shards: 2})
				}
				x.pass()
			}))
			_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: shards})
			require.NoError(t, err)
			require.True(t, overtaken.Load())
			require.Equal(t, strconv.Itoa(shards), s.registrySetting("number_of_shards"))
			require.Empty(t, s.registrySetting("blocks.write"))
			s.expect(g, s.request("new", "~-1"), guard.Created, "~-1")
		})
	}
}

// Without its name, the next init would make a second registry beside it.
func TestRegistryKeepsItsNameWhicheverNameInitIsGiven(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 1, `{}`)
	alias := s.init(registry.Spec{}).Alias()
	initAs := func(name string, spec registry.Spec) {
		_, err := registry.Init(t.Context(), s.client, s.name(name), spec)
		require.NoError(t, err)
		require.True(t, s.hasClaim("id-0"), name)
		require.Equal(t, alias, s.openVia(s.url).Alias())
	}
	s.do("PUT /~/_alias/~nickname")
	initAs("~nickname", registry.Spec{Shards: 2})
	initAs("~nickname", registry.Spec{Shards: 4})
	initAs(s.do("GET /_resolve/index/~?expand_wildcards=all").Get("aliases.0.indices.0").Str, registry.Spec{})
}

// killSplit kills an init --shards 2 as it sends the first request that fits. It returns that request's path and body.
func (s *site) killSplit(fits func(*exchange) bool) (path, body string) {
	reached := make(chan [2]string, 1)
	var dead atomic.Bool
	splitter := s.command("init", "--shards", "2", "--url", s.gateway(func(x *exchange) {
		switch {
		case dead.Load():
			<-x.request.Context().Done()
		case fits(x):
			dead.Store(true)
			reached <- [2]string{x.request.URL.Path, x.body}
			<-x.request.Context().Done()
		default:
			x.pass()
		}
	})).start()
	request := <-reached
	splitter.kill()
	return request[0], request[1]
}

func (s *site) handsOver(x *exchange) bool {
	return strings.Contains(x.body, s.name(`"remove_index":{"index":"~"}`))
}

func TestScenarioKilledSplit(t *testing.T) {
	for name, mend := range map[string]func(*site) (shards string){
		"upkeep": func(s *site) string {
			s.upkeepVia(s.url).awaits(func(r upkeep.Report) bool { return r.Err == nil })
			return "1"
		},
		"init":  func(s *site) string { s.command("init").exits(0); return "1" },
		"rerun": func(s *site) string { s.command("init", "--shards", "2").exits(0); return "2" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			s.expect(g, s.request("old", "~-1"), guard.Created, "~-1")
			_, handOver := s.killSplit(s.handsOver)
			require.Equal(t, "true", s.registrySetting("blocks.write"))
			s.command("check").refuses("being split")

			require.Equal(t, mend(s), s.registrySetting("number_of_shards"))
			s.expect(g, s.request("new", "~-1"), guard.Created, "~-1")
			status, _ := s.try(http.MethodPost, "/_aliases", handOver)
			require.GreaterOrEqual(t, status, http.StatusBadRequest, "a splitter that was only paused can no longer hand over")
			for _, id := range []string{"old", "new"} {
				s.expect(g, s.request(id, "~-2"), guard.Located, "~-1")
			}
			require.NotContains(t, s.do("GET /~/_alias").Raw, "-split-leases-")
			require.Len(t, s.do("GET /_resolve/index/~*?expand_wildcards=all").Get("indices").Array(), 3, "the documents, the registry and its locks")
		})
	}
}

func TestLateBlockOfAKilledSplitIsRefusedAndAnOperatorsStays(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Horizon: upkeepHorizon})
	block, _ := s.killSplit(func(x *exchange) bool { return strings.Contains(x.request.URL.Path, "/_block/") })
	u := s.upkeepVia(s.url)
	u.awaits(func(r upkeep.Report) bool { return r.Err == nil })
	require.Equal(t, http.StatusNotFound, s.status("PUT "+block, ""))

	s.block("~")
	u.rounds(1)
	require.Equal(t, "true", s.registrySetting("blocks.write"))
}

func TestSplitClearsWhatAKilledSplitOfTheReleaseHasLeft(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 1, `{}`)
	alias := s.init(registry.Spec{}).Alias()
	s.do("PUT /"+alias+"-splitting", `{"settings":{"index.hidden":true}}`)
	s.block("~")
	s.do("POST /~/_split/"+alias+"-split1", `{"settings":{"index.number_of_shards":2}}`)
	s.command("init", "--shards", "2").exits(0)
	require.Len(t, s.do("GET /_resolve/index/~*?expand_wildcards=all").Get("indices").Array(), 3, "the documents, the registry and its locks")
	s.expect(s.guard(guard.Config{}), s.request("id-0", "~-2"), guard.Located, "~-1")
}
