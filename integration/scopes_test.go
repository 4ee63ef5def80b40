package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

const orders, users = "~-orders-1", "~-users-1"

// refusesInit requires that init fails, names the causes, and leaves the registry as it was.
func (s *site) refusesInit(args []string, causes ...string) {
	s.t.Helper()
	_, before := s.try(http.MethodGet, "/~/_mapping", "")
	said := s.command(append([]string{"init"}, args...)...).exits(2).stderr.String()
	for _, cause := range causes {
		require.Contains(s.t, said, s.name(cause))
	}
	_, after := s.try(http.MethodGet, "/~/_mapping", "")
	require.Equal(s.t, before.Raw, after.Raw)
}

func twoDatasets(t *testing.T) *site {
	s := newSite(t)
	s.command("init", "--indices", "~-orders-*").exits(0)
	s.command("init", "--scope", "users", "--indices", "~-users-*").exits(0)
	return s
}

func TestScenarioSecondDataset(t *testing.T) {
	s := newSite(t)
	s.do("PUT /"+orders+"/_doc/1", `{"order":1}`)
	s.do("PUT /"+users+"/_doc/1", `{"user":1}`)
	said := s.command("init", "--indices", "~-orders-*").exits(0).stdout.String()
	require.True(t, strings.HasSuffix(said, s.name("An ID is now unique across ~-orders-* (scope default).\n")), said)
	s.refusesInit([]string{"--indices", "~-users-*", "--each-series", "--registry", "~"},
		"init --scope default --indices '~-users-*' --each-series='true' --registry '~'", "To keep its IDs apart")
	s.command("init", "--indices", "~-orders-2*").exits(0)
	require.Equal(t, 1, s.command("init", "--json", "--scope", "users", "--indices", "~-users-*").exits(0).counts()["scanned"])

	items := s.serve().bulk("/_bulk",
		act("index", "1", in(users)), `{"user":2}`, act("create", "1", in("~-orders-2")), `{}`, act("create", "1", in("~-users-2")), `{}`,
		act("create", "2", in(orders)), `{}`, act("create", "2", in(users)), `{}`, act("delete", "2", in(orders)))
	require.Equal(t, []int{200, 409, 409, 201, 201, 200}, statuses(items))
	require.Equal(t, s.name(orders+" "+users), items[1].Get("_index").Str+" "+items[2].Get("_index").Str)
	require.Equal(t, `{"order":1}`, s.source(orders, "1"))
	require.Equal(t, []string{s.name(users)}, s.holders()["2"])

	require.Contains(t, s.command("locate", "1").exits(2).stderr.String(), "default, users")
	require.Equal(t, s.name("1\t"+users+"\n"), s.command("locate", "--scope", "users", "1").exits(0).stdout.String())
	require.Equal(t, "deleted", s.command("explain", "--json", "--scope", "default", "2").exits(0).json().Get("state").Str)
	require.Equal(t, map[string]int{"documents": 3, "claims": 4}, s.command("audit", "--json").exits(0).counts())
	require.Equal(t, `["default","users"]`, s.command("check", "--json").exits(0).json().Get("scopes.#.name").Raw)
}

func TestScenarioTenants(t *testing.T) {
	const rows = 20
	acme, zeta := "~-acme-2025.01", "~-zeta-2025.01"
	s := newSite(t)
	s.load(acme, rows, `{"of":"acme"}`)
	s.load(zeta, rows, `{"of":"zeta"}`)
	scanned := s.command("scan", "--indices", "~-*").exits(3).stdout.String()
	require.Contains(t, scanned, "share most of their IDs with different content")
	require.Contains(t, scanned, "--each-series")
	s.refusesInit([]string{"--indices", "~-*"}, acme+" and "+zeta+" share most of their IDs", "--each-series", "--confirm")
	require.Equal(t, 2*rows, s.command("init", "--json", "--indices", "~-*", "--each-series").exits(0).counts()["claimed"])

	s.makeStream("~-stream")
	replay := s.file("in", "id,to,@timestamp", "id-0,acme-2025.02,2025-01-01", "id-0,zeta-2025.02,2025-01-01", "id-0,new-2025.01,2025-01-01",
		"id-0,new-2025.02,2025-01-01", "id-0,stream,2025-01-01")
	require.Equal(t, map[string]int{"read": 5, "created": 2, "located": 3}, s.importInto("~-{to}", replay, "--on-duplicate", "skip").exits(0).counts())
	require.Len(t, s.holders()["id-0"], 4)

	p := s.serve()
	p.do("PUT /~-acme-2025.02/_doc/id-1", `{"of":"acme"}`)
	require.Equal(t, []string{s.name("~-acme-2025.02"), s.name(zeta)}, s.holders()["id-1"])
	require.Equal(t, http.StatusBadRequest, p.status("DELETE /~-*-2025.01/_doc/id-2", ""))
	p.do("DELETE /~-zeta-*/_doc/id-2")
	require.Equal(t, []string{s.name(acme)}, s.holders()["id-2"])

	require.Zero(t, s.command("repair", "--json", "--keep", "claimed", "--apply", "--backup", s.path("backup")).exits(0).counts()["deleted"])
	require.Contains(t, s.command("locate", "id-1").exits(2).stderr.String(), "default/INDEX")
	require.Contains(t, s.command("locate", "--scope", "default/"+acme, "id-1").exits(0).stdout.String(), "acme-2025.02")
	for _, wrong := range []string{"~-acme", "~other-2025.01"} {
		s.command("release", "--scope", "default/"+wrong, "id-1").exits(2)
	}
	require.Equal(t, http.StatusBadRequest, p.status("GET /~-*-2025.01/_doc/id-3", ""))
	s.refusesInit([]string{"--no-each-series"}, "would orphan their claims")
}

func TestTenantsWithTheSameIDsShareRequests(t *testing.T) {
	const tenants, rows = 12, 50
	s := newSite(t)
	s.init(registry.Spec{EachSeries: new(true)})
	var reqs []guard.Request
	for tenant := range tenants {
		s.do(fmt.Sprintf("PUT /~-t%d", tenant), `{"settings":{"number_of_replicas":0}}`)
		for row := range rows {
			reqs = append(reqs, s.request(fmt.Sprint(row%(rows/2)), fmt.Sprintf("~-t%d", tenant)))
		}
	}
	var bulks atomic.Int64
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Count(x.body, `"_id":"0"`) > 1 {
			bulks.Add(1)
		}
		x.pass()
	}), guard.Config{})
	for _, want := range []map[guard.Outcome]int{{guard.Created: len(reqs) / 2, guard.Located: len(reqs) / 2}, {guard.Located: len(reqs)}} {
		results, err := g.CreateOrLocateAll(t.Context(), reqs)
		require.NoError(t, err)
		require.Equal(t, want, tally(results))
		for i, result := range results {
			require.Equal(t, reqs[i].Index, result.Index)
		}
	}
	require.Positive(t, bulks.Load(), "no bulk had the same ID for two tenants")
}

func TestIDsOfAnyLengthStayInTheirScope(t *testing.T) {
	s := twoDatasets(t)
	reg := s.openVia(s.url)
	g, long := s.guardVia(s.url, guard.Config{}), strings.Repeat("é", es.MaxIDBytes/2)
	forged := reg.Alias()[strings.LastIndex(reg.Alias(), "-")+1:] + ":users|1"
	for _, id := range []string{"1", long, forged} {
		s.expect(g, s.request(id, orders), guard.Created, orders)
		s.expect(g, s.request(id, users), guard.Created, users)
		s.expect(g, s.request(id, "~-users-2"), guard.Located, users)
	}
	require.Equal(t, map[string]int{"documents": 6, "claims": 6}, s.command("audit", "--json").exits(0).counts())

	require.ErrorIs(t, g.Delete(t.Context(), long), guard.ErrStop)
	require.NoError(t, g.In("users").Delete(t.Context(), long))
	found, err := resolver.New(reg).In(registry.DefaultScope).Locate(t.Context(), long)
	require.NoError(t, err)
	require.Equal(t, s.name(orders), found.Index)
}

func TestUpkeepWorksByScope(t *testing.T) {
	s := twoDatasets(t)
	for _, index := range []string{orders, "~-orders-2", users, "~-users-2"} {
		s.do("PUT /"+index+"/_doc/1", `{}`)
	}
	s.command("init").exits(0)
	require.Equal(t, 2, s.command("audit", "--json").exits(3).counts()["duplicates"])
	require.Contains(t, s.command("audit", "--scope", "users").exits(3).stdout.String(), "of scope users")
	s.command("repair", "--scope", "users", "--keep", "claimed", "--apply", "--backup", s.path("backup")).exits(0)
	require.Equal(t, strings.Fields(s.name(orders+" ~-orders-2 "+users)), s.holders()["1"])

	s.do("DELETE /" + users)
	require.Zero(t, s.command("prune", "--json", "--apply", "--scope", "default").exits(0).counts()["released"])
	require.Equal(t, 1, s.command("prune", "--json", "--apply").exits(0).counts()["released"])
	require.Contains(t, s.command("audit", "--scope", "none").exits(2).stderr.String(), "default, users")
}

func TestScenarioRemovedPattern(t *testing.T) {
	s := newSite(t)
	old, current := "~-orders-2024.12", "~-orders-2025.01"
	s.do("PUT /"+users+"/_doc/2", `{"user":2}`)
	s.do("PUT /"+old+"/_doc/3", `{}`)
	s.do("PUT /"+old+"/_doc/4", `{}`)
	s.command("init", "--indices", "~-orders-2024*,~-orders-2025*,~-users-*").exits(0)
	s.command("init", "--remove", "~-users-*,~-orders-2024*").exits(0)
	require.Equal(t, []int{201, 201}, statuses(s.serve().bulk("/"+current+"/_bulk", act("index", "2"), `{"order":2}`, act("create", "3"), `{}`)))
	require.Equal(t, `{"user":2} {"order":2}`, s.source(users, "2")+" "+s.source(current, "2"))
	s.command("locate", "4").exits(4)
	require.Equal(t, 1, s.command("prune", "--json", "--apply").exits(0).counts()["released"])
	require.Equal(t, `{}`, s.source(old, "4"))
}

func TestAScopeCanBeRemovedAndMadeAnew(t *testing.T) {
	s := twoDatasets(t)
	s.do("PUT /"+users+"/_doc/1", `{}`)
	s.command("init", "--scope", "users", "--immutable", "--indices", "~-users-*").exits(0)
	s.command("init", "--remove", "~-users-*").exits(0)
	require.Equal(t, 1, s.command("prune", "--json", "--apply").exits(0).counts()["released"])
	again := s.command("init", "--json", "--scope", "users", "--each-series", "--indices", "~-users-*").exits(0)
	require.Equal(t, "[true,false]", again.json().Get(`scopes.#(name=="users").[each_series,immutable]`).Raw)
	s.command("audit").exits(0)
}

func TestScenarioTwoRegistries(t *testing.T) {
	s := newSite(t)
	s.do("PUT /"+orders, `{"aliases":{"~all":{}}}`)
	s.command("init", "--registry", "~other", "--indices", "~-orders-*").exits(0)
	s.refusesInit([]string{"--indices", "~-*"}, `registry "~other" already has pattern`)
	s.refusesInit([]string{"--indices", "~all", "--confirm"}, `registry "~other" already has index "`+orders)
}

func TestScenarioMovingAlias(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-plain-000001", `{"aliases":{"~plain":{}}}`)
	s.refusesInit([]string{"--indices", "~plain"}, `Cover "~-plain-*"`)
	s.do("PUT /~-by-hand-2025.01")
	s.do("PUT /~-by-hand-2025.02", `{"aliases":{"~current":{"is_write_index":true}}}`)
	s.refusesInit([]string{"--indices", "~current"}, `Cover "~-by-hand-*"`)
	s.do("PUT /~-v2", `{"aliases":{"~write":{},"~read":{}}}`)
	s.refusesInit([]string{"--indices", "~write"}, `Cover "~-v*"`)

	s.do("PUT /~-kept-000001", `{"aliases":{"~kept":{"is_write_index":true}}}`)
	s.command("init", "--indices", "~kept,~read,~plain,~-plain-*").exits(0)
}

func TestEveryKindOfTemplateCoversAnIndexFromItsFirstWrite(t *testing.T) {
	s := newSite(t)
	t.Cleanup(func() {
		s.try(http.MethodDelete, "/_template/~", "")
		s.try(http.MethodDelete, "/_index_template/~composed", "")
		s.try(http.MethodDelete, "/_component_template/~", "")
	})
	s.do("PUT /_template/~", `{"index_patterns":["~legacy-*"],"aliases":{"~events":{}}}`)
	s.do("PUT /_component_template/~", `{"template":{"aliases":{"~-{index}":{}}}}`)
	s.do("PUT /_index_template/~composed", `{"index_patterns":["~composed-*"],"composed_of":["~"]}`)
	s.do("PUT /_index_template/~other", `{"index_patterns":["~other-*"],"template":{"aliases":{"~others":{}}}}`)
	s.init(registry.Spec{Indices: []string{s.name("~events"), s.name("~-*")}})
	p := s.serve()
	p.do("PUT /~-1/_create/a", `{}`)
	require.Equal(t, http.StatusConflict, p.status("PUT /~legacy-1/_create/a", `{}`))
	require.Equal(t, http.StatusConflict, p.status("PUT /~composed-1/_create/a", `{}`))
	require.Equal(t, http.StatusCreated, p.status("PUT /~other-1/_create/a", `{}`))
}

func TestScenarioTemplatesAlias(t *testing.T) {
	s := newSite(t)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-day-*"],"template":{"aliases":{"~events":{}}}}`)
	s.command("init", "--indices", "~events").exits(0)
	p := s.serve()
	p.do("PUT /~-day-1/_create/x", `{}`)
	require.Equal(t, http.StatusConflict, p.status("PUT /~-day-2/_create/x", `{}`))
	require.Equal(t, []int{409, 201}, statuses(p.bulk("/_bulk", act("create", "x", in("~-day-3")), `{}`, act("create", "x", in("~other")), `{}`)))
	g := s.guardVia(s.url, guard.Config{})
	s.expect(g, s.request("x", "~-day-4"), guard.Located, "~-day-1")
	require.Equal(t, 1, s.importInto("~-day-5", s.file("in", `{"id":"x"}`), "--on-duplicate", "skip").exits(0).counts()["located"])
	s.requireUnique(1)

	_, err := g.CreateOrLocate(t.Context(), s.request("x", "~-misspelt"))
	require.ErrorIs(t, err, guard.ErrRejected)
	require.Equal(t, http.StatusNotFound, s.status("GET /~-misspelt", ""))
}

func TestScenarioStreamsAlias(t *testing.T) {
	needElasticsearch(t, "aliases of data streams")
	const event = `{"@timestamp":"2024-05-06T07:08:09Z"}`
	s := newSite(t)
	for _, name := range []string{"covered", "uncovered"} {
		s.makeStream("~-" + name)
		s.do("POST /_aliases", `{"actions":[{"add":{"index":"~-`+name+`","alias":"~`+name+`","is_write_index":true}}]}`)
	}
	s.command("init", "--indices", "~covered").exits(0)
	p := s.serve("--retry-for", "6s")
	p.do("PUT /~uncovered/_create/other", event)
	p.do("PUT /~covered/_create/by-alias", event)
	p.do("PUT /~-covered/_create/by-name", event)
	s.do("POST /~-covered/_rollover")
	for _, name := range []string{"~covered", "~-covered"} {
		require.Equal(t, []int{409, 409}, statuses(p.bulk("/"+name+"/_bulk", act("create", "by-alias"), event, act("create", "by-name"), event)), name)
	}
	s.requireUnique(3)
}

func TestScenarioMissingHashField(t *testing.T) {
	events := []string{`{"host":"a","message":"1"}`, `{"host":"a","message":"2"}`, `{"host":"a","mesage":null,"n":3}`, `{"host":"a","mesage":null,"n":4}`}
	var lines []string
	for _, event := range events {
		lines = append(lines, `{"create":{}}`, event)
	}
	s := newSite(t)
	s.command("init", "--indices", "~-logs-*", "--id-hash", "host,mesage").exits(0)
	s.command("init", "--scope", "plain", "--indices", "~-plain-*").exits(0)
	p := s.serve()
	require.Equal(t, slices.Repeat([]int{201}, 4), statuses(p.bulk("/~-logs-1/_bulk", lines...)))
	require.Equal(t, slices.Repeat([]int{409}, 4), statuses(p.bulk("/~-logs-2/_bulk", lines...)))
	require.Equal(t, http.StatusConflict, p.status("POST /~-logs-2/_doc?op_type=create", events[0]))
	require.Equal(t, map[string]int{"read": 4, "located": 4}, s.command("import", "--json", "--index", "~-logs-3", s.file("in", events...)).exits(0).counts())
	s.requireUnique(4)
	s.refusesInit([]string{"--scope", "default", "--id-hash", "host,message"}, "--id-hash from host,mesage would orphan")

	p.do("POST /~-plain-1/_doc", events[0])
	require.Equal(t, slices.Repeat([]int{201}, 4), statuses(p.bulk("/~-plain-1/_bulk", lines...)), "its scope derives no IDs")
}

func TestInitRefusesScopesThatCannotWork(t *testing.T) {
	s := twoDatasets(t)
	s.do("PUT /"+orders, `{"aliases":{"~shop":{}}}`)
	s.refusesInit([]string{"--scope", "all", "--indices", "~-*"}, `scope "default" already has pattern`, "--remove")
	s.refusesInit([]string{"--scope", "users", "--indices", "~shop"}, `scope "default" already has index`)
	s.refusesInit([]string{"--scope", "Users/1", "--indices", "~-x"}, "no name for a scope")
	s.refusesInit([]string{"--scope", "none", "--moves", "never"}, `no scope "none"`)
	s.refusesInit([]string{"--moves", "never"}, "say with --scope")
	s.refusesInit([]string{"--scope", "default", "--remove", "~-users-*"}, `belongs to scope "users"`)
	s.refusesInit([]string{"--remove", "~-users-*", "--indices", "~-other-*"}, "shares no pattern")

	s.do("PUT /"+users, `{"settings":{"refresh_interval":-1}}`)
	s.do("PUT /"+users+"/_doc/1", `{}`)
	s.refusesInit([]string{"--scope", "users", "--each-series"}, "would orphan")
}

func TestAnIndexThatComesToBeInTwoScopesTakesNoWrite(t *testing.T) {
	s := twoDatasets(t)
	s.do("PUT /"+orders, `{"aliases":{"~-users-too":{}}}`)
	status, reply := s.serve().try(http.MethodPut, "/"+orders+"/_doc/1", `{}`)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, reply.Get("error.reason").Str, `in both scope "default" and scope "users"`)
	require.Empty(t, s.holders())
	s.command("check").exits(2)
	s.command("repair", "--scope", "users", "--keep", "claimed", "--apply", "--backup", s.path("backup")).exits(2)
}

func TestTheReleasesRegistryIsTheDefaultScope(t *testing.T) {
	s, old := newSite(t), asRelease(t)
	byHash := []string{"import", "--json", "--index", orders, s.file("in", `{"host":"a","n":1}`, `{"host":"b"}`, `{"host":"c","n":null}`)}
	old(s.command("init", "--indices", "~-orders-*")).exits(0)
	old(s.command(append(byHash, "--id-hash", "host,n")...)).exits(0)
	claims := func() string {
		s.do("POST /~/_refresh")
		return s.do("GET /~/_search?seq_no_primary_term=true&sort=_seq_no").Get("hits.hits.#.[_id,_seq_no,_source]").Raw
	}
	before := claims()

	s.command("init", "--id-hash", "host,n?").exits(0)
	s.refusesInit([]string{"--scope", "users", "--indices", "~-users-*"}, "init --upgrade")
	s.command("init", "--upgrade").exits(0)
	scopes := s.command("init", "--json", "--scope", "users", "--indices", "~-users-*").exits(0).json().Get("scopes.#.[name,indices]")
	require.JSONEq(t, s.name(`[["default",["~-orders-*"]],["users",["~-users-*"]]]`), scopes.Raw)
	require.Equal(t, map[string]int{"read": 3, "located": 3}, s.command(byHash...).exits(0).counts())
	require.Equal(t, before, claims())
}
