package integration

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
)

func TestServeKeepsItsCredentialsForUpkeep(t *testing.T) {
	for _, kind := range []string{"key", "certificate", "signature"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t)
			s.init(registry.Spec{})
			s.bypass("~-1", 0, 1)
			var callers atomic.Int64
			server := httptest.NewUnstartedServer(gatewayHandler(t, s.url, func(x *exchange) {
				given := x.request.Header.Get("Authorization")
				isOwn := given == "ApiKey own" || strings.HasPrefix(given, "AWS4") || len(x.request.TLS.PeerCertificates) > 0
				if strings.Contains(x.request.URL.Path+x.body, "from-a-caller") {
					callers.Add(1)
					assert.False(t, isOwn, "%s has serve's credentials", x.request.URL)
				}
				if !isOwn && given != "ApiKey caller" {
					x.WriteHeader(http.StatusUnauthorized)
					return
				}
				x.request.Header.Del("Authorization")
				x.pass()
			}))
			server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
			server.StartTLS()
			t.Cleanup(server.Close)
			certificate, key := s.pemFiles(server)

			serve := s.command("serve", "--url", server.URL, "--ca-file", certificate)
			switch kind {
			case "key":
				serve.with("CREATEONCE_API_KEY=own")
			case "certificate":
				serve.with("CREATEONCE_CERT_FILE="+certificate, "CREATEONCE_KEY_FILE="+key)
			default:
				serve.withAWS()
			}
			proxy := serve.listening()
			serve.prints(`around the guard" claimed=1 `)

			for _, path := range []string{"/~-1/_create/from-a-caller", "/~uncovered/_doc/from-a-caller"} {
				refused, _ := send(t, http.MethodPut, proxy.url+s.name(path), `{}`, nil)
				require.Equal(t, http.StatusUnauthorized, refused.StatusCode)
				created, _ := send(t, http.MethodPut, proxy.url+s.name(path), `{}`, http.Header{"Authorization": {"ApiKey caller"}})
				require.Equal(t, http.StatusCreated, created.StatusCode)
			}
			require.Positive(t, callers.Load())
		})
	}
}
