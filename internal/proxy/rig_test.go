package proxy

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

// rig is a proxy before an in-memory engine, whose registry covers logs-*.
type rig struct {
	t      *testing.T
	engine *memengine.Engine
	proxy  *Proxy
	// gateway answers each request of the proxy. A test replaces it to put a fault before the engine.
	gateway func(memengine.Request) memengine.Reply
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, engine: memengine.New()}
	r.gateway = r.engine.Handle
	_, err := registry.Init(t.Context(), r.engine.Client(), "createonce", registry.Spec{Indices: []string{"logs-*"}})
	require.NoError(t, err)
	upstream := &url.URL{Scheme: "http", Host: "memengine.invalid"}
	config := Config{
		Upstream: upstream, Registry: "createonce", Guard: guard.Config{RetryFor: 10 * time.Second}, Duplicates: DuplicatesConflict,
		MaxBodyBytes: 1 << 20, MaxInFlightBytes: 1 << 24, MaxCallers: 4, Logger: slog.New(slog.DiscardHandler),
		Transport: memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
			return r.gateway(req), nil
		}),
		Client: func(transport http.RoundTripper) (*elastic.Client, error) {
			return elastic.NewSimpleClient(elastic.SetURL(upstream.String()), elastic.SetHttpClient(&http.Client{Transport: transport}))
		},
	}
	r.proxy, err = New(config)
	require.NoError(t, err)
	return r
}

// ask sends the proxy a request like "PUT /logs-1/_doc/a".
func (r *rig) ask(line, body string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	req := httptest.NewRequestWithContext(r.t.Context(), method, target, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	r.proxy.ServeHTTP(reply, req)
	return reply
}

// refuse gives this reply to each request whose path starts with prefix.
func (r *rig) refuse(prefix string, reply memengine.Reply) {
	r.gateway = func(req memengine.Request) memengine.Reply {
		if strings.HasPrefix(req.Path[0], prefix) {
			return reply
		}
		return r.engine.Handle(req)
	}
}
