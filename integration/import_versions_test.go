package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportKeepsTheHighestVersion(t *testing.T) {
	s := importing(t)
	input := s.file("in.csv", "id,lsn,to", "a,20,2025.01", "a,100,2025.02", "a,3,2025.01", "b,1,2025.02", "b,soon,2025.02")
	args := []string{input, "--version-field", "lsn", "--batch-size", "2", "--concurrency", "1"}
	require.Equal(t, map[string]int{"read": 5, "created": 2, "replaced": 1, "stale": 1, "rejected": 1}, s.importInto("~-{to}", args...).exits(3).counts())
	require.Equal(t, map[string]int{"read": 5, "stale": 4, "rejected": 1}, s.importInto("~-{to}", args...).exits(3).counts())
	require.JSONEq(t, `{"id":"a","lsn":"100","to":"2025.02"}`, s.source(february, "a"))
	s.requireUnique(2)
}

func TestImportKeepsTheLatestTimestamp(t *testing.T) {
	s := importing(t)
	input := s.file("in.csv", "id,at,state", "a,2024-06-07T08:15:00.000002Z,latest", "a,2024-06-07T10:15:00.000001+02:00,earlier", "a,2024-06-07,first")
	require.Equal(t, map[string]int{"read": 3, "created": 1, "stale": 2}, s.importInto("~-1", input, "--version-field", "at").exits(0).counts())
	require.Contains(t, s.source("~-1", "a"), "latest")
}

func TestABulkFileMeansWhatItMeansToTheEngine(t *testing.T) {
	s := importing(t)
	lines := []string{
		`{"index":{"_id":"a"}}`, `{"n":1}`, `{"index":{"_id":"a"}}`, `{"n":2}`, `{"create":{"_id":"a"}}`, `{"n":3}`,
		`{"index":{"_id":"b"}}`, `{"n":4}`, `{"delete":{"_id":"b"}}`,
		`{"index":{"_id":"c"}}`, `{"n":5}`, `{"delete":{"_id":"c"}}`, `{"create":{"_id":"c"}}`, `{"n":6}`,
	}
	s.try(http.MethodPost, "/~direct/_bulk", strings.Join(lines, "\n")+"\n")
	run := s.command("import", s.file("in", lines...), "--index", "~-1").exits(3)
	require.Contains(t, run.stderr.String(), `in:5: rejected: ID "a"`, "the engine gives this create a 409")
	require.NotContains(t, s.requireUnique(2), "b")
	for _, id := range []string{"a", "c"} {
		require.Equal(t, s.source("~direct", id), s.source("~-1", id))
	}
}

func TestImportCarriesOutABulkFilesChanges(t *testing.T) {
	s := importing(t)
	action := func(name, id, index string, version int) string {
		return fmt.Sprintf(`{%q:{"_id":%q,"_index":%q,"version":%d,"version_type":"external"}}`, name, id, index, version)
	}
	changes := s.file("changes",
		action("index", "a", "~-1", 1), "{}", action("delete", "a", "~-1", 3), action("index", "a", "~-2", 2), "{}",
		action("index", "b", "~-1", 1), "{}", action("index", "c", "~-1", 1), "{}")
	require.Equal(t, map[string]int{"read": 5, "created": 3, "deleted": 1, "stale": 1}, s.command("import", "--json", changes).exits(0).counts())
	require.NotContains(t, s.requireUnique(2), "a")

	plain := s.file("plain", `{"delete":{"_id":"b","_index":"~-1"}}`, `{"delete":{"_id":"nobody","_index":"~-1"}}`)
	require.Contains(t, s.command("import", plain).exits(0).stdout.String(), "deleted 1, not found 1, stale 0")
	require.Contains(t, s.requireUnique(1), "c")
}

func TestResultsTellADuplicatesOwnRouting(t *testing.T) {
	s := importing(t)
	input, results := s.file("in", `{"id":"a","tenant":"t"}`), s.path("results")
	s.importInto("~-1", input, "--routing-field", "tenant").exits(0)
	s.importInto("~-1", input, "--results", results).exits(0)
	require.Equal(t, "t", jsonLines(s.read(results))[0].Get("routing").Str)
}
