package proxy

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestMultiGetFailsAsGetDoesWhileTheRegistryIsBusy(t *testing.T) {
	r := newRig(t)
	r.engine.Do(http.MethodPut, "/logs-2", "")
	require.Equal(t, http.StatusCreated, r.ask("PUT /logs-1/_create/a", `{}`).Code)
	r.proxy.callers.recent.Purge()
	r.refuse("createonce", memengine.Reply{Status: http.StatusTooManyRequests})
	require.Equal(t, http.StatusTooManyRequests, r.ask("GET /logs-2/_doc/a", "").Code)
	require.Equal(t, http.StatusTooManyRequests, r.ask("POST /logs-2/_mget", `{"ids":["a"]}`).Code)
}

func TestMultiGetOfAnUncoveredIndexNeedsNoGrantOnTheRegistry(t *testing.T) {
	r := newRig(t)
	r.engine.Do(http.MethodPost, "/other/_bulk", `{"create":{"_id":"a"}}`+"\n{}\n")
	r.refuse("createonce", memengine.Reply{Status: http.StatusForbidden})
	require.Contains(t, r.ask("POST /other/_mget", `{"ids":["a"]}`).Body.String(), `"found":true`)
}
