package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const version7 = "application/vnd.elasticsearch+json;compatible-with=7"

var asVersion7 = http.Header{"Accept": {version7}, "Content-Type": {version7}}

// ask sends a request like "PUT /~-1/_doc/a", whatever its answer.
func (s *site) ask(request, body string, header http.Header) (reply, gjson.Result) {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	res, text := send(s.t, method, s.url+s.name(path), s.name(body), header)
	return res, gjson.Parse(text)
}

func (s *site) status(request, body string) int {
	s.t.Helper()
	res, _ := s.ask(request, body, nil)
	return res.StatusCode
}

// spellings returns ways of asking for a write of the ID X to ~-b, most of which no engine takes, with their bodies.
func spellings() (all [][2]string) {
	const upsert = `{"doc":{},"doc_as_upsert":true}`
	segments := strings.Fields("_doc _create _update _source _t event _search _explain _alias _mapping _bulk _ilm %5Fdoc %5Falias _expl%61in %5Ftermvectors")
	for _, segment := range append(segments, "") {
		for shape := range strings.FieldsSeq("/%s/X /%s/X/ //%s/X /%s/X/_create /%s/X/_update /%s?id=X /%s?pretty;id=X /%s?=id=X") {
			path, body := "/~-b"+fmt.Sprintf(shape, segment), `{}`
			if strings.Contains(path, "_update") {
				body = upsert
			}
			all = append(all, [2]string{"PUT " + path, body}, [2]string{"POST " + path, body})
		}
	}
	for query := range strings.FieldsSeq(`op_type=create op_type=INDEX version=-4 version=-3 version=2&version_type=external version_type=external_gte&version=2
		routing=r if_seq_no=-2&if_primary_term=0 pipeline=_none require_alias=false type=_doc index=~other id=Y timeout=1m wait_for_active_shards=0 refresh`) {
		all = append(all, [2]string{"PUT /~-b/_doc/X?" + query, `{}`}, [2]string{"POST /~-b/_update/X?" + query, upsert})
	}
	all = append(all, [2]string{"POST /~-b/_update/X?doc_as_upsert=true", `{"doc":{}}`}, [2]string{"POST /~-b/_update/X", `{"doc":{},"upsert":{},"scripted_upsert":true}`})
	for _, name := range []string{"%3C~-b%3E", "%3C~-b{now" + strings.Repeat("%2B0d", 90) + "{'x'}}%3E", "~-b::data", "~-b%09", "~alias"} {
		all = append(all, [2]string{"PUT /" + name + "/_doc/X", `{}`})
	}
	for path := range strings.FieldsSeq(`/_bulk?index=~-b /_bulk?index=~other&index=~-b /~-b/_bulk?index=~other //~-b//_bulk /~-b/_doc/_bulk /~-b/_t/_bulk
		/_bulk?index=~-b&type=_t /~-b/_bulk/stream`) {
		all = append(all, [2]string{"POST " + path, act("index", "X") + "\n{}\n"}, [2]string{"PUT " + path, act("update", "X") + "\n" + upsert + "\n"})
	}
	for path := range strings.FieldsSeq("/_bulk /~other/_bulk /_monitoring/_bulk /_a/_b/_bulk") {
		for _, field := range []string{`"_type":"_t"`, `"opType":"create"`, `"_index":"~other"`, `"routing":null`} {
			all = append(all, [2]string{"POST " + path, act("index", "X", field, `"_ind\u0065x":"~-b"`) + "\n{}\n"})
		}
	}
	return all
}

func TestProxyIsClosedByDefault(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-b", `{"aliases":{"~alias":{}}}`)
	p := s.serve()
	p.do("PUT /~-a/_create/X", `{}`)
	headers := []http.Header{nil}
	if engineFacts(t).Elasticsearch {
		headers = append(headers, asVersion7)
	}
	for _, header := range headers {
		for _, spelling := range spellings() {
			p.ask(spelling[0], spelling[1], header)
			require.Equal(t, http.StatusNotFound, s.status("HEAD /~-b/_doc/X", ""), "%s with %v", spelling, header)
		}
	}
	require.Equal(t, []string{s.name("~-a")}, s.holders()["X"])
}

// The engine finds a route by the path as it is spelled, and decodes only a route's variables.
func TestProxyTakesNoEscapedEndpointForHarmless(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-b/_doc/X", `{}`)
	p := s.serve()
	var header http.Header
	if engineFacts(t).Elasticsearch {
		header = asVersion7
	}
	for _, request := range [][2]string{{"DELETE /~-b/%5Falias/X"}, {"POST /~-b/_search/templat%65", `{}`}} {
		_, refusal := p.ask(request[0], request[1], header)
		require.Contains(t, refusal.Get("error.reason").Str, "would bypass the guard", "%s: %s", request[0], refusal)
	}
}

func TestProxyTrustsNoStaleNotCovered(t *testing.T) {
	s := importing(t)
	p := s.serve()
	p.do("PUT /~-a/_create/X", `{}`)
	s.do("PUT /~-b")
	require.Equal(t, http.StatusNotFound, p.status("GET /~new/_doc/X", ""))
	require.Equal(t, http.StatusNotFound, p.status("DELETE /~new/_doc/X", ""))
	s.do("PUT /~-b/_alias/~new")
	require.Equal(t, http.StatusConflict, p.status("PUT /~new/_create/X", `{}`))

	p.do("PUT /~later/_create/other", `{}`)
	s.command("init", "--scope", "default", "--indices", "~later").exits(0)
	require.Contains(t, []int{http.StatusConflict, http.StatusTooManyRequests}, p.status("PUT /~later/_create/X", `{}`))

	// The other way round, a write must not be rejected.
	p.do("PUT /~new/_create/Y", `{}`)
	s.do("PUT /~outside")
	s.do("POST /_aliases", `{"actions":[{"remove":{"index":"~-b","alias":"~new"}},{"add":{"index":"~outside","alias":"~new"}}]}`)
	require.Contains(t, []int{http.StatusCreated, http.StatusTooManyRequests}, p.status("PUT /~new/_create/Z", `{}`))
}

// keys lists the members of each answer in a reply.
func keys(reply gjson.Result) (all []string) {
	answers := reply.Get("items.#.*").Array()
	if len(answers) == 0 {
		answers = append(answers, reply)
	}
	for i, answer := range answers {
		for key := range answer.ForEach {
			all = append(all, fmt.Sprint(i, key.Str))
		}
		all = append(all, fmt.Sprint(i, answer.Get("status"), answer.Get("result"), answer.Get("_type"), answer.Get("error.type"), answer.Get("get._source")))
		all = append(all, fmt.Sprint(i, answer.Get("error.index").Exists() == answer.Get("error.index_uuid").Exists()))
	}
	return all
}

// requireSameAnswers sends each request to a plain index and through the proxy. INDEX stands for the index.
func requireSameAnswers(s *site, p proxied, index string, header http.Header, requests ...[2]string) {
	s.t.Helper()
	for _, request := range requests {
		to := func(s *site, index string) (reply, gjson.Result) {
			return s.ask(strings.ReplaceAll(request[0], "INDEX", index), strings.ReplaceAll(request[1], "INDEX", index), header)
		}
		want, wantBody := to(s, "~plain"+index[1:])
		got, gotBody := to(p.site, index)
		require.Equal(s.t, want.StatusCode, got.StatusCode, "%s: %s", request, gotBody)
		require.ElementsMatch(s.t, keys(wantBody), keys(gotBody), "%s:\n%s\n%s", request, wantBody, gotBody)
	}
}

func TestProxyUnderstandsTheJavaHighLevelClients(t *testing.T) {
	s := importing(t)
	var header http.Header
	typeField := `"pipeline":null`
	if engineFacts(t).Elasticsearch {
		header, typeField = asVersion7, `"_type":"_doc"`
	}
	line := func(verb, id, index string) string { return act(verb, id, `"_index":"`+index+`"`, typeField) + "\n" }
	requireSameAnswers(s, s.serve(), "~-1", header,
		[2]string{"PUT /INDEX/_create/a?version=-4&timeout=1m", `{"n":1}`},
		[2]string{"PUT /INDEX/_create/a?version=-4&timeout=1m", `{"n":1}`},
		[2]string{"PUT /INDEX/_doc/a?timeout=1m&refresh=true&wait_for_active_shards=1", `{"n":2}`},
		[2]string{"POST /INDEX/_update/b?doc_as_upsert=true&timeout=1m", `{"doc_as_upsert":true,"doc":{"n":1}}`},
		[2]string{"POST /INDEX/_update/c?doc_as_upsert=true&_source_includes=n", `{"doc":{"n":1,"m":2}}`},
		[2]string{"POST /INDEX/_update/c", `{"doc":{"n":3},"upsert":{},"_source":{"excludes":["n"]}}`},
		[2]string{"POST /_bulk?timeout=1m", line("create", "d", "INDEX") + "{}\n" + line("create", "d", "INDEX") + "{}\n" + line("delete", "a", "INDEX") +
			line("update", "e", "INDEX") + `{"doc":{},"upsert":{"n":1},"_source":true}` + "\n" + line("index", "f", "~outINDEX") + "{}\n"},
	)
}

func TestProxyServesTypedRoutes(t *testing.T) {
	s := importing(t)
	p := s.serve()
	requests := [][2]string{
		{"PUT /INDEX/_doc/a/_create", `{"n":1}`}, {"PUT /INDEX/_doc/a/_create", `{"n":1}`},
		{"POST /INDEX/_doc/a/_update", `{"doc":{"n":2}}`}, {"GET /INDEX/_doc/a/_source", ""},
		{"POST /INDEX/_doc/_bulk", act("create", "b") + "\n{}\n" + act("delete", "b") + "\n"},
	}
	if !engineFacts(t).Elasticsearch {
		for i, want := range []int{201, 409, 200, 200, 200} {
			require.Equal(t, want, p.status(strings.ReplaceAll(requests[i][0], "INDEX", "~-1"), requests[i][1]))
		}
	} else {
		requests = append(requests, [2]string{"POST /INDEX/_doc/_search", `{}`}, [2]string{"POST /INDEX/_doc/_mget", `{"ids":["a"]}`})
		requireSameAnswers(s, p, "~-1", asVersion7, requests...)
		requireSameAnswers(s, p, "~outside", asVersion7, requests...)
	}
	require.Equal(t, http.StatusConflict, p.status("PUT /~-2/_doc/a/_create", `{}`))
	s.requireUnique(1)
}

func TestProxyRefusesInTheEnginesWords(t *testing.T) {
	s := importing(t)
	p := s.serve()
	for _, request := range [][2]string{
		{"POST /INDEX/_bulk", "{}\n{}\n"}, {"POST /INDEX/_bulk", "\n"}, {"PUT /INDEX/_doc/" + strings.Repeat("x", 513), `{}`},
		{"DELETE /INDEX/_doc/a?version=3", ""}, {"DELETE /INDEX/_doc/a?if_seq_no=3", ""},
		{"PUT /INDEX/_doc/a", ""}, {"POST /INDEX/_update/a", `{}`}, {"PUT /INDEX/_doc/a?wait_for_active_shards=some", `{}`},
	} {
		_, want := s.ask(strings.ReplaceAll(request[0], "INDEX", "~plain"), request[1], nil)
		_, got := p.ask(strings.ReplaceAll(request[0], "INDEX", "~-1"), request[1], nil)
		require.Equal(t, want.Get("[status,error.type,error.reason]").Raw, got.Get("[status,error.type,error.reason]").Raw)
	}
	items := p.bulk("/~-1/_bulk?error_trace=true", act("index", ""), `{}`, act("create", "a"), `{}`)
	require.Equal(t, []int{400, 201}, statuses(items))
	require.Equal(t, "if _id is specified it must not be empty", items[0].Get("error.reason").Str)
	require.NotEmpty(t, items[0].Get("error.stack_trace").Str)
}

func TestProxyHonoursWriteParameters(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-1", `{"settings":{"number_of_replicas":5},"mappings":{"dynamic_templates":[{"point":{"mapping":{"type":"geo_point"},"match":"none"}}]}}`)
	p := s.serve("--retry-for", "2s", "--grace", "1s")
	require.Equal(t, http.StatusTooManyRequests, p.status("PUT /~-1/_create/a?wait_for_active_shards=all", `{}`))
	require.Equal(t, http.StatusNotFound, s.status("GET /~-1/_doc/a", ""))

	t.Run("dynamic_templates", func(t *testing.T) {
		needElasticsearch(t, "dynamic_templates in a bulk")
		p := s.serve() // a change of mapping can outlast the short retries above
		require.Equal(t, []int{201}, statuses(p.bulk("/~-1/_bulk", act("create", "c", `"dynamic_templates":{"at":"point"}`), `{"at":"41,-71"}`)))
		require.Equal(t, "geo_point", s.do("GET /~-1/_mapping").Get("*.mappings.properties.at.type").Str)
	})
	t.Run("require_data_stream", func(t *testing.T) {
		needElasticsearch(t, "require_data_stream")
		needStreams(t)
		require.Equal(t, http.StatusNotFound, p.status("PUT /~-1/_create/b?require_data_stream=true", `{}`))
		needStreamRoutes(t)
		s.do("PUT /_index_template/~", `{"index_patterns":["~-stream"],"data_stream":{}}`)
		const event = `{"@timestamp":1}`
		items := p.bulk("/_bulk?require_data_stream=true", act("create", "d", `"_index":"~-stream"`), event, act("create", "e", `"_index":"~-none"`), event)
		require.Equal(t, []int{201, 404}, statuses(items))
		require.Equal(t, http.StatusNotFound, s.status("HEAD /~-none", ""))
	})
}

func TestProxyAnswersForPipelines(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.do("PUT /_ingest/pipeline/~drop", `{"processors":[{"drop":{}}]}`)
	s.do("PUT /_ingest/pipeline/~split", `{"processors":[{"dissect":{"field":"m","pattern":"%{a} %{b}"}}]}`)
	items := s.serve().bulk("/~-1/_bulk?pipeline=~split",
		act("create", "dropped", `"pipeline":"~drop"`), `{}`, act("create", "bad"), `{"m":"one"}`, act("create", "good"), `{"m":"one two"}`)
	require.Equal(t, []int{200, 500, 201}, statuses(items))
	require.Equal(t, `["noop",-3]`, items[0].Get("[result,_version]").Raw)
	s.requireUnique(1)
}
