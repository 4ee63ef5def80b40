package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUpsertWhoseReplyIsLostIsNotCountedTwice(t *testing.T) {
	needScripts(t)
	s := importing(t)
	var lost atomic.Bool
	proxy := s.serve("--url", s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, `"create"`) && !lost.Swap(true) {
			x.passUnheard()
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}))
	status, reply := proxy.try(http.MethodPost, "/~-1/_update/a", `{"script":"ctx._source.n++","upsert":{"n":1}}`)
	require.Equal(t, http.StatusBadGateway, status, reply.Raw)
	require.JSONEq(t, `{"n":1}`, s.source("~-1", "a"))
}
