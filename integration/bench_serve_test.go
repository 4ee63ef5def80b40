//go:build linux

package integration

import (
	"net/http"
	"testing"

	"github.com/createonce/createonce/registry"
)

// served has an entrant send its requests to a serve whose registry covers a pattern.
func served(name string, e *entrant, covered string, args ...string) *entrant {
	return &entrant{name: name, stores: e.stores, start: func(s *site, outer *entrant) round {
		s.init(registry.Spec{Indices: []string{s.name(covered)}})
		p := s.serve(args...)
		p.client, outer.server = clientFor(s.t, p.url), p.server
		return e.start(p.site, outer)
	}}
}

func benchServe(b *testing.B) {
	bulks := unguardedBulks(usualShape)
	observing := served("serve --observe", bulks, "~-*", "--observe")
	compare(b, largeDocuments, perRound, bulks, served("serve", bulks, "~-*"), served("serve, not covered", bulks, "~other"), observing)
}

// benchGets has one client get a document from its own index, so the ratio of the rates is that of the latencies.
func benchGets(b *testing.B) {
	gets := singles("direct get", 1, func(s *site, _ *entrant) func(document) {
		s.bare(http.MethodPut, "/~-1/_doc/one?refresh=true", newCorpus(largeDocuments).next().text())
		return func(document) { s.bare(http.MethodGet, "/~-1/_doc/one", "") }
	})
	gets.stores = justOne
	compare(b, smallDocuments, 1000, served("get through serve", gets, "~-*"), gets)
}

func justOne(int) int { return 1 }

func benchHotID(b *testing.B) {
	replaces := singles("one ID from 200 clients", 200, func(s *site, _ *entrant) func(document) {
		return func(doc document) { s.bare(http.MethodPut, "/~-1/_doc/hot", doc.text()) }
	})
	replaces.stores = justOne
	compare(b, smallDocuments, 3000, replaces, served("the same through serve", replaces, "~-*"))
}

func benchHotBulk(b *testing.B) {
	replaces := &entrant{name: "a bulk that replaces one ID", stores: justOne, start: func(s *site, _ *entrant) round {
		return func(docs []document) func() {
			var lines []string
			for _, doc := range docs {
				lines = append(lines, act("index", "hot"), doc.text())
			}
			return func() { s.bare(http.MethodPost, "/~-1/_bulk", ndjson(lines...)) }
		}
	}}
	compare(b, smallDocuments, 1000, replaces, served("the same through serve", replaces, "~-*"))
}
