package integration

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
)

// exchange is one request at a gateway, which decides what becomes of it.
type exchange struct {
	http.ResponseWriter
	request  *http.Request
	body     string
	upstream http.Handler
}

// writesDocuments tells a bulk of documents from a bulk of claims.
func (x *exchange) writesDocuments() bool { return x.request.URL.Path == "/_bulk" }

func (x *exchange) pass() { x.sendTo(x.ResponseWriter) }

// passUnheard gives the request to the engine and keeps the reply from the client.
func (x *exchange) passUnheard() { x.sendTo(httptest.NewRecorder()) }

func (x *exchange) sendTo(w http.ResponseWriter) {
	// The engine goes on with a request whose client has gone.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	req := x.request.Clone(ctx)
	req.Body, req.ContentLength = io.NopCloser(strings.NewReader(x.body)), int64(len(x.body))
	x.upstream.ServeHTTP(w, req)
}

func gatewayHandler(t testing.TB, upstream string, handle func(*exchange)) http.Handler {
	target, err := url.Parse(upstream)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{MaxIdleConnsPerHost: 64},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		if _, err := body.ReadFrom(r.Body); err == nil {
			handle(&exchange{w, r, body.String(), proxy})
		}
	})
}

// gateway puts a loopback proxy before the engine, and returns its URL.
func (s *site) gateway(handle func(*exchange)) string {
	server := httptest.NewServer(gatewayHandler(s.t, s.url, handle))
	s.t.Cleanup(server.Close)
	return server.URL
}

// crashCreator leaves what a creator leaves that dies between its two writes: a claim and no document.
func (s *site) crashCreator(req guard.Request) {
	s.t.Helper()
	ctx, die := context.WithCancel(s.t.Context())
	defer die()
	g := s.guardVia(s.gateway(func(x *exchange) {
		if !x.writesDocuments() {
			x.pass()
			return
		}
		die()
		x.WriteHeader(http.StatusBadGateway)
	}), guard.Config{})
	_, err := g.CreateOrLocate(ctx, req)
	require.ErrorIs(s.t, err, guard.ErrTemporary)
	require.NoError(s.t, g.Close(s.t.Context()))
	require.True(s.t, s.hasClaim(req.ID))
}
