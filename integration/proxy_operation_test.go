//go:build unix

package integration

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProxyReportsAndShutsDownGracefully(t *testing.T) {
	s := importing(t)
	held, release := make(chan struct{}), make(chan struct{})
	p := s.serve("--metrics-listen", "127.0.0.1:0", "--unready-for", "0s", "--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, "slow") {
			close(held)
			<-release
		}
		x.pass()
	}))
	observer := "http://" + p.server.prints(`serving metrics" address=(\S+)\n`)
	get := func(path string) (int, string) {
		res, body := send(t, http.MethodGet, observer+path, "", nil)
		return res.StatusCode, body
	}
	p.bulk("/~-1/_bulk", act("create", "a"), `{}`, act("create", "a"), `{}`)
	_, metrics := get("/metrics")
	require.Contains(t, metrics, `createonce_actions_total{outcome="created",scope="default"} 1`)
	require.Contains(t, metrics, `createonce_actions_total{outcome="located",scope="default"} 1`)
	status, _ := get("/readyz")
	require.Equal(t, http.StatusOK, status)

	answered := make(chan []int)
	go func() { answered <- statuses(p.bulk("/~-1/_bulk", act("create", "slow"), `{}`)) }()
	<-held
	require.NoError(t, p.server.Process.Signal(syscall.SIGTERM))
	p.server.prints("finishing")
	ready, _ := get("/readyz")
	healthy, _ := get("/healthz")
	close(release)
	require.Equal(t, []int{http.StatusServiceUnavailable, http.StatusOK, http.StatusCreated}, append([]int{ready, healthy}, <-answered...))
	p.server.exits(0)
}

func TestProxyStreamsOverTLS(t *testing.T) {
	s := newSite(t)
	firstRead := make(chan struct{})
	upstream := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, r.RequestURI)
		_ = http.NewResponseController(w).Flush()
		<-firstRead
	}))
	defer upstream.Close()
	defer close(firstRead)
	certificate, key := s.pemFiles(upstream)
	p := s.serve("--url", upstream.URL, "--ca-file", certificate, "--tls-cert-file", certificate, "--tls-key-file", key)

	const target = "/a%2Fb/_search?q=x;y&z=%20"
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.Replace(p.url, "http", "https", 1)+target, nil)
	require.NoError(t, err)
	res, err := upstream.Client().Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	line, err := bufio.NewReader(res.Body).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, target+"\n", line)
}
