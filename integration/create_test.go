package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestRacingCreatorsGetOneWinner(t *testing.T) {
	const callers, ids, indices = 64, 1000, 8
	s := newSite(t)
	guards := []*guard.Guard{s.guard(guard.Config{}), s.guard(guard.Config{}), s.guard(guard.Config{}), s.guard(guard.Config{})}
	results := make([][]guard.Result, callers)
	var racing sync.WaitGroup
	for caller := range callers {
		racing.Go(func() {
			for i := range ids {
				req := s.request(numberedID(i), fmt.Sprintf("~-%d", caller%indices))
				req.Body = map[string]int{"caller": caller}
				result, _ := guards[caller/indices%len(guards)].CreateOrLocate(t.Context(), req)
				results[caller] = append(results[caller], result)
			}
		})
	}
	racing.Wait()

	where, winners := s.requireUnique(ids), map[string]string{}
	for caller := range results {
		for _, result := range results[caller] {
			require.NoError(t, result.Err)
			require.Equal(t, where[result.ID], result.Index)
			if result.Outcome == guard.Created {
				require.NotContains(t, winners, result.ID)
				winners[result.ID] = fmt.Sprintf(`{"caller":%d}`, caller)
			}
		}
	}
	for _, doc := range s.documents(true) {
		require.Equal(t, winners[doc.ID], doc.Source)
	}
}

func TestScenarioRollover(t *testing.T) {
	s := newSite(t)
	s.rolloverAlias()
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-write"), guard.Created, "~-000001")
	s.rollOver()
	s.expect(g, s.request("a", "~-write"), guard.Located, "~-000001")
	time.Sleep(1100 * time.Millisecond) // the lifetime of a resolved name
	s.expect(g, s.request("b", "~-write"), guard.Created, "~-000002")
	s.expect(g, s.request("a", "~-write"), guard.Located, "~-000001")
	s.requireUnique(2)
}

func TestScenarioRouting(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":8}}`)
	s.do("PUT /~-1/_doc/unguarded?routing=r0", `{}`)
	s.do("PUT /~-1/_doc/unguarded?routing=r1", `{}`)
	require.Len(t, s.holders()["unguarded"], 2, "the routings must hash apart")

	s.init(registry.Spec{})
	results := make([]guard.Result, 8)
	var racing sync.WaitGroup
	for i := range results {
		g, req := s.guard(guard.Config{}), s.request("a", "~-1")
		req.Routing = fmt.Sprint("r", i)
		racing.Go(func() { results[i], _ = g.CreateOrLocate(t.Context(), req) })
	}
	racing.Wait()

	require.Equal(t, map[guard.Outcome]int{guard.Created: 1, guard.Located: 7}, tally(results))
	require.Len(t, s.holders()["a"], 1)
	for _, result := range results {
		require.Equal(t, result.Routing, s.do("GET /"+result.Index+"/_doc/a?routing="+result.Routing).Get("_routing").Str)
	}
}

func TestScenarioGatewayTimeout(t *testing.T) {
	for name, lost := range map[string]func(*exchange) bool{
		"documents": (*exchange).writesDocuments,
		"claims":    func(x *exchange) bool { return strings.HasSuffix(x.request.URL.Path, "/_bulk") && !x.writesDocuments() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.rolloverAlias()
			s.init(registry.Spec{})
			impatient := s.guardVia(s.gateway(func(x *exchange) {
				if !lost(x) {
					x.pass()
					return
				}
				x.passUnheard()
				x.WriteHeader(http.StatusGatewayTimeout)
			}), guard.Config{RetryFor: time.Nanosecond})
			_, err := impatient.CreateOrLocateAll(t.Context(), s.requests(100, "~-write"))
			require.ErrorIs(t, err, guard.ErrTemporary)

			s.rollOver()
			results, err := s.guard(guard.Config{Grace: time.Second}).CreateOrLocateAll(t.Context(), s.requests(100, "~-write"))
			require.NoError(t, err)
			where := s.requireUnique(100)
			for _, result := range results {
				if name == "documents" { // a claim whose document was never sent may be given back
					require.Equal(t, s.name("~-000001"), where[result.ID])
				}
				require.Equal(t, where[result.ID], result.Index)
			}
		})
	}
}

func TestUsersRetrierResendsNoWrite(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	var writes atomic.Int64
	client, err := elastic.NewSimpleClient(
		elastic.SetURL(s.gateway(func(x *exchange) {
			if x.writesDocuments() {
				writes.Add(1)
				x.WriteHeader(http.StatusBadGateway)
				return
			}
			x.pass()
		})),
		elastic.SetRetrier(elastic.NewBackoffRetrier(elastic.NewSimpleBackoff(1, 1, 1))), elastic.SetRetryStatusCodes(http.StatusBadGateway))
	require.NoError(t, err)
	reg, err := registry.Open(t.Context(), client, s.prefix)
	require.NoError(t, err)
	g, err := guard.New(reg, guard.Config{RetryFor: time.Nanosecond})
	require.NoError(t, err)
	_, err = g.CreateOrLocate(t.Context(), s.request("a", "~-1"))
	require.ErrorIs(t, err, guard.ErrTemporary)
	require.EqualValues(t, 1, writes.Load())
}

func TestTargets(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-routed", `{"settings":{"number_of_shards":4},"aliases":{"~tenant":{"routing":"t7"},"~-both":{}}}`)
	s.do("PUT /~-other", `{"aliases":{"~-both":{}}}`)
	g := s.guard(guard.Config{})

	require.Equal(t, "t7", s.expect(g, s.request("routed", "~tenant"), guard.Created, "~-routed").Routing)
	require.Equal(t, "t7", s.do("GET /~tenant/_doc/routed").Get("_routing").Str)
	s.expect(g, s.request("plus", "~-a+b%41é"), guard.Created, "~-a+b%41é")
	for _, id := range []string{"missing", "existing"} {
		s.expect(s.guard(guard.Config{}), s.request(id, "<~-{now/y{yyyy}}>"), guard.Created, "~-"+time.Now().UTC().Format("2006"))
	}

	otherRouting := s.request("x", "~tenant")
	otherRouting.Routing = "t8"
	for cause, req := range map[string]guard.Request{
		"routes by":   otherRouting,
		"not covered": s.request("x", "~elsewhere"),
		"lowercase":   s.request("x", "~-Upper"),
		"no new ID":   s.request("x", "~-*"),
		"open ended":  s.request("x", "<~-{now>"),
		"is empty":    s.request("x", ""),
	} {
		_, err := g.CreateOrLocate(t.Context(), req)
		require.ErrorIs(t, err, guard.ErrRejected, cause)
		require.ErrorContains(t, err, cause)
	}
	_, err := g.CreateOrLocate(t.Context(), s.request("x", "~-both"))
	requireStop(t, err, "write index")
	_, err = s.guard(guard.Config{RequireIndex: true}).CreateOrLocate(t.Context(), s.request("x", "~-absent"))
	require.ErrorIs(t, err, guard.ErrRejected)

	require.False(t, s.hasClaim("x"))
	require.Empty(t, s.do("GET /_resolve/index/~elsewhere*,~-absent*").Get("indices").Array())
}

// requireStop requires an error that is neither to be repeated nor to be dead-lettered.
func requireStop(t *testing.T, err error, cause string) {
	t.Helper()
	require.ErrorContains(t, err, cause)
	require.NotErrorIs(t, err, guard.ErrRejected)
	require.NotErrorIs(t, err, guard.ErrTemporary)
}

func TestUsersTextStaysText(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	ids := []string{"a/b", "a+b", "a b", "%2F", "..", "a\nb", `"}}`, `\`, "\x00", "_search", "😀", "\u2028", strings.Repeat("é", 256)}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		ids = append(ids, fmt.Sprint(i, string([]rune{random.Int32N(0x80), random.Int32N(0xd800), 0x10000 + random.Int32N(0xffff)})))
	}
	const body = `{"big":9007199254740993123,"exact":1.10,"html":"<&>","text":"\n{\"delete\":{\"_id\":\"a/b\"}}"}`
	reqs := make([]guard.Request, len(ids))
	for i, id := range ids {
		reqs[i] = guard.Request{ID: id, Index: s.name("~-1"), Routing: id, Body: json.RawMessage(strings.ReplaceAll(body, `,"`, ",\r\n  \""))}
	}
	_, err := g.CreateOrLocateAll(t.Context(), reqs)
	require.NoError(t, err)

	where, r := s.requireUnique(len(ids)), resolver.New(s.openVia(s.url))
	for _, id := range ids {
		doc, err := r.Get(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, resolver.Location{ID: id, Index: where[id], Routing: id}, doc.Location)
		require.Equal(t, body, string(doc.Source)) //nolint:testifylint // The very bytes must be kept.
	}
}

func TestRejectedBodyFreesItsID(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1", `{"mappings":{"dynamic":"strict","properties":{"@timestamp":{"type":"date"},"v":{"type":"long"}}}}`)
	g := s.guard(guard.Config{})
	reqs := s.requests(4, "~-1")
	reqs[1].Body, reqs[2].Body = `{"v":"text"}`, `{"unknown":1}`
	results, err := g.CreateOrLocateAll(t.Context(), reqs)
	require.ErrorIs(t, err, guard.ErrRejected)
	require.Equal(t, map[guard.Outcome]int{guard.Created: 2, guard.Failed: 2}, tally(results))

	var details *guard.Error
	require.ErrorAs(t, results[1].Err, &details)
	require.Equal(t, http.StatusBadRequest, details.Status)
	require.Contains(t, details.Type, "parsing_exception")
	s.expect(g, s.request("id-1", "~-2"), guard.Created, "~-2")
	s.expect(g, s.request("id-2", "~-2"), guard.Created, "~-2")
}

// The engine refuses one of two writes that map a new field at once as different types, and takes it when repeated.
func TestWritersRacingToMapAFieldLoseNoDocument(t *testing.T) {
	const rounds = 15
	s := newSite(t)
	guards := map[string]*guard.Guard{"1": s.guard(guard.Config{}), "1.5": s.guard(guard.Config{})}
	for round := range rounds {
		var writers sync.WaitGroup
		for value, g := range guards {
			req := s.request(fmt.Sprint(round, "-", value), "~-1")
			req.Body = fmt.Sprintf(`{"field%d":%s}`, round, value)
			writers.Go(func() {
				_, err := g.CreateOrLocate(t.Context(), req)
				assert.NoError(t, err)
			})
		}
		writers.Wait()
	}
	s.requireUnique(rounds * len(guards))

	atOddsWithItself := s.request("mixed", "~-1")
	atOddsWithItself.Body = `{"list":[1,1.5]}`
	_, err := guards["1"].CreateOrLocate(t.Context(), atOddsWithItself)
	require.ErrorIs(t, err, guard.ErrRejected)
	require.False(t, s.hasClaim("mixed"))
}

func TestCrashedCreatorIsFinishedInItsPlace(t *testing.T) {
	s := newSite(t)
	r := resolver.New(s.init(registry.Spec{}))
	s.crashCreator(s.request("a", "~-tenant1"))
	_, err := r.Locate(t.Context(), "a")
	require.ErrorIs(t, err, resolver.ErrNotFound)

	g := s.guard(guard.Config{Grace: 100 * time.Millisecond})
	for _, replaces := range []bool{false, true} {
		elsewhere := s.request("a", "~-tenant2")
		elsewhere.Replace = replaces
		_, err = g.CreateOrLocate(t.Context(), elsewhere)
		require.ErrorIs(t, err, guard.ErrPending)
	}
	require.Empty(t, s.holders())

	s.expect(g, s.request("a", "~-tenant1"), guard.Created, "~-tenant1")
	s.expect(g, s.request("a", "~-tenant2"), guard.Located, "~-tenant1")
}

func TestCreateNeverGoesBackToAnIndexThatWasEmptied(t *testing.T) {
	for name, empty := range map[string]func(s *site){
		"by a query": func(s *site) {
			needReindex(s.t)
			s.do("POST /" + january + "/_refresh")
			s.do("POST /"+january+"/_delete_by_query?refresh=true", `{"query":{"match_all":{}}}`)
		},
		"by making it again": func(s *site) {
			s.do("DELETE /" + january)
			s.do("PUT /" + january)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.init(registry.Spec{Horizon: shortHorizon})
			g := s.guard(guard.Config{Grace: 100 * time.Millisecond})
			s.expect(g, s.request("a", january), guard.Created, january)
			empty(s)

			_, err := g.CreateOrLocate(t.Context(), s.request("a", february))
			require.ErrorIs(t, err, guard.ErrPending)
			require.Empty(t, s.holders())

			time.Sleep(shortHorizon)
			s.expect(g, s.request("a", february), guard.Created, february)
		})
	}
}
