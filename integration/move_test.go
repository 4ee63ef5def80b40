package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func (s *site) location(id, index string) resolver.Location {
	return resolver.Location{ID: id, Index: s.name(index)}
}

func TestMoveIsAnOrderAndKeepsTheSource(t *testing.T) {
	const source = "{\n\"n\": 1.10, \"big\": 9007199254740993}"
	s := newSite(t)
	s.do("PUT /~-a/_doc/x?version=70&version_type=external", source)
	s.do("PUT /~-partial", `{"mappings":{"_source":{"excludes":["secret"]}}}`)
	s.init(registry.Spec{Moves: registry.MovesNever})
	g := s.guard(guard.Config{})

	result, err := g.Move(t.Context(), s.location("x", "~-b"))
	require.NoError(t, err)
	require.Equal(t, guard.Moved, result.Outcome)
	require.Equal(t, []resolver.Location{s.location("x", "~-a"), s.location("x", "~-b")}, []resolver.Location{result.From, result.Location})
	require.EqualValues(t, 70, result.Version.Number)
	s.requireOnly("x", "~-b", strings.ReplaceAll(source, "\n", " "))

	result, err = g.Move(t.Context(), s.location("x", "~-b"))
	require.NoError(t, err)
	require.Equal(t, guard.Located, result.Outcome)
	_, err = g.Move(t.Context(), s.location("none", "~-b"))
	require.ErrorIs(t, err, resolver.ErrNotFound)

	s.expect(g, s.request("y", "~-partial"), guard.Created, "~-partial")
	_, err = g.Move(t.Context(), s.location("y", "~-b"))
	requireStop(t, err, "leaves fields out of _source")
	_, err = g.Move(t.Context(), s.location("x", "~-partial"))
	requireStop(t, err, "leaves fields out of _source")
	s.do("PUT /~-sourceless", `{"mappings":{"_source":{"enabled":false}}}`)
	_, err = g.Move(t.Context(), s.location("x", "~-sourceless"))
	requireStop(t, err, "keeps no _source")
	require.EqualValues(t, 1, g.Stats().Moved)

	s.makeStream("~-logs")
	_, err = g.Move(t.Context(), s.location("x", "~-logs"))
	require.ErrorIs(t, err, guard.ErrMoveRefused)
	require.ErrorIs(t, err, guard.ErrRejected)
}

func TestMoveToAnAliasOverwritesNoUnclaimedDocument(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-a", `{"aliases":{"~-both":{"is_write_index":false}}}`)
	s.do("PUT /~-b", `{"aliases":{"~-both":{"is_write_index":true}}}`)
	s.init(registry.Spec{})
	g := s.guard(guard.Config{})
	s.expect(g, s.request("x", "~-a"), guard.Created, "~-a")
	s.expect(g, s.request("y", "~-a"), guard.Created, "~-a")
	s.do("PUT /~-b/_doc/x", `{"by":"an unguarded writer"}`)

	result, err := g.Move(t.Context(), s.location("x", "~-both"))
	require.NoError(t, err)
	require.Equal(t, guard.Located, result.Outcome)
	require.Equal(t, "an unguarded writer", s.do("GET /~-b/_doc/x").Get("_source.by").Str)

	result, err = g.Move(t.Context(), s.location("y", "~-both"))
	require.NoError(t, err)
	require.Equal(t, guard.Moved, result.Outcome)
	require.Equal(t, s.location("y", "~-b"), result.Location)
}

func TestMovedSourceDoesNotRunThroughTheDefaultPipelineAgain(t *testing.T) {
	needIngest(t)
	s := importing(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"append":{"field":"runs","value":"x"}}]}`)
	s.do("PUT /_index_template/~", `{"index_patterns":["~-2*"],"template":{"settings":{"default_pipeline":"~"}}}`)
	p := s.serve()
	p.do("PUT /"+january+"/_doc/a", `{}`)
	p.bulk("/"+february+"/_bulk", act("update", "a"), `{"doc":{"n":1},"upsert":{}}`)
	s.requireOnly("a", february, `{"runs":["x"],"n":1}`)
}

func TestMovesGoInBatches(t *testing.T) {
	const count = 1000
	s := importing(t)
	s.storeAll(s.guard(guard.Config{}), s.requests(count, january))
	var requests atomic.Int64
	g := s.guardVia(s.gateway(func(x *exchange) {
		requests.Add(1)
		x.pass()
	}), guard.Config{Grace: time.Minute})
	reqs := s.requests(count, february)
	for i := range reqs {
		reqs[i].Replace = true
	}
	for _, result := range s.storeAll(g, reqs) {
		require.Equal(t, s.name(january+" to "+february), result.From.Index+" to "+result.Index)
	}
	require.Less(t, requests.Load(), int64(count/10))
	s.requireUnique(count)
}

// crashMover moves the document to February, and dies at the first request that holds this text.
func (s *site) crashMover(req guard.Request, at string) {
	s.t.Helper()
	var dead atomic.Bool
	g := s.guardVia(s.gateway(func(x *exchange) {
		if strings.Contains(x.body, at) {
			dead.Store(true)
		}
		if dead.Load() {
			x.WriteHeader(http.StatusBadGateway)
			return
		}
		x.pass()
	}), guard.Config{RetryFor: 300 * time.Millisecond})
	req.Index, req.Replace, req.Body = s.name(february), true, `{"v":2}`
	_, err := g.CreateOrLocate(context.Background(), req)
	require.ErrorIs(s.t, err, guard.ErrTemporary)
	require.Len(s.t, s.holders()[req.ID], 2)
}

func TestUpkeepKnowsAMoveThatIsHalfDone(t *testing.T) {
	s := importing(t)
	s.do("PUT /" + february)
	g := s.guard(guard.Config{})
	reqs := s.requests(2, january)
	s.storeAll(g, reqs)
	s.crashMover(reqs[0], `"stage":"ready"`)
	s.crashMover(reqs[1], `{"delete"`)

	require.Regexp(t, `(?s)id-0\s+moving.*has begun.*id-1\s+moving.*half done`, s.command("explain", "id-0", "id-1").exits(0).stdout.String())
	require.Equal(t, map[string]int{"documents": 4, "claims": 2, "moving": 2}, s.command("audit", "--json").exits(3).counts())
	require.Zero(t, s.command("prune", "--apply", "--deleted", "--json").exits(0).counts()["released"])
	require.Equal(t, 2, s.command("repair", "--only", "moving", "--apply", "--json").exits(0).counts()["mended"])
	s.requireOnly("id-0", january, fmt.Sprint(reqs[0].Body))
	s.requireOnly("id-1", february, `{"v":2}`)
	s.command("audit").exits(0)
}

func TestRetryOfAnAbandonedVersionedMoveIsNotStale(t *testing.T) {
	s := importing(t)
	s.do("PUT /"+february, `{"settings":{"gc_deletes":"3s"}}`)
	g := s.guard(guard.Config{Grace: 500 * time.Millisecond})
	for _, id := range []string{"taken over", "abandoned"} {
		s.expect(g, s.versioned(id, january, 1), guard.Created, january)
		s.crashMover(s.versioned(id, january, 5), `"stage":"ready"`)
		if id == "abandoned" {
			s.expect(g, s.versioned(id, january, 2), guard.Replaced, january)
		}
		require.EqualValues(t, 5, s.expect(g, s.versioned(id, february, 5), guard.Replaced, february).Version.Number)
	}
	s.requireUnique(2)
}

func TestAGetFindsADocumentThatMovesUnderIt(t *testing.T) {
	for route, body := range map[string]string{"GET /~-2025*/_doc/x": "", "POST /~-2025*/_mget": `{"ids":["x"]}`} {
		t.Run(route, func(t *testing.T) {
			s := newSite(t)
			g := s.guard(guard.Config{})
			s.do("PUT /" + february)
			s.expect(g, s.request("x", january), guard.Created, january)
			var moving sync.Once
			p := s.serve("--url", s.gateway(func(x *exchange) {
				if x.request.URL.Query().Has("realtime") && x.request.URL.Query().Has("_source_includes") { // the client's own read
					moving.Do(func() {
						_, err := g.Move(t.Context(), resolver.Location{ID: "x", Index: s.name(february)})
						assert.NoError(t, err)
					})
				}
				x.pass()
			}))
			reply := p.do(route+"?realtime=true&_source_includes=v", body)
			require.Contains(t, reply.Raw, `"found":true`)
			require.Contains(t, reply.Raw, s.name(february))
		})
	}
}

func TestAGetDoesNotSeeTheCopyOfAnOpenMove(t *testing.T) {
	s := newSite(t)
	s.expect(s.guard(guard.Config{}), s.request("x", january), guard.Created, january)
	s.do("PUT /~/_doc/x", `{"index":"`+january+`","by":"mover","to":{"index":"`+february+`","stage":"begun"}}`)
	s.do("PUT /"+february+"/_doc/x", `{}`)
	p := s.serve()
	require.Equal(t, http.StatusNotFound, p.status("GET /"+february+"/_doc/x", ""))
	require.Equal(t, "[false,true]", p.do("POST /_mget", `{"docs":[{"_id":"x",`+in(february)+`},{"_id":"x",`+in(january)+`}]}`).Get("docs.#.found").Raw)
}
