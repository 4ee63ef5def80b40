package proxy

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func routeOfLine(t *testing.T, line, body string) route {
	method, target, _ := strings.Cut(line, " ")
	return routeOf(httptest.NewRequestWithContext(t.Context(), method, "http://proxy"+target, strings.NewReader(body)))
}

func TestRoutes(t *testing.T) {
	for want, lines := range map[string][]string{
		"write b index X":  {"PUT /b/_doc/X", "POST /b/_doc/X/", "PUT //b//%5Fdoc/X", "PUT /b/_doc/X?id=Y&index=c", "POST /b/_doc?id=X&op_type=index"},
		"write b create X": {"PUT /b/_create/X", "POST /b/_doc/X/_create", "POST /b/_doc?id=X", "POST /b/_doc?a;%69d=X", "POST /b/_doc?==id=X", "POST /b/_doc?id=Y&id=X"},
		"write b update X": {"POST /b/_update/X", "POST /b/_doc/X/_update"},
		"write b delete X": {"DELETE /b/_doc/X"},
		"write b index":    {"POST /b/_doc"},
		"read b X":         {"GET /b/_doc/X", "HEAD /b/_source/X", "GET /b/_doc/X/_source"},
		"bulk b":           {"POST /b/_bulk", "PUT /b/_doc/_bulk", "POST /_bulk?index=b", "POST /b/_bulk?index=c", "POST /b/event/_bulk"},
		"bulk":             {"POST /_bulk", "POST //_bulk/"},
		"bulk _monitoring": {"POST /_monitoring/_bulk"},
		"mget b":           {"GET /b/_mget", "POST /_mget?index=b"},
		"typed b": {
			"PUT /b/event/X", "POST /b/event", "DELETE /b/event/X", "PUT /b/_t/X", "PUT /b/_search/X", "POST /b/_ilm/retry", "PUT /b/_explain/X",
			"POST /b/_t?id=X", "POST /b/_create?id=X", "PUT /b//_settings", "PUT /b/_t/X/_create", "POST /b/_alias/X/_update",
			"PUT /b/%5Falias/X", "DELETE /b/%5Falias/X", "POST /b/_search/templat%65", "POST /b/%5Ftermvectors?id=X", "PUT /b/_t/X/%5Fcreate",
		},
		"refused": {"POST /_bulk/stream", "POST /b/_bulk/stream", "PUT /c/../b/_doc/X", "GET /_nodes/http", "POST /_bulk?index=%zz", "POST /_bulk?index=b#c"},
		"pass": {
			"GET /", "PUT /b", "DELETE /b", "POST /b/_search", "POST /b/_search/template", "PUT /b/_mapping", "PUT /b/_alias/a", "DELETE /b/_alias/a",
			"POST /b/_rollover/c", "POST /b/_explain/X", "POST /b/_termvectors?id=X", "POST /b/_doc/X/_explain", "PUT /_ingest/pipeline/p",
			"GET /b/event/X", "GET /b/_search?q=%zz", "GET /_nodes/stats/http", "PUT /%3Cb%3E/_alias/%3Ca%3E",
		},
	} {
		for _, line := range lines {
			r := routeOfLine(t, line, "{}")
			require.Equal(t, want, strings.Join(strings.Fields(fmt.Sprintln(r.kind, r.index, r.verb, r.id)), " "), line)
		}
	}
}

func TestARequestWithNoBodyIsNoTypedWrite(t *testing.T) {
	require.Equal(t, passing, routeOfLine(t, "POST /b/_ilm/retry", "").kind)
}

func TestTypedEndpointsLeadToRoutesThatCannotWrite(t *testing.T) {
	for line, want := range map[string]string{
		"POST /b/_doc/_search": "/b/_search", "GET /b/_doc/_count": "/b/_count", "PUT /b/_doc/_mapping": "/b/_mapping/_doc",
		"PUT /b/_doc/_search": "", "POST /b/_create/_search": "", "POST /b/_doc/search": "",
	} {
		require.Equal(t, want, routeOfLine(t, line, "{}").untyped, line)
	}
}

func TestOptions(t *testing.T) {
	parse := func(line string) options {
		o, err := parseOptions(routeOfLine(t, line, "{}"))
		require.NoError(t, err)
		return o
	}
	java := parse("PUT /b/_create/X?version=-4&op_type=create&timeout=1m&version_type=internal")
	require.Empty(t, java.defaults.unsupported)
	require.Empty(t, java.newParams)
	require.True(t, parse("POST /b/_update/X?doc_as_upsert=true").defaults.docAsUpsert)

	for line, want := range map[string]string{
		"PUT /b/_doc/X?_index=c": "_index", "PUT /b/_doc/X?novel": "novel", "POST /_bulk?if_seq_no=1": "if_seq_no", "POST /_bulk?type=event": "type",
	} {
		require.Contains(t, parse(line).newParams, want, "the engine is asked about it")
	}
	for _, line := range []string{"PUT /b/_doc/X?version=3", "DELETE /b/_doc/X?version=-4"} {
		require.Contains(t, new(parse(line).defaults).findFlaw(), "[version]", line)
	}
	for query, want := range map[string]string{
		"": "", "_source=false": "", "_source": "{}", "_source=true": "{}", "_source=a,b": `{"includes":["a","b"]}`,
		"_source_includes=a&_source_excludes=a.b": `{"includes":["a"],"excludes":["a.b"]}`,
	} {
		require.Equal(t, want, parse("POST /b/_update/X?"+query).defaults.source, query)
	}
}
