//go:build linux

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
	versioning = change{
		like: guard.Request{Index: january, Version: 2, VersionType: guard.VersionExternal},
		lines: func(doc document) []string {
			return []string{act("index", doc.id, in(january), external(2)), doc.text()}
		},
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
	sample := newCorpus(largeDocuments).next()
	unguarded := &entrant{name: "unguarded bulks of 2000", start: func(s *site, _ *entrant) round {
		makePartitions(s, sample)
		return func(docs []document) func() {
			replacing.inBulks(s, docs)()
			s.refreshAll()
			return c.inBulks(s, docs)
		}
	}}
	guarded := &entrant{name: "Import", start: func(s *site, _ *entrant) round {
		makePartitions(s, sample)
		loader, g, like := s.guard(guard.Config{}), s.guard(guard.Config{}), c.like
		like.Index = s.name(like.Index)
		return func(docs []document) func() {
			importLike(s, loader, docs, guard.Request{Index: s.name(january)})
			s.refreshAll()
			changes := slices.Clone(docs)
			for i := range changes {
				if c.body != "" {
					changes[i].body = []byte(c.body)
				}
			}
			return func() { importLike(s, g, changes, like) }
		}
	}}
	if c.empties {
		none := func(int) int { return 0 }
		unguarded.stores, guarded.stores = none, none
	}
	compare(b, largeDocuments, perRound/2, unguarded, guarded)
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
