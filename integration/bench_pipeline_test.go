//go:build unix

package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/importer"
	"github.com/createonce/createonce/registry"
)

// BenchmarkResolvedPipelines measures an import whose pipeline sets the ID against unguarded bulks through the same pipeline.
func BenchmarkResolvedPipelines(b *testing.B) {
	needLong(b)
	needIngest(b)
	for b.Loop() {
		fmt.Println("ResolvedPipelines")
		limits := bestShapes(b, largeDocuments, throughPipeline)
		resolved := throughPipeline(resolvedImport())
		contest(b, largeDocuments, 30_000, append(limits, resolved)...)
		ratio(resolved, fastest(limits...))
	}
}

// throughPipeline gives ~-1 a default pipeline that parses two fields, stamps the time and chooses the ID.
func throughPipeline(e *entrant) *entrant {
	return &entrant{name: e.name, prepare: func(s *site, docs []document, calls *latencies) func() {
		s.putPipeline("~", `{"dissect":{"field":"path","pattern":"/%{section}/%{page}"}},`+
			`{"date":{"field":"@timestamp","formats":["ISO8601"]}},`+
			`{"set":{"field":"ingested","value":"{{_ingest.timestamp}}"}},`+
			`{"set":{"field":"_id","value":"{{user}}-{{@timestamp}}-{{bytes}}"}}`)
		s.do("PUT /~-1/_settings", `{"index.default_pipeline":"~"}`)
		id := s.do("POST /~-1/_doc", docs[0].text()).Get("_id").Str // so that no round pays for the mapping
		s.do("DELETE /~-1/_doc/" + id)
		return e.prepare(s, docs, calls)
	}}
}

func resolvedImport() *entrant {
	return &entrant{name: "import", prepare: func(s *site, docs []document, _ *latencies) func() {
		reg := s.init(registry.Spec{})
		lines := make([]string, len(docs))
		for i, doc := range docs {
			lines[i] = doc.text()
		}
		config := importer.Config{
			Files:   []string{importer.Stdin},
			Stdin:   strings.NewReader(strings.Join(lines, "\n")),
			Input:   importer.Input{Format: "ndjson", Quoting: "auto", MaxRecordBytes: 1 << 20},
			Address: importer.Address{Index: s.name("~-1")},
			Connect: func(context.Context) (*registry.Registry, error) { return reg, nil },
			Guard:   guard.Config{RetryFor: time.Minute},
			Notify:  func(text string) { s.t.Log(text) }, Progress: func(importer.Progress) {},
			CheckpointEvery: 10_000,
		}
		return func() {
			run, err := importer.Open(s.t.Context(), config)
			require.NoError(s.t, err)
			_, err = run.Run(s.t.Context())
			require.NoError(s.t, err)
		}
	}}
}
