package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/memengine"
)

func TestThePipelinesOfManyIndicesAreLookedUpTogether(t *testing.T) {
	const indices = 1000
	for verb, body := range map[string]string{"update": `{"doc":{},"doc_as_upsert":true}`, "create": `{}`} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			var bulk strings.Builder
			for i := range indices {
				r.engine.Do(http.MethodPut, fmt.Sprint("/logs-", i), "")
				fmt.Fprintf(&bulk, `{%q:{"_index":"logs-%d","_id":"%[2]d"}}`+"\n%s\n", verb, i, body)
			}
			var lookUps atomic.Int64
			r.gateway = func(req memengine.Request) memengine.Reply {
				if req.Path[0] == "_ingest" { // so that each index has to be looked at
					return memengine.Reply{Status: http.StatusOK, Body: `{"p":{"processors":[{"set":{"field":"_id"}}]}}`}
				}
				if req.Method == http.MethodGet {
					lookUps.Add(1)
				}
				return r.engine.Handle(req)
			}
			reply := r.ask("POST /_bulk", bulk.String())
			require.Equal(t, indices, strings.Count(reply.Body.String(), `"status":201`), verb)
			require.Less(t, lookUps.Load(), int64(60), verb)
		})
	}
}
