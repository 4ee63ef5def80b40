package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
)

func TestExplainSaysThatAnIDWasDeletedAtAVersion(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{})
	for id, index := range map[string]string{"row": "~-1", "old": "~-old"} {
		s.expect(g, s.versioned(id, index, 6), guard.Created, index)
		s.expect(g, s.versionedDelete(id, index, 7), guard.Deleted, index)
	}
	s.do("DELETE /~-old")

	row := s.command("explain", "--json", "row").exits(0).json()
	assert.JSONEq(t, `["deleted",7]`, row.Get("[state,claim.deleted_version]").Raw)
	assert.Contains(t, row.Get("meaning").Str, "deleted at external version 7")
	assert.Contains(t, row.Get("advice").Str, "Nothing needs doing")
	assert.False(t, row.Get("wait_seconds").Exists())
	assert.Contains(t, s.command("explain", "row").exits(0).stdout.String(), "row\tdeleted\tdeleted at version 7\n")

	old := s.command("explain", "--json", "old").exits(0).json()
	assert.Equal(t, "deleted", old.Get("state").Str)
	assert.Contains(t, old.Get("meaning").Str, "deleted at external version 7")

	s.expect(g, s.versioned("row", "~-1", 8), guard.Created, "~-1")
	assert.NotContains(t, s.command("explain", "row").exits(0).stdout.String(), "deleted")
}

// The summaries of init, audit, repair and prune keep their plurals, because scripts match their words.
func TestWordsForACountOfOne(t *testing.T) {
	s := newSite(t)
	says := func(code int, want string, args ...string) {
		t.Helper()
		run := s.command(args...).exits(code)
		assert.Contains(t, run.stdout.String()+run.stderr.String(), want)
	}
	s.do("PUT /~-1/_doc/a", `{"k":1}`)
	says(0, "scanned 1 document, claimed 1", "init", "--indices", "~-*")
	says(0, "it holds 1 claim in 1 shard, with", "check")
	says(0, "read 1 document and 1 claim: 0 duplicates, 0 unclaimed, 0 orphans", "audit")

	s.do("PUT /~-2/_doc/a", `{}`)
	says(0, "1 document has no key", "scan", "--indices", "~-*", "--key", "k")
	says(0, "left 1 duplicate and 0 misclaimed copies", "init")
	says(3, "1 duplicate, 0 unclaimed, 0 orphans; --apply would mend 1, delete 1 copy and", "repair", "--keep", "claimed")
	says(0, "deleted 1 copy, left 0; the deleted copies are in", "repair", "--keep", "claimed", "--apply", "--backup", s.path("backup"))

	s.do("DELETE /~-1")
	says(3, "0 unclaimed, 1 orphan\n", "audit")
	says(0, "1 of 1 points at an index that was deleted or removed", "check")
	says(0, "1 of 1 claims are for deleted or removed indices", "prune")
	s.do("POST /~-2/_close")
	says(0, "1 covered index is closed", "explain", "b")
}

func TestInitSaysThatItSplitTheRegistry(t *testing.T) {
	s := newSite(t)
	assert.NotContains(t, s.command("init", "--indices", "~-*", "--shards", "1").exits(0).stdout.String(), "split")
	assert.Contains(t, s.command("init", "--shards", "2").exits(0).stdout.String(), "; split it from 1 shard into 2\n")
	assert.NotContains(t, s.command("init", "--shards", "2", "--json").exits(0).stdout.String(), "split")
	assert.JSONEq(t, `{"from":2,"to":4}`, s.command("init", "--shards", "4", "--json").exits(0).json().Get("split").Raw)
}

func TestScanSuggestsACommandForTheSameEngine(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-1/_doc/a", `{}`)
	withSecret := strings.Replace(s.url, "://", "://someone:hunter2@", 1)
	run := s.command("scan", "--indices", "~-*", "--json", "--url", withSecret+","+s.url, "--registry", "~other").exits(0)
	next := run.json().Get("next").Str
	require.Equal(t, s.name("createonce init --indices '~-*' --url '"+s.url+","+s.url+"' --registry '~other'"), next)
	require.NotContains(t, run.stdout.String()+run.stderr.String(), "hunter2")

	s.shell(t.TempDir(), next).with("CREATEONCE_URL=not a URL").exits(0)
	s.do("GET /~other/_doc/a")
}
