package integration

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func TestSplitIsRefusedWhileAnotherIsUnderWay(t *testing.T) {
	for _, step := range []string{"/_block/", "/_split/", "/_stats/", "/_aliases"} {
		t.Run(strings.Trim(step, "/_"), func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			s.expect(g, s.request("old", "~-1"), guard.Created, "~-1")
			var overlapped atomic.Bool
			second := make(chan error, 1)
			client := clientFor(t, s.gateway(func(x *exchange) {
				if strings.Contains(x.request.URL.Path, step) && !overlapped.Swap(true) {
					_, err := registry.Init(t.Context(), s.client, s.prefix, registry.Spec{Shards: 4})
					second <- err
				}
				x.pass()
			}))
			_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Shards: 2})
			require.NoError(t, err)
			require.True(t, overlapped.Load())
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
	initAs(alias+"-split2", registry.Spec{})
}
