package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func everyVerb(id string) []string {
	return []string{
		act("create", "new"+id), `{}`, act("update", "upserted"+id), `{"doc":{},"doc_as_upsert":true}`, act("delete", "old"+id),
		act("update", "kept"), `{"doc":{"n":"` + id + `"}}`, act("index", id, `"_index":"~outside"`), `{}`, "",
	}
}

func TestASickRegistryIsNoFaultOfTheDocument(t *testing.T) {
	for name, change := range map[string][2][2]string{
		"closed":  {{"POST /~/_close"}, {"POST /~/_open"}},
		"blocked": {{"PUT /~/_settings", `{"index.blocks.write":true}`}, {"PUT /~/_settings", `{"index.blocks.write":null}`}},
		"flooded": {{"PUT /~/_settings", `{"index.blocks.read_only_allow_delete":true}`}, {"PUT /~/_settings", `{"index.blocks.read_only_allow_delete":null}`}},
	} {
		t.Run(name, func(t *testing.T) {
			s := importing(t)
			p, observer := s.observed("--retry-for", "2s", "--grace", "1s")
			ready := func() int {
				res, _ := send(t, http.MethodGet, observer+"/readyz", "", nil)
				return res.StatusCode
			}
			p.do("PUT /~-1/_create/first", `{}`)
			creates := strings.Join([]string{act("create", "a"), `{}`, act("index", "b"), `{}`, ""}, "\n")
			s.do(change[0][0], change[0][1])
			require.Equal(t, http.StatusServiceUnavailable, p.status("POST /~-1/_bulk", creates))
			require.Equal(t, []int{503, 429}, statuses(p.bulk("/~-1/_bulk", act("create", "a"), `{}`, act("create", "a", `"_index":"~outside"`), `{}`)))
			p.server.prints("ERROR.*the registry cannot be used")
			require.Equal(t, http.StatusServiceUnavailable, ready())

			s.do(change[1][0], change[1][1])
			s.eventually(func() bool { return ready() == http.StatusOK && p.status("POST /~-1/_bulk", creates) == http.StatusOK })
			s.requireUnique(3)
		})
	}
}

func TestAnIndexThatTakesNoWritesIsNoFaultOfTheDocument(t *testing.T) {
	s := importing(t)
	p := s.serve("--grace", "200ms")
	p.bulk("/_bulk", act("create", "a", `"_index":"~-blocked"`), `{}`, act("create", "b", `"_index":"~-closed"`), `{}`, act("create", "e", in("~-1")), `{}`)
	s.block("~-blocked")
	s.do("POST /~-closed/_close")
	for _, request := range [][2]string{
		{"PUT /~-blocked/_create/c", `{}`}, {"DELETE /~-blocked/_doc/a"}, {"DELETE /~-closed/_doc/b"}, {"PUT /~-1/_create/d?pipeline=~missing", `{}`},
		{"PUT /~-1/_doc/e?pipeline=~missing&if_seq_no=0&if_primary_term=1", `{}`},
	} {
		require.Equal(t, http.StatusServiceUnavailable, p.status(request[0], request[1]), request)
	}
	require.Equal(t, http.StatusNotFound, p.status("DELETE /~-1/_doc/a", ""), "a block out of reach does not matter")
}

// switchedEngine is a gateway that can refuse connections for a while.
type switchedEngine struct {
	site    *site
	address string
	server  *http.Server
}

func (s *site) switchedEngine() *switchedEngine {
	e := &switchedEngine{site: s, address: "127.0.0.1:0"}
	e.on()
	s.t.Cleanup(e.off)
	return e
}

func (e *switchedEngine) on() {
	var listener net.Listener
	e.site.eventually(func() bool { // a passing connection may have taken the port
		var err error
		listener, err = new(net.ListenConfig).Listen(e.site.t.Context(), "tcp", e.address)
		return err == nil
	})
	server := &http.Server{Handler: gatewayHandler(e.site.t, e.site.url, (*exchange).pass)}
	server.SetKeepAlivesEnabled(false) // or a request could meet a dying connection, and have an unknown outcome
	e.address, e.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }()
}

func (e *switchedEngine) off() { _ = e.server.Close() }

// during runs work while the engine is away for a time.
func (e *switchedEngine) during(outage time.Duration, work func()) {
	e.off()
	back := make(chan struct{})
	time.AfterFunc(outage, func() {
		defer close(back)
		e.on()
	})
	defer func() { <-back }()
	work()
}

func TestProxyRidesOutAnOutage(t *testing.T) {
	s := importing(t)
	engine := s.switchedEngine()
	patient := s.serve("--url", "http://"+engine.address, "--retry-for", "1m")
	patient.bulk("/~-1/_bulk", act("create", "kept"), `{}`, act("create", "old1"), `{}`, act("create", "old2"), `{}`)
	covered := everyVerb("1")[:7] // their name is remembered, so each meets the outage by itself
	engine.during(2*time.Second, func() {
		require.Equal(t, []int{201, 201, 200, 200}, statuses(patient.bulk("/~-1/_bulk", covered...)))
	})
	engine.during(time.Second, func() {
		require.Equal(t, []int{201, 201, 200, 200, 201}, statuses(patient.bulk("/~-1/_bulk", everyVerb("2")...)))
	})
}

func TestALostReplyIsNotCalledUnapplied(t *testing.T) {
	s := importing(t)
	var losing atomic.Bool
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, `"_id":"a"`) && losing.Swap(false) {
			x.passUnheard()
			panic(http.ErrAbortHandler)
		}
		x.pass()
	}))
	p.do("PUT /~-1/_create/a", `{}`)
	const change = `{"doc":{"n":1},"detect_noop":false}`
	losing.Store(true)
	_, _, err := p.attempt("POST /~-1/_update/a", change, nil)
	require.ErrorIs(t, err, io.EOF, "the client meets the broken connection that it would have met directly")
	losing.Store(true)
	require.Equal(t, []int{502, 429}, statuses(p.bulk("/~-1/_bulk", act("update", "a"), change, act("delete", "a"))))
	require.EqualValues(t, 3, s.do("GET /~-1/_doc/a").Get("_version").Int(), "each update was applied once")

	losing.Store(true)
	require.Equal(t, http.StatusOK, p.status("DELETE /~-1/_doc/a", ""), "a read shows that the delete was carried out")
}

func TestStalledClientsHoldOnlyWhatTheySent(t *testing.T) {
	const count = 5000
	s := importing(t)
	s.do("PUT /~-1", `{"mappings":{"enabled":false}}`)
	p, observer := s.observed("--max-body-bytes", "20000000", "--max-in-flight-bytes", "45000000", "--retry-for", "1m")
	stall := func(length int, body string) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(p.url, "http://"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "POST /%s/_bulk HTTP/1.1\r\nHost: proxy\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", s.name("~-1"), length, body)
		require.NoError(t, err)
	}
	for range 6 {
		stall(20_000_000, "{")
	}
	// The work weighs 18 MB. The reply names each long ID twice, so it has over 6 MB, which is more than a socket takes.
	create := act("create", strings.Repeat("y", 500))
	p.bulk("/~-1/_bulk", create, `{}`)
	duplicates := strings.Repeat(create+"\n"+strings.Repeat(" ", 2000)+"{}\n", count)
	for i := range 4 {
		stall(len(duplicates), duplicates)
		s.eventually(func() bool {
			metrics := metricsAt(t, observer)
			require.NotRegexp(t, `status="429"} [1-9]`, metrics)
			return strings.Contains(metrics, fmt.Sprintf(`outcome="located",scope="default"} %d`, (i+1)*count))
		})
	}
	require.Equal(t, []int{201}, statuses(p.bulk("/~-1/_bulk", act("create", "a"), `{"a":"`+strings.Repeat("x ", 1_000_000)+`"}`)))
	require.NotContains(t, metricsAt(t, observer), `status="200"} 6`, "the readers must still be stalled")
}
