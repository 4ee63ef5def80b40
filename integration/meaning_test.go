package integration

// These scenarios hold serve to the table of what a request means.

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const january, february = "~-2025.01", "~-2025.02"

func in(index string) string { return `"_index":"` + index + `"` }

// requireOnly requires that the ID has one document, in this index and with this source.
func (s *site) requireOnly(id, index, source string) {
	s.t.Helper()
	var copies []string
	for _, hit := range s.documents(false) {
		if hit.ID == id {
			// A get gives the source byte for byte, which a filtered search does not.
			copies = append(copies, hit.Index+" "+s.source(hit.Index, url.PathEscape(id)+"?routing="+url.QueryEscape(cmp.Or(hit.Routing, id))))
		}
	}
	require.Equal(s.t, []string{s.name(index) + " " + source}, copies)
}

func TestScenarioRowChangesPartition(t *testing.T) {
	s := importing(t)
	p := s.serve()
	write := func(id, index string, fields ...string) []string {
		return []string{act("index", id, append(fields, in(index))...), `{"in":"` + index[2:] + `"}`}
	}
	remove := func(id string, fields ...string) []string {
		return []string{act("delete", id, append(fields, in(january))...)}
	}
	const gte = `"version":2,"version_type":"external_gte"`
	for id, row := range map[string]struct {
		steps [][]string
		want  []int
	}{
		"plain":        {[][]string{write("", january), write("", february), remove("")}, []int{201, 201, 404}},
		"versioned":    {[][]string{write("", january, external(1)), write("", february, external(2)), remove("", external(2))}, []int{201, 201, 404}},
		"delete first": {[][]string{write("", january, external(1)), remove("", external(2)), write("", february, external(2))}, []int{201, 200, 201}},
		"or equal":     {[][]string{write("", january, external(1)), remove("", gte), write("", february, gte)}, []int{201, 200, 201}},
	} {
		named := func(lines []string, id string) []string {
			return strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), `"_id":""`, `"_id":"`+id+`"`), "\n")
		}
		var oneByOne []int
		for _, step := range row.steps {
			oneByOne = append(oneByOne, statuses(p.bulk("/_bulk", named(step, id)...))...)
		}
		require.Equal(t, row.want, oneByOne, id)
		require.Equal(t, row.want, statuses(p.bulk("/_bulk", named(slices.Concat(row.steps...), id+" in one bulk")...)), id)
		s.requireOnly(id, february, `{"in":"2025.02"}`)
		s.requireOnly(id+" in one bulk", february, `{"in":"2025.02"}`)
	}
	require.Equal(t, []int{409, 409}, statuses(p.bulk("/_bulk", slices.Concat(write("versioned", january, external(1)), write("delete first", january, external(2)))...)))
	s.command("audit").exits(0)
}

func TestScenarioDeleteFirst(t *testing.T) {
	s := importing(t)
	p := s.serve("--grace", "1h", "--retry-for", "2h") // so that it cannot pass by waiting
	for _, verb := range []string{"create", "index"} {
		items := p.bulk("/_bulk", act("create", verb, in("~-old")), `{}`, act("delete", verb, in("~-old")), act(verb, verb, in("~-new")), `{"v":2}`)
		require.Equal(t, []int{201, 200, 201}, statuses(items))
		s.requireOnly(verb, "~-new", `{"v":2}`)
	}
}

func TestScenarioNewRouting(t *testing.T) {
	for _, shards := range []int{1, 8} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			s := importing(t)
			s.do("PUT /~-1", fmt.Sprintf(`{"settings":{"number_of_shards":%d,"number_of_replicas":0}}`, shards))
			p := s.serve()
			p.do("PUT /~-1/_doc/a", `{"n":0}`)
			for n, routing := range []string{"r1", "r2", "r3", "r4", "r1"} {
				if n%2 == 0 {
					p.do("PUT /~-1/_doc/a?refresh&routing="+routing, fmt.Sprintf(`{"n":%d}`, n))
				} else {
					p.do("POST /~-1/_update/a?refresh&routing="+routing, fmt.Sprintf(`{"doc":{"n":%d},"doc_as_upsert":true}`, n))
				}
				found := s.do("GET /~-1/_search?routing=" + routing).Get("hits.hits.#.[_routing,_source.n]").Raw
				require.Equal(t, fmt.Sprintf(`[[%q,%d]]`, routing, n), found)
				s.requireUnique(1)
			}
			s.command("audit").exits(0)
		})
	}
}

func TestScenarioNewParent(t *testing.T) {
	needModule(t, "parent-join")
	s := importing(t)
	s.do("PUT /~-1", `{"settings":{"number_of_shards":8,"number_of_replicas":0},"mappings":{"properties":{"kin":{"type":"join","relations":{"parent":"child"}}}}}`)
	p := s.serve()
	p.do("PUT /~-1/_doc/a", `{}`)
	for _, parent := range []string{"p1", "p2", "p3"} {
		p.do("PUT /~-1/_doc/"+parent, `{"kin":"parent","name":"`+parent+`"}`)
		p.do("PUT /~-1/_doc/a?routing="+parent, `{"kin":{"name":"child","parent":"`+parent+`"}}`)
		s.do("POST /~-1/_refresh")
		children := s.do("POST /~-1/_search", `{"query":{"has_parent":{"parent_type":"parent","query":{"term":{"name":"`+parent+`"}}}}}`)
		require.Equal(t, `["a"]`, children.Get("hits.hits.#._id").Raw)
	}
	s.requireUnique(4)
}

func indexLines(count int, body string) (lines []string) {
	for i := range count {
		lines = append(lines, act("index", numberedID(i)), body)
	}
	return lines
}

func TestScenarioClientsReindex(t *testing.T) {
	const count = 200
	s := importing(t)
	p, observer := s.observed()
	lines := indexLines(count, `{"v":1}`)
	p.bulk("/~-2025.01.01/_bulk", lines[:count]...)
	p.bulk("/~-2025.01.02/_bulk", lines[count:]...)
	require.Equal(t, slices.Repeat([]int{201}, count), statuses(p.bulk("/~-2025.01/_bulk", lines...)))
	s.do("DELETE /~-2025.01.01,~-2025.01.02")
	for _, index := range s.requireUnique(count) {
		require.Equal(t, s.name("~-2025.01"), index)
	}
	require.Contains(t, metricsAt(t, observer), "createonce_moved_total 200")
}

func TestScenarioRebuild(t *testing.T) {
	const count = 20
	for name, indices := range map[string][2]string{"by version": {"~-v1", "~-v2"}, "by date": {"~-20250101", "~-20250601"}} {
		t.Run(name, func(t *testing.T) {
			old, rebuilt := indices[0], indices[1]
			s := importing(t)
			s.do("PUT /"+old, `{"aliases":{"~read":{}}}`)
			s.do("PUT /"+rebuilt, `{"aliases":{"~write":{}}}`)
			p := s.serve()
			p.bulk("/"+old+"/_bulk", indexLines(count, `{"v":1}`)...)
			for _, target := range []string{rebuilt, "~write"} {
				res, refusal := p.ask("POST /"+target+"/_bulk", strings.Join(indexLines(count, `{"v":2}`), "\n")+"\n", nil)
				require.Equal(t, http.StatusServiceUnavailable, res.StatusCode)
				for _, words := range []string{old, rebuilt, "--moves always", "--moves never", "cover only the alias"} {
					require.Contains(t, refusal.Get("error.reason").Str, s.name(words))
				}
			}
			dual := p.bulk("/_bulk", act("index", "new", in(old)), `{"v":1}`, act("index", "new", in(rebuilt)), `{"v":2}`, act("delete", "new", in(old)))
			require.Equal(t, []int{201, 503, 503}, statuses(dual))
			s.requireOnly("new", old, `{"v":1}`)
			s.requireOnly("id-0", old, `{"v":1}`)

			s.command("init", "--indices", "~read", "--remove", "~-*", "--confirm").exits(0)
			p = s.serve()
			require.Equal(t, slices.Repeat([]int{201}, count), statuses(p.bulk("/"+rebuilt+"/_bulk?refresh", indexLines(count, `{"v":2}`)...)))
			s.do("POST /_aliases", `{"actions":[{"remove_index":{"index":"`+old+`"}},{"add":{"index":"`+rebuilt+`","alias":"~read"}}]}`)
			require.Equal(t, []int{409, 200}, statuses(p.bulk("/~read/_bulk", act("create", "id-0"), `{}`, act("index", "id-1"), `{"v":3}`)))
			s.requireUnique(count)
		})
	}
}

func TestScenarioAnotherIndexsID(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-b")
	s.do("PUT /~-a", `{"aliases":{"~one":{"routing":"1"},"~two":{"routing":"2"}}}`)
	p := s.serve()
	p.do("PUT /~one/_create/x", `{"secret":1}`)
	for _, name := range []string{"~-b", "~two"} {
		require.Equal(t, http.StatusNotFound, p.status("GET /"+name+"/_doc/x", ""), name)
		require.Equal(t, http.StatusNotFound, p.status("GET /"+name+"/_source/x", ""), name)
		found := p.do("POST /"+name+"/_mget", `{"docs":[{"_id":"x"},{"_id":"x","_index":"~one"}]}`)
		require.Equal(t, "[false,true]", found.Get("docs.#.found").Raw, name)
		items := p.bulk("/"+name+"/_bulk", act("update", "x"), `{"doc":{"n":1},"_source":true}`, act("delete", "x"), act("delete", "x", external(9)),
			act("index", "x", `"if_seq_no":0`, `"if_primary_term":1`), `{}`, act("create", "x"), `{}`, act("index", "x"), `{}`)
		require.Equal(t, []int{404, 404, 404, 409, 409, 503}, statuses(items), name)
		s.requireOnly("x", "~-a", `{"secret":1}`)
	}
	require.Equal(t, "updated", p.do("PUT /~one/_doc/x?version=5&version_type=external", `{}`).Get("result").Str, "the deletes out of reach were not remembered")
	require.Equal(t, "deleted", p.do("DELETE /~-*/_doc/x").Get("result").Str)
	status, reply := p.try(http.MethodPut, "/~-*/_doc/x", `{}`)
	require.Equal(t, http.StatusBadRequest, status, reply.Raw)
}

func TestScenarioSwapUnderLoad(t *testing.T) {
	for name, leave := range map[string]string{
		"the old index stays": `{"remove":{"index":"~-v1","alias":"~live"}}`,
		"with remove_index":   `{"remove_index":{"index":"~-v1"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			s.do("PUT /~-v1", `{"aliases":{"~live":{}}}`)
			s.do("PUT /~-v2")
			p := s.serve()
			var (
				swapped, stop atomic.Bool
				sent, after   atomic.Int64
				sentAfter     sync.Map
				writers       sync.WaitGroup
			)
			for range 8 {
				writers.Go(func() {
					for !stop.Load() {
						id, isAfter := numberedID(int(sent.Add(1))), swapped.Load()
						status := p.status("PUT /~live/_create/"+id, `{}`)
						if isAfter && assert.Equal(t, http.StatusCreated, status) {
							sentAfter.Store(id, true)
							after.Add(1)
						}
					}
				})
			}
			s.eventually(func() bool { return sent.Load() > 100 })
			s.do("POST /_aliases", `{"actions":[`+leave+`,{"add":{"index":"~-v2","alias":"~live"}}]}`)
			swapped.Store(true)
			s.eventually(func() bool { return after.Load() > 100 || t.Failed() })
			stop.Store(true)
			writers.Wait()

			holders := s.holders()
			for id := range sentAfter.Range {
				require.Equal(t, []string{s.name("~-v2")}, holders[id.(string)], id)
			}
			require.Equal(t, name == "with remove_index", s.status("GET /~-v1", "") == http.StatusNotFound)
		})
	}
}

func TestIndexThatTheRequestDidNotNameIsNotMadeAgain(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-v1", `{"aliases":{"~live":{}}}`)
	s.do("PUT /~-v2")
	var swap sync.Once
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			swap.Do(func() {
				s.do("POST /_aliases", `{"actions":[{"remove_index":{"index":"~-v1"}},{"add":{"index":"~-v2","alias":"~live"}}]}`)
			})
		}
		x.pass()
	}))
	p.do("PUT /~live/_create/a", `{}`)
	s.requireOnly("a", "~-v2", `{}`)
	require.Equal(t, http.StatusNotFound, s.status("GET /~-v1", ""))
}

func TestScenarioDropAndReload(t *testing.T) {
	s := importing(t)
	dump := s.file("in", events(100)...)
	s.importInto("~-1", dump).exits(0)
	s.do("DELETE /~-1")
	require.Equal(t, map[string]int{"read": 100, "created": 100}, s.importInto("~-1", dump).exits(0).counts())

	p := s.serve("--grace", "200ms")
	p.bulk("/~-rows/_bulk", act("index", "row", external(1)), `{"v":1}`)
	s.do("DELETE /~-rows")
	require.Equal(t, []int{201}, statuses(p.bulk("/~-rows/_bulk", act("index", "row", external(2)), `{"v":2}`)))
	s.requireUnique(101)

	s.makeStream("~-logs")
	event := []string{act("create", "event"), `{"@timestamp":"2024-05-06T07:08:09Z"}`}
	first := p.bulk("/~-logs/_bulk", event...)[0].Get("_index").Str
	s.do("POST /~-logs/_rollover")
	s.do("DELETE /" + first)
	require.Equal(t, []int{201, 409}, statuses(p.bulk("/~-logs/_bulk", slices.Concat(event, event)...)))
	s.requireUnique(102)
}

func TestScenarioYoungArchive(t *testing.T) {
	s := importing(t)
	p := s.serve("--grace", "200ms")
	p.do("PUT /~-open/_create/a", `{"v":1}`)
	s.do("PUT /~-archive/_doc/a?refresh", `{"v":1}`)
	s.do("DELETE /~-open/_doc/a")
	require.Equal(t, http.StatusConflict, p.status("PUT /~-open/_create/a", `{"v":1}`))
	s.requireOnly("a", "~-archive", `{"v":1}`)
}

func TestScenarioLateDelete(t *testing.T) {
	s := importing(t)
	late := make(chan *exchange, 1)
	var held atomic.Bool
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.HasPrefix(x.body, `{"delete"`) && !held.Swap(true) {
			late <- x
			x.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		x.pass()
	}), "--grace", "200ms")
	p.do("PUT /~-1/_create/m", `{"v":1}`)
	require.Equal(t, []int{200, 201}, statuses(p.bulk("/~-1/_bulk", act("delete", "m"), act("create", "m"), `{"v":2}`)))
	(<-late).passUnheard()
	s.requireOnly("m", "~-1", `{"v":2}`)
}

func TestScenarioLostReply(t *testing.T) {
	for _, change := range [][2]string{{"DELETE /~-1/_doc/a", ""}, {"PUT /~-1/_doc/a", `{"by":"A"}`}} {
		t.Run(change[0], func(t *testing.T) {
			s := importing(t)
			b := s.serve("--grace", "200ms")
			var lost atomic.Bool
			a := s.serve("--url", s.gateway(func(x *exchange) {
				if !x.writesDocuments() || lost.Swap(true) {
					x.pass()
					return
				}
				x.passUnheard()
				b.do("PUT /~-1/_doc/a", `{"by":"B"}`)
				x.WriteHeader(http.StatusGatewayTimeout)
			}))
			b.do("PUT /~-1/_create/a", `{}`)
			_, answer := a.ask(change[0], change[1], nil)
			s.requireOnly("a", "~-1", `{"by":"B"}`)
			require.Equal(t, "createonce_unknown_outcome_exception", answer.Get("error.type").Str)
		})
	}
}

func TestScenarioThrottledScript(t *testing.T) {
	needScripts(t)
	s := importing(t)
	var throttle atomic.Bool
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && throttle.Swap(false) {
			x.passUnheard()
			x.WriteHeader(http.StatusTooManyRequests)
			return
		}
		x.pass()
	}))
	for n := range 2 { // first as the upsert that makes the document, and then as its update
		throttle.Store(true)
		status := p.status("POST /~-1/_update/a", `{"script":"ctx._source.n++","upsert":{"n":0}}`)
		s.requireOnly("a", "~-1", fmt.Sprintf(`{"n":%d}`, n))
		require.Equal(t, http.StatusBadGateway, status)
	}
}

func TestRefusedMoveHoldsBackTheDeleteAfterIt(t *testing.T) {
	s := importing(t)
	s.command("init", "--moves", "never").exits(0)
	p := s.serve()
	p.do("PUT /"+january+"/_create/a", `{"v":1}`)
	for body, status := range map[string]int{`{"v":1}`: 409, `{"v":2}`: 400} {
		items := p.bulk("/_bulk", act("index", "a", in(february)), body, act("delete", "a", in(january)))
		require.Equal(t, []int{status, 400}, statuses(items))
		s.requireOnly("a", january, `{"v":1}`)
	}
	require.Equal(t, http.StatusBadRequest, p.status("POST /"+february+"/_update/a", `{"doc":{},"doc_as_upsert":true}`))

	s.command("init", "--moves", "always").exits(0)
	time.Sleep(1100 * time.Millisecond) // the lifetime of the registry's state
	p.do("POST /~-elsewhere/_update/a", `{"doc":{"w":2},"doc_as_upsert":true}`)
	s.requireOnly("a", "~-elsewhere", `{"v":1,"w":2}`)
}

func TestDocumentInABlockedIndexCannotChange(t *testing.T) {
	s := importing(t)
	s.rolloverAlias()
	p := s.serve()
	p.do("PUT /~-write/_create/a", `{"v":1}`)
	s.rollOver()
	s.block("~-000001")
	require.Equal(t, "noop", p.do("PUT /~-write/_doc/a", `{ "v": 1.0 }`).Get("result").Str)
	require.Equal(t, http.StatusConflict, p.status("PUT /~-000002/_doc/a", `{"v":1}`))
	for _, name := range []string{"~-write", "~-000002"} {
		res, refusal := p.ask("PUT /"+name+"/_doc/a", `{"v":2}`, nil)
		require.Equal(t, http.StatusServiceUnavailable, res.StatusCode)
		require.Regexp(t, "write-blocked.*--immutable", refusal.Get("error.reason").Str)
	}

	require.Contains(t, s.command("init", "--immutable").exits(0).stderr.String(), "first write of each ID stands")
	p = s.serve()
	require.Equal(t, "noop", p.do("PUT /~-write/_doc/a", `{"v":2}`).Get("result").Str)
	require.Equal(t, http.StatusConflict, p.status("PUT /~-000002/_doc/a", `{"v":2}`))
	require.Equal(t, []int{201, 200}, statuses(p.bulk("/~-write/_bulk", act("index", "b"), `{"v":1}`, act("index", "b"), `{"v":2}`)))
	s.requireOnly("a", "~-000001", `{"v":1}`)
	s.requireOnly("b", "~-000002", `{"v":1}`)
}

func TestMalformedScriptFailsItsBulkAsOnTheEngine(t *testing.T) {
	s := importing(t)
	p := s.serve()
	p.bulk("/~-1/_bulk", indexLines(5, `{}`)...)
	var lines []string
	for i, body := range []string{`{"doc":{"v":2}}`, `{"doc":{"v":2}}`, `{"script":{"unknown":1}}`, `{"doc":{"v":2}}`, `{"doc":{"v":2,"v":3}}`} {
		lines = append(lines, act("update", numberedID(i)), body)
	}
	body := strings.Join(lines, "\n") + "\n"
	require.Equal(t, http.StatusBadRequest, s.status("POST /~-1/_bulk", body))
	require.Equal(t, http.StatusBadRequest, p.status("POST /~-1/_bulk", body))
	s.requireOnly(numberedID(0), "~-1", `{}`)
}
