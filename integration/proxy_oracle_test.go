package integration

// The engine is the oracle. Random requests go to it directly, and through the proxy to covered twins of the
// same indices. No ID is sent to two places, so the replies and the stored documents must agree.

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var oracleRequests = flag.Int("oracle-requests", 400, "how many random requests TestProxyAgreesWithTheEngine sends")

// differences are those of the list in docs/proxy.md that a random request can meet, by their names there.
var differences = map[string]func(direct, guarded string) bool{
	"A refusal comes first": func(direct, guarded string) bool {
		return regexp.MustCompile(`^(400 |500 |200 .*noop)`).MatchString(direct) && regexp.MustCompile(`^(409 |404 index_not_found)`).MatchString(guarded)
	},
	"An absent ID is not sent": func(direct, guarded string) bool {
		return regexp.MustCompile(`^(400|500) `).MatchString(direct) && strings.HasPrefix(guarded, "404 document_missing")
	},
}

func TestTheDocsListEachDifference(t *testing.T) {
	page, err := os.ReadFile("../docs/proxy.md")
	require.NoError(t, err)
	for name := range differences {
		require.Contains(t, string(page), "| "+name+" |")
	}
}

// In a request, @ stands for the prefix of the covered or the direct twin, and % for that of an index that neither covers.
type oracleRequest struct{ method, path, body string }

type oracle struct {
	*rand.Rand
	t        testing.TB
	names    []string
	oddLines []string
}

func oneOf[T any](o oracle, from ...T) T { return from[o.IntN(len(from))] }

func newOracle(s *site) oracle {
	const index = `{"settings":{"number_of_shards":2,"number_of_replicas":0,"gc_deletes":"1h"%s},"mappings":{"properties":{"n":{"type":"long"}}}%s}`
	o := oracle{rand.New(rand.NewPCG(1, 2)), s.t, []string{"@plain", "@alias", "@routed", "%outside"}, slices.Clone(oddLines)}
	facts := engineFacts(s.t)
	if facts.Elasticsearch && facts.Version[0] == '7' {
		// It passes over an unknown action in silence. The proxy refuses one, as the other engines do.
		o.oddLines = slices.DeleteFunc(o.oddLines, func(lines string) bool { return strings.HasPrefix(lines, `{"upsert"`) })
	}
	if facts.Has("ingest-common") {
		o.names = append(o.names, "@piped", "@keyed")
		s.putPipeline("~first", `{"drop":{"if":"ctx.n == 2"}},{"remove":{"field":"secret","ignore_missing":true}},`+
			`{"join":{"field":"list","separator":"-","if":"ctx.list instanceof List"}}`)
		s.putPipeline("~final", `{"set":{"field":"total","value":"{{n}} in all"}}`)
		s.putPipeline("~key", `{"set":{"field":"_id","value":"key{{n}}"}}`)
	}
	for _, twin := range []string{"~-", "~d"} {
		s.do("PUT /"+twin+"plain", fmt.Sprintf(index, "", ""))
		s.do("PUT /"+twin+"aliased", fmt.Sprintf(index, "", `,"aliases":{"`+twin+`alias":{},"`+twin+`routed":{"routing":"fixed"}}`))
		if facts.Has("ingest-common") {
			s.do("PUT /"+twin+"piped", fmt.Sprintf(index, `,"default_pipeline":"~first","final_pipeline":"~final"`, ""))
			s.do("PUT /"+twin+"keyed", fmt.Sprintf(index, `,"default_pipeline":"~key"`, ""))
		}
	}
	s.do("PUT /~uoutside", fmt.Sprintf(index, "", ""))
	s.do("PUT /~voutside", fmt.Sprintf(index, "", ""))
	if hasStreamRoutes(s.t) {
		o.names = append(o.names, "@stream")
		s.do("PUT /_index_template/~", `{"index_patterns":["~-stream","~dstream"],"data_stream":{},"template":`+fmt.Sprintf(index, "", "")+`}`)
	}
	return o
}

// step returns an action for a name. Each name has IDs of its own.
func (o oracle) step(name string) step {
	// One ID's writes all have an external version, and the others' have none: see "Mixed versions" in the list.
	s := randomStep(o.t, o.Rand, name[1:])
	for s.routing == "r1" && s.version == "" {
		s = randomStep(o.t, o.Rand, name[1:])
	}
	if s.routing != "r1" {
		s.version = ""
	}
	switch name {
	case "@routed":
		s.routing = ""
	case "@stream", "@keyed": // a stream takes only creates, and the pipeline chooses the ID
		s = step{verb: "create", id: s.id, body: fmt.Sprintf(`{"n":%d,"@timestamp":1}`, o.IntN(20))}
	case "@piped":
		more := oneOf(o, `"secret":1,`, `"secret":1,`, `"list":["a","b"],`, `"list":["a",null],`)
		if strings.Contains(s.body, `"upsert"`) { // its pipeline must pass it: see "An unused upsert" in the list
			s.body, more = strings.ReplaceAll(s.body, `{"n":2`, `{"n":3`), `"secret":1,`
		}
		s.body = strings.ReplaceAll(s.body, `{"n":`, `{`+more+`"n":`)
	}
	if o.IntN(10) == 0 && s.offersDocument() {
		s.id, s.version = "", ""
	}
	return s
}

func (s step) offersDocument() bool {
	return s.ifSeqNo == "" && (s.verb == "create" || s.verb == "index")
}

var (
	oddFields = []string{
		`"unknown":1`, `"_type":"_doc"`, `"_routing":"r"`, `"require_alias":true`, `"require_alias":"perhaps"`,
		`"retry_on_conflict":2`, `"retry_on_conflict":"x"`, `"pipeline":{}`, `"_source":true`, `"dynamic_templates":{}`,
	}
	oddLines = []string{
		"{}\n{}", "[]\n{}", `{"upsert":{}}` + "\n{}", `{"index":1}` + "\n{}", "{\n{}", "", "\r",
		`{"delete":{"_index":"@plain"}}`, `{"delete":{"_index":"@plain","_id":"a","version":3}}`,
		`{"create":{"_index":"@plain","_id":"a","version":3,"version_type":"external"}}` + "\n{}",
		`{"index":{"_index":"@plain","_id":"a","if_seq_no":1}}` + "\n{}",
		`{"index":{"_index":"%outside","_id":"` + strings.Repeat("x", 513) + `"}}` + "\n{}",
		`{"update":{"_index":"@plain","_id":"a"}}` + "\n{}",
		`{"update":{"_index":"%outside","_id":"a"}}` + "\n" + `{"doc":{},"other":1}`,
		`{"update":{"_index":"@plain","_id":"a"}}` + "\n" + `{"script":{"sauce":""}}`,
		"\ufeff" + `{"index":{"_index":"@plain","_id":"marked"}}` + "\n\ufeff{}",
	}
	oddParams = []string{"unknown=1", "refresh=true", "refresh=soon", "timeout=1m", "timeout=soon", "wait_for_active_shards=1", "require_alias=false", "error_trace=false"}
)

func (o oracle) bulk() oracleRequest {
	var lines []string
	for range 1 + o.IntN(6) {
		name := oneOf(o, o.names...)
		s := o.step(name)
		own := s.lines()
		own[0] = strings.Replace(own[0], `"_id":""`, `"_id":null`, 1)
		fields := `{"_index":"` + name + `",`
		if o.IntN(25) == 0 {
			fields += oneOf(o, oddFields...) + ","
		}
		own[0] = strings.Replace(own[0], `:{`, ":"+fields, 1)
		if o.IntN(25) == 0 {
			own = append(own, oneOf(o, o.oddLines...))
		}
		lines = append(lines, own...)
	}
	return oracleRequest{http.MethodPost, "/_bulk?pretty=false", strings.Join(lines, "\n") + "\n"}
}

func (o oracle) single() oracleRequest {
	name := oneOf(o, o.names...)
	s := o.step(name)
	route := singleRoutes[s.verb]
	if s.id == "" {
		return oracleRequest{http.MethodPost, "/" + name + "/_doc" + s.query(), s.body}
	}
	if o.IntN(25) == 0 && s.verb == "update" {
		s.body = oneOf(o, `{}`, `{"doc":1}`, `{"doc":{},"script":"1"}`)
	}
	return oracleRequest{route[0], "/" + name + "/" + route[1] + "/" + s.id + s.query(), s.body}
}

func (o oracle) read() oracleRequest {
	name := oneOf(o, o.names[:4]...)
	s := o.step(name)
	s = step{id: cmp.Or(s.id, "none"), routing: s.routing}
	if o.IntN(2) == 0 {
		return oracleRequest{oneOf(o, http.MethodGet, http.MethodHead), "/" + name + oneOf(o, "/_doc/", "/_source/") + s.id + strings.Replace(s.query(), "pretty=false", "_source=true", 1), ""}
	}
	if o.IntN(2) == 0 {
		return oracleRequest{http.MethodPost, "/" + name + "/_mget" + s.query(), `{"ids":["` + s.id + `","none"]}`}
	}
	return oracleRequest{oneOf(o, http.MethodGet, http.MethodHead), "/" + name + oneOf(o, "/_doc/", "/_source/") + s.id + s.query(), ""}
}

func (o oracle) request() oracleRequest {
	r := oneOf(o, o.bulk, o.bulk, o.single, o.single, o.read)()
	if o.IntN(12) == 0 {
		r.path += "&" + oneOf(o, oddParams...)
	}
	return r
}

var twinNames = regexp.MustCompile(`co[a-z0-9]{8}[-duv]`)

// answers sends the request, and describes its reply: as a whole, or each of its items.
func (r oracleRequest) answers(s *site, twin, outside string) (all []string) {
	spell := strings.NewReplacer(`"@timestamp`, `"@timestamp`, "@", twin, "%", outside).Replace
	status, reply := s.try(r.method, spell(r.path), spell(r.body))
	describe := func(status int64, item gjson.Result) {
		text := fmt.Sprint(status, " ", item.Get("error.type").Str, " ", item.Get("[result,found,_index,_source,get._source,n]").Raw)
		if status == http.StatusBadRequest && !reply.Get("items").Exists() && strings.HasPrefix(r.path, "/_bulk") {
			text += item.Get("error.reason").Str
		}
		if status == http.StatusServiceUnavailable {
			text += item.Get("error.reason").Str
		}
		all = append(all, twinNames.ReplaceAllString(text, ""))
	}
	items := slices.Concat(reply.Get("items.#.*").Array(), reply.Get("docs").Array())
	for _, item := range items {
		describe(item.Get("status").Int(), item)
	}
	if len(items) == 0 || status != http.StatusOK {
		describe(int64(status), reply)
	}
	return all
}

// storedUnder describes each document of the indices with this prefix.
func storedUnder(s *site, prefix string) (all []string) {
	s.do("POST /" + prefix + "*/_refresh")
	for _, hit := range s.do("GET /" + prefix + "*/_search?size=10000").Get("hits.hits").Array() {
		id := regexp.MustCompile(`^.{20}$`).ReplaceAllString(hit.Get("_id").Str, "generated")
		source := hit.Get(`_source|@pretty:{"sortKeys":true}|@ugly`).Raw
		all = append(all, twinNames.ReplaceAllString(hit.Get("_index").Str, "")+" "+id+" "+hit.Get("_routing").Str+" "+source)
	}
	slices.Sort(all)
	return all
}

func TestProxyAgreesWithTheEngine(t *testing.T) {
	s := importing(t)
	o := newOracle(s)
	p := s.serve("--grace", "100ms")
	statuses := map[string]int{}
	for n := range *oracleRequests {
		r := o.request()
		direct, guarded := r.answers(s, "~d", "~u"), r.answers(p.site, "~-", "~v")
		require.Len(t, guarded, len(direct), "request %d: %v\n%v", n, r, direct)
		// The engine answers out of order for the documents that a pipeline has dropped or failed.
		direct, guarded = withoutCommon(direct, guarded, statuses)
		for _, got := range guarded {
			at := slices.IndexFunc(direct, func(want string) bool { return isListedDifference(want, got) })
			if at < 0 {
				t.Errorf("request %d: %v\ndirectly %q\nguarded  %q", n, r, direct, guarded)
				break
			}
			direct = slices.Delete(direct, at, at+1)
		}
	}
	require.Equal(t, storedUnder(s, "~d"), storedUnder(s, "~-"))
	require.Equal(t, storedUnder(s, "~u"), storedUnder(s, "~v"))
	for _, status := range []string{"200", "201", "400", "404", "409"} {
		require.Positive(t, statuses[status], "no answer had status %s", status)
	}
}

// withoutCommon takes out the answers that both sides gave, and counts them by status.
func withoutCommon(direct, guarded []string, statuses map[string]int) (onlyDirect, onlyGuarded []string) {
	for _, got := range guarded {
		at := slices.Index(direct, got)
		if at < 0 {
			onlyGuarded = append(onlyGuarded, got)
			continue
		}
		direct = slices.Delete(direct, at, at+1)
		statuses[got[:3]]++
	}
	return direct, onlyGuarded
}

func isListedDifference(direct, guarded string) bool {
	for _, allows := range differences {
		if allows(direct, guarded) {
			return true
		}
	}
	return false
}
