package proxy

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

// bulk returns the reply's status, and its items.
func (r *rig) bulk(lines ...string) (int, gjson.Result) {
	reply := r.ask("POST /logs-2025.01/_bulk", strings.Join(lines, "\n")+"\n")
	return reply.Code, gjson.Get(reply.Body.String(), "items.#.*")
}

func TestADeleteDoesNotFollowAMoveWhoseBodyIsMalformed(t *testing.T) {
	r := newRig(t)
	r.bulk(`{"index":{"_id":"a"}}`, `{}`)
	_, items := r.bulk(`{"index":{"_id":"a","_index":"logs-2025.02"}}`, `{"n":`, `{"delete":{"_id":"a"}}`, `{"index":{"_id":"b"}}`, `{}`)
	require.Equal(t, "[400,400,201]", items.Get("#.status").Raw)
	require.NotEmpty(t, r.engine.Peek("logs-2025.01", "a").Source)
}

func TestAFirewallsRefusalFailsOnlyItsDocumentAndNotForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.gateway = func(req memengine.Request) memengine.Reply {
			if strings.Contains(req.Body, "suspicious") {
				return memengine.Reply{Status: http.StatusForbidden, Body: "Forbidden"}
			}
			return r.engine.Handle(req)
		}
		status, items := r.bulk(`{"create":{"_id":"a"}}`, `{}`, `{"create":{"_id":"b"}}`, `{"text":"suspicious"}`)
		require.Equal(t, http.StatusServiceUnavailable, status)
		require.Equal(t, "[201,503]", items.Get("#.status").Raw)
	})
}

func hotRow() []string {
	lines := []string{`{"delete":{"_id":"a"}}`}
	for _, n := range "1234" {
		lines = append(lines, `{"index":{"_id":"a"}}`, `{"n":`+string(n)+`}`)
	}
	return lines
}

func TestTheFirstWriteOfARunStandsInAnImmutableScope(t *testing.T) {
	r := newRig(t)
	_, err := registry.Init(t.Context(), r.engine.Client(), "createonce", registry.Spec{Immutable: new(true)})
	require.NoError(t, err)
	_, items := r.bulk(hotRow()...)
	require.Equal(t, "[404,201,200,200,200]", items.Get("#.status").Raw)
	require.JSONEq(t, `{"n":1}`, r.engine.Peek("logs-2025.01", "a").Source)
}

func TestASupersededWriteNeverHasItsSuccessorsPosition(t *testing.T) {
	_, items := newRig(t).bulk(hotRow()...)
	require.Equal(t, "[404,201,200,200,200]", items.Get("#.status").Raw)
	require.NotEqual(t, items.Get("4.[_seq_no,_primary_term]").Raw, items.Get("1.[_seq_no,_primary_term]").Raw)
}
