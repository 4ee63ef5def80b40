//go:build linux

package integration

import (
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

var benchClaims = flag.Int("bench-claims", 3_000_000, "claims in the large registry of Ratios/LargeRegistry")

// perRound is how many documents a round has: enough for each sender to have one bulk. A machine's speed can
// halve from one second to the next, so many short rounds give a narrower interval than a few long ones.
const perRound = 8000

// usualShape is how unguarded bulks are sent. Ratios/Shapes shows that no other is much faster.
var usualShape = bulkShape{2000, 4}

// BenchmarkRatios measures the guard, at its defaults, against unguarded writes to the same engine.
func BenchmarkRatios(b *testing.B) {
	needLong(b)
	unguarded := func() *entrant { return unguardedBulks(usualShape) }
	for _, row := range []struct {
		name string
		run  func(*testing.B)
	}{
		{"Control", func(b *testing.B) { compare(b, smallDocuments, perRound, guardedImport(), guardedImport()) }},
		{"Shapes", func(b *testing.B) {
			compare(b, largeDocuments, perRound, unguarded(), unguardedBulks(bulkShape{500, 4}), unguardedBulks(bulkShape{4000, 2}))
		}},
		{"New1KB", func(b *testing.B) {
			compare(b, largeDocuments, perRound, unguarded(), guardedImport(), bareCreates(usualShape))
		}},
		{"New260B", func(b *testing.B) {
			compare(b, smallDocuments, perRound, unguarded(), guardedImport(), bareCreates(usualShape))
		}},
		{"Peers", func(b *testing.B) {
			needOpenSearch(b, "a test distribution with GET /")
			compare(b, largeDocuments, perRound, unguarded(), peer("opensearch-go BulkIndexer", bulkIndexer), peer("olivere BulkProcessor", bulkProcessor))
		}},
		{"Replay", func(b *testing.B) {
			compare(b, largeDocuments, perRound, replayed(unguarded()), replayed(guardedImport()), replayed(importCommand("auto")))
		}},
		{"Distant", func(b *testing.B) {
			compare(b, largeDocuments, perRound, distant(unguarded()), distant(guardedImport()))
		}},
		{"Pipeline", benchPipeline},
		{"Versions", versioning.bench},
		{"Replaces", replacing.bench},
		{"Updates", updating.bench},
		{"Deletes", deleting.bench},
		{"Moves", moving.bench},
		{"SingleCalls", benchSingleCalls},
		{"Serve", benchServe},
		{"Gets", benchGets},
		{"HotID", benchHotID},
		{"HotBulk", benchHotBulk},
		{"RegistrySize", benchRegistrySize},
		{"LargeRegistry", benchLargeRegistry},
	} {
		b.Run(row.name, func(b *testing.B) {
			for b.Loop() {
				fmt.Println(row.name)
				row.run(b)
			}
		})
	}
}

func unguardedBulks(shape bulkShape) *entrant {
	return &entrant{name: fmt.Sprintf("unguarded bulks of %d, %d at once", shape.size, shape.senders), start: func(s *site, _ *entrant) round {
		return func(docs []document) func() { return bareBulks(s, s.client, docs, shape) }
	}}
}

// importAll imports into s's ~-1.
func importAll(s *site, g *guard.Guard, docs []document) {
	importLike(s, g, docs, guard.Request{Index: s.name("~-1")})
}

func importLike(s *site, g *guard.Guard, docs []document, req guard.Request) {
	require.NoError(s.t, g.Import(s.t.Context(), func(yield func(guard.Request, error) bool) {
		for _, doc := range docs {
			req.ID, req.Body = doc.id, doc.body
			if !yield(req, nil) {
				return
			}
		}
	}, func(result guard.Result) error { return result.Err }))
}

func guardedImport() *entrant {
	return &entrant{name: "Import", start: func(s *site, _ *entrant) round {
		s.init(registry.Spec{})
		g := s.guardOn(s.client, guard.Config{})
		return func(docs []document) func() { return func() { importAll(s, g, docs) } }
	}}
}

func peer(name string, ship bulkHelper) *entrant {
	return &entrant{name: name, start: func(s *site, _ *entrant) round {
		return func(docs []document) func() { return func() { ship(s, "~-1", docs) } }
	}}
}

// importCommand is the whole binary, from its start to its exit, on a file of NDJSON. Its CPU time is not counted.
func importCommand(onDuplicate string) *entrant {
	return &entrant{name: "the import command", start: func(s *site, _ *entrant) round {
		s.init(registry.Spec{})
		return func(docs []document) func() {
			lines := make([]string, len(docs))
			for i, doc := range docs {
				lines[i] = `{"id":"` + doc.id + `",` + doc.text()[1:]
			}
			run := s.importInto("~-1", s.file("in", lines...), "--on-duplicate", onDuplicate)
			return func() { run.exits(0) }
		}
	}}
}

// replayed stores the documents first, in the entrant's own way.
func replayed(e *entrant) *entrant {
	return &entrant{name: e.name + ", again", start: func(s *site, outer *entrant) round {
		prepare := e.start(s, outer)
		return func(docs []document) func() {
			prepare(docs)()
			s.refreshAll()
			return prepare(docs)
		}
	}}
}

// distant delays every request, in the client, by the time of a round trip to another zone or region.
func distant(e *entrant) *entrant {
	return &entrant{name: e.name + ", 25 ms away", start: func(s *site, outer *entrant) round {
		far := *s
		far.client = s.distantClient(25 * time.Millisecond)
		return e.start(&far, outer)
	}}
}

// singles makes one call for each document, from several goroutines.
func singles(name string, callers int, setUp func(*site, *entrant) func(document)) *entrant {
	return &entrant{name: name, start: func(s *site, e *entrant) round {
		call := setUp(s, e)
		return func(docs []document) func() {
			return func() { inParallel(callers, docs, func(doc document) { e.calls.time(func() { call(doc) }) }) }
		}
	}}
}

func guardedCall(s *site, _ *entrant) func(document) {
	g, index := s.guard(guard.Config{}), s.name("~-1")
	return func(doc document) {
		_, err := g.CreateOrLocate(s.t.Context(), guard.Request{ID: doc.id, Index: index, Body: doc.body})
		assert.NoError(s.t, err)
	}
}

func (s *site) bare(method, path, body string) {
	_, err := es.New(s.client).Do(s.t.Context(), es.Request{Method: method, Path: s.name(path), Body: body})
	assert.NoError(s.t, err)
}

func unguardedCall(s *site, _ *entrant) func(document) {
	return func(doc document) { s.bare(http.MethodPut, "/~-1/_create/"+doc.id, string(doc.body)) }
}

func benchSingleCalls(b *testing.B) {
	const callers = 64
	compare(b, largeDocuments, 3000, singles("unguarded create", callers, unguardedCall),
		singles("CreateOrLocate", callers, guardedCall), bareCreates(bulkShape{callers / 2, 2}))
}

// fillRegistry returns a site whose registry has so many claims, and no document.
func fillRegistry(b *testing.B, count int) *site {
	const perLoad = 100_000
	s, corpus := newSiteAt(b, engineURL(b)), newCorpus(smallDocuments)
	s.init(registry.Spec{})
	docs := make([]document, perLoad)
	for loaded := 0; loaded < count; loaded += perLoad {
		for i := range docs {
			docs[i].id = corpus.nextID()
		}
		bodies := bareClaims(s, docs, 10_000)
		inParallel(2, bodies, func(body string) { s.bare(http.MethodPost, "/~/_bulk?filter_path=errors", body) })
	}
	return s
}

func benchRegistrySize(b *testing.B) {
	const count = 300_000
	s := newSiteAt(b, engineURL(b))
	s.do("PUT /~-1", `{"mappings":{"enabled":false}}`)
	importAll(s, s.guard(guard.Config{}), newCorpus(smallDocuments).take(count))
	for _, step := range []string{"_flush", "_forcemerge?max_num_segments=1", "_flush", "_refresh"} {
		s.do("POST /~/" + step)
	}
	var bytes float64
	for _, segment := range s.do("GET /~/_segments").Get("indices.*.shards.0.0.segments").Map() {
		if segment.Get("search").Bool() {
			bytes += segment.Get("size_in_bytes").Num
		}
	}
	fmt.Printf("  registry of %d IDs, merged: %.1f bytes an ID\n", count, bytes/count)
}

func benchLargeRegistry(b *testing.B) {
	beside := func(count int) *entrant {
		filled := fillRegistry(b, count)
		return &entrant{name: fmt.Sprint("Import beside ", count, " IDs"), start: func(s *site, _ *entrant) round {
			filled.do("PUT /" + s.prefix + "-1/_alias/~-alias") // so that this registry covers it
			g := filled.guard(guard.Config{})
			return func(docs []document) func() { return func() { importAll(s, g, docs) } }
		}}
	}
	compare(b, smallDocuments, perRound, beside(300_000), beside(*benchClaims))
}
