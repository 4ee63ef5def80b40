package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestProxyLooksUpThePipelinesOfManyIndicesTogether(t *testing.T) {
	const indices = 12
	needIngest(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~mark", `{"processors":[{"set":{"field":"marked","value":true}}]}`)
	s.do("PUT /_ingest/pipeline/~move", `{"processors":[{"set":{"field":"_index","value":"{{to}}"}}]}`)
	var upserts, moves []string
	for i := range indices {
		s.do(fmt.Sprint("PUT /~-", i), `{"settings":{"number_of_replicas":0,"default_pipeline":"`+[]string{"_none", "~mark"}[i%2]+`"}}`)
		upserts = append(upserts, act("update", numberedID(i), fmt.Sprintf(`"_index":"~-%d"`, i)), `{"doc":{},"doc_as_upsert":true}`)
		moves = append(moves, act("create", fmt.Sprint("moved", i)), fmt.Sprintf(`{"to":"~-%d"}`, i))
	}
	var reads atomic.Int64
	ofIndices := regexp.MustCompile(s.name(`^/~-\d.*/_settings$`)) // the checks at the start read the registry and the pattern
	gateway := s.gateway(func(x *exchange) {
		if ofIndices.MatchString(x.request.URL.Path) && x.request.URL.Query().Has("flat_settings") {
			reads.Add(1)
		}
		x.pass()
	})
	s.serve("--url", gateway).bulk("/_bulk", upserts...)
	require.Less(t, reads.Swap(0), int64(indices/2))
	for i := range indices {
		require.Equal(t, i%2 == 1, strings.Contains(s.source(fmt.Sprint("~-", i), numberedID(i)), "marked"), i)
	}
	s.serve("--url", gateway).bulk("/~-0/_bulk?pipeline=~move", moves...)
	require.Less(t, reads.Load(), int64(indices/2))
	s.requireUnique(2 * indices)
}

func TestProxyGuardsAPipelinesID(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~id", idFromKey+`,{"append":{"field":"ran","value":"id"}}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-0*"],"template":{"settings":{"default_pipeline":"~id"}}}`)
	s.rolloverAlias()
	p := s.serve()
	events := []string{`{"create":{}}`, `{"key":"a"}`, act("create", "other"), `{"key":"b"}`, `{"index":{}}`, `{"key":"c"}`}
	items := p.bulk("/~-write/_bulk", events...)
	require.Equal(t, []int{201, 201, 201}, statuses(items))
	require.Equal(t, "b", items[1].Get("_id").Str)
	require.Equal(t, "d", p.do("POST /~-write/_doc", `{"key":"d"}`).Get("_id").Str)

	s.rollOver()
	require.Equal(t, []int{409, 409, 201}, statuses(p.bulk("/~-000002/_bulk", events...)))
	require.Equal(t, http.StatusConflict, p.status("POST /~-000002/_doc", `{"key":"d"}`))
	require.Equal(t, "e", p.do("POST /~-write/_update/e", `{"doc":{},"upsert":{"key":"a"}}`).Get("_id").Str, "no pipeline moves an update")
	s.requireUnique(5)
	require.JSONEq(t, `{"key":"a","ran":["id"]}`, s.source("~-000001", "a"))
}

func TestProxyGuardsAPipelinesIndex(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~dated", `{"date_index_name":{"field":"at","index_name_prefix":"~-","date_rounding":"M"}}`)
	s.putPipeline("~leave", `{"set":{"field":"_index","value":"~outside"}},{"append":{"field":"ran","value":"leave"}}`)
	p := s.serve()
	const may, june = `{"at":"2024-05-06T07:08:09.000Z"}`, `{"at":"2024-06-06T07:08:09.000Z"}`
	require.Equal(t, s.name("~-2024-05-01"), p.do("PUT /~-in/_create/a?pipeline=~dated", may).Get("_index").Str)
	require.Equal(t, http.StatusConflict, p.status("PUT /~uncovered/_create/a?pipeline=~dated", june))
	items := p.bulk("/~uncovered/_bulk?pipeline=~dated", act("create", "a"), june, act("index", "b", external(4)), june,
		act("create", "a", `"_index":"~-in"`, `"pipeline":"~leave"`), `{}`, `{"create":{}}`, may)
	require.Equal(t, []int{409, 201, 201, 201}, statuses(items))
	require.EqualValues(t, 4, items[1].Get("_version").Int())
	require.JSONEq(t, `{"ran":["leave"]}`, s.source("~outside", "a"))

	p.do("PUT /~outside/_doc/a", `{"plain":true}`)
	require.JSONEq(t, `{"plain":true}`, s.source("~outside", "a"))
	p.do("POST /~-in/_doc", `{}`)
	s.requireUnique(4)
}

func TestProxyFailsOneDocumentOfAResolvedBulkAlone(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"drop":{"if":"ctx.drop == true"}},{"dissect":{"field":"m","pattern":"%{key} %{rest}"}},`+idFromKey)
	s.putPipeline("~clock", `{"set":{"field":"_id","value":"{{_ingest.timestamp}}"}}`)
	const create = `{"create":{}}`
	items := s.serve().bulk("/~-1/_bulk?pipeline=~", create, `{"m":"nospace"}`, create, `{"drop":true}`, create, `{"m":`,
		create, `{"m":"a b"}`, act("index", "b", `"pipeline":"~missing"`), `{}`, act("delete", "b"), `{"create":{"pipeline":"~clock"}}`, `{}`)
	require.Equal(t, []int{500, 200, 400, 201, 503, 503, 429}, statuses(items))
	s.requireUnique(1)
}

func TestProxyDerivesAnIDBeforeThePipelineRuns(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"set":{"field":"n","value":"changed"}}`)
	s.command("init", "--id-hash", "n").exits(0)
	s.putPipeline("~moves", `{"set":{"field":"n","value":"changed"}},{"set":{"field":"_index","value":"~-2"}}`)
	p := s.serve()
	for want, pipeline := range []string{"~", "~moves"} {
		items := p.bulk("/~-1/_bulk?pipeline="+pipeline, `{"create":{}}`, `{"n":"a"}`)
		require.Equal(t, []int{201, 409}[want], statuses(items)[0])
	}
}

func TestProxyHashesADocumentAsItWasSent(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"remove":{"field":"n"}},{"set":{"field":"_index","value":"~-1"}}`)
	s.command("init", "--id-hash", "kind,n").exits(0)
	p := s.serve()
	events := []string{`{"create":{}}`, `{"kind":"k","n":1}`, `{"create":{}}`, `{"kind":"k","n":2}`}
	items := p.bulk("/~uncovered/_bulk?pipeline=~", events...)
	require.Equal(t, []int{201, 201}, statuses(items))
	require.JSONEq(t, `{"kind":"k"}`, s.source("~-1", items[0].Get("_id").Str))
	require.Equal(t, []int{409, 409}, statuses(p.bulk("/~-2/_bulk", events...)))
}

func TestProxyLetsNoPipelineRenameAnUpsert(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", idFromKey)
	s.do("PUT /~-final", `{"settings":{"final_pipeline":"~"}}`)
	s.do("PUT /_template/~", `{"index_patterns":["~-legacy"],"settings":{"default_pipeline":"~"}}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_template/~", "") })
	const upsert = `{"doc":{"key":"c"},"doc_as_upsert":true}`
	items := s.serve().bulk("/~-final/_bulk",
		act("update", "a", `"_index":"~-legacy"`), upsert, act("update", "b"), upsert, act("update", "c"), upsert)
	require.Equal(t, []int{201, 201, 201}, statuses(items))
	require.Equal(t, map[string]string{"a": s.name("~-legacy"), "b": s.name("~-final"), "c": s.name("~-final")}, s.requireUnique(3))
}

func TestProxyKeepsADocumentWhoseSimulationAGatewayRefuses(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", idFromKey)
	s.do("PUT /~-piped", `{"settings":{"default_pipeline":"~"}}`)
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound} {
		p := s.serve("--url", s.gateway(func(x *exchange) {
			if strings.HasSuffix(x.request.URL.Path, "/_simulate") {
				http.Error(x, "this path is not allowed", status)
				return
			}
			x.pass()
		}))
		require.Equal(t, []int{503}, statuses(p.bulk("/~-piped/_bulk", act("create", "a"), `{}`)), status)
		require.Equal(t, []int{503}, statuses(p.bulk("/~-piped/_bulk", act("update", "b"), `{"doc":{},"doc_as_upsert":true}`)), status)
	}
}

func TestARoleThatMayNotReadPipelinesLearnsFromTheReply(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", idFromKey)
	for i, forbidden := range []string{"/_ingest/pipeline", "/_ingest/"} { // only to read them, and also to simulate
		p := s.serve("--url", s.gateway(func(x *exchange) {
			if path := x.request.URL.Path; path == forbidden || i == 1 && strings.HasPrefix(path, forbidden) {
				x.WriteHeader(http.StatusForbidden)
				return
			}
			x.pass()
		}))
		create := func(key string) int {
			return p.status("PUT /~-1/_create/given-"+key+"?pipeline=~", `{"key":"`+key+`"}`)
		}
		require.Equal(t, http.StatusServiceUnavailable, create(fmt.Sprint("first", i)))
		require.Equal(t, []int{201, 503}[i], create(fmt.Sprint("second", i)))
		require.Equal(t, 1, strings.Count(p.server.stderr.String(), "cannot see whether an ingest pipeline"))
	}
	require.NotContains(t, s.requireUnique(3), "second1", "it was not sent")
}

func TestProxyKeepsADocumentThatItMayNotSimulate(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", idFromKey)
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if !strings.HasSuffix(x.request.URL.Path, "/_simulate") {
			x.pass()
			return
		}
		x.Header().Set("Content-Type", "application/json")
		x.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(x, `{"error":{"type":"security_exception","reason":"no permissions for [cluster:admin/ingest/pipeline/simulate] and User [u]"}}`)
	}))
	items := p.bulk("/~-1/_bulk", act("create", "a", `"pipeline":"~"`), `{}`, act("update", "b", `"pipeline":"~"`), `{"doc":{},"doc_as_upsert":true}`, act("create", "c"), `{}`)
	require.Equal(t, []int{503, 429, 201}, statuses(items))
	require.Contains(t, items[0].Get("error.reason").Str, "grant the role cluster:admin/ingest/pipeline/simulate")
}

func TestProxyRunsAnUpsertsPipelinesAsTheEngineDoes(t *testing.T) {
	s := importing(t)
	needIngest(t)
	needScripts(t)
	s.putPipeline("~first", `{"drop":{"if":"ctx.drop == true"}},{"set":{"field":"_id","value":"renamed"}},{"rename":{"field":"raw","target_field":"mid"}}`)
	s.putPipeline("~final", `{"rename":{"field":"mid","target_field":"done"}}`)
	for _, index := range []string{"~plain", "~-1"} {
		s.do("PUT /"+index, `{"settings":{"default_pipeline":"~first","final_pipeline":"~final"}}`)
	}
	p := s.serve()
	for _, doc := range []string{`{"raw":1,"a":1}`, `{"raw":2,"b":2}`, `{"raw":2}`, `{"drop":true}`, `{"no raw":1}`} {
		upsert := []string{act("update", "a"), `{"doc_as_upsert":true,"doc":` + doc + `}`}
		outcome := func(items []gjson.Result) string { return items[0].Get("[status,result]").Raw }
		require.Equal(t, outcome(s.bulk("/~plain/_bulk", upsert...)), outcome(p.bulk("/~-1/_bulk", upsert...)), doc)
		require.JSONEq(t, s.source("~plain", "a"), s.source("~-1", "a"), doc)
	}
	require.JSONEq(t, `{"a":1,"b":2,"done":2}`, s.source("~-1", "a"))
	s.requireUnique(1)
}

// The engine's answer to such an upsert has no ID.
func TestAnUpsertThatItsPipelineFailsHoldsNoOtherBack(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"drop":{"if":"ctx.n == 1"}},{"fail":{"if":"ctx.n == 2","message":"no"}}`)
	s.do("PUT /~-1", `{"settings":{"default_pipeline":"~"}}`)
	var lines []string
	for n := range 4 {
		lines = append(lines, act("update", numberedID(n)), fmt.Sprintf(`{"doc":{},"upsert":{"n":%d}}`, n))
	}
	require.Equal(t, []int{201, 200, 500, 201}, statuses(s.serve().bulk("/~-1/_bulk", lines...)))
	s.requireUnique(2)
}

func TestProxyRunsAStreamsPipelineOnAnUpsert(t *testing.T) {
	s := importing(t)
	needIngest(t)
	needStreams(t)
	s.putPipeline("~", `{"remove":{"field":"secret","ignore_missing":true}}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-logs"],"data_stream":{},"template":{"settings":{"default_pipeline":"~"}}}`)
	s.startStream("~-logs")
	p := s.serve()
	for n := range 2 {
		upsert := fmt.Sprintf(`{"doc":{"@timestamp":1,"n":%d,"secret":1},"doc_as_upsert":true}`, n)
		p.do("POST /~-logs/_update/a", upsert)
		require.JSONEq(t, fmt.Sprintf(`{"@timestamp":1,"n":%d}`, n), p.do("GET /~-logs/_source/a").Raw)
	}
}
