package integration

// An upsert moves the stored document before it changes it. These are the cases in which the new index cannot take that document.

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
)

func (s *site) upsert(id, index, doc string) guard.Request {
	return guard.Request{ID: id, Index: s.name(index), Update: true, Body: `{"doc":` + doc + `,"doc_as_upsert":true}`}
}

func TestUpsertIsNotRejectedForTheStoredDocument(t *testing.T) {
	s := importing(t)
	s.do("PUT /"+february, `{"mappings":{"properties":{"n":{"type":"long"}}}}`)
	g := s.guard(guard.Config{})
	s.expect(g, guard.Request{ID: "a", Index: s.name(january), Body: `{"n":"x"}`}, guard.Created, january)

	_, err := g.CreateOrLocate(t.Context(), s.upsert("a", february, `{"n":1}`))
	requireStop(t, err, "refuses the stored document")
	s.requireOnly("a", january, `{"n":"x"}`)
}

func TestUpsertIsNotAcknowledgedIfAPipelineDropsTheStoredDocument(t *testing.T) {
	needIngest(t)
	needScripts(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"drop":{"if":"ctx.draft == true"}}]}`)
	s.do("PUT /"+february, `{"settings":{"final_pipeline":"~"}}`)
	p := s.serve()
	p.do("PUT /"+january+"/_doc/a", `{"draft":true}`)

	require.Equal(t, http.StatusServiceUnavailable, p.status("POST /"+february+"/_update/a", `{"doc":{"draft":false},"doc_as_upsert":true}`))
	s.requireOnly("a", january, `{"draft":true}`)
}

func TestUpsertMovesNothingIntoAnIndexThatKeepsNoSource(t *testing.T) {
	for _, isMade := range []bool{true, false} {
		t.Run(map[bool]string{true: "the index exists", false: "a template makes it"}[isMade], func(t *testing.T) {
			s := importing(t)
			s.do("PUT /_index_template/~", `{"index_patterns":["`+february+`"],"template":{"mappings":{"_source":{"enabled":false}}}}`)
			if isMade {
				s.do("PUT /" + february)
			}
			g := s.guard(guard.Config{})
			s.expect(g, guard.Request{ID: "a", Index: s.name(january), Body: `{"n":1}`}, guard.Created, january)

			_, err := g.CreateOrLocate(t.Context(), s.upsert("a", february, `{"m":1}`))
			requireStop(t, err, "keeps no _source")
			s.requireOnly("a", january, `{"n":1}`)
		})
	}
}

func TestSecuredUpsertMovesNothingIntoAnIndexWhoseMappingItCannotRead(t *testing.T) {
	s := newSecuredSite(t)
	needOpenSearch(t, "a privilege for reading mappings alone")
	const from, to = "~-x-2025.01", "~-x-2025.02"
	s.initSecured()
	s.do("PUT /"+to, `{"mappings":{"_source":{"enabled":false}}}`)
	s.expect(s.guard(guard.Config{}), guard.Request{ID: "a", Index: s.name(from), Body: `{"n":1}`}, guard.Created, from)
	writer := s.as(strings.ReplaceAll(s.role("writer"), "indices:admin/mappings/get", "read"))

	_, err := writer.guard(guard.Config{}).CreateOrLocate(t.Context(), s.upsert("a", to, `{"m":1}`))
	requireStop(t, err, "without seeing that it keeps a _source")
	s.requireOnly("a", from, `{"n":1}`)
}
