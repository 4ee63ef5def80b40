//go:build linux

package integration

// This entrant sends the protocol's requests ready-made and parses no reply, so it shows the engine's share of its cost.

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/createonce/createonce/registry"
)

// bareClaims returns bulks of claims like the guard's.
func bareClaims(s *site, docs []document, size int) (bodies []string) {
	start := fmt.Sprintf(`{"index":%q,"at":%d,"by":"ABCDEFGHIJKLM`, s.name("~-1"), time.Now().UnixMilli())
	claim := func(doc document) string { return start + doc.id[:4] + `","fp":"` + doc.id[4:9] + `"}` }
	for chunk := range slices.Chunk(docs, size) {
		bodies = append(bodies, bulkOfCreates(chunk, claim))
	}
	return bodies
}

// bareCreates claims each batch, and then writes it.
func bareCreates(shape bulkShape) *entrant {
	return &entrant{name: fmt.Sprintf("bare protocol, %d, %d at once", shape.size, shape.senders), start: func(s *site, _ *entrant) round {
		s.init(registry.Spec{})
		return func(docs []document) func() {
			var batches [][2]string
			for chunk := range slices.Chunk(docs, shape.size) {
				batches = append(batches, [2]string{bareClaims(s, chunk, shape.size)[0], bulkOfCreates(chunk, document.text)})
			}
			return func() {
				inParallel(shape.senders, batches, func(bodies [2]string) {
					s.bare(http.MethodPost, "/~/_bulk", bodies[0])
					s.bare(http.MethodPost, "/~-1/_bulk", bodies[1])
				})
			}
		}
	}}
}

func (s *site) refreshAll() { s.do("POST /~*/_refresh?expand_wildcards=all") }
