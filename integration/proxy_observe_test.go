package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (s *site) observe(args ...string) proxied {
	return s.serve(append([]string{"--observe", "--metrics-listen", "127.0.0.1:0"}, args...)...)
}

// shows waits until the metrics have these lines, without their common prefix.
func (p proxied) shows(lines ...string) {
	p.t.Helper()
	for _, line := range lines {
		p.eventually(func() bool { return strings.Contains(p.metrics(), "createonce_"+line+"\n") })
	}
}

func TestObserveAndThenEnforceWithNoSecondInit(t *testing.T) {
	s := importing(t)
	observer := s.observe()
	first := []string{act("create", "a"), `{}`, act("index", "b", `"routing":"r"`), `{}`, act("index", "c"), `{}`, act("index", "d"), `{}`, `{"index":{}}`, `{}`}
	require.Equal(t, []int{201, 201, 201, 201, 201}, statuses(observer.bulk("/"+january+"/_bulk", first...)))
	observer.do("PUT /~outside/_doc/a", `{}`)
	observer.shows(`observed_total{would="store"} 4`, `without_id_total 1`)

	observer.do("PUT /"+february+"/_create/a", `{}`)
	observer.do("PUT /"+february+"/_doc/c", `{}`)
	observer.do("PUT /~-rebuilt/_doc/d", `{}`)
	observer.shows(`observed_total{would="stop_duplicate"} 1`, `observed_total{would="move"} 1`, `observed_total{would="refuse"} 1`, `unobserved_total 0`)
	observer.server.prints(`would have been refused.*may not be moved`)
	require.Len(t, s.holders()["a"], 2, "it has changed nothing")

	require.Equal(t, s.name(january), s.serve().bulk("/~-other/_bulk", act("create", "b"), `{}`)[0].Get("_index").Str)
}

func TestObserveChangesNoRequestAndNoReply(t *testing.T) {
	s := importing(t)
	var sent, answered string
	p := s.observe("--url", s.gateway(func(x *exchange) {
		if !x.request.URL.Query().Has("odd") {
			x.pass()
			return
		}
		sent = fmt.Sprint(x.request.Method, x.request.URL.RequestURI(), x.request.Header.Get("X-Odd"), x.body)
		x.WriteHeader(http.StatusTeapot)
		_, _ = fmt.Fprint(x, answered)
	}))
	for _, request := range []string{"POST /~-1/_bulk?odd", "PUT /~-1/type/a?odd", "GET /_nodes/http?odd", "GET /~-1/_doc/a?odd"} {
		method, path, _ := strings.Cut(s.name(request), " ")
		answered = "not JSON, " + request
		res, text := send(t, method, p.url+path, "nor is this", http.Header{"X-Odd": {"1"}})
		require.Equal(t, fmt.Sprint(method, path, "1", "nor is this"), sent)
		require.Equal(t, fmt.Sprint(http.StatusTeapot, answered), fmt.Sprint(res.StatusCode, text))
	}
}

func TestObserveFailsNoWriteForTheRegistryOrForRoom(t *testing.T) {
	s := importing(t)
	small := s.observe("--max-in-flight-bytes", "100000")
	require.Len(t, small.bulk("/~-1/_bulk", createLines(2000, `{"text":"`+strings.Repeat("x", 100)+`"}`)...), 2000)
	small.shows(`unobserved_total 1`)
	small.server.prints(`leaves some writes to upkeep`)

	p := s.observe()
	s.do("DELETE /~")
	p.do("PUT /~-1/_doc/a", `{}`)
	res, _ := send(t, http.MethodGet, "http://"+p.server.prints(`serving metrics" address=(\S+)\n`)+"/readyz", "", nil)
	require.Equal(t, http.StatusOK, res.StatusCode)
}

func TestMetricsStartAtZeroAndStayFewWithManyTenants(t *testing.T) {
	s := newSite(t)
	s.command("init", "--indices", "~-*", "--scope", "tenants", "--each-series").exits(0)
	p := s.serve("--metrics-listen", "127.0.0.1:0")
	p.shows(`actions_total{outcome="created",scope="tenants"} 0`, `refusals_total{reason="registry"} 0`, `upkeep_total{work="duplicates"} 0`)
	series := func() []string { return regexp.MustCompile(`(?m)^createonce_\S+`).FindAllString(p.metrics(), -1) }
	before := series()
	for _, tenant := range []string{"a", "b", "c"} {
		p.do("PUT /~-"+tenant+"/_doc/1", `{}`)
	}
	p.status("PUT /~-a/_doc/1?version=1", `{}`)
	p.shows(`actions_total{outcome="created",scope="tenants"} 3`, `refusals_total{reason="malformed"} 1`)
	require.Equal(t, before, series())
}
