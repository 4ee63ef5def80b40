package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

func numberedIDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = numberedID(i)
	}
	return ids
}

func TestFindIDsIsExactAndHoldsNoScroll(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-narrow", `{"settings":{"max_result_window":2}}`)
	for _, index := range []string{"~-narrow", "~-1", "~-2", "~-closed"} {
		s.load(index, 20, `{}`)
	}
	s.do("POST /~-*/_refresh")
	s.do("POST /~-closed/_close")
	indices := []string{s.name("~-narrow"), s.name("~-1"), s.name("~-2"), s.name("~-closed")}
	for i := range 40 { // more than a request line holds
		indices = append(indices, s.name(fmt.Sprintf("~-missing-%0200d", i)))
	}
	client := es.New(clientFor(t, s.gateway(func(x *exchange) {
		assert.NotContains(t, x.request.URL.Query(), "scroll")
		x.pass()
	})))

	hits, err := es.FindIDs(t.Context(), client, indices, append(numberedIDs(15), "absent", numberedID(0)))
	require.NoError(t, err)
	var want []es.Hit
	for _, index := range indices[:3] {
		for _, id := range numberedIDs(15) {
			want = append(want, es.Hit{Ref: es.Ref{ID: id, Index: index}})
		}
	}
	require.ElementsMatch(t, want, hits)
}

func TestScansFitALowResultWindow(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"max_result_window":50,"number_of_shards":2}}`)
	s.load("~-1", 300, `{}`)
	s.load("~-2", 120, `{}`)
	require.Equal(t, map[string]int{"scanned": 420, "claimed": 300, "duplicates": 120}, s.command("init", "--json", "--indices", "~-*").exits(0).counts())
	require.Equal(t, 120, s.command("audit", "--json").exits(3).counts()["duplicates"])
}

func TestScanTakesManyShardsAFewAtATime(t *testing.T) {
	const shards = 34
	s := newSite(t)
	s.do("PUT /~-1", fmt.Sprintf(`{"settings":{"number_of_shards":%d,"number_of_replicas":0}}`, shards))
	s.load("~-1", 500, `{}`)
	s.do("POST /~-1/_refresh")
	seen := map[string]int{}
	for page, err := range es.Scan(t.Context(), es.New(s.client), es.Search{Indices: []string{s.name("~-1")}}) {
		require.NoError(t, err)
		require.Less(t, s.do("GET /~-1/_stats/search").Get("_all.total.search.scroll_current").Int(), int64(shards))
		for _, hit := range page {
			seen[hit.ID]++
			require.Equal(t, 1, seen[hit.ID])
		}
	}
	require.Len(t, seen, 500)
}

const noShardsReply = `{"_shards":{"total":0,"successful":0,"failed":0},"hits":{"total":{"value":0}}}`

func TestSearchFailuresAreNeverEmptyResults(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1/_doc/a?refresh=true", `{"n":1}`)
	scanError := func(url, query string) error {
		search := es.Search{Indices: []string{s.name("~-1")}, Query: query}
		return es.ReadAhead(t.Context(), es.New(clientFor(t, url)), search, func([]es.Hit) error { return nil })
	}
	unreached := s.gateway(func(x *exchange) { _, _ = fmt.Fprint(x, noShardsReply) })
	require.ErrorContains(t, scanError(unreached, ""), "reached no shard")
	_, err := es.FindIDs(t.Context(), es.New(clientFor(t, unreached)), []string{s.name("~-1")}, []string{"a"})
	require.ErrorContains(t, err, "reached no shard")
	err = scanError(s.url, `{"term":{"n":"text"}}`)
	require.ErrorContains(t, err, s.name(`shard 0 of "~-1"`))
	require.ErrorContains(t, err, "number_format_exception")
}

// The gateway stands in for Elasticsearch's frozen indices, and for those without sequence numbers.
func TestBackfillOfIndicesThatOnlyElasticsearchHas(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 10, `{}`)
	var refused atomic.Bool
	client := clientFor(t, s.gateway(func(x *exchange) {
		searches := strings.HasSuffix(x.request.URL.Path, "/_search")
		switch {
		case searches && x.request.URL.Query().Get("ignore_throttled") != "false":
			_, _ = fmt.Fprint(x, noShardsReply)
		case searches && strings.Contains(x.body, "_seq_no"):
			refused.Store(true)
			x.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprint(x, `{"error":{"type":"illegal_argument_exception","reason":"sequence numbers are disabled"}}`)
		default:
			x.pass()
		}
	}))
	_, err := registry.Init(t.Context(), client, s.prefix, registry.Spec{Indices: []string{s.name("~-*")}})
	require.NoError(t, err)
	require.True(t, refused.Load())
	require.True(t, s.hasClaim(numberedID(9)))
}
