package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pemFiles writes a test server's certificate and key. The certificate is its own authority.
func (s *site) pemFiles(server *httptest.Server) (certificate, key string) {
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(s.t, err)
	return s.file("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
		s.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}

func TestCredentialsAndAPrivateCA(t *testing.T) {
	const password, apiKey = "s3cr3t:pass", "s3cr3tkey=="
	basic := base64.StdEncoding.EncodeToString([]byte("loader:" + password))
	s := importing(t)
	server := httptest.NewUnstartedServer(gatewayHandler(t, s.url, func(x *exchange) {
		given := x.request.Header.Get("Authorization")
		if given == "Basic "+basic || given == "ApiKey "+apiKey || len(x.request.TLS.PeerCertificates) > 0 {
			x.pass()
			return
		}
		x.WriteHeader(http.StatusUnauthorized)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate, key := s.pemFiles(server)
	run := func(args ...string) *process {
		return s.importInto("~-1", append(args, s.file("in", events(3)...))...).with("CREATEONCE_URL="+server.URL, "CREATEONCE_CA_FILE="+certificate)
	}
	inURL := func(userinfo string) string {
		return "CREATEONCE_URL=" + strings.Replace(server.URL, "//", "//"+userinfo+"@", 1)
	}

	for cause, runs := range map[string][]*process{
		"": {
			run("--username", "loader", "--password-file", s.file("password", password)),
			run("--username", "loader").with("CREATEONCE_PASSWORD=" + password),
			run().with(inURL("loader:s3cr3t%3Apass")),
			run("--api-key-file", s.file("key", apiKey)),
			run().with("CREATEONCE_API_KEY=" + apiKey),
			run("--cert-file", certificate, "--key-file", key),
		},
		"401":               {run(), run().with("CREATEONCE_API_KEY=s3cr3twrong"), run().with(inURL("loader:s3cr3twrong"))},
		"unknown authority": {run().with("CREATEONCE_CA_FILE=", inURL("loader:s3cr3t"))},
		"must look like":    {run().with(inURL("loader:s3cr3t%zz"))},
	} {
		for _, importer := range runs {
			code := 2
			if cause == "" {
				code = 0
			}
			printed := importer.exits(code).stderr.String() + importer.stdout.String()
			require.Contains(t, printed, cause)
			require.NotContains(t, printed, "s3cr3t")
			require.NotContains(t, printed, basic)
		}
	}
	s.requireUnique(3)
}
