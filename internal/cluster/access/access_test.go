package access_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/testing/memengine"
)

// standIn is an in-memory engine with canned answers for some paths. The integration tests ask real secured
// engines, but Elasticsearch's document- and field-level security needs a paid licence, and is met only here.
type standIn struct {
	*memengine.Engine
	canned map[string]memengine.Reply
	asked  []string
}

func newStandIn(canned map[string]memengine.Reply) *standIn {
	s := &standIn{Engine: memengine.New(), canned: canned}
	s.Do(http.MethodPut, "/logs-1", `{"aliases":{"logs":{}}}`)
	s.Do(http.MethodPut, "/_data_stream/events", "")
	return s
}

func (s *standIn) checker() *access.Checker {
	return access.New(es.New(memengine.Transport(func(_ *http.Request, req memengine.Request) (memengine.Reply, error) {
		path := strings.Join(req.Path, "/")
		s.asked = append(s.asked, path)
		reply, ok := s.canned[path]
		if !ok {
			reply = s.Handle(req)
		}
		return reply, nil
	}).Client()))
}

func ok(body string) memengine.Reply { return memengine.Reply{Status: http.StatusOK, Body: body} }

func refusal(status int, kind, reason string) memengine.Reply {
	return memengine.Reply{Status: status, Body: fmt.Sprintf(`{"error":{"type":%q,"reason":%q}}`, kind, reason)}
}

const authInfo = "_plugins/_security/authinfo"

func TestWithoutSecurityNothingMoreIsAsked(t *testing.T) {
	s := newStandIn(nil)
	c := s.checker()
	require.NoError(t, c.SeesAll(t.Context(), "logs-1"))
	require.NoError(t, c.SeesPatterns(t.Context(), []string{"logs-*", "events"}))
	require.Equal(t, []string{"_security/_authenticate", authInfo, "_opendistro/_security/authinfo"}, s.asked)
}

func TestAGatewayThatHidesThePluginHidesNoLimit(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound} {
		s := newStandIn(map[string]memengine.Reply{"_security/_authenticate": {Status: status}, authInfo: {Status: status}, "_bulk": ok(`{}`)})
		require.NoError(t, s.checker().SeesAll(t.Context(), "logs-1"))
		s.canned["_bulk"] = refusal(http.StatusInternalServerError, "security_exception", "Update is not supported when FLS or DLS or Fieldmasking is activated")
		require.ErrorIs(t, s.checker().SeesAll(t.Context(), "logs-1"), access.ErrLimited)
	}
}

func TestNoAnswerIsNeitherYesNorNo(t *testing.T) {
	for _, path := range []string{"_security/_authenticate", authInfo, "_bulk"} {
		s := newStandIn(map[string]memengine.Reply{authInfo: ok(`{"user_name":"loader"}`), "_bulk": ok(`{}`)})
		healthy := maps.Clone(s.canned)
		s.canned[path] = memengine.Reply{Status: http.StatusBadGateway}
		c := s.checker()
		err := c.SeesAll(t.Context(), "logs-1")
		require.True(t, fault.Classify(err).Transient(), err)
		require.NotErrorIs(t, err, access.ErrLimited)
		s.canned = healthy
		require.NoError(t, c.SeesAll(t.Context(), "logs-1"))
	}
}

func TestElasticsearchGrantsOnAStandIn(t *testing.T) {
	const (
		documents = `"privileges":["read"],"query":["{\"term\":{\"a\":1}}"]}`
		fields    = `"privileges":["read"],"field_security":[{"grant":["*"],"except":["a"]}]}`
		backing   = ".ds-events-000001"
	)
	for _, c := range []struct {
		name, grants, index string
		limited             bool
	}{
		{"no limit", `{"names":["*"],"privileges":["read"]}`, "logs-1", false},
		{"a query", `{"names":["logs-*"],` + documents, "logs-1", true},
		{"a hidden field", `{"names":["logs-*"],` + fields, "logs-1", true},
		{"every field granted", `{"names":["logs-*"],"privileges":["read"],"field_security":[{"grant":["*"]}]}`, "logs-1", false},
		{"a limit elsewhere", `{"names":["other"],` + documents, "logs-1", false},
		{"a limit on the alias", `{"names":["logs"],` + documents, "logs", true},
		{"a limit on the stream", `{"names":["events"],` + documents, backing, true},
		{"a wildcard before a dot", `{"names":["*-000001"],` + documents, backing, true},
		{"a regular expression", `{"names":["/logs-[0-9]/"],` + documents, "logs-1", true},
		{"lifted by another grant", `{"names":["logs-*"],` + documents + `,{"names":["*"],"privileges":["read"]}`, "logs-1", false},
		{"not lifted by writing", `{"names":["logs-*"],` + documents + `,{"names":["*"],"privileges":["write"]}`, "logs-1", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := newStandIn(map[string]memengine.Reply{
				"_security/_authenticate":    ok(`{"username":"loader","roles":["narrow"]}`),
				"_security/user/_privileges": ok(`{"indices":[` + c.grants + `]}`),
			}).checker().SeesAll(t.Context(), c.index)
			if !c.limited {
				require.NoError(t, err)
				return
			}
			require.ErrorIs(t, err, access.ErrLimited)
			require.ErrorContains(t, err, `user "loader" (narrow)`)
		})
	}
}

func TestAnAPIKeyWithItsOwnRolesOnAStandIn(t *testing.T) {
	c := newStandIn(map[string]memengine.Reply{
		"_security/_authenticate":    ok(`{"username":"loader","authentication_type":"api_key","api_key":{"id":"k"}}`),
		"_security/user/_privileges": refusal(http.StatusBadRequest, "illegal_argument_exception", "Cannot retrieve privileges for API keys"),
		"_security/api_key": ok(`{"api_keys":[{"role_descriptors":{"r":{"indices":[
			{"names":["logs-*"],"privileges":["read"],"field_security":{"grant":["a"]}},
			{"names":["events"],"privileges":["read"]}]}}}]}`),
	}).checker()
	require.ErrorIs(t, c.SeesAll(t.Context(), "logs-1"), access.ErrLimited)
	require.NoError(t, c.SeesAll(t.Context(), ".ds-events-000001"))
}

func TestAdviceNamesThePrivilegeAndWhere(t *testing.T) {
	const user = " and User [name=u, backend_roles=[], requestedTenant=null]"
	for reason, advice := range map[string]string{
		"no permissions for [indices:data/write/bulk]" + user:                              "indices:data/write/bulk in cluster_permissions",
		"no permissions for [indices:data/write/bulk[s], indices:data/write/index]" + user: `indices:data/write/index in index_permissions, on "logs"`,
		"action [indices:data/read/get] is unauthorized for user [u] with effective roles [r] on indices [x-1], " +
			"this action is granted by the index privileges [read,all]": `the index privilege read on "x-1"`,
		"action [cluster:monitor/health] is unauthorized for user [u], " +
			"this action is granted by the cluster privileges [monitor,manage,all]": "the cluster privilege monitor",
	} {
		cause := &es.Error{Status: http.StatusForbidden, Type: "security_exception", Reason: reason}
		err := access.Explain(access.Explain(cause, "logs"), "other")
		require.ErrorIs(t, err, cause)
		require.True(t, access.Forbidden(err))
		require.Equal(t, 1, strings.Count(err.Error(), "grant the role"))
		require.Contains(t, strings.TrimPrefix(err.Error(), cause.Error()), advice)
	}
	for _, other := range []error{nil, errors.New("other"), &es.Error{Type: "security_exception", Reason: "unable to authenticate user [u]"}} {
		require.Equal(t, other, access.Explain(other, "logs"))
		require.False(t, access.Forbidden(other))
	}
}
