//go:build unix

package integration

// These entrants send the protocol's requests ready-made and parse no reply, so they show the engine's share of its cost.

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

// bareCreates claims each batch, and then writes it.
func bareCreates(shape bulkShape) *entrant {
	return &entrant{name: fmt.Sprintf("bare protocol, %d, %d at once", shape.size, shape.senders), prepare: func(s *site, docs []document, _ *latencies) func() {
		s.init(registry.Spec{})
		claim := func(document) string {
			return fmt.Sprintf(`{"index":%q,"at":%d,"owner":"ABCDEFGHIJKLM0000"}`, s.name("~-1"), time.Now().UnixMilli())
		}
		var batches [][2]string
		for chunk := range slices.Chunk(docs, shape.size) {
			batches = append(batches, [2]string{bulkOfCreates(chunk, claim), bulkOfCreates(chunk, document.text)})
		}
		return func() {
			inParallel(shape.senders, batches, func(bodies [2]string) {
				s.bare(http.MethodPost, "/~/_bulk", bodies[0])
				s.bare(http.MethodPost, "/~-1/_bulk", bodies[1])
			})
		}
	}}
}

// bareReplay reads each batch's claims, and then whether its documents exist.
func bareReplay(shape bulkShape) *entrant {
	return &entrant{name: fmt.Sprintf("bare protocol, %d, %d at once", shape.size, shape.senders), prepare: func(s *site, docs []document, _ *latencies) func() {
		importAll(s, s.guard(guard.Config{}), docs)
		s.refreshAll()
		var bodies []string
		for chunk := range slices.Chunk(docs, shape.size) {
			var ids []string
			for _, doc := range chunk {
				ids = append(ids, es.Quote(doc.id))
			}
			bodies = append(bodies, `{"ids":[`+strings.Join(ids, ",")+`]}`)
		}
		return func() {
			inParallel(shape.senders, bodies, func(body string) {
				s.bare(http.MethodPost, "/~/_mget", body)
				s.bare(http.MethodPost, "/~-1/_mget?_source=false", body)
			})
		}
	}}
}

func (s *site) refreshAll() { s.do("POST /~*/_refresh?expand_wildcards=all") }
