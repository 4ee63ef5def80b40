package integration

// These play the part of shippers, with the requests and the habits that real ones have.

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

// attempt sends a request whose connection may fail.
func (s *site) attempt(request, body string, header http.Header) (int, gjson.Result, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+s.name(path), strings.NewReader(s.name(body)))
	require.NoError(s.t, err)
	req.Header.Set("Content-Type", "application/json")
	maps.Copy(req.Header, header)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, gjson.Result{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return res.StatusCode, gjson.ParseBytes(text), err
}

func ndjson(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

func createLines(count int, body string) (lines []string) {
	for i := range count {
		lines = append(lines, act("create", numberedID(i)), body)
	}
	return lines
}

func TestScenarioSingleUpdate(t *testing.T) {
	s := importing(t)
	needIngest(t)
	needScripts(t)
	s.putPipeline("~first", `{"remove":{"field":"secret","ignore_missing":true}}`)
	s.putPipeline("~final", `{"script":{"source":"ctx.total = ctx.a + ctx.b"}}`)
	p := s.serve()
	for index, through := range map[string]*site{"~plain": s, "~-1": p.site} {
		s.do("PUT /"+index, `{"settings":{"default_pipeline":"~first","final_pipeline":"~final"}}`)
		through.do("PUT /"+index+"/_doc/1", `{"a":1,"b":2}`)
		through.do("POST /"+index+"/_update/1", `{"doc":{"b":5,"secret":"s"}}`)
		require.JSONEq(t, `{"a":1,"b":5,"total":6}`, s.source(index, "1"), index)
		created := through.do("POST /"+index+"/_update/2", `{"scripted_upsert":true,"script":"ctx._source.secret = 1","upsert":{"a":1,"b":1}}`)
		require.Equal(t, "created", created.Get("result").Str)
		require.JSONEq(t, `{"a":1,"b":1,"total":2}`, s.source(index, "2"), index)
	}
}

func TestScenarioPipelinesIDInTheLibrary(t *testing.T) {
	s := newSite(t)
	needIngest(t)
	s.putPipeline("~", `{"set":{"field":"seen","value":true}}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-*"],"template":{"settings":{"default_pipeline":"~"}}}`)
	var simulations atomic.Int64
	s.guard(guard.Config{})
	g := s.guardVia(s.gateway(func(x *exchange) {
		if strings.HasSuffix(x.request.URL.Path, "/_simulate") {
			simulations.Add(1)
		}
		x.pass()
	}), guard.Config{})
	s.expect(g, s.request("own", "~-1"), guard.Created, "~-1")
	require.Zero(t, simulations.Load(), "this pipeline sets no address")
	_, err := g.CreateOrLocate(t.Context(), s.request("", "~-1"))
	require.ErrorIs(t, err, guard.ErrRejected)

	s.putPipeline("~", idFromKey+`,{"set":{"field":"_routing","value":"r"}}`)
	time.Sleep(1100 * time.Millisecond) // the lifetime of what is known of pipelines
	keyed := guard.Request{Index: s.name("~-1"), Body: `{"key":"a"}`}
	created := s.expect(g, keyed, guard.Created, "~-1")
	require.Equal(t, []string{"a", "r"}, []string{created.ID, created.Routing})
	keyed.ID, keyed.Index = "other", s.name("~-2")
	require.Equal(t, "a", s.expect(g, keyed, guard.Located, "~-1").ID)
	s.requireUnique(2)
}

func TestScenarioRandomFallback(t *testing.T) {
	s := importing(t)
	needIngest(t)
	needScripts(t)
	s.putPipeline("~", `{"script":{"source":"ctx._id = ctx.key == null ? UUID.randomUUID().toString() : ctx.key"}}`)
	p := s.serve("--metrics-listen", "127.0.0.1:0")
	var lines []string
	for _, body := range []string{`{"key":"a"}`, `{"key":"b"}`, `{"key":"c"}`, `{"key":"d"}`, `{}`} {
		lines = append(lines, `{"create":{}}`, body)
	}
	require.Equal(t, []int{201, 201, 201, 201, 201}, statuses(p.bulk("/~-1/_bulk?pipeline=~", lines...)))
	require.Equal(t, []int{409, 409, 409, 409, 201}, statuses(p.bulk("/~-2/_bulk?pipeline=~", lines...)))
	require.Contains(t, p.metrics(), "createonce_without_id_total 2\n")
}

func (p proxied) metrics() string {
	_, text := send(p.t, http.MethodGet, "http://"+p.server.prints(`serving metrics" address=(\S+)\n`)+"/metrics", "", nil)
	return text
}

func TestScenarioWrongType(t *testing.T) {
	s := importing(t)
	p := s.serve()
	body := ndjson(act("create", "a"), `{}`, act("create", "b", `"_type":"doc"`), `{}`)
	wantStatus, want := s.try(http.MethodPost, "/~plain/_bulk", body)
	gotStatus, got := p.try(http.MethodPost, "/~-1/_bulk", body)
	require.Equal(t, wantStatus, gotStatus)
	require.Equal(t, want.Get("error.reason").Str, got.Get("error.reason").Str)
	if wantStatus == http.StatusBadRequest {
		s.requireUnique(0)
		p.server.prints(`refused as malformed.*(_type)`)
	}
}

func TestScenarioOutageBreaksTheConnection(t *testing.T) {
	s := importing(t)
	engine := s.switchedEngine()
	p := s.serve("--url", "http://"+engine.address, "--retry-for", "300ms", "--grace", "100ms")
	p.do("PUT /~-1/_doc/warm", `{}`)
	engine.during(3*time.Second, func() {
		for request, body := range map[string]string{
			"POST /~-1/_bulk": ndjson(createLines(2, `{}`)...), "PUT /~-1/_doc/a": `{}`, "GET /~-1/_doc/warm": "", "GET /_cluster/health": "",
		} {
			_, _, err := p.attempt(request, body, nil)
			require.Error(t, err, request)
		}
	})
}

func TestScenarioClosedRegistryFailsAMixedBulkWhole(t *testing.T) {
	s := importing(t)
	p := s.serve("--retry-for", "2s", "--grace", "1s")
	p.do("PUT /~-1/_doc/counter", `{"n":0}`)
	body := ndjson(`{"index":{"_index":"~outside"}}`, `{}`, act("update", "counter"), `{"doc":{"n":1}}`, act("create", "a"), `{}`, `{"index":{}}`, `{}`)
	s.do("POST /~/_close")

	status, reply, err := p.attempt("POST /~-1/_bulk", body, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, status, "for a shipper that reads only the status")
	require.Len(t, reply.Get("items.#(*.status>=429)#").Array(), 4, "for one that reads only the items")
	require.Contains(t, reply.Get("error.reason").Str, "registry")
	_, _, err = p.attempt("POST /~-1/_bulk", body, http.Header{"User-Agent": {""}})
	require.Error(t, err, "for rsyslog, which retries only a failed connection")

	require.Equal(t, http.StatusCreated, p.status("PUT /~outside/_doc/alone", `{}`), "an uncovered index needs no registry")
	s.do("POST /~/_open")
	require.Equal(t, []int{201, 200, 201, 201}, statuses(p.bulk("/~-1/_bulk?refresh", strings.TrimSpace(body))))
	require.EqualValues(t, 2, s.do("GET /~outside/_count").Get("count").Int())
	s.requireUnique(3)
}

func TestABulkSucceedsOnceAnUpdateHasLanded(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-full", `{"settings":{"index.blocks.read_only_allow_delete":true}}`)
	p := s.serve("--retry-for", "1s", "--grace", "100ms")
	const upsert = `{"doc":{},"doc_as_upsert":true}`
	status, reply := p.try(http.MethodPost, "/~-1/_bulk", ndjson(act("update", "a"), upsert, act("update", "b", in("~-full")), upsert, `{"index":{}}`, `{}`))
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, "[201,429,201]", reply.Get("items.#.*.status").Raw)
}

func TestABulkOutlastsAShortFaultOfTheRegistry(t *testing.T) {
	s := importing(t)
	p := s.serve("--retry-for", "1m")
	p.do("PUT /~-1/_doc/warm", `{}`)
	s.do("POST /~/_close")
	time.AfterFunc(time.Second, func() { s.try(http.MethodPost, "/~/_open", "") })
	require.Equal(t, []int{201, 201}, statuses(p.bulk("/~-1/_bulk", createLines(2, `{}`)...)))
}

func TestScenarioWarmIndexThatWasJustDeleted(t *testing.T) {
	s := importing(t)
	s.rolloverAlias()
	p := s.serve()
	p.do("PUT /~-write/_doc/a", `{}`)
	s.rollOver()
	s.do("DELETE /~-000001")
	require.Equal(t, s.name("~-000002"), p.do("PUT /~-write/_doc/a", `{}`).Get("_index").Str)
}

func TestALateCreateLeavesNoCopyInAnIndexThatIsMadeAgain(t *testing.T) {
	for name, sharesGuard := range map[string]bool{"two guards": false, "one guard": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.do("PUT /~-000001")
			config := guard.Config{Grace: 200 * time.Millisecond, RetryFor: time.Second}
			other := s.guard(config)
			var overtaken atomic.Bool
			overtakingErr := make(chan error, 1)
			slow := s.guardVia(s.gateway(func(x *exchange) {
				if x.writesDocuments() && strings.Contains(x.body, `"_id":"a"`) && !overtaken.Swap(true) {
					s.try(http.MethodDelete, "/~-000001", "")
					_, err := other.CreateOrLocate(t.Context(), s.request("a", "~-000002"))
					overtakingErr <- err
					s.try(http.MethodPut, "/~-000001", "")
				}
				x.pass()
			}), config)
			if sharesGuard {
				other = slow
			}
			s.expect(slow, s.request("a", "~-000001"), guard.Created, "~-000001")
			s.requireUnique(1)
			require.ErrorIs(t, <-overtakingErr, guard.ErrPending)
		})
	}
}

func TestAnIDWaitsAfterItsIndexIsDeletedIfItsWriteGotNoAnswer(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-2025.01")
	s.init(registry.Spec{})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	g := s.guardVia(s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, s.name("~-2025.01")) {
			leave() // or the call would try again, and mark its claim
			x.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		x.pass()
	}), guard.Config{Grace: 200 * time.Millisecond, RetryFor: time.Second})
	_, err := g.CreateOrLocate(ctx, s.request("a", "~-2025.01"))
	require.ErrorIs(t, err, context.Canceled)
	s.eventually(func() bool { return g.Stats().InFlight == 0 })

	s.do("DELETE /~-2025.01")
	_, err = g.CreateOrLocate(t.Context(), s.request("a", "~-2025.02"))
	require.ErrorIs(t, err, guard.ErrPending)
}

func TestAnIDIsFreeOnceItsIndexIsDeletedIfTheGuardHeardItsWrite(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-2025.01"), guard.Created, "~-2025.01")
	s.do("DELETE /~-2025.01")
	s.expect(g, s.request("a", "~-2025.02"), guard.Created, "~-2025.02")
	s.requireUnique(1)
}

func TestASecondDeleteInANewIndexFindsNoDocument(t *testing.T) {
	p := importing(t).serve()
	p.do("PUT /~-1/_doc/a", `{}`)
	p.do("DELETE /~-1/_doc/a")
	_, reply := p.try(http.MethodDelete, "/~-1/_doc/a", "")
	require.Equal(t, "not_found", reply.Get("result").Str)
}

func TestABulkWhoseLastPartBreaksOffIsNotToBeSentAgain(t *testing.T) {
	s := importing(t)
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if !strings.Contains(x.body, "passes") {
			x.pass()
			return
		}
		x.Header().Set("Content-Length", "100")
		_, _ = fmt.Fprint(x, `{"items":[`)
	}))
	status, reply := p.try(http.MethodPost, "/~-1/_bulk", ndjson(act("update", "a"), `{"doc":{},"doc_as_upsert":true}`, `{"index":{}}`, `{"passes":1}`))
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, "[201,502]", reply.Get("items.#.*.status").Raw)
}

func TestScenarioNoRegistry(t *testing.T) {
	s := importing(t)
	p := s.serve()
	p.do("PUT /~-1/_doc/a", `{}`)
	s.do("DELETE /~")
	for range 2 { // the second time, the proxy has forgotten its caller
		p.do("PUT /~outside/_doc/a", `{}`)
		p.do("GET /~outside/_doc/a")
		require.Equal(t, []int{200}, statuses(p.bulk("/~outside/_bulk", act("index", "a"), `{}`)))
		require.Equal(t, http.StatusServiceUnavailable, p.status("PUT /~-1/_doc/b", `{}`))
	}
}

func TestScenarioAmazonsThrottle(t *testing.T) {
	const count = 200
	s := importing(t)
	gateway := s.gateway(func(x *exchange) {
		if len(x.body) > 20<<10 {
			http.Error(x, "403 Request throttled due to too many requests /_bulk", http.StatusForbidden)
			return
		}
		x.pass()
	})
	document := `{"text":"` + strings.Repeat("x", 500) + `"}`
	require.Equal(t, slices.Repeat([]int{201}, count), statuses(s.serve("--url", gateway).bulk("/~-1/_bulk", createLines(count, document)...)))
	input := s.file("in", keyedLines(10*count)...)
	s.command("import", input, "--url", gateway, "--index", "~-1", "--id-field", "key", "--on-duplicate", "skip").exits(0)
	s.requireUnique(10 * count)
}

func TestScenarioPoisonDocument(t *testing.T) {
	s := importing(t)
	needIngest(t)
	p := s.serve("--retry-for", "2s", "--grace", "1s")
	const document = `{"text":"1.5","list":[1,"a",null]}`
	for i, processor := range []string{
		`{"grok":{"field":"text","patterns":["%{NUMBER:n:int}"]}}`, `{"join":{"field":"list","separator":"-"}}`, `{"sort":{"field":"list"}}`,
	} {
		for j, more := range []string{"", "," + idFromKey} { // as it is sent, and as it is simulated
			name := fmt.Sprint("~", i, "-", j)
			s.putPipeline(name, processor+more)
			answer := func(through *site, index string) string {
				return through.bulk("/"+index+"/_bulk?pipeline="+name, act("create", "a"), document)[0].Get("[status,error.type]").Raw
			}
			require.Equal(t, answer(s, "~plain"), answer(p.site, "~-1"), processor)
		}
	}
}

func compressed(t testing.TB, text string, wrap func(io.Writer) io.WriteCloser) string {
	var buffer bytes.Buffer
	writer := wrap(&buffer)
	_, err := io.WriteString(writer, text)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return buffer.String()
}

func TestScenarioCompressedBulk(t *testing.T) {
	s := importing(t)
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if len(x.body) > 20<<10 {
			x.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		x.pass()
	}))
	large := `{"text":"` + strings.Repeat("x ", 50<<10) + `"}`
	outside, covered := []string{act("index", "a", in("~outside")), large}, []string{act("index", "a", in("~-1")), large}
	for _, lines := range [][]string{outside, covered, append(outside, covered...)} {
		body := compressed(t, s.name(ndjson(lines...)), func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
		res, text := send(t, http.MethodPost, p.url+"/_bulk", body, http.Header{"Content-Encoding": {"gzip"}})
		require.Equal(t, http.StatusOK, res.StatusCode, text)
		require.False(t, gjson.Get(text, "errors").Bool(), text)
	}
}

func TestScenarioAcceptedDirectly(t *testing.T) {
	s := importing(t)
	var withParam atomic.Int64
	p := s.serve("--retry-for", "200ms", "--grace", "100ms", "--url", s.gateway(func(x *exchange) {
		if x.request.URL.Query().Has("batch_size") && strings.Contains(x.body, `"sized"`) {
			withParam.Add(1)
		}
		x.pass()
	}))
	s.do("PUT /~-1")
	p.do("PUT /~-1/_doc/warm", `{}`)
	raw := compressed(t, ndjson(act("create", "deflated"), `{}`), func(w io.Writer) io.WriteCloser {
		writer, _ := flate.NewWriter(w, flate.BestSpeed)
		return writer
	})
	res, text := send(t, http.MethodPost, p.url+s.name("/~-1/_bulk"), raw, http.Header{"Content-Encoding": {"deflate"}})
	require.Equal(t, http.StatusOK, res.StatusCode, text)
	p.do("PUT /~-1/_doc/marked", "\ufeff{}")
	s.requireUnique(3)

	sized := ndjson(act("create", "sized"), `{}`)
	want, _ := s.try(http.MethodPost, "/~plain/_bulk?batch_size=2", sized)
	got, _ := p.try(http.MethodPost, "/~-1/_bulk?batch_size=2", sized)
	require.Equal(t, want, got)
	require.Equal(t, want == http.StatusOK, withParam.Load() == 1, "the parameter is passed on")

	s.do("PUT /~-1/_settings", `{"refresh_interval":"2s"}`) // ten times --retry-for
	require.Equal(t, []int{201}, statuses(p.bulk("/~-1/_bulk?refresh=wait_for", act("create", "waits"), `{}`)))
	require.EqualValues(t, 1, s.do("GET /~-1/_count?q=_id:waits").Get("count").Int())
}

func TestProxyCarriesAnyCredentialAndKeepsCallersApart(t *testing.T) {
	s := importing(t)
	var wrong atomic.Int64
	p := s.serve("--url", s.gateway(func(x *exchange) {
		user := x.request.Header.Get("X-Proxy-User")
		switch {
		case user == "":
			x.WriteHeader(http.StatusUnauthorized)
			return
		case x.writesDocuments() && strings.Contains(x.body, `"by"`) && (!strings.Contains(x.body, user) || x.request.Header.Get("X-Opaque-Id") != user):
			wrong.Add(1)
		}
		x.pass()
	}))
	for _, user := range []string{"first", "second"} {
		res, _ := p.ask("PUT /~-1/_create/"+user, `{"by":"`+user+`"}`, http.Header{"X-Proxy-User": {user}, "X-Opaque-Id": {user}})
		require.Equal(t, http.StatusCreated, res.StatusCode)
	}
	require.Equal(t, http.StatusUnauthorized, p.status("PUT /~-1/_create/none", `{}`))
	require.Zero(t, wrong.Load())
}

func TestAGetThatFindsItsDocumentIsOneRequest(t *testing.T) {
	s := importing(t)
	var reads atomic.Int64
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if path := x.request.URL.Path; strings.HasSuffix(path, "/_mget") || strings.Contains(path, "/_doc/") {
			reads.Add(1)
		}
		x.pass()
	}))
	p.do("PUT /~-1/_doc/a", `{}`)
	reads.Store(0)
	p.do("GET /~-1/_doc/a")
	require.EqualValues(t, 1, reads.Load())
}
