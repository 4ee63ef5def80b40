package integration

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

func TestScenarioDifferingCopies(t *testing.T) {
	s := newSite(t)
	s.do("PUT /"+january+"/_doc/order", `{"status":"new","pay":{"by":"card"},"n":1}`)
	s.do("PUT /"+february+"/_doc/order", `{"status":"paid","pay":{"by":"card","at":5},"n":1.0}`)
	s.do("PUT /"+january+"/_doc/rounded", `{"x":0.12345678901234567890}`)
	s.do("PUT /"+february+"/_doc/rounded", `{"x":0.12345678901234567891}`)
	s.do("PUT /"+january+"/_doc/same", `{"a":1,"b":2}`)
	s.do("PUT /"+february+"/_doc/same", `{"b":2, "a":1}`)
	s.init(registry.Spec{Confirm: true})

	plan := s.command("repair", "--keep", "claimed").exits(3).stdout.String()
	require.Regexp(t, `duplicate\torder\t.*, differing in \["pay.at" "status"\], keep `, plan)
	require.Contains(t, plan, "delete 3 copies and leave 0; the copies of 2 duplicates differ")

	findings := s.path("findings")
	run := s.command("repair", "--apply", "--json", "--backup", s.path("backup"), "--findings", findings).exits(3)
	require.Equal(t, map[string]int{"documents": 6, "claims": 3, "duplicates": 3, "differing": 2, "mended": 1, "deleted": 1, "left": 2}, run.counts())
	require.JSONEq(t, `["pay.at","status"]`, jsonLines(s.read(findings))[0].Get("differs").Raw)
	holders := s.holders()
	require.Equal(t, []int{2, 2, 1}, []int{len(holders["order"]), len(holders["rounded"]), len(holders["same"])})
}

func TestScenarioRepairInARebuild(t *testing.T) {
	s := newSite(t)
	s.load("~-v1", 40, `{}`)
	s.init(registry.Spec{})
	s.load("~-v2", 8, `{}`) // the reindex has come this far
	s.do("PUT /~-v1/_doc/unclaimed", `{}`)
	backup := s.path("backup")
	for _, flags := range [][]string{nil, {"--apply"}, {"--apply", "--keep", "index:~-v2"}} {
		s.command(append([]string{"repair", "--backup", backup}, flags...)...).refuses("8 of the 8 documents", "~-v2", "rebuild", "--confirm")
	}
	require.Len(t, s.documents(false), 49)
	require.False(t, s.hasClaim("unclaimed"))
	require.NoFileExists(t, backup)

	s.command("repair", "--only", "unclaimed", "--apply").exits(0)
	s.command("repair", "--apply", "--confirm", "--backup", backup).exits(0)
	s.requireUnique(41)
}

func TestScenarioUndo(t *testing.T) {
	const exact = `{"n":1.10,"long":0.12345678901234567890}`
	s := newSite(t)
	for _, id := range []string{"plain", "routed", "taken", "homeless"} {
		s.do("PUT /~-1/_doc/"+id, `{"survivor":true}`)
	}
	s.init(registry.Spec{})
	s.do("PUT /~-2", `{"settings":{"number_of_shards":3}}`)
	for _, path := range []string{"~-2/_doc/plain", "~-2/_doc/routed?routing=r", "~-2/_doc/taken", "~-3/_doc/homeless"} {
		s.do("PUT /"+path, exact)
	}
	backup := s.path("backup")
	require.NoError(t, os.WriteFile(backup, []byte(s.name(`{"_index":"~-2","_id":"plain","_source":{"older":1}}`+"\r\n"+`{"_index":"~-2","_id":"to`)), 0o600))
	s.command("repair", "--keep", "claimed", "--apply", "--backup", backup).exits(0)
	s.requireUnique(4)
	s.do("PUT /~-2/_doc/taken", `{"newer":true}`)
	s.do("DELETE /~-3")

	run := s.command("repair", "--undo", backup, "--json").exits(3)
	require.Equal(t, map[string]int{"restored": 2, "left": 4}, run.counts())
	require.Regexp(t, `(?s):3: left: index .* is gone.*:2: left: the line is no whole JSON`, run.stderr.String())
	require.Equal(t, exact, s.source("~-2", "plain"))
	require.Equal(t, exact, s.source("~-2", "routed?routing=r"))
	require.JSONEq(t, `{"newer":true}`, s.source("~-2", "taken"))
	require.JSONEq(t, `{"survivor":true}`, s.source("~-1", "plain"))
	require.Equal(t, http.StatusNotFound, s.status("GET /~-3", ""))
	require.Equal(t, map[string]int{"present": 2, "left": 4}, s.command("repair", "--undo", backup, "--json").exits(3).counts())
	s.command("repair", "--undo", s.file("other", "id,total", "1,2")).refuses("repair did not write it")
}

func TestScenarioExcludedFields(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-2", `{"mappings":{"_source":{"excludes":["secret"]}}}`)
	s.do("PUT /~-1/_doc/a", `{"n":1}`)
	s.init(registry.Spec{})
	s.do("PUT /~-2/_doc/a", `{"n":1,"secret":"only here"}`)
	run := s.command("repair", "--keep", "claimed", "--apply", "--backup", s.path("backup")).exits(3)
	require.Contains(t, run.stdout.String(), s.name(`left because index "~-2" leaves fields out of _source`))
	require.Len(t, s.documents(false), 2)
}

func TestScenarioGeneratedIDs(t *testing.T) {
	s := newSite(t)
	s.generate("~-1", 3, `{"order":"a","line":1}`)
	s.generate("~-1", 1, `{"order":"b","line":1,"rev":1}`)
	s.generate("~-1", 1, `{"order":"c","line":0.12345678901234567890}`)
	s.generate("~-1", 2, `{"unkeyed":true}`)
	s.init(registry.Spec{})
	s.generate("~-2", 1, `{"order":"b","line":1,"rev":2}`)
	s.generate("~-2", 1, `{"order":"c","line":0.12345678901234567891,"rev":2}`)
	s.expect(s.guard(guard.Config{}), guard.Request{ID: "chosen", Index: s.name("~-2"), Body: `{"line":1,"order":"a"}`}, guard.Created, "~-2")
	require.Contains(t, s.command("scan", "--indices", "~-*", "--key", "order,line").exits(3).stdout.String(), "repair --key")

	backup := s.path("backup")
	repair := func(flags ...string) *process {
		return s.command(append([]string{"repair", "--key", "order,line", "--backup", backup}, flags...)...)
	}
	require.Regexp(t, `duplicate\tb:1\t.*differing in \["rev"\], left because`, repair().exits(3).stdout.String())
	require.Len(t, s.documents(false), 10)
	repair("--keep", "claimed").refuses("cannot choose")
	require.Equal(t, 3, repair("--apply", "--json").start().finished().counts()["deleted"])
	require.Equal(t, 1, repair("--apply", "--json", "--keep", "index:~-2").start().finished().counts()["deleted"], "keys that only look equal are spared")

	var sources []string
	for _, hit := range s.documents(true) {
		sources = append(sources, hit.Source)
		require.Equal(t, !strings.Contains(hit.Source, `"a"`), es.LooksGenerated(hit.ID), "the ID that a replay would repeat is kept")
	}
	require.Len(t, sources, 6)
	require.Contains(t, sources, `{"order":"b","line":1,"rev":2}`)
	require.Contains(t, sources, `{"order":"c","line":0.12345678901234567890}`)
	require.Zero(t, s.command("audit", "--json").exits(3).counts()["orphans"])

	require.Equal(t, map[string]int{"restored": 4}, s.command("repair", "--undo", backup, "--json").exits(0).counts())
	require.Len(t, s.documents(false), 10)
}

// finished waits for a process whose exit code depends on the engine.
func (p *process) finished() *process {
	_ = p.Wait()
	require.Contains(p.site.t, []int{0, 3}, p.ProcessState.ExitCode(), p.stderr.String())
	return p
}

func TestRepairByKeyAndUndoInADataStream(t *testing.T) {
	const event = `{"@timestamp":"2024-05-06T07:08:09Z","event":"e"}`
	s := newSite(t)
	s.makeStream("~-stream")
	s.init(registry.Spec{})
	for range 2 {
		s.generate("~-stream", 60, event)
		s.do("POST /~-stream/_rollover")
	}
	backup := s.path("backup")
	require.Contains(t, s.command("repair", "--key", "event", "--apply", "--backup", backup).exits(3).stdout.String(), "20 more copies")
	s.command("repair", "--key", "event", "--apply", "--backup", backup).exits(0)
	require.Len(t, s.documents(false), 1)
	require.Equal(t, map[string]int{"restored": 119}, s.command("repair", "--undo", backup, "--json").exits(0).counts())
	require.Equal(t, map[string]int{"present": 119}, s.command("repair", "--undo", backup, "--json").exits(0).counts())
	s.requireUnique(120)
}

func TestRepairsByKeyWithOppositeRulesKeepACopy(t *testing.T) {
	s := newSite(t)
	s.generate("~-1", 1, `{"k":"a","v":1}`)
	s.generate("~-1", 1, `{"k":"a","v":2}`)
	s.init(registry.Spec{})
	repair := func(rule string) *process {
		return s.command("repair", "--key", "k", "--keep", rule, "--apply", "--backup", s.path("backup"))
	}
	second := repair("lowest:v")
	var once sync.Once
	gateway := s.gateway(func(x *exchange) {
		if x.writesDocuments() && strings.Contains(x.body, `{"delete"`) {
			once.Do(func() {
				second.start()
				time.Sleep(2 * time.Second) // in which it would delete this run's keeper
			})
		}
		x.pass()
	})
	repair("highest:v").with("CREATEONCE_URL=" + gateway).exits(0)
	second.finished()
	require.Len(t, s.documents(false), 1)
}

func TestScenarioSearchPipeline(t *testing.T) {
	needOpenSearch(t, "search pipelines")
	s := newSite(t)
	s.do("PUT /_search/pipeline/~", `{"request_processors":[{"filter_query":{"query":{"term":{"public":true}}}}]}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_search/pipeline/~", "") })
	for _, index := range []string{"~-1", "~-2"} {
		s.do("PUT /"+index, `{"settings":{"index.search.default_pipeline":"~"}}`)
		s.do("PUT /"+index+"/_doc/twice?refresh=true", `{"public":false}`)
	}
	s.do("PUT /~-1/_doc/hidden?refresh=true", `{"public":false}`)
	require.Empty(t, s.do("GET /~-1/_search").Get("hits.hits").Array(), "the pipeline hides them")

	require.Equal(t, 1, s.command("scan", "--json", "--indices", "~-*").exits(3).counts()["duplicates"])
	require.Equal(t, map[string]int{"scanned": 3, "claimed": 2, "duplicates": 1}, s.command("init", "--json", "--indices", "~-*").exits(0).counts())
	require.Equal(t, map[string]int{"documents": 3, "claims": 2, "duplicates": 1}, s.command("audit", "--json").exits(3).counts())
	s.expect(s.guard(guard.Config{}), s.request("hidden", "~-2"), guard.Located, "~-1")
}

func TestScenarioFalseMadeAgain(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	s.load("~-newer", 3, `{}`)
	s.init(registry.Spec{})
	s.do("DELETE /~-newer/_doc/id-1")
	require.NotContains(t, s.command("prune").exits(0).stdout.String(), "made again")
	require.Equal(t, map[string]int{"claims": 3}, s.command("prune", "--apply", "--json").exits(0).counts())
	require.Equal(t, map[string]int{"claims": 3, "deleted": 1}, s.command("prune", "--deleted", "--json").exits(0).counts())
}
