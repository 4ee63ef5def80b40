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

var loopbackHosts atomic.Uint32

// listenAlone listens on a loopback address that nothing else uses, so that its port stays free while it is closed.
func listenAlone(t testing.TB) net.Listener {
	host := loopbackHosts.Add(1)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprintf("127.1.%d.%d:0", byte(host>>8), byte(host)))
	require.NoError(t, err)
	return listener
}

// faultyGateway stands for the engine in one run of a shipper, so that it can go away without disturbing other tests.
type faultyGateway struct {
	t       testing.TB
	address string
	handler http.Handler
	server  *http.Server
	away    atomic.Bool

	// posesAs7 makes the engine look like Elasticsearch 7.10.2. libbeat asks GET / for the version,
	// and the Collector takes a reply without Elasticsearch's header for a failure.
	posesAs7   atomic.Bool
	beforeBulk atomic.Pointer[func()]
}

func newFaultyGateway(s *site) *faultyGateway {
	listener := listenAlone(s.t)
	g := &faultyGateway{t: s.t, address: listener.Addr().String()}
	g.handler = gatewayHandler(s.t, s.url, g.handle)
	g.serve(listener)
	s.t.Cleanup(g.goAway)
	return g
}

func (g *faultyGateway) handle(x *exchange) {
	if g.posesAs7.Load() {
		x.Header().Set("X-Elastic-Product", "Elasticsearch")
		if x.request.URL.Path == "/" {
			x.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(x, `{"version":{"number":"7.10.2"}}`)
			return
		}
	}
	if strings.HasSuffix(x.request.URL.Path, "/_bulk") {
		if wait := g.beforeBulk.Swap(nil); wait != nil {
			(*wait)()
		}
	}
	if g.away.Load() {
		panic(http.ErrAbortHandler) // a held bulk goes down with the engine
	}
	x.pass()
}

func (g *faultyGateway) serve(listener net.Listener) {
	server := &http.Server{Handler: g.handler}
	g.server = server
	g.away.Store(false)
	go func() { _ = server.Serve(listener) }()
}

// goAway breaks the open connections and refuses new ones.
func (g *faultyGateway) goAway() {
	g.away.Store(true)
	_ = g.server.Close()
}

func (g *faultyGateway) comeBack() {
	listener, err := new(net.ListenConfig).Listen(g.t.Context(), "tcp", g.address)
	require.NoError(g.t, err)
	g.serve(listener)
}

// interrupt calls send, holds the first bulk that results, and calls fault before it lets that bulk go on.
// So a shipper meets the fault, however long it waits before it sends.
func (g *faultyGateway) interrupt(send, fault func()) {
	arrived, proceed := make(chan struct{}), make(chan struct{})
	defer close(proceed)
	g.beforeBulk.Store(new(func() {
		close(arrived)
		<-proceed
	}))
	send()
	select {
	case <-arrived:
		fault()
	case <-time.After(time.Minute):
		require.Fail(g.t, "no bulk arrived")
	}
}
