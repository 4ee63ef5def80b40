package integration

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

func (s *site) putPipeline(name, processors string) {
	s.t.Helper()
	s.do("PUT /_ingest/pipeline/"+name, `{"processors":[`+processors+`]}`)
}

func (s *site) resolvePipelines(docs ...pipeline.Document) []pipeline.Result {
	for i := range docs {
		docs[i].Index, docs[i].Pipeline = s.name(docs[i].Index), s.name(docs[i].Pipeline)
	}
	return pipeline.New(es.New(s.client), time.Second, slog.Default()).Resolve(s.t.Context(), docs)
}

const idFromKey = `{"set":{"field":"_id","value":"{{{key}}}"}}`

// The engine's own write is the reference: what Resolve returns, once stored, must be the same document in the same place.
func TestResolvedWriteEqualsTheEngines(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	mark := func(name string) string { return `{"append":{"field":"ran","value":"` + name + `"}}` }
	s.putPipeline("~id", mark("id")+","+idFromKey+`,{"set":{"field":"_routing","value":"r{{{key}}}"}}`)
	s.putPipeline("~mark", mark("mark"))
	s.putPipeline("~final", mark("final"))
	s.putPipeline("~fallback", `{"set":{"field":"_id","value":"{{{key}}}","override":false}}`)
	s.putPipeline("~move", mark("move")+`,{"set":{"field":"_index","value":"~-moved"}}`)
	s.putPipeline("~leave", `{"set":{"field":"_index","value":"~-plain"}}`)
	s.putPipeline("~dated", `{"date_index_name":{"field":"at","index_name_prefix":"~-new-","date_rounding":"M"}}`)
	s.putPipeline("~version", `{"set":{"field":"_version","value":7}},{"set":{"field":"_version_type","value":"external"}}`)
	s.do("PUT /~-both", `{"settings":{"default_pipeline":"~id","final_pipeline":"~final"},"aliases":{"~-alias":{}}}`)
	s.do("PUT /~-last", `{"settings":{"default_pipeline":"~mark","final_pipeline":"~id"}}`)
	// This final pipeline leaves no mark, because after a move OpenSearch runs it twice.
	s.putPipeline("~quiet", idFromKey)
	s.do("PUT /~-moved", `{"settings":{"default_pipeline":"~mark","final_pipeline":"~quiet"}}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-new-*"],"template":{"settings":{"default_pipeline":"~id","final_pipeline":"~final"}}}`)
	s.do("PUT /_template/~", `{"index_patterns":["~-legacy"],"settings":{"default_pipeline":"~id"}}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_template/~", "") })

	docs := []pipeline.Document{
		{Index: "~-plain", ID: "own"},
		{Index: "~-plain", Pipeline: "~id"},
		{Index: "~-plain", Pipeline: "~fallback"},
		{Index: "~-plain", Pipeline: "~fallback", ID: "kept", Routing: "mine"},
		{Index: "~-plain", Pipeline: "~version", ID: "versioned"},
		{Index: "~-plain", Pipeline: "~mark", ID: "given", Version: 3, VersionType: "external"},
		{Index: "~-alias"},
		{Index: "~-both", Pipeline: "~mark", ID: "asked"},
		{Index: "~-both", Pipeline: "_none", ID: "none"},
		{Index: "~-last"},
		{Index: "~-plain", Pipeline: "~move", ID: "moved"},
		{Index: "~-last", Pipeline: "~leave", ID: "left"},
		{Index: "~-plain", Pipeline: "~dated", ID: "dated"},
		{Index: "~-new-1"},
		{Index: "~-legacy"},
	}
	for i := range docs {
		docs[i].Source = fmt.Sprintf(`{"key":"k\"%d é","at":"2024-05-06T07:08:09.000Z"}`, i)
	}
	// A resolved write goes second, and overwrites.
	store := func(doc pipeline.Document) (place, source string) {
		action := es.AppendField([]byte(`{"index":{"_index":`+es.Quote(doc.Index)), "_id", doc.ID)
		action = es.AppendField(es.AppendField(action, "routing", doc.Routing), "pipeline", doc.Pipeline)
		if doc.VersionType != "" {
			action = es.AppendNumber(es.AppendField(action, "version_type", "external_gte"), "version", doc.Version)
		}
		item := s.do("POST /_bulk?refresh=true", string(action)+"}}", doc.Source, "").Get("items.0.index")
		hit := s.do("POST /"+item.Get("_index").Str+"/_search", `{"query":{"ids":{"values":[`+item.Get("_id").Raw+`]}}}`).Get("hits.hits.0")
		return hit.Get("_id").Str + " " + hit.Get("_routing").Str + " " + hit.Get("_index").Str, hit.Get("_source").Raw
	}
	results := s.resolvePipelines(docs...)
	for i, result := range results {
		require.NoError(t, result.Err, "%+v", docs[i])
		wantPlace, wantSource := store(docs[i])
		place, source := store(result.Document)
		require.Equal(t, wantPlace, place, "%+v", docs[i])
		require.JSONEq(t, wantSource, source, "%+v", docs[i])
		require.Contains(t, place, result.ID+" "+result.Routing+" ", "the address is known before the write")
	}
	require.EqualValues(t, 7, results[4].Version)
	require.EqualValues(t, 3, results[5].Version)
}

func TestOneBadDocumentFailsAloneInAPipeline(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.putPipeline("~", `{"drop":{"if":"ctx.drop == true"}},{"dissect":{"field":"m","pattern":"%{key} %{rest}"}},`+idFromKey)
	bad := map[int]struct{ source, reason string }{
		0:  {`{"m":"a b","m":"c d"}`, "Duplicate field"},
		7:  {`{"m":"nospace"}`, "Unable to find match"},
		8:  {`{"drop":true}`, "dropped"},
		20: {`{"m":"a b"}},{"_source":{"m":"c d"}`, "not valid JSON"},
		39: {`{"m":"a b","deep":{"k":1,"k":2}}`, "Duplicate field"},
	}
	docs := make([]pipeline.Document, 40)
	for i := range docs {
		docs[i] = pipeline.Document{Index: "~-1", Pipeline: "~", Source: fmt.Sprintf(`{"m":"%s x"}`, numberedID(i))}
	}
	for i, doc := range bad {
		docs[i].Source = doc.source
	}
	results := s.resolvePipelines(docs...)
	for i, result := range results {
		if doc, isBad := bad[i]; isBad {
			require.ErrorContains(t, result.Err, doc.reason)
			require.Equal(t, fault.Rejected, fault.Classify(result.Err), doc.reason)
			continue
		}
		require.NoError(t, result.Err)
		require.Equal(t, numberedID(i), result.ID)
	}
	require.ErrorIs(t, results[8].Err, es.ErrDropped)
}

func TestPipelinesThatCannotBeFollowed(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	for name, c := range map[string]struct{ setting, processors, reason string }{
		"condition": {"default", `{"set":{"field":"_id","value":"b"}},{"set":{"field":"_if_seq_no","value":1}},{"set":{"field":"_if_primary_term","value":1}}`, "it sets _if_"},
		"nested":    {"default", `{"pipeline":{"name":"~nowhere"}}`, "non-existent pipeline"},
		"cycle":     {"default", `{"pipeline":{"name":"~cycle"}}`, "Cycle detected"},
		"missing":   {"default", "", "~missing"},
		"suffix":    {"final", `{"set":{"field":"_id","value":"{{_id}}x"}}`, "anew each time"},
		"move":      {"final", `{"set":{"field":"_index","value":"~-other"}}`, "changes _index"},
	} {
		if c.processors != "" {
			s.putPipeline("~"+name, c.processors)
		}
		s.do("PUT /~-"+name, `{"settings":{"`+c.setting+`_pipeline":"~`+name+`"}}`)
		doc := pipeline.Document{Index: "~-" + name, Source: "{}"}
		withID := doc
		withID.ID = "a"
		for _, result := range s.resolvePipelines(doc, doc, withID, withID) {
			require.ErrorContains(t, result.Err, s.name(c.reason), name)
			require.ErrorContains(t, result.Err, s.name(`"~`+name+`"`))
			require.Equal(t, fault.Refused, fault.Classify(result.Err), name)
		}
	}
}

func TestAVersionSurvivesThePipelineThatGivesTheID(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.putPipeline("~", idFromKey)
	result := s.resolvePipelines(pipeline.Document{Index: "~-1", Pipeline: "~", Source: `{"key":"a"}`, Version: 3, VersionType: "external"})[0]
	require.NoError(t, result.Err)
	want := pipeline.Document{ID: "a", Index: s.name("~-1"), Pipeline: pipeline.None, Source: `{"key":"a"}`, Version: 3, VersionType: "external"}
	require.Equal(t, want, result.Document)
}

// Taken for version 0, such a document would be passed over as stale.
func TestAPipelinesVersionMustBeANumber(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.putPipeline("~", `{"set":{"field":"_version","value":"{{v}}","if":"ctx.v != null"}},{"set":{"field":"_version_type","value":"external"}}`)
	for _, source := range []string{`{"v":"soon"}`, `{"v":1.5}`, `{}`} {
		err := s.resolvePipelines(pipeline.Document{ID: "a", Index: "~-1", Pipeline: "~", Source: source})[0].Err
		require.ErrorContains(t, err, "_version", source)
		require.Equal(t, fault.Rejected, fault.Classify(err), source)
	}
}

func TestAProcessorsFailureIsTheDocuments(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	const source = `{"text":"non-existent pipeline","list":[1,"a",null]}`
	for _, processor := range []string{
		`{"grok":{"field":"text","patterns":["%{INT:n}"]}}`, `{"bytes":{"field":"text"}}`, `{"fail":{"message":"no"}}`,
		`{"sort":{"field":"list"}}`, `{"join":{"field":"list","separator":"-"}}`, `{"drop":{"if":"ctx.a.b == 1"}}`,
	} {
		s.putPipeline("~", processor)
		err := s.resolvePipelines(pipeline.Document{ID: "a", Index: "~-1", Pipeline: "~", Source: source})[0].Err
		require.Equal(t, fault.Rejected, fault.Classify(err), "%s: %v", processor, err)
	}
}

// Logs of the engine itself have the words of its errors.
func TestADocumentThatQuotesAnErrorIsStillRejected(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.putPipeline("~", `{"grok":{"field":"text","patterns":["^%{INT:n}$"]}}`)
	s.do("PUT /~-1", `{"mappings":{"properties":{"text":{"type":"long"}}}}`)
	g := s.guard(guard.Config{RetryFor: time.Second})
	for _, text := range []string{"[WARN] maximum shards open", "pipeline with id [p]", "timed out while waiting for a dynamic mapping update"} {
		for _, through := range []string{s.name("~"), ""} {
			req := guard.Request{ID: through + text, Index: s.name("~-1"), Pipeline: through, Body: map[string]string{"text": text}}
			_, err := g.CreateOrLocate(t.Context(), req)
			assert.ErrorIs(t, err, guard.ErrRejected, req.ID)
		}
	}
}
