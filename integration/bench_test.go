//go:build unix

package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

// BenchmarkRatios measures the guard, at its defaults, against unguarded writes to the same engine.
func BenchmarkRatios(b *testing.B) {
	needLong(b)
	for _, row := range []struct {
		name string
		run  func(*testing.B)
	}{
		{"New1KB", func(b *testing.B) { benchImport(b, largeDocuments, 30_000, true) }},
		{"New260B", func(b *testing.B) { benchImport(b, smallDocuments, 60_000, false) }},
		{"Replay", func(b *testing.B) { benchDuplicates(b, 1) }},
		{"HalfDuplicates", func(b *testing.B) { benchDuplicates(b, 2) }},
		{"SingleCalls", benchSingleCalls},
		{"ClientCost", benchClientCost},
		{"Distant", benchDistant},
		{"Versioned", benchVersioned},
		{"Replaces", replacing.bench},
		{"Updates", updating.bench},
		{"Deletes", deleting.bench},
		{"Moves", moving.bench},
		{"OneCaller", benchOneCaller},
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
	return &entrant{name: fmt.Sprintf("unguarded bulks of %d, %d at once", shape.size, shape.senders), prepare: func(s *site, docs []document, _ *latencies) func() {
		return bareBulks(s, s.client, docs, shape)
	}}
}

// bestShapes tries batch sizes and concurrencies once each, and returns the best two for the contest.
func bestShapes(b *testing.B, size int, adapt func(*entrant) *entrant) []*entrant {
	const count = 20_000
	docs := newCorpus(size).take(count)
	adapt(unguardedBulks(bulkShape{1000, 2})).run(b, docs)
	var tried []*entrant
	for _, size := range []int{500, 2000, 5000} {
		for _, senders := range []int{2, 4} {
			e := adapt(unguardedBulks(bulkShape{size, senders}))
			e.run(b, docs)
			tried = append(tried, e)
		}
	}
	slices.SortFunc(tried, func(a, b *entrant) int { return cmp.Compare(b.rates[0], a.rates[0]) })
	return tried[:2]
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
	return &entrant{name: "Import", prepare: func(s *site, docs []document, _ *latencies) func() {
		if status, _ := s.try(http.MethodGet, "/~", ""); status == http.StatusNotFound {
			s.init(registry.Spec{})
		}
		g := s.guardOn(s.client, guard.Config{})
		return func() { importAll(s, g, docs) }
	}}
}

func peer(name string, ship bulkHelper) *entrant {
	return &entrant{name: name, prepare: func(s *site, docs []document, _ *latencies) func() {
		return func() { ship(s, "~-1", docs) }
	}}
}

func benchImport(b *testing.B, size, count int, withPeers bool) {
	limits, others := bestShapes(b, size, func(e *entrant) *entrant { return e }), []*entrant{guardedImport(), bareCreates(bulkShape{2000, 4})}
	if withPeers {
		served := &entrant{name: "serve, bulks of 2000, 4 at once", prepare: func(s *site, docs []document, _ *latencies) func() {
			s.init(registry.Spec{})
			return bareBulks(s, clientFor(s.t, s.serve().url), docs, bulkShape{2000, 4})
		}}
		others = append(others, served, peer("opensearch-go BulkIndexer", bulkIndexer))
		if !engineFacts(b).Elasticsearch { // its test distribution lacks GET /, with which this one begins
			others = append(others, peer("olivere BulkProcessor", bulkProcessor))
		}
	}
	contest(b, size, count, slices.Concat(limits, others)...)
	for _, e := range others {
		ratio(e, fastest(limits...))
	}
}

// benchDuplicates stores every nth document first, in the entrant's own way.
func benchDuplicates(b *testing.B, nth int) {
	afterLoading := func(e *entrant) *entrant {
		return &entrant{name: e.name, prepare: func(s *site, docs []document, calls *latencies) func() {
			var stored []document
			for i := 0; i < len(docs); i += nth {
				stored = append(stored, docs[i])
			}
			e.prepare(s, stored, calls)()
			s.refreshAll()
			return e.prepare(s, docs, calls)
		}}
	}
	limits, others := bestShapes(b, largeDocuments, afterLoading), []*entrant{afterLoading(guardedImport())}
	if nth == 1 {
		others = append(others, afterLoading(importCommand("skip")), afterLoading(importCommand("verify")), bareReplay(bulkShape{2000, 4}))
	}
	contest(b, largeDocuments, 30_000, slices.Concat(limits, others)...)
	for _, e := range others {
		ratio(e, fastest(limits...))
	}
}

// singles makes one call for each document, from several goroutines.
func singles(name string, callers int, setUp func(*site) func(document)) *entrant {
	return &entrant{name: name, prepare: func(s *site, docs []document, calls *latencies) func() {
		call := setUp(s)
		return func() { inParallel(callers, docs, func(doc document) { calls.time(func() { call(doc) }) }) }
	}}
}

func guardedCall(s *site) func(document) {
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

func unguardedCall(s *site) func(document) {
	return func(doc document) { s.bare(http.MethodPut, "/~-1/_create/"+doc.id, string(doc.body)) }
}

// lockedCall is the usual home-made guard. Its check reads one index, which flatters it.
func lockedCall(s *site) func(document) {
	s.do("PUT /~locks")
	return func(doc document) {
		s.bare(http.MethodPut, "/~locks/_create/"+doc.id, `{}`)
		s.bare(http.MethodPost, "/~-1/_mget?_source=false", `{"ids":["`+doc.id+`"]}`)
		unguardedCall(s)(doc)
		s.bare(http.MethodDelete, "/~locks/_doc/"+doc.id, "")
	}
}

func benchSingleCalls(b *testing.B) {
	const callers = 64
	guarded, plain, locked := singles("CreateOrLocate", callers, guardedCall), singles("unguarded create", callers, unguardedCall),
		singles("lock, check, create, unlock", callers, lockedCall)
	bare := bareCreates(bulkShape{callers / 2, 2})
	contest(b, largeDocuments, 8000, guarded, plain, locked, bare)
	ratio(guarded, plain)
	ratio(guarded, locked)
	ratio(bare, plain)
	ratio(bare, locked)
}

func benchOneCaller(b *testing.B) {
	guarded, plain := singles("CreateOrLocate", 1, guardedCall), singles("unguarded create", 1, unguardedCall)
	contest(b, largeDocuments, 1500, guarded, plain)
	ratio(plain, guarded) // the inverse of the rates is the ratio of the times
}

// fillRegistry returns a site whose registry has so many claims, and whose documents are gone.
func fillRegistry(b *testing.B, corpus *corpus, count int) (*site, *guard.Guard) {
	const perLoad = 100_000
	s := newSiteAt(b, engineURL(b))
	s.do("PUT /~-1", `{"mappings":{"enabled":false}}`)
	g := s.guard(guard.Config{})
	for loaded := 0; loaded < count; loaded += perLoad {
		docs := corpus.take(perLoad)
		for i := range docs {
			docs[i].body = fmt.Appendf(nil, `{"n":%d}`, loaded+i) // only the claims matter, each with its own fingerprint
		}
		importAll(s, g, docs)
	}
	s.do("DELETE /~-1")
	return s, g
}

func benchRegistrySize(b *testing.B) {
	const count = 300_000
	s, _ := fillRegistry(b, newCorpus(smallDocuments), count)
	fmt.Printf("  registry of %d IDs, merged: %.1f bytes an ID\n", count, mergedBytes(s)/count)
}

func benchLargeRegistry(b *testing.B) {
	const small, large = 300_000, 3_000_000
	corpus := newCorpus(smallDocuments)
	filled := func(count int) *entrant {
		s, g := fillRegistry(b, corpus, count)
		return &entrant{name: fmt.Sprint("Import beside ", count, " IDs"), prepare: func(fresh *site, docs []document, _ *latencies) func() {
			s.do("PUT /" + fresh.prefix + "-1/_alias/~-" + fresh.prefix) // so that this registry covers it
			return func() { importAll(fresh, g, docs) }
		}}
	}
	beside300k, beside3M := filled(small), filled(large)
	contest(b, smallDocuments, 30_000, beside300k, beside3M)
	ratio(beside3M, beside300k)
}

func mergedBytes(s *site) float64 {
	for _, step := range []string{"_flush", "_forcemerge?max_num_segments=1", "_flush", "_refresh"} {
		s.do("POST /~/" + step)
	}
	var bytes float64
	for _, segment := range s.do("GET /~/_segments").Get("indices.*.shards.0.0.segments").Map() {
		if segment.Get("search").Bool() {
			bytes += segment.Get("size_in_bytes").Num
		}
	}
	return bytes
}
