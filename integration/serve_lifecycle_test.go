package integration

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func (p *process) signal(signal os.Signal) *process {
	require.NoError(p.site.t, p.Process.Signal(signal))
	return p
}

func (p proxied) monitor() string { return p.server.prints(`serving metrics" address=(\S+)\n`) }

func TestServeGoesOnUnreadyAfterSIGTERM(t *testing.T) {
	p := importing(t).serve("--metrics-listen", "127.0.0.1:0", "--unready-for", "1h")
	p.server.signal(syscall.SIGTERM).prints("unready")
	ready, _ := send(t, http.MethodGet, "http://"+p.monitor()+"/readyz", "", nil)
	require.Equal(t, http.StatusServiceUnavailable, ready.StatusCode)

	req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, p.url+p.name("/~-1/_create/a"), strings.NewReader(`{}`))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	require.Equal(t, http.StatusCreated, res.StatusCode)
	require.True(t, res.Close, "the client is asked to reconnect")

	p.server.signal(syscall.SIGTERM).exits(-1)
}

func TestServeWaitsOnlyWhereALoadBalancerMayWatch(t *testing.T) {
	s := importing(t)
	interrupted := s.serve("--metrics-listen", "127.0.0.1:0").server.signal(os.Interrupt).exits(0)
	require.NotContains(t, interrupted.stderr.String(), "unready")
	unwatched := s.serve().server.signal(syscall.SIGTERM).exits(0)
	require.NotContains(t, unwatched.stderr.String(), "unready")
	s.serve("--metrics-listen", "127.0.0.1:0").server.signal(syscall.SIGTERM).prints("unready.* for=7s")
}

func TestServeFollowsItsFilesAndSurvivesSIGHUP(t *testing.T) {
	s := importing(t)
	var lastKey atomic.Value
	engine := s.gateway(func(x *exchange) {
		key := x.request.Header.Get("Authorization")
		if key != "ApiKey old" && key != "ApiKey new" {
			x.WriteHeader(http.StatusUnauthorized)
			return
		}
		if x.writesDocuments() {
			lastKey.Store(key)
		}
		x.request.Header.Del("Authorization")
		x.pass()
	})
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	certFile, keyFile := s.pemFiles(lender)
	apiKeyFile, certificate := s.file("key", "old"), s.read(certFile)
	p := s.serve("--url", engine, "--own-identity", "--api-key-file", apiKeyFile, "--tls-cert-file", certFile, "--tls-key-file", keyFile)
	write := func(id string) *tls.ConnectionState {
		address := strings.Replace(p.url, "http:", "https:", 1) + s.name("/~-1/_create/"+id)
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, address, strings.NewReader(`{}`))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		req.Close = true
		res, err := lender.Client().Do(req)
		require.NoError(t, err)
		defer res.Body.Close()
		require.Equal(t, http.StatusCreated, res.StatusCode)
		return res.TLS
	}

	require.NoError(t, os.WriteFile(apiKeyFile, []byte("ne"), 0o600))
	require.NoError(t, os.WriteFile(certFile, []byte(certificate[:100]), 0o600))
	p.server.signal(syscall.SIGHUP).prints("SIGHUP")
	p.server.prints("could not reload the credentials")
	p.server.prints("could not reload the certificate")
	require.Len(t, write("a").PeerCertificates, 1)
	require.Equal(t, "ApiKey old", lastKey.Load())

	require.NoError(t, os.WriteFile(apiKeyFile, []byte("new"), 0o600))
	require.NoError(t, os.WriteFile(certFile, []byte(certificate+certificate), 0o600))
	p.server.prints("reloaded the credentials")
	p.server.prints("reloaded the certificate")
	require.Len(t, write("b").PeerCertificates, 2)
	require.Equal(t, "ApiKey new", lastKey.Load())
}

func TestServeDoesNotStartWithABadConfigFile(t *testing.T) {
	s := newSite(t)
	refused := s.command("serve", "--config", s.file("config.json", `{"listen": "127.0.0.1:0", "obsrve": true}`)).exits(2)
	require.Contains(t, refused.stderr.String(), `key "obsrve"`)
	require.NotContains(t, refused.stderr.String(), "serving")
}
