package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADatabasesExportIsStoredWithoutItsMarkers(t *testing.T) {
	s := importing(t)
	table := s.file("in.csv", "id,kg,due,note", "--,--,---,----", "a,2.5,2024-06-07,\\N", `b,NULL,\N,"NULL"`, "", "(2 rows affected)")
	require.Equal(t, map[string]int{"read": 2, "created": 2}, s.importInto("~-1", table).exits(0).counts())
	require.JSONEq(t, `{"id":"a","kg":"2.5","due":"2024-06-07"}`, s.source("~-1", "a"))
	require.JSONEq(t, `{"id":"b","note":"NULL"}`, s.source("~-1", "b"))
	require.Equal(t, map[string]string{"id": "text", "kg": "double", "due": "date", "note": "text"}, s.fieldTypes("~-1"))
}

func TestADashboardsExportNeedsOnlyAnIndex(t *testing.T) {
	s := importing(t)
	table := s.file("in.csv", `at,"_id","_index",size`, `"Sep 30, 2024 @ 23:59:01.007",a,logs,"20,480"`, `"Oct 1, 2024 @ 00:00:00.000",b,logs,-`)
	run := s.command("import", table, "--index", "~-1").exits(0)
	require.Equal(t, map[string]string{"a": s.name("~-1"), "b": s.name("~-1")}, s.requireUnique(2))
	require.EqualValues(t, 1, s.matches("~-1", `{"range":{"at":{"lt":"2024-10-01"}}}`))
	require.Regexp(t, `"size" stays text, .* "20,480".* thousands`, run.stderr.String())
}

func TestAPartialSearchReplyIsNoSuccess(t *testing.T) {
	s := importing(t)
	reply := s.file("in", `{"took":1,"timed_out":false,"hits":{"total":{"value":70,"relation":"eq"},"hits":[{"_index":"~-1","_id":"a","_source":{}}]}}`)
	run := s.command("import", "--json", reply, s.file("next", `{"_index":"~-1","_id":"b","_source":{}}`)).exits(3)
	require.Contains(t, run.stderr.String(), "1 of the search's 70 hits")
	require.Equal(t, map[string]int{"read": 2, "created": 2, "partial_inputs": 1}, run.counts())
	s.command("import", reply, "--as-written").exits(0)
}

func TestADumpFolderIsRestoredWithItsMappings(t *testing.T) {
	s := importing(t)
	const settings = `{"index":{"uuid":"x","number_of_shards":"2","blocks":{"write":"true"},"analysis":{"analyzer":{"whole":{"tokenizer":"standard"}}}}}`
	folder := t.TempDir()
	for name, text := range map[string]string{
		"nuts.json":           `{"_index":"nuts","_id":"a","_source":{"size":"M 4"}}`,
		"nuts.mapping.json":   `{"nuts":{"mappings":{"properties":{"size":{"type":"text","analyzer":"whole"}}}}}`,
		"nuts.settings.json":  strconv.Quote(`{"nuts":{"settings":` + settings + `}}`),
		"nuts.template.json":  "",
		"bolts.json":          `{"_index":"bolts","_id":"b","_source":{"size":4}}`,
		"bolts.mapping.json":  `{"bolts":{"mappings":{"properties":{"size":{"type":"byte"}}}}}`,
		"bolts.settings.json": `{"_index":"bolts.settings","_id":"c","_source":{"size":4}}`, // an index that happens to have such a name
	} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text+"\n"), 0o600))
	}
	s.command("import", folder, "--index", "~-{_index}").exits(0)
	require.Equal(t, map[string]string{"a": s.name("~-nuts"), "b": s.name("~-bolts"), "c": s.name("~-bolts.settings")}, s.requireUnique(3))
	require.EqualValues(t, 1, s.matches("~-nuts", `{"term":{"size":"M"}}`), "the default analyser would have made it lower case")
	require.Equal(t, "2", s.do("GET /~-nuts/_settings").Get("*.settings.index.number_of_shards").Str)
	require.Equal(t, "byte", s.fieldTypes("~-bolts")["size"])
}

func TestAWrongTemplateStopsBeforeItFillsTheCluster(t *testing.T) {
	s := importing(t)
	lines := make([]string, 50_000)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"id":%d}`, i)
	}
	input := s.file("in", lines...)
	require.Contains(t, s.importInto("~-{id}", input, "--dry-run").exits(2).stderr.String(), "more than 400 new indices")
	require.Contains(t, s.importInto("~-{id}", input).exits(2).stderr.String(), "--max-new-indices")
	require.Empty(t, s.do("GET /_resolve/index/~-*").Get("indices").Array())

	s.do("PUT /~-0")
	s.importInto("~-{id}", s.file("few", lines[:3]...), "--max-new-indices", "2").exits(0)
}
