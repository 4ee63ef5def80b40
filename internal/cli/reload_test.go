package cli

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func newCertificate(t *testing.T, serial int64, validFor time.Duration) (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(validFor), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	signed, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return asPEM("CERTIFICATE", signed), asPEM("PRIVATE KEY", encoded)
}

func asPEM(kind string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
}

// replace rewrites a file, and lets the reloader see that it has settled.
func replace(t *testing.T, r *reloader, path, text string) {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	for range 2 {
		r.look(t.Context(), slog.New(slog.DiscardHandler), false)
	}
}

func TestOnlyAWholeAndValidCertificateReplacesTheOld(t *testing.T) {
	certificate, key := newCertificate(t, 1, time.Hour)
	certFile, keyFile := fileWith(t, certificate), fileWith(t, key)
	config, files, err := serverTLS(certFile, keyFile)
	require.NoError(t, err)
	serialAfter := func(certificate, key string) int64 {
		replace(t, files, certFile, certificate)
		replace(t, files, keyFile, key)
		pair, err := config.GetCertificate(nil)
		require.NoError(t, err)
		return pair.Leaf.SerialNumber.Int64()
	}
	next, nextKey := newCertificate(t, 2, time.Hour)
	require.EqualValues(t, 1, serialAfter("", ""))
	require.EqualValues(t, 1, serialAfter(next, key))
	require.EqualValues(t, 1, serialAfter(next[:100], nextKey))
	require.EqualValues(t, 1, serialAfter(next+certificate[:100], nextKey))
	require.EqualValues(t, 1, serialAfter(newCertificate(t, 3, -time.Hour)))
	require.EqualValues(t, 2, serialAfter("\ufeff"+next, nextKey))
}

func TestOnlyWhatTheEngineAcceptsReplacesTheOldCredentials(t *testing.T) {
	var (
		accepted atomic.Value
		refusals atomic.Int64
	)
	accepted.Store("ApiKey old")
	engine := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") {
		case accepted.Load():
		case "ApiKey powerless":
			w.WriteHeader(http.StatusForbidden)
		default:
			refusals.Add(1)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	engine.Config.ErrorLog = log.New(io.Discard, "", 0)
	engine.StartTLS()
	defer engine.Close()
	authority := asPEM("CERTIFICATE", engine.Certificate().Raw)
	stranger, _ := newCertificate(t, 1, time.Hour)
	c := connection{URL: []string{engine.URL}, APIKeyFile: fileWith(t, "old\n"), CAFile: fileWith(t, stranger)}
	callers, _, files, err := identityFlags{OwnIdentity: true}.upstreams(c)
	require.NoError(t, err)
	status := func() int {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, engine.URL, nil)
		require.NoError(t, err)
		res, err := callers.transport.RoundTrip(req)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		return res.StatusCode
	}

	require.Zero(t, status())
	for _, text := range []string{authority, stranger, authority[:100], authority} {
		replace(t, files, c.CAFile, text)
		require.Equal(t, http.StatusOK, status())
	}
	const next = "\ufeffnew\r\n"
	for _, text := range []string{"", "ne", "powerless", next, next} {
		replace(t, files, c.APIKeyFile, text)
		require.Equal(t, http.StatusOK, status())
	}
	require.EqualValues(t, 2, refusals.Load(), "each wrong key is tried once")

	accepted.Store("ApiKey new")
	require.Equal(t, http.StatusUnauthorized, status())
	replace(t, files, c.APIKeyFile, next)
	require.Equal(t, http.StatusOK, status())
}
