package proxy

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestAFailedLookUpLetsNothingPass(t *testing.T) {
	for _, body := range []string{"Bad Request", `{"error":{"type":"gateway_exception","reason":"no"}}`} {
		r := newRig(t)
		require.Equal(t, http.StatusCreated, r.ask("PUT /logs-1/_create/a", `{}`).Code)
		r.refuse("_resolve", memengine.Reply{Status: http.StatusBadRequest, Body: body})
		for _, request := range [][2]string{
			{"POST /logs-2/_bulk", `{"create":{"_id":"a"}}` + "\n{}\n"}, {"PUT /logs-2/_doc/a", `{}`}, {"PUT /%3Clogs-2%3E/_doc/a", `{}`},
			{"GET /logs-2/_doc/a", ""}, {"POST /logs-2/_mget", `{"ids":["a"]}`},
		} {
			require.Equal(t, http.StatusServiceUnavailable, r.ask(request[0], request[1]).Code, "%s after %s", request[0], body)
		}
		require.Len(t, r.engine.Everywhere("a"), 2, "the document and its claim")
	}
}
