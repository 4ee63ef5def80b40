//go:build unix

package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/createonce/createonce/guard"
)

// change is one way to change every stored document, for the guard and for the engine alone.
type change struct {
	like    guard.Request
	body    string // in place of the document's own, if set
	lines   func(document) []string
	empties bool
}

var (
	replacing = change{
		like:  guard.Request{Index: january, Replace: true},
		lines: func(doc document) []string { return []string{act("index", doc.id, in(january)), doc.text()} },
	}
	updating = change{
		like: guard.Request{Index: january, Update: true}, body: `{"doc":{"seen":true}}`,
		lines: func(doc document) []string {
			return []string{act("update", doc.id, in(january)), `{"doc":{"seen":true}}`}
		},
	}
	deleting = change{
		like: guard.Request{Index: january, Delete: true}, empties: true,
		lines: func(doc document) []string { return []string{act("delete", doc.id, in(january))} },
	}
	moving = change{
		like: guard.Request{Index: february, Replace: true},
		lines: func(doc document) []string {
			return []string{act("index", doc.id, in(february)), doc.text(), act("delete", doc.id, in(january))}
		},
	}
)

// bench stores the documents in January, and times only the change.
func (c change) bench(b *testing.B) {
	unguarded := &entrant{name: "unguarded bulks of 2000, 4 at once", empties: c.empties, prepare: func(s *site, docs []document, _ *latencies) func() {
		makePartitions(s, docs[0])
		replacing.inBulks(s, docs)()
		s.refreshAll()
		return c.inBulks(s, docs)
	}}
	guarded := &entrant{name: "Import", empties: c.empties, prepare: func(s *site, docs []document, _ *latencies) func() {
		makePartitions(s, docs[0])
		importLike(s, s.guard(guard.Config{}), docs, guard.Request{Index: s.name(january)})
		s.refreshAll()
		g, like, changes := s.guard(guard.Config{}), c.like, slices.Clone(docs)
		like.Index = s.name(like.Index)
		for i := range changes {
			if c.body != "" {
				changes[i].body = []byte(c.body)
			}
		}
		return func() { importLike(s, g, changes, like) }
	}}
	contest(b, largeDocuments, 20_000, guarded, unguarded)
	ratio(guarded, unguarded)
}

func (c change) inBulks(s *site, docs []document) func() {
	var bodies []string
	for chunk := range slices.Chunk(docs, 2000) {
		var lines []string
		for _, doc := range chunk {
			lines = append(lines, c.lines(doc)...)
		}
		bodies = append(bodies, s.name(strings.Join(lines, "\n")+"\n"))
	}
	return func() { inParallel(4, bodies, func(body string) { s.bare(http.MethodPost, "/_bulk", body) }) }
}

func makePartitions(s *site, sample document) {
	s.mapLike(january, sample)
	s.mapLike(february, sample)
}
