package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// importing returns a site whose registry is set up.
func importing(t *testing.T) *site {
	s := newSite(t)
	s.command("init", "--indices", "~-*").exits(0)
	return s
}

func (s *site) importInto(index string, args ...string) *process {
	return s.command(append([]string{"import", "--json", "--index", index, "--id-field", "id"}, args...)...)
}

func events(count int) []string {
	const start, hour = 1517443200000, 3600_000
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"id":%q,"at":{"time":%d,"updated":%d}}`, numberedID(i), start+i%72*hour, start+(i%72+i%30)*hour)
	}
	return lines
}

func TestRacingImportersStoreEachRecordOnce(t *testing.T) {
	const count = 2000
	s := importing(t)
	input := s.file("events.ndjson", events(count)...)
	importers := map[string]*process{}
	for _, index := range []string{"~-{at.time:yyyy.MM.dd}", "~-{at.updated:yyyy.MM.dd}", "~-a", "~-b"} {
		results := s.path("results")
		importers[results] = s.importInto(index, input, "--results", results).start()
	}
	created := 0
	for _, importer := range importers {
		counts := importer.exits(0).counts()
		require.Equal(t, count, counts["created"]+counts["located"])
		created += counts["created"]
	}
	require.Equal(t, count, created)
	where := s.requireUnique(count)
	for results := range importers {
		lines := jsonLines(s.read(results))
		require.Len(t, lines, count)
		for i, line := range lines {
			require.Equal(t, numberedID(i), line.Get("id").Str)
			require.Equal(t, where[numberedID(i)], line.Get("index").Str)
		}
	}

	lines := jsonLines(s.command("locate", "--json", "id-7", "nobody").exits(4).stdout.String())
	require.JSONEq(t, `{"id":"id-7","index":"`+where["id-7"]+`"}`, lines[0].Raw)
	require.JSONEq(t, `{"id":"nobody","index":null}`, lines[1].Raw)
	require.Equal(t, "id-7\t"+where["id-7"]+"\n", s.command("locate", "id-7").exits(0).stdout.String())
}

func TestScenarioFailedFlush(t *testing.T) {
	const limit = 20_000
	s := importing(t)
	lines := events(1000)
	lines[500] = `{"id":"id-500","text":"` + strings.Repeat("x", limit) + `"}`
	var failed, refused atomic.Int64
	gateway := s.gateway(func(x *exchange) {
		switch {
		case len(x.body) > limit:
			refused.Add(1)
			x.WriteHeader(http.StatusRequestEntityTooLarge)
		case x.writesDocuments() && !strings.Contains(x.body, `"id-500"`) && failed.Add(1) == 2:
			x.WriteHeader(http.StatusInternalServerError)
		default:
			x.pass()
		}
	})
	results, rejects := s.path("results"), s.path("rejects")
	run := s.importInto("~-1", s.file("in", lines...), "--url", gateway, "--results", results, "--rejects", rejects).exits(3)
	require.Equal(t, map[string]int{"read": 1000, "created": 999, "rejected": 1}, run.counts())
	require.Greater(t, refused.Load(), int64(1))
	require.Len(t, jsonLines(s.read(results)), 1000)
	require.Equal(t, lines[500]+"\n", s.read(rejects))
	require.Contains(t, run.stderr.String(), "in:501: rejected: the document's")
	s.requireUnique(999)
}

func TestScenarioPlaceholderID(t *testing.T) {
	s := importing(t)
	lines := make([]string, 200)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"id":"%%{foo}","n":%d}`, i)
	}
	input := s.file("in", append(lines, `{ "n": 0.0, "id": "%{foo}" }`)...)
	results := s.path("results")
	run := s.importInto("~-1", input, "--results", results).exits(3)
	require.Equal(t, map[string]int{"read": 201, "created": 1, "located": 1, "rejected": 199}, run.counts())
	require.Equal(t, 199, strings.Count(s.read(results), "different content"))
	require.Regexp(t, "194 more like: rejected: .* different content", run.stderr.String())
}

func TestScenarioLongNumbers(t *testing.T) {
	s := importing(t)
	lines := []string{`{"id":9007199254740992}`, `{"id":9007199254740993}`, `{"id":"007"}`}
	s.importInto("~-1", s.file("in", lines...)).exits(0)
	s.requireUnique(3)
	for i, id := range []string{"9007199254740992", "9007199254740993", "007"} {
		require.Equal(t, lines[i], s.source("~-1", id))
	}
}

func TestScenarioCompositeID(t *testing.T) {
	s := importing(t)
	s.importInto("~-1", s.file("in", "id,part", "ab,c", "a,bc", "a:b,c", "a,b:c"), "--id-field", "part").exits(0)
	require.Contains(t, s.requireUnique(4), "ab:c")
}

func TestScenarioWrongShape(t *testing.T) {
	s := importing(t)
	run := s.importInto("~-1", "--format", "ndjson").reading(strings.NewReader("[" + strings.Join(events(3), ",") + "]")).exits(0)
	require.Equal(t, map[string]int{"read": 3, "created": 3}, run.counts())
	s.requireUnique(3)
}

func TestDumpsCarryTheirOwnAddresses(t *testing.T) {
	s := importing(t)
	hits := s.file("hits", `{"_index":"~-1","_id":"a","_routing":"r","_score":1,"_source":{"n":1}}`)
	bulk := s.file("bulk", `{"index":{"_index":"~-2","_id":"b"}}`, `{"n":2}`, `{"delete":{"_index":"~-1","_id":"a"}}`, `{"create":{"_index":"~-2","_id":"a"}}`, `{}`)
	run := s.command("import", "--json", hits, bulk, "--on-duplicate", "skip").exits(3)
	require.Equal(t, map[string]int{"read": 4, "created": 2, "located": 1, "rejected": 1}, run.counts())
	require.Contains(t, run.stderr.String(), `"delete" is not imported`)
	require.Equal(t, s.name("a\t~-1\tr\nb\t~-2\n"), s.command("locate", "a", "b").exits(0).stdout.String())
}

func TestRejectsCanBeCorrectedAndImportedAgain(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-1", `{"mappings":{"properties":{"n":{"type":"long"}}}}`)
	table := s.file("in.csv", "Export", "id;n", "a;1", "b;bad", "c;3")
	lines := s.file("in.json", `{"id":"d","n":bad}`, `{"id":"e","n":5}`)
	rejects := s.path("rejects.txt")
	s.importInto("~-1", table, lines, "--rejects", rejects).exits(3)
	s.requireUnique(3)

	second := strings.TrimSuffix(rejects, ".txt") + ".2.txt"
	for _, path := range []string{rejects, second} {
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(s.read(path), "bad", "7")), 0o600))
	}
	require.Contains(t, s.importInto("~-1", rejects, "--rejects", rejects).exits(2).stderr.String(), "would be overwritten")
	require.Equal(t, map[string]int{"read": 2, "created": 2}, s.importInto("~-1", rejects, second).exits(0).counts())
	require.JSONEq(t, `{"id":"b","n":"7"}`, s.source("~-1", "b"))
}

func TestRejectsAreReadByTheSameFlags(t *testing.T) {
	s := importing(t)
	const moscow = "\xcc\xee\xf1\xea\xe2\xe0"
	flags, rejects := []string{"--encoding", "windows-1251", "--header-line", "3"}, s.path("rejects.csv")
	table := s.file("in.csv", "Export", "of today", "id;city", "a;x", ";"+moscow)
	s.importInto("~-1", append(flags, table, "--rejects", rejects)...).exits(3)
	kept := s.read(rejects)

	s.command("import", table, "--index", "~-1", "--id-field", "mistyped", "--rejects", rejects).exits(2)
	require.Equal(t, kept, s.read(rejects), "a run that reads no record keeps the earlier rejects")

	corrected := s.file("corrected.csv", strings.Replace(kept, "\n;", "\nb;", 1))
	s.importInto("~-1", append(flags, corrected, "--rejects", rejects)...).exits(0)
	require.JSONEq(t, `{"id":"b","city":"Москва"}`, s.source("~-1", "b"))
	require.Equal(t, kept, s.read(rejects))
}

func TestImportRefusesEarly(t *testing.T) {
	s := importing(t)
	input := s.file("in", events(5)...)
	for cause, run := range map[string]*process{
		"has: id, at.time, at.updated": s.command("import", input, "--index", "~-1", "--id-field", "key"),
		"and not index":                s.importInto("~other", input),
		"does not exist":               s.importInto("~-1", input, "--registry", "~none"),
		"no such file":                 s.importInto("~-1", input, input+".missing"),
		"cannot be read again":         s.importInto("~-1", "--checkpoint", s.path("checkpoint")),
	} {
		require.Contains(t, run.exits(2).stderr.String(), cause)
	}
	require.Equal(t, map[string]int{"read": 5, "unfinished": 5}, s.importInto("~-1", input, "--dry-run").exits(0).counts())
	require.Empty(t, s.holders())
}

func TestImportReplacesAndRunsPipelines(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"set":{"field":"seen","value":true}}]}`)
	s.importInto(january, s.file("in", `{"id":"a","v":1}`), "--routing-field", "id").exits(0)
	run := s.importInto(february, s.file("in", `{"id":"a","v":2}`, `{"id":"a","v":3}`), "--on-duplicate", "replace", "--pipeline", "~").exits(0)
	require.Equal(t, map[string]int{"read": 2, "replaced": 2}, run.counts())
	require.JSONEq(t, `{"id":"a","v":3,"seen":true}`, s.source(february, "a"))
	s.requireUnique(1)
}

func TestImportRidesOutThrottlingAndAnOutage(t *testing.T) {
	s := importing(t)
	var bulks, outage atomic.Int64
	gateway := s.gateway(func(x *exchange) {
		if x.writesDocuments() {
			switch bulks.Add(1) {
			case 1, 2, 3:
				x.WriteHeader(http.StatusTooManyRequests)
				return
			case 4:
				outage.Store(20)
			}
		}
		if outage.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
		x.pass()
	})
	run := s.importInto("~-1", s.file("in", events(3000)...), "--url", gateway).exits(0)
	require.Equal(t, map[string]int{"read": 3000, "created": 3000}, run.counts())
	s.requireUnique(3000)
}
