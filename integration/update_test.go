package integration

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/resolver"
)

func increment(doc resolver.Document) (any, error) {
	return fmt.Sprintf(`{"@timestamp":1,"v":%d}`, gjson.GetBytes(doc.Source, "v").Int()+1), nil
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	s := newSite(t)
	config := guard.Config{RetryFor: 5 * time.Minute}
	guards := []*guard.Guard{s.guard(config), s.guard(config)}
	s.expect(guards[0], guard.Request{ID: "counter", Index: s.name("~-1"), Body: `{"v":0}`}, guard.Created, "~-1")
	var updaters sync.WaitGroup
	for i := range 32 {
		updaters.Go(func() {
			for range 20 {
				_, err := guards[i%2].Update(t.Context(), "counter", increment)
				assert.NoError(t, err)
			}
		})
	}
	updaters.Wait()
	require.EqualValues(t, 640, gjson.Get(s.source("~-1", "counter"), "v").Int())
}

func TestScenarioNoRefresh(t *testing.T) {
	s := newSite(t)
	for month := 1; month <= 12; month++ {
		s.do(fmt.Sprintf("PUT /~-2024.%02d", month), `{"settings":{"refresh_interval":-1}}`)
	}
	g := s.guard(guard.Config{})
	created := s.expect(g, s.request("a", "~-2024.07"), guard.Created, "~-2024.07")
	require.Zero(t, s.do("GET /~-*/_count").Get("count").Int())

	r := resolver.New(s.openVia(s.url))
	doc, err := r.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, created.Version, doc.Version)
	updated, err := g.Update(t.Context(), "a", increment)
	require.NoError(t, err)
	doc, err = r.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, updated, doc)
	require.EqualValues(t, 2, gjson.GetBytes(doc.Source, "v").Int())

	visible := s.request("b", "~-2024.08")
	visible.Refresh = guard.RefreshNow
	s.expect(g, visible, guard.Created, "~-2024.08")
	require.EqualValues(t, 1, s.do("GET /~-2024.08/_count").Get("count").Int())
}

func TestScenarioCorrection(t *testing.T) {
	s := newSite(t)
	s.rolloverAlias()
	s.expect(s.guard(guard.Config{}), s.request("1", "~-write"), guard.Created, "~-000001")
	s.rollOver()
	correction := guard.Request{ID: "1", Index: s.name("~-write"), Body: `{"v":2}`, Replace: true}

	require.Zero(t, s.expect(s.guard(guard.Config{}), correction, guard.Replaced, "~-000001").From)
	require.JSONEq(t, `{"v":2}`, s.source("~-000001", "1"))
	s.requireUnique(1)
}

func TestLifeOfADocument(t *testing.T) {
	for name, stream := range map[string]bool{"routed index": false, "data stream": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			req := s.request("a", "~-write")
			if stream {
				needStreams(t)
				s.do("PUT /_index_template/~", `{"index_patterns":["~-write"],"data_stream":{}}`)
			} else {
				s.do("PUT /~-000001", `{"settings":{"number_of_shards":8},"aliases":{"~-write":{"is_write_index":true}}}`)
				req.Routing = "r0"
			}
			g := s.guard(guard.Config{Grace: 200 * time.Millisecond})
			created, err := g.CreateOrLocate(t.Context(), req)
			require.NoError(t, err)
			s.rollOver()

			req.Fetch, req.Body = true, ` { "v":1.0, "@timestamp":"2024-05-06T07:08:09\u005a" }`
			same := s.expect(g, req, guard.Located, created.Index)
			require.False(t, same.Differs)
			require.EqualValues(t, s.request("", "").Body, same.Source)
			_, err = g.Update(t.Context(), "a", increment)
			require.NoError(t, err)
			require.False(t, s.expect(g, req, guard.Located, created.Index).Differs, "it repeats the first body")
			other := req
			other.Body = `{"v":7}`
			require.True(t, s.expect(g, other, guard.Located, created.Index).Differs)
			req.Replace = true
			s.expect(g, req, guard.Replaced, created.Index)

			own := errors.New("not now")
			_, err = g.Update(t.Context(), "a", func(resolver.Document) (any, error) { return nil, own })
			require.Same(t, own, err)
			_, err = g.Update(t.Context(), "a", func(doc resolver.Document) (any, error) {
				require.NoError(t, g.Delete(t.Context(), "a"))
				return increment(doc)
			})
			require.ErrorIs(t, err, resolver.ErrNotFound, "an update does not bring a document back")
			require.ErrorIs(t, g.Delete(t.Context(), "a"), resolver.ErrNotFound)
			s.requireUnique(0)

			again, err := g.CreateOrLocate(t.Context(), req)
			require.NoError(t, err)
			require.Equal(t, guard.Created, again.Outcome)
			require.Equal(t, again.Index, s.requireUnique(1)["a"])
		})
	}
}

func TestUpdateDoesNotRunTheDefaultPipelineAgain(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"script":{"source":"ctx.v *= 100"}}]}`)
	s.do("PUT /~-1", `{"settings":{"default_pipeline":"~"}}`)
	g := s.guard(guard.Config{})
	s.expect(g, s.request("a", "~-1"), guard.Created, "~-1")
	_, err := g.Update(t.Context(), "a", increment)
	require.NoError(t, err)
	require.EqualValues(t, 101, gjson.Get(s.source("~-1", "a"), "v").Int())
}
