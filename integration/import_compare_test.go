package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

const (
	paidRow  = `{"id":"a","secret":"s","amount":10}`
	respelt  = `{ "amount": 1e1, "secret": "\u0073", "id": "a" }`
	otherRow = `{"id":"a","secret":"s","amount":99}`
)

// storedOtherwise are the ways in which a stored source comes to differ from the record that it was made from.
var storedOtherwise = map[string]struct {
	before, after func(*site)
}{
	"as it is": {},
	"behind a pipeline": {before: func(s *site) {
		needIngest(s.t)
		s.putPipeline("~", `{"set":{"field":"at","value":"{{_ingest.timestamp}}"}},{"remove":{"field":"secret"}}`)
		s.do("PUT /~-1", `{"settings":{"default_pipeline":"~"}}`)
	}},
	"with excluded fields": {before: func(s *site) { s.do("PUT /~-1", `{"mappings":{"_source":{"excludes":["secret"]}}}`) }},
	"updated":              {after: func(s *site) { s.do("POST /~-1/_update/a", `{"doc":{"paid":true}}`) }},
}

func (s *site) storeOtherwise(way string, store func()) {
	for _, step := range []func(*site){storedOtherwise[way].before, func(*site) { store() }, storedOtherwise[way].after} {
		if step != nil {
			step(s)
		}
	}
	s.do("POST /~-1/_flush") // a read from the translog would show the excluded fields
	s.do("POST /~-1/_refresh")
}

func TestImportTellsARepeatFromACollision(t *testing.T) {
	for way := range storedOtherwise {
		t.Run(way, func(t *testing.T) {
			s := importing(t)
			s.storeOtherwise(way, func() { s.importInto("~-1", s.file("in", paidRow)).exits(0) })
			replay := s.file("in", respelt, otherRow, paidRow, paidRow)
			run := s.importInto("~-2", replay).exits(3)
			require.Equal(t, map[string]int{"read": 4, "located": 3, "rejected": 1}, run.counts())
			require.Zero(t, run.json().Get("details.uncompared").Int())
			require.Contains(t, run.stderr.String(), s.name(`in:2: rejected: ID "a" is stored in "~-1" with different content, first in field "amount"`))
			require.Equal(t, map[string]int{"read": 4, "located": 4}, s.importInto("~-2", replay, "--on-duplicate", "skip").exits(0).counts())

			items := s.serve("--on-duplicate", "verify").bulk("/~-2/_bulk", act("create", "a"), respelt, act("create", "a"), otherRow)
			require.Equal(t, []int{409, 400}, statuses(items))
			s.requireUnique(1)
		})
	}
}

func TestAnAdoptedDocumentIsComparedOnlyByASourceThatCanTell(t *testing.T) {
	for way := range storedOtherwise {
		t.Run(way, func(t *testing.T) {
			s := newSite(t)
			s.storeOtherwise(way, func() { s.do("PUT /~-1/_doc/a", paidRow) })
			s.init(registry.Spec{})
			run := s.importInto("~-1", s.file("in", paidRow, otherRow))
			if way == "as it is" {
				require.Equal(t, map[string]int{"read": 2, "located": 1, "rejected": 1}, run.exits(3).counts())
				return
			}
			require.Equal(t, map[string]int{"read": 2, "located": 2}, run.exits(0).counts())
			require.EqualValues(t, 2, run.json().Get("details.uncompared").Int())
		})
	}
}

func TestABodyThatWasNotStoredLeavesNoFingerprint(t *testing.T) {
	s := newSite(t)
	g := s.guard(guard.Config{Grace: clusterGrace / 4})
	offer := func(id, body string, compare bool) guard.Result {
		result, err := g.CreateOrLocate(t.Context(), guard.Request{ID: id, Index: s.name("~-1"), Body: body, Compare: compare})
		require.NoError(t, err)
		return result
	}
	s.do("PUT /~-1/_doc/bypassed", otherRow)
	require.Equal(t, guard.Located, offer("bypassed", paidRow, false).Outcome)
	require.True(t, offer("bypassed", paidRow, true).Differs)

	s.crashCreator(guard.Request{ID: "finished", Index: s.name("~-1"), Body: paidRow})
	require.Equal(t, guard.Created, offer("finished", otherRow, true).Outcome)
	require.Equal(t, "amount", offer("finished", paidRow, true).Difference)
}

func TestAResolvedPipelineIsComparedByWhatWentIntoIt(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"set":{"field":"at","value":"{{_ingest.timestamp}}"}}`)
	flags := []string{"--pipeline", "~"}
	s.importInto("~-1", append(flags, s.file("in", paidRow))...).exits(0)
	run := s.importInto("~-1", append(flags, s.file("in", paidRow, otherRow))...).exits(3)
	require.Equal(t, map[string]int{"read": 2, "located": 1, "rejected": 1}, run.counts())
	require.Zero(t, run.json().Get("details.uncompared").Int())
}

func TestOneVersionWithTwoContentsIsRejected(t *testing.T) {
	s := importing(t)
	input := s.file("in", "id,at,state", "a,2025-01-01,new", "a,2025-01-02,paid", "a,2025-01-02,paid", "a,2025-01-02,sent", "a,2025-01-01,new")
	run := s.importInto("~-1", input, "--version-field", "at").exits(3)
	require.Equal(t, map[string]int{"read": 5, "created": 1, "replaced": 1, "stale": 2, "rejected": 1}, run.counts())
	require.Contains(t, run.stderr.String(), `at the same version with different content, first in field "state"`)
}

func TestAnImmutableDocumentIsNotReplacedInSilence(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Immutable: new(true)})
	run := s.importInto("~-1", s.file("in", paidRow, paidRow, otherRow), "--on-duplicate", "replace").exits(3)
	require.Equal(t, map[string]int{"read": 3, "created": 1, "unchanged": 1, "rejected": 1}, run.counts())
}

func TestABulkFileUpdatesAsTheEngineDoes(t *testing.T) {
	lines := []string{
		act("index", "a"), `{"n":1}`, act("index", "a"), `{"n":2}`, act("update", "a", `"retry_on_conflict":3`), `{"doc":{"m":3}}`,
		act("update", "a"), `{"doc":{"m":3}}`, act("update", "b"), `{"doc":{"n":4},"doc_as_upsert":true}`,
		act("create", "c"), `{"n":5}`, act("delete", "c"), act("update", "c"), `{"doc":{"n":6}}`,
	}
	s := importing(t)
	s.bulk("/~plain/_bulk", lines...)
	run := s.command("import", "--json", "--index", "~-1", s.file("in", lines...)).exits(3)
	require.Equal(t, map[string]int{"read": 8, "created": 3, "replaced": 2, "unchanged": 1, "deleted": 1, "rejected": 1}, run.counts())
	require.Contains(t, run.stderr.String(), "in:14: rejected: the update has no upsert")
	for _, id := range []string{"a", "b"} {
		require.JSONEq(t, s.source("~plain", id), s.source("~-1", id))
	}
	require.Equal(t, http.StatusNotFound, s.status("GET /~-1/_doc/c", ""))
}

func TestMergeJoinsPartialRows(t *testing.T) {
	s := importing(t)
	run := s.importInto("~-1", s.file("in", "id,name,city", "a,Ann,", "a,,Oslo", "a,Ann,", "b,Bo,"), "--on-duplicate", "merge").exits(0)
	require.Equal(t, map[string]int{"read": 4, "created": 2, "replaced": 1, "unchanged": 1}, run.counts())
	require.JSONEq(t, `{"id":"a","name":"Ann","city":"Oslo"}`, s.source("~-1", "a"))
}

func TestMergeRunsThePipelines(t *testing.T) {
	s := importing(t)
	needIngest(t)
	s.putPipeline("~", `{"remove":{"field":"secret"}}`)
	s.do("PUT /~-1", `{"settings":{"default_pipeline":"~"}}`)
	s.importInto("~-1", s.file("in", paidRow, otherRow), "--on-duplicate", "merge").exits(0)
	require.JSONEq(t, `{"id":"a","amount":99}`, s.source("~-1", "a"))
}
