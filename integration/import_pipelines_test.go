package integration

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func (s *site) importResolved(index string, args ...string) *process {
	return s.command(append([]string{"import", "--json", "--index", index}, args...)...)
}

func keyedLines(count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"key":%q,"@timestamp":"2024-0%d-06T07:08:09Z"}`, numberedID(i), 1+i%3)
	}
	return lines
}

func TestScenarioPipelinesIDThroughImport(t *testing.T) {
	needIngest(t)
	const count = 1200 // more than one batch
	const stamp = `{"append":{"field":"ran","value":"{{_ingest.timestamp}}"}}`
	replay := func(s *site, index string, between func(), args ...string) map[string]string {
		args = append(args, s.file("in", keyedLines(count)...))
		require.Equal(s.t, map[string]int{"read": count, "created": count}, s.importResolved(index, args...).exits(0).counts())
		between()
		require.Equal(s.t, map[string]int{"read": count, "located": count}, s.importResolved(index, args...).exits(0).counts())
		where := s.requireUnique(count)
		require.Len(s.t, s.do("GET /"+where["id-1"]+"/_doc/id-1").Get("_source.ran").Array(), 1, "runs of the pipeline")
		return where
	}
	t.Run("an alias's default pipeline sets the ID", func(t *testing.T) {
		s := importing(t)
		s.putPipeline("~", idFromKey+","+stamp)
		s.do("PUT /_index_template/~", `{"index_patterns":["~-0*"],"template":{"settings":{"default_pipeline":"~"}}}`)
		s.rolloverAlias()
		require.Equal(t, s.name("~-000001"), replay(s, "~-write", s.rollOver)["id-1"])
	})
	t.Run("a new stream's final pipeline sets the ID", func(t *testing.T) {
		needStreamRoutes(t)
		s := importing(t)
		s.putPipeline("~", idFromKey+","+stamp)
		s.do("PUT /_index_template/~", `{"index_patterns":["~-logs"],"data_stream":{},"template":{"settings":{"final_pipeline":"~"}}}`)
		replay(s, "~-logs", func() { s.do("POST /~-logs/_rollover") })
	})
	t.Run("the index comes from a date", func(t *testing.T) {
		s := importing(t)
		dated := func(rounding string) {
			s.putPipeline("~", stamp+`,{"date_index_name":{"field":"@timestamp","index_name_prefix":"~-","date_rounding":"`+rounding+`","date_formats":["ISO8601"]}}`)
		}
		dated("M")
		s.do("PUT /_index_template/~", `{"index_patterns":["~-*","~inbox"],"template":{"settings":{"default_pipeline":"~"}}}`)
		require.Equal(t, s.name("~-2024-02-01"), replay(s, "~inbox", func() { dated("d") }, "--id-field", "key")["id-1"])
	})
}

func TestImportRejectsOnlyWhatAPipelineFails(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.putPipeline("~", `{"drop":{"if":"ctx.drop == true"}},{"fail":{"if":"ctx.bad == true","message":"no good"}},`+
		`{"set":{"if":"ctx.key != null","field":"_id","value":"{{key}}"}},{"set":{"field":"_routing","value":"r"}},{"set":{"field":"seen","value":true}}`)
	bad := []string{`{"drop":true}`, `{"bad":true}`, `{"nokey":1}`, `{"key":"x","n":1,"n":2}`, `{"key":"` + strings.Repeat("k", 513) + `"}`}
	input := s.file("in", `{"key":"a"}`, strings.Join(bad, "\n"), `{"key":"b"}`)
	rejects, results := s.path("rejects"), s.path("results")

	dry := s.importResolved("~-1", input, "--pipeline", "~", "--dry-run").exits(3)
	require.Contains(t, dry.stdout.String(), `"id":"a"`)
	s.requireUnique(0)

	run := s.importResolved("~-1", input, "--pipeline", "~", "--rejects", rejects, "--results", results).exits(3)
	require.Equal(t, map[string]int{"read": 7, "created": 2, "rejected": 5}, run.counts())
	require.Equal(t, strings.Join(bad, "\n")+"\n", s.read(rejects))
	lines := jsonLines(s.read(results))
	for i, reason := range []string{"dropped", "no good", "no ingest pipeline gave it one", "Duplicate field", "513 bytes"} {
		require.Contains(t, lines[1+i].Get("error").Str, reason)
	}
	require.JSONEq(t, s.name(`{"id":"b","index":"~-1","outcome":"created","routing":"r"}`), lines[6].Raw)
	s.requireUnique(2)
}

func TestImportStoresNothingThroughAPipelineThatCannotBeFollowed(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.putPipeline("~clock", `{"set":{"field":"_id","value":"{{_ingest.timestamp}}"}}`)
	input, rejects := s.file("in", keyedLines(6000)...), s.path("rejects")
	run := s.importResolved("~-1", input, "--pipeline", "~missing", "--id-field", "key", "--rejects", rejects).exits(2)
	require.Contains(t, run.stderr.String(), s.name("~missing"))
	require.Empty(t, s.read(rejects), "the records are not to blame")
	run = s.importResolved("~-1", s.file("few", keyedLines(2)...), "--pipeline", "~clock").exits(3)
	require.Contains(t, run.stderr.String(), "another _id each time")
	s.requireUnique(0)
}

func TestImportResolvesAPipeAsItArrives(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.putPipeline("~", idFromKey)
	reader, writer := io.Pipe()
	run := s.importResolved("~-1", "--pipeline", "~", "--format", "ndjson").reading(reader).start()
	_, err := io.WriteString(writer, `{"key":"a"}`+"\n")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return s.hasClaim("a") }, time.Minute, 50*time.Millisecond)
	require.NoError(t, writer.Close())
	require.Equal(t, map[string]int{"read": 1, "created": 1}, run.exits(0).counts())
}

func TestInterruptedImportResumesItsPipelines(t *testing.T) {
	needIngest(t)
	const count = 3000
	s := importing(t)
	s.putPipeline("~", idFromKey)
	args := []string{s.file("in", keyedLines(count)...), "--pipeline", "~", "--checkpoint", s.path("checkpoint")}
	first := s.importResolved("~-1", append(args, "--rate", "20")...).start()
	require.Eventually(t, func() bool { return s.hasClaim("id-1") }, time.Minute, 50*time.Millisecond)
	require.NoError(t, first.Process.Signal(os.Interrupt))
	counts := first.exits(1).counts()
	require.Equal(t, counts["read"], counts["created"])
	require.Equal(t, map[string]int{"read": count, "created": count}, s.importResolved("~-1", args...).exits(0).counts())
	s.requireUnique(count)
}

func TestSecuredResolvingNeedsTheDocumentedGrants(t *testing.T) {
	s := newSecuredSite(t)
	needIngest(t)
	needOpenSearch(t, "its names for the grants")
	s.initSecured()
	s.putPipeline("~", idFromKey+`,{"set":{"field":"_index","value":"~-xnew"}}`)
	s.do("PUT /~-x1", `{"settings":{"default_pipeline":"~"}}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-xnew"],"template":{"settings":{"default_pipeline":"~"}}}`)
	// The writer's role, without some of its grants.
	writerWithout := func(grants string) user {
		return s.as(regexp.MustCompile(`,"[^"]*(`+grants+`)[^"]*"`).ReplaceAllString(gjson.Get(s.role("writer"), "@ugly").Raw, ""))
	}
	input := s.file("in", keyedLines(2)...)

	writerWithout("ingest|template").importResolved("~-x1", input).refuses("grant the role cluster:admin/ingest/pipeline/simulate")
	simulator := writerWithout("template")
	simulator.importResolved("~-xnew", input).refuses("grant the role indices:admin/index_template/simulate_index")
	s.requireUnique(0)
	full := s.as(s.role("writer"))
	require.Equal(t, 2, full.importResolved("~-xnew", input).exits(0).counts()["created"])
	require.Equal(t, 2, full.importResolved("~-xbare", input, "--pipeline", "~").exits(0).counts()["located"])
	require.Equal(t, 2, full.importResolved("~-xbare", input, "--id-field", "key").exits(0).counts()["located"])
	require.Equal(t, 2, simulator.importResolved("~-x1", input).exits(0).counts()["located"])
}
