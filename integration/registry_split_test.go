package integration

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func TestSplitThatIsOvertakenEndsWithNoBlock(t *testing.T) {
	for _, step := range []string{"/_block/", "/_split/", "/_stats/"} {
		t.Run(strings.Trim(step, "/_"), func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			var overtaken atomic.Bool
			client := clientFor(t, s.gateway(func(x *exchange) {
				if strings.Contains(x.request.URL.Path, step) && !overtaken.Swap(true) {
					s.init(registry.Spec{Shards: 2})
				}
				x.pass()
			}))
			ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
			defer cancel()
			_, err := registry.Init(ctx, client, s.prefix, registry.Spec{Shards: 2})
			require.NoError(t, err)
			require.NoError(t, ctx.Err(), "it waited for an index that was gone")
			require.True(t, overtaken.Load())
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
