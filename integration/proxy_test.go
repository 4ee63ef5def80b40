package integration

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/registry"
)

// proxied is a site whose requests go through a running createonce serve.
type proxied struct {
	*site
	server *process
}

func (s *site) serve(args ...string) proxied {
	s.t.Helper()
	server := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...).start()
	s.t.Cleanup(server.kill)
	through := *s
	through.url = "http://" + server.prints(`serving clients" address=(\S+)\n`)
	return proxied{&through, server}
}

// bulk returns the items of the reply, without their wrappers.
func (s *site) bulk(path string, lines ...string) (items []gjson.Result) {
	s.t.Helper()
	status, reply := s.try(http.MethodPost, path, strings.Join(lines, "\n")+"\n")
	if status != http.StatusOK { // the whole bulk is to be sent again, for the sake of some item
		require.Contains(s.t, []int{429, 502, 503, 504}, status, reply.Raw)
		require.True(s.t, reply.Get(fmt.Sprintf("items.#(*.status==%d)", status)).Exists(), reply.Raw)
	}
	failed := false
	for _, item := range reply.Get("items").Array() {
		items, failed = append(items, item.Get("*")), failed || item.Get("*.error").Exists()
	}
	require.True(s.t, gjson.Valid(reply.Raw))
	require.Equal(s.t, failed, reply.Get("errors").Bool())
	return items
}

func statuses(items []gjson.Result) (all []int) {
	for _, item := range items {
		all = append(all, int(item.Get("status").Int()))
	}
	return all
}

func act(verb, id string, fields ...string) string {
	return fmt.Sprintf(`{%q:{%s}}`, verb, strings.Join(append(fields, fmt.Sprintf(`"_id":%q`, id)), ","))
}

func TestScenarioMixedBulk(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-old/_doc/duplicate", `{}`)
	s.do("PUT /~-1", `{"mappings":{"properties":{"n":{"type":"long"}}}}`)
	s.do("PUT /~-full", `{"settings":{"index.blocks.read_only_allow_delete":true}}`)
	s.init(registry.Spec{})
	p := s.serve("--retry-for", "4s", "--grace", "1s")
	mixed := []string{
		act("create", "new"), `{"n":1}`, act("create", "duplicate"), `{"n":2}`,
		act("create", "bad"), `{"n":"text"}`, act("create", "throttled", `"_index":"~-full"`), `{"n":4}`,
	}
	items := p.bulk("/~-1/_bulk", mixed...)
	require.Equal(t, []int{201, 409, 400, 429}, statuses(items))
	require.Equal(t, "version_conflict_engine_exception", items[1].Get("error.type").Str)
	require.Equal(t, s.name("~-old"), items[1].Get("_index").Str)
	require.Contains(t, items[2].Get("error.type").Str, "parsing_exception")
	s.requireUnique(2)

	s.do("PUT /~-full/_settings", `{"index.blocks.read_only_allow_delete":null}`)
	require.Equal(t, []int{409, 409, 400, 201}, statuses(p.bulk("/~-1/_bulk", mixed...)))
	s.requireUnique(3)
	require.Equal(t, []int{201}, statuses(p.bulk("/~-2/_bulk", act("create", "bad"), `{"n":3}`)))
}

func TestRacingProxiesGiveOneWinnerEach(t *testing.T) {
	const count = 1000
	s := importing(t)
	var lines []string
	for i := range count {
		lines = append(lines, act("create", numberedID(i)), `{}`)
	}
	var (
		replies [2][]gjson.Result
		racing  sync.WaitGroup
	)
	for i, p := range []proxied{s.serve(), s.serve()} {
		racing.Go(func() { replies[i] = p.bulk(fmt.Sprintf("/~-%d/_bulk", i), lines...) })
	}
	racing.Wait()
	where := s.requireUnique(count)
	for i := range count {
		pair := []gjson.Result{replies[0][i], replies[1][i]}
		require.ElementsMatch(t, []int{201, 409}, statuses(pair))
		for _, item := range pair {
			require.Equal(t, where[numberedID(i)], item.Get("_index").Str)
		}
	}
}

func TestProxyReachesDocumentsWhereTheyLive(t *testing.T) {
	needScripts(t)
	s := importing(t)
	s.do("PUT /~-000001", `{"settings":{"number_of_shards":4},"aliases":{"~-write":{"is_write_index":true}}}`)
	p := s.serve()
	const id = "a%2Fb+%20c" // a/b+ c
	res, _ := send(t, http.MethodPut, p.url+s.name("/~-write/_create/"+id+"?routing=r0"), "{\n \"v\": 1\n}", nil)
	require.Equal(t, s.name("/~-000001/_doc/a%2Fb%2B%20c?routing=r0"), res.Header.Get("Location"))
	s.rollOver()
	s.do("PUT /~-000001,~-000002/_alias/~-all")

	require.Equal(t, "updated", p.do("PUT /~-write/_doc/"+id+"?refresh", `{"v":2}`).Get("result").Str)
	require.EqualValues(t, 1, s.do("GET /~-*/_count?q=v:2").Get("count").Int())
	updated := p.do("POST /~-all/_update/"+id+"?_source=true", `{"doc":{"w":3}}`)
	require.JSONEq(t, `{"v":2,"w":3}`, updated.Get("get._source").Raw)
	p.do("POST /~-write/_update/"+id, `{"script":{"source":"ctx._source.v++"},"upsert":{"v":0}}`)
	require.JSONEq(t, `{"v":3,"w":3}`, p.do("GET /~-all/_source/"+id).Raw)
	require.Equal(t, map[string]string{"a/b+ c": s.name("~-000001")}, s.requireUnique(1))

	conditional := fmt.Sprintf("/~-write/_doc/%s?if_primary_term=1&if_seq_no=", id)
	status, _ := p.try(http.MethodPut, conditional+updated.Get("_seq_no").Raw, `{}`)
	require.Equal(t, http.StatusConflict, status)
	p.do("PUT "+conditional+p.do("GET /~-all/_doc/"+id).Get("_seq_no").Raw, `{}`)
	p.do("DELETE /~-all/_doc/" + id)
	status, gone := p.try(http.MethodGet, "/~-all/_doc/"+id, "")
	require.Equal(t, http.StatusNotFound, status)
	require.Equal(t, "false", gone.Get("found").Raw)
}

func TestProxyPassesOnWhatItDoesNotCover(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"set":{"field":"seen","value":true}}]}`)
	p := s.serve()
	items := p.bulk("/_bulk?refresh=wait_for&pipeline=~",
		act("index", "a", `"_index":"~outside"`, `"version":7`, `"version_type":"external"`), `{}`,
		`{"index":{"_index":"~-1"}}`, `{}`,
		act("create", "a", `"_index":"~-1"`), `{}`,
		act("delete", "none", `"_index":"~-1"`))
	require.Equal(t, []int{201, 201, 201, 404}, statuses(items))
	require.EqualValues(t, 7, items[0].Get("_version").Int())
	require.EqualValues(t, 3, p.do("GET /~-1,~outside/_count?q=seen:true").Get("count").Int())
	p.do("PUT /~outside/_doc/a", `{}`)
	p.do("POST /~-1/_doc", `{}`)
	require.Equal(t, 2, s.command("audit", "--json").exits(3).counts()["unclaimed"])
}

func TestProxyDerivesIDsAndForgivesDuplicates(t *testing.T) {
	s := importing(t)
	s.command("import", "--index", "~-1", "--id-hash", "host,n").reading(strings.NewReader(`{"host":"a","n":1}`)).exits(0)
	s.command("init", "--id-hash", "host,n").exits(0)
	p := s.serve("--on-duplicate", "skip")
	items := p.bulk("/"+january+"/_bulk", `{"create":{}}`, `{"n":1,"host":"a"}`, `{"create":{}}`, `{"host":"a","n":2}`, `{"create":{}}`, `{"other":1}`)
	require.Equal(t, []int{200, 201, 201}, statuses(items))
	require.Equal(t, s.name("~-1"), items[0].Get("_index").Str)
	require.Equal(t, items[1].Get("_id").Str, p.do("POST /"+february+"/_doc", `{"host":"a","n":2}`).Get("_id").Str)
	require.EqualValues(t, 1, p.do("PUT /~-3/_create/"+items[0].Get("_id").Str, `{}`).Get("_version").Int())
	s.requireUnique(3)
}

func TestProxyRefusesByName(t *testing.T) {
	s := importing(t)
	p := s.serve()
	for cause, request := range map[string][3]string{
		"internal versioning": {http.MethodPut, "/~-1/_doc/a?version=3", `{}`},
		"[novel]":             {http.MethodPost, "/~-1/_bulk?novel=true", act("create", "a") + "\n{}\n"},
		"is not an alias":     {http.MethodPut, "/~-1/_doc/a?require_alias=true", `{}`},
		"mapping type":        {http.MethodPut, "/~-1/event/a", `{}`},
		"sniffing":            {http.MethodGet, "/_nodes/_all/http", ""},
		"nonsense":            {http.MethodPost, "/~-1/_bulk/", act("create", "a") + "\n{}\nnonsense\n"},
		"newline":             {http.MethodPost, "/~-1/%5Fbulk", act("create", "a") + "\n{}"},
	} {
		status, reply := p.try(request[0], request[1], request[2])
		require.Contains(t, reply.Get("error.reason").Str, cause)
		require.EqualValues(t, status, reply.Get("status").Int())
		require.Contains(t, []int{http.StatusBadRequest, http.StatusNotFound}, status)
	}
	require.Empty(t, s.holders())

	require.Equal(t, []int{400, 201}, statuses(p.bulk("/~-1/_bulk", act("create", "c"), `{"cut":`, act("create", "d"), `{}`)))

	s.do("DELETE /~")
	status, reply := p.try(http.MethodPut, "/~-1/_doc/e", `{}`)
	require.Equal(t, http.StatusServiceUnavailable, status, "a shipper must keep its document: %s", reply)
	s.init(registry.Spec{})
	require.Equal(t, []int{409}, statuses(p.bulk("/~-2/_bulk", act("create", "d"), `{}`)))
}

func TestProxyNamesAnItemAsTheEngineDoes(t *testing.T) {
	s := importing(t)
	body := act("create", "guarded") + "\n{}\n" + `{"index":{"op_type":"create"}}` + "\n{}\n" + `{"index":{}}` + "\n{}\n"
	direct := s.do("POST /~-direct/_bulk", strings.ReplaceAll(body, "guarded", "direct")).Get("items.#.@keys")
	require.JSONEq(t, `[["create"],["create"],["index"]]`, direct.Raw)
	require.JSONEq(t, direct.Raw, s.serve().do("POST /~-1/_bulk", body).Get("items.#.@keys").Raw)
}

func TestProxyLeavesAnInvalidNameToTheEngine(t *testing.T) {
	s := importing(t)
	p := s.serve()
	for _, name := range []string{"~-a%2Ab", "%3C_~%3E", "%3C~-%7Bnow%2Fx%7D%3E", "%3C~-%7Bnow%7Bqqqqqqq%7D%7D%3E"} {
		request := "PUT /" + name + "/_doc/a"
		require.Equal(t, http.StatusBadRequest, s.status(request, `{}`), name)
		require.Equal(t, http.StatusBadRequest, p.status(request, `{}`), name)
	}
}

func TestMalformedActionFailsItsBulkAndStoresNothing(t *testing.T) {
	s := importing(t)
	p := s.serve()
	var (
		creates, mixed []string
		want           []int
	)
	for i := range 100 {
		creates = append(creates, act("create", numberedID(i)), `{}`)
		mixed, want = append(mixed, act("update", numberedID(i)), `{"doc":{"n":1}}`, `{"index":{}}`, `{}`), append(want, 200, 201)
	}
	p.bulk("/~-1/_bulk", creates...)
	for line, malformed := range map[int]string{4*60 + 1: `{"script":{"sorce":"x"}}`, 4*30 + 2: act("index", strings.Repeat("x", 600), in("~outside"))} {
		lines := slices.Clone(mixed)
		lines[line] = malformed
		require.Equal(t, http.StatusBadRequest, p.status("POST /~-1/_bulk", ndjson(lines...)))
	}
	s.requireUnique(100)
	require.Equal(t, want, statuses(p.bulk("/~-1/_bulk", mixed...)))
}

func TestProxyReadsConditionsAsTheEngineDoes(t *testing.T) {
	s := importing(t)
	p := s.serve()
	require.Equal(t, []int{201}, statuses(p.bulk("/~-1/_bulk", act("index", "a", `"if_seq_no":-2`, `"if_primary_term":0`), `{}`)))
	inBody := `{"doc":{"n":%d},"if_seq_no":0,"if_primary_term":1}`
	items := p.bulk("/~-1/_bulk", act("create", "a"), `{}`, act("update", "a"), fmt.Sprintf(inBody, 1), act("update", "a"), fmt.Sprintf(inBody, 2))
	require.Equal(t, []int{409, 200, 409}, statuses(items))
	s.requireUnique(1)

	// Java reads the digits of any script, so the engine takes this for -2, which is no condition.
	items = p.bulk("/~-2/_bulk", act("index", "b", `"if_seq_no":"-٢"`), `{}`)
	require.Equal(t, []int{400}, statuses(items))
	s.requireUnique(1)
}

func TestProxyNeverSkipsAnUpsertsPipeline(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"remove":{"field":"secret","ignore_missing":true}}]}`)
	s.do("PUT /"+february, `{"settings":{"default_pipeline":"~"}}`)
	const upsert = `{"doc":{"secret":1},"doc_as_upsert":true}`
	items := s.serve().bulk("/"+february+"/_bulk", act("create", "a", in(january)), `{}`, act("update", "a"), upsert, act("update", "b"), upsert)
	require.Equal(t, []int{201, 200, 201}, statuses(items))
	require.JSONEq(t, `{}`, s.source(february, "a"))
	require.JSONEq(t, `{}`, s.source(february, "b"))
}

func gzipText(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestProxyKeepsToItsLimits(t *testing.T) {
	s := importing(t)
	var holding atomic.Bool
	held, release := make(chan struct{}), make(chan struct{})
	p := s.serve("--max-body-bytes", "100000", "--max-in-flight-bytes", "200000", "--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && holding.Swap(false) {
			close(held)
			<-release
		}
		x.pass()
	}))
	post := func(id string, size int, compress bool) int {
		body, header := act("create", id)+"\n"+`{"a":"`+strings.Repeat("x", size)+`"}`+"\n", http.Header{}
		if compress {
			body, header = gzipText(body), http.Header{"Content-Encoding": {"gzip"}}
		}
		res, _ := send(t, http.MethodPost, p.url+s.name("/~-1/_bulk"), body, header)
		return res.StatusCode
	}
	require.Equal(t, http.StatusOK, post("a", 90_000, true))
	require.Equal(t, http.StatusRequestEntityTooLarge, post("b", 110_000, false))
	require.Equal(t, http.StatusRequestEntityTooLarge, post("b", 50_000_000, true))

	holding.Store(true)
	first := make(chan int)
	go func() { first <- post("c", 90_000, false) }()
	<-held
	busy := post("d", 10, false)
	close(release)
	require.Equal(t, []int{http.StatusTooManyRequests, http.StatusOK, http.StatusOK}, []int{busy, <-first, post("d", 10, false)})
	s.requireUnique(3)
}

func TestProxyLendsNoPrivilege(t *testing.T) {
	s := importing(t)
	var (
		mu   sync.Mutex
		seen = map[string][]string{} // request lines and bodies, by Authorization
	)
	gateway := s.gateway(func(x *exchange) {
		user := x.request.Header.Get("Authorization")
		mu.Lock()
		seen[user] = append(seen[user], x.request.URL.Path+" "+x.body)
		mu.Unlock()
		if x.Header().Set("X-Elastic-Product", "Elasticsearch"); user == "" {
			x.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			x.WriteHeader(http.StatusUnauthorized)
			return
		}
		x.pass()
	})
	p := s.serve("--url", gateway, "--max-callers", "2")
	users := []string{"first", "second", "third"}
	var writing sync.WaitGroup
	for i := range 60 {
		user := users[i%len(users)]
		writing.Go(func() {
			res, body := send(t, http.MethodPut, p.url+s.name(fmt.Sprintf("/~-1/_create/%s-%d", user, i)), `{}`, http.Header{"Authorization": {user}})
			assert.Equal(t, http.StatusCreated, res.StatusCode, body)
			assert.Equal(t, "Elasticsearch", res.Header.Get("X-Elastic-Product"))
		})
	}
	writing.Wait()
	require.Equal(t, []string{s.name("/~ "), s.name("/~ ")}, seen[""], "serve itself asks only as it starts, for upkeep and for the scopes")
	for _, user := range users {
		requests := strings.Join(seen[user], "\n")
		require.Contains(t, requests, "/_resolve/index/", "%s resolved the name for itself", user)
		require.Contains(t, requests, "-claims-")
		for _, other := range users {
			require.Equal(t, other == user, strings.Contains(requests, other+"-"))
		}
	}

	res, _ := send(t, http.MethodPut, p.url+s.name("/~-1/_create/first-0"), `{}`, nil)
	require.Equal(t, http.StatusUnauthorized, res.StatusCode)
	require.Equal(t, `Basic realm="test"`, res.Header.Get("WWW-Authenticate"))
	require.NotContains(t, p.server.stderr.String(), "first")
}
