package proxy

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestMultiGetNeedsTheRegistryAsGetDoes(t *testing.T) {
	for refusal, want := range map[int]int{
		http.StatusTooManyRequests: http.StatusTooManyRequests,
		http.StatusForbidden:       http.StatusServiceUnavailable,
	} {
		r := newRig(t)
		r.engine.Do(http.MethodPut, "/logs-2", "")
		require.Equal(t, http.StatusCreated, r.ask("PUT /logs-1/_create/a", `{}`).Code)
		r.proxy.callers.recent.Purge()
		r.refuse("createonce", memengine.Reply{Status: refusal})
		require.Equal(t, want, r.ask("GET /logs-2/_doc/a", "").Code)
		require.Equal(t, want, r.ask("POST /logs-2/_mget", `{"ids":["a"]}`).Code)
	}
}

func TestMultiGetOfAnUncoveredIndexNeedsNoGrantOnTheRegistry(t *testing.T) {
	r := newRig(t)
	r.engine.Do(http.MethodPost, "/other/_bulk", `{"create":{"_id":"a"}}`+"\n{}\n")
	require.Equal(t, http.StatusCreated, r.ask("PUT /logs-1/_create/b", `{}`).Code)
	r.proxy.callers.recent.Purge()
	r.refuse("createonce", memengine.Reply{Status: http.StatusForbidden})
	require.Contains(t, r.ask("POST /other/_mget", `{"ids":["a"]}`).Body.String(), `"found":true`)
}
