package integration

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestScenarioHangUps(t *testing.T) {
	const limit, clients = 64 << 20, 150
	s := importing(t)
	s.do("PUT /~-1", `{"mappings":{"enabled":false}}`)
	stalled := make(chan struct{})
	defer close(stalled)
	var reached atomic.Int64
	p := s.serve("--max-in-flight-bytes", strconv.Itoa(limit), "--url", s.gateway(func(x *exchange) {
		if !x.writesDocuments() || len(x.body) < 1<<20 {
			x.pass()
			return
		}
		x.body = ""
		reached.Add(1)
		<-stalled
	}))
	document := `{"text":"` + strings.Repeat("x", 250_000) + `"}`
	for client := range clients {
		var body strings.Builder
		for i := range 20 {
			body.WriteString(ndjson(act("create", fmt.Sprint(client, "-", i)), document))
		}
		// Each hangs up once its bulk is at the engine.
		ctx, hangUp := context.WithCancel(t.Context())
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+s.name("/~-1/_bulk"), strings.NewReader(body.String()))
		require.NoError(t, err)
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {fmt.Sprint("Basic ", client)}}
		before := reached.Load()
		var asking sync.WaitGroup
		asking.Go(func() {
			defer hangUp()
			if res, err := http.DefaultClient.Do(req); err == nil {
				_ = res.Body.Close()
			}
		})
		for ctx.Err() == nil && reached.Load() == before {
			time.Sleep(time.Millisecond)
		}
		hangUp()
		asking.Wait()
	}
	require.Greater(t, reached.Load(), int64(5))
	require.LessOrEqual(t, p.peakBytes(), 3*limit+50e6)
}

func TestScenarioOneLostLookUpThroughTheProxy(t *testing.T) {
	s := importing(t)
	var losing atomic.Bool
	answered := make(chan struct{})
	p := s.serve("--url", s.gateway(func(x *exchange) {
		if strings.HasPrefix(x.request.URL.Path, "/_resolve/index/"+s.name("~outside")) && losing.Swap(false) {
			<-answered
			return
		}
		x.pass()
	}))
	defer close(answered)
	losing.Store(true)
	p.do("PUT /~outside/_doc/a", `{}`)
	require.False(t, losing.Load(), "the write has succeeded while its first look-up is still unanswered")
}
