package integration

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// plainReader has the index privileges of the engine's own read-only role: viewer on Elasticsearch,
// and on OpenSearch readall, which may not even read an index's settings.
func (s *site) plainReader(pattern string) string {
	if engineFacts(s.t).Elasticsearch {
		return s.name(`{"indices":[{"names":["` + pattern + `"],"privileges":["read","view_index_metadata"]}]}`)
	}
	return s.name(`{"cluster_permissions":["cluster_composite_ops_ro"],"index_permissions":[{"index_patterns":["` + pattern + `"],"allowed_actions":["read"]}]}`)
}

func TestSecuredScanFindsBothKindsOfDuplicateWithAReadOnlyRole(t *testing.T) {
	s := newSecuredSite(t)
	s.makeStream("~-xstream")
	s.do("PUT /~-x1", `{"aliases":{"~-xalias":{}}}`)
	s.do("PUT /~-x1/_doc/twice", `{"order":"a"}`)
	s.do("PUT /~-x2/_doc/twice", `{"order":"b"}`)
	s.do("POST /~-x2/_doc", `{"order":"c"}`)
	s.do("POST /~-xstream/_doc", `{"order":"c","@timestamp":1}`)
	s.do("PUT /~-xclosed")
	s.do("POST /~-x*/_refresh")
	s.do("POST /~-xclosed/_close")
	s.command("init", "--indices", "~-x*", "--skip-closed").exits(0)

	for _, role := range []string{s.role("reader", "~*"), s.plainReader("~*")} {
		reader := s.as(role)
		scan := func(args ...string) *process {
			return reader.command(append([]string{"scan", "--json", "--skip-closed"}, args...)...).exits(3)
		}
		want := map[string]int{"indices": 3, "documents": 4, "duplicates": 1, "surplus": 1}
		byID := scan("--indices", "~*") // the registry matches too, and holds every ID
		require.Equal(t, want, byID.counts())
		require.Equal(t, `["twice"]`, byID.json().Get("pairs.0.examples").Raw)
		byKey := scan("--indices", "~-xalias,~-x2,~-xstream,~-xtypo", "--key", "order")
		require.Equal(t, want, byKey.counts())
		require.Equal(t, `["c"]`, byKey.json().Get("pairs.0.examples").Raw)
		require.Contains(t, byKey.stderr.String(), s.name(`"~-xtypo" matches no index`))
		reader.command("scan", "--indices", "~-x*").refuses("~-xclosed", "--skip-closed")
	}
}
