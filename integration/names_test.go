package integration

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

func TestResolveAllAgreesWithResolve(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	s.rolloverAlias()
	s.rollOver()
	s.do("PUT /~-000001,~-000002/_alias/~-all")
	asked := strings.Fields(s.name("~-000001 ~-write ~-all ~-missing ~ <~-{now/y{yyyy}}> <~-write> bad*name"))
	client := es.New(s.client)
	answers := names.ResolveAll(t.Context(), client, asked)
	for i, name := range asked {
		want, err := names.Resolve(t.Context(), client, name)
		got := answers[i]
		require.Equal(t, err, got.Err, name)
		require.ElementsMatch(t, want.Aliases, got.Aliases, name)
		want.Aliases, got.Aliases = nil, nil
		require.Equal(t, want, got.Target, name)
	}
	require.ElementsMatch(t, []string{s.name("~-000001"), s.name("~-000002")}, answers[1].Members)
}

func TestResolveAllSharesRequests(t *testing.T) {
	s := newSite(t)
	var asked []string
	for i := range 4 {
		asked = append(asked, s.name(fmt.Sprint("~-", i)))
		s.do("PUT /" + asked[i])
	}
	var requests atomic.Int64
	client := es.New(clientFor(t, s.gateway(func(x *exchange) {
		if strings.HasPrefix(x.request.URL.Path, "/_resolve") {
			requests.Add(1)
		}
		x.pass()
	})))
	for i := range 996 {
		asked = append(asked, asked[i])
	}
	for i, answer := range names.ResolveAll(t.Context(), client, asked) {
		require.NoError(t, answer.Err)
		require.Equal(t, []string{asked[i]}, answer.Members)
		require.False(t, answer.Missing)
	}
	require.LessOrEqual(t, requests.Load(), int64(5))
}
