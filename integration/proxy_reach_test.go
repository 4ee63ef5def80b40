package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// observed starts a proxy, and returns the URL of its metrics and probes too.
func (s *site) observed(args ...string) (proxied, string) {
	p := s.serve(append([]string{"--metrics-listen", "127.0.0.1:0"}, args...)...)
	return p, "http://" + p.server.prints(`serving metrics" address=(\S+)\n`)
}

func metricsAt(t testing.TB, observer string) string {
	_, text := send(t, http.MethodGet, observer+"/metrics", "", nil)
	return text
}

func TestProxyDeletesTheStrayThatIsNamed(t *testing.T) {
	s := importing(t)
	p := s.serve()
	p.do("PUT /~-good/_create/a", `{"copy":"good"}`)
	s.do("PUT /~-stray/_doc/a", `{"copy":"stray"}`)
	require.Equal(t, "stray", p.do("GET /~-stray/_source/a").Get("copy").Str)
	_, deleted := p.ask("DELETE /~-stray/_doc/a", "", nil)
	require.Equal(t, s.name("~-stray"), deleted.Get("_index").Str)
	require.Equal(t, s.name("~-good"), s.requireUnique(1)["a"])
}

func TestProxyReachesAllOfAName(t *testing.T) {
	s := importing(t)
	s.rolloverAlias()
	p := s.serve()
	p.do("PUT /~-write/_create/a?routing=r", `{"n":1}`)
	s.rollOver()
	_, replaced := p.ask("PUT /~-write/_doc/a?routing=r", `{"n":2}`, nil)
	require.Equal(t, s.name(`["~-000001","updated"]`), replaced.Get("[_index,result]").Raw)
	p.do("POST /~-write/_update/a", `{"doc":{"m":1}}`)
	require.JSONEq(t, `{"n":2,"m":1}`, p.do("GET /~-write/_source/a").Raw)
}

func TestProxyGetsManyThroughAnAlias(t *testing.T) {
	s := importing(t)
	s.rolloverAlias()
	p := s.serve()
	p.do("PUT /~-write/_create/a?routing=r", `{"n":1,"m":1}`)
	s.rollOver()
	p.do("PUT /~-000002/_create/b", `{"n":2}`)
	s.do("PUT /~-000001,~-000002/_alias/~-all")
	s.do("PUT /~outside/_doc/a", `{"n":3}`)
	docs := p.do("POST /~-all/_mget?_source_includes=n", `{"ids":["b","none","a"],"docs":[{"_index":"~outside","_id":"a"}]}`).Get("docs")
	require.Equal(t, `[true,false,true,true]`, docs.Get("#.found").Raw)
	require.Equal(t, `[{"n":2},{"n":1},{"n":3}]`, docs.Get("#._source").Raw)
	require.Equal(t, http.StatusNotFound, p.status("GET /~-all/_doc/none", ""))
	require.Equal(t, http.StatusNotFound, p.status("DELETE /~-all/_doc/none", ""))
}

func TestProxyGuardsAStreamsBackingIndices(t *testing.T) {
	s := importing(t)
	s.makeStream("~-logs")
	p := s.serve()
	const event = `{"@timestamp":"2024-05-06T07:08:09Z"}`
	first := p.do("PUT /~-logs/_create/a", event).Get("_index").Str
	second := s.do("POST /~-logs/_rollover").Get("new_index").Str
	upsert := `{"doc":` + event + `,"doc_as_upsert":true}`
	require.Equal(t, http.StatusNotFound, p.status("POST /"+second+"/_update/a", upsert), "the engine creates nothing in a backing index")
	require.Equal(t, first, p.do("POST /~-logs/_update/a", upsert).Get("_index").Str)
	s.requireUnique(1)
	require.Equal(t, first, p.do("DELETE /~-logs/_doc/a").Get("_index").Str)
	require.Equal(t, http.StatusNotFound, p.status("GET /~-logs/_doc/a", ""))
}

func TestProxyReportsAMisspeltHashField(t *testing.T) {
	s := importing(t)
	s.command("init", "--id-hash", "a,b").exits(0)
	p, observer := s.observed()
	p.ask("POST /~-1/_bulk", strings.Repeat(`{"create":{}}`+"\n"+`{"a":1,"B":2}`+"\n", 15), nil)
	require.Contains(t, metricsAt(t, observer), `createonce_id_hash_missing_total{field="b"} 15`)
	p.server.prints("WARN.*--id-hash.*field=b")
}

func TestProxyVerifiesDuplicates(t *testing.T) {
	p, observer := importing(t).observed("--on-duplicate", "verify")
	var lines []string
	for i := range 200 {
		lines = append(lines, act("create", "%{foo}"), fmt.Sprintf(`{"n":%d,"m":0}`, i))
	}
	items := p.bulk("/~-1/_bulk", append(lines, act("create", "%{foo}"), `{"m":0, "n":0}`)...)
	require.Equal(t, []int{201, 400}, statuses(items[:2]))
	require.Equal(t, []int{400, 409}, statuses(items[199:]))
	require.Equal(t, "createonce_content_differs_exception", items[1].Get("error.type").Str)
	require.Contains(t, metricsAt(t, observer), `createonce_actions_total{outcome="differs",scope="default"} 199`)
	p.server.prints("WARN.*other content")
}

func TestProxyLooksUpManyNamesTogether(t *testing.T) {
	s := importing(t)
	var lookUps atomic.Int64
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if strings.HasPrefix(x.request.URL.Path, "/_resolve/") {
			lookUps.Add(1)
		}
		x.pass()
	}))
	const indices = 16
	var creates, deletes []string
	for i := range indices {
		s.do(fmt.Sprint("PUT /~-", i), `{"settings":{"number_of_replicas":0}}`)
		creates = append(creates, act("create", numberedID(i), fmt.Sprintf(`"_index":"~-%d"`, i)), `{}`)
	}
	p.bulk("/_bulk", creates...)
	s.requireUnique(indices)
	require.LessOrEqual(t, lookUps.Swap(0), int64(8+4), "the guard gives eight indices a lane of their own, and the rest share")

	// A thousand indices would take minutes to make. Elasticsearch 8 refuses a list that holds a missing one.
	needOpenSearch(t, "look-ups of many missing names at once")
	for i := range 1000 {
		deletes = append(deletes, act("delete", fmt.Sprint("none", i), fmt.Sprintf(`"_index":"%s%d"`, []string{"~-none", "~none"}[i%2], i)))
	}
	require.NotContains(t, statuses(p.bulk("/_bulk", deletes...)), http.StatusTooManyRequests)
	require.LessOrEqual(t, lookUps.Load(), int64(2*20), "a name that is missing is looked up afresh before the 404")
}
