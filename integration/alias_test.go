package integration

// An alias can reach a document in another index than the one that it writes to. These are the cases in which the two differ.

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func TestAliasKeepsItsRoutingInAnOlderIndex(t *testing.T) {
	for name, link := range map[string]string{"it writes with no routing": `{"is_write_index":true}`, "it has no write index": `{}`} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.do("PUT /~-000001", `{"settings":{"number_of_shards":4},"aliases":{"~-a":{"routing":"a"},"~-b":{"routing":"b"}}}`)
			s.do("PUT /~-000002", `{"settings":{"number_of_shards":4},"aliases":{"~-b":`+link+`}}`)
			s.init(registry.Spec{Moves: registry.MovesNever})
			p := s.serve()
			p.do("PUT /~-a/_doc/x", `{"of":"a"}`)

			require.GreaterOrEqual(t, p.status("GET /~-b/_doc/x", ""), http.StatusBadRequest)
			require.GreaterOrEqual(t, p.status("PUT /~-b/_doc/x", `{"of":"b"}`), http.StatusBadRequest)
			require.GreaterOrEqual(t, p.status("DELETE /~-b/_doc/x", ""), http.StatusBadRequest)
			require.JSONEq(t, `{"of":"a"}`, s.source("~-a", "x"))
		})
	}
}

func TestCreateThroughARoutedAliasIsNotFinishedUnderAnotherRouting(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-shared", `{"aliases":{"~-a":{"routing":"a"},"~-b":{"routing":"b"}}}`)
	g := s.guard(guard.Config{Grace: 100 * time.Millisecond})
	s.crashCreator(s.request("x", "~-a"))

	_, err := g.CreateOrLocate(t.Context(), s.request("x", "~-b"))
	require.ErrorIs(t, err, guard.ErrPending)
	require.Empty(t, s.holders())
	require.Equal(t, "a", s.expect(g, s.request("x", "~-a"), guard.Created, "~-shared").Routing)
}

const withSecret = `{"n":2,"password":"secret"}`

func TestWriteInAnOlderIndexRunsThePipelineOfTheWriteIndex(t *testing.T) {
	needIngest(t)
	s := newSite(t)
	s.rolloverAlias()
	s.init(registry.Spec{})
	p := s.serve("--grace", "100ms")
	p.do("PUT /~-write/_doc/replaced", `{"n":1}`)
	p.do("PUT /~-write/_doc/versioned?version=1&version_type=external", `{"n":1}`)
	p.do("PUT /~-write/_doc/unpiped", `{"n":1}`)
	s.crashCreator(s.request("finished", "~-write"))
	s.do("PUT /_ingest/pipeline/~", `{"processors":[{"remove":{"field":"password"}}]}`)
	s.do("POST /~-write/_rollover", `{"settings":{"default_pipeline":"~"}}`)

	p = s.serve("--grace", "100ms") // the first may remember for a second that there is no pipeline
	p.do("PUT /~-write/_doc/replaced", withSecret)
	p.do("PUT /~-write/_doc/versioned?version=2&version_type=external", withSecret)
	p.do("PUT /~-write/_create/finished", withSecret)
	p.do("PUT /~-write/_doc/unpiped?pipeline=_none", withSecret)
	for _, id := range []string{"replaced", "versioned", "finished"} {
		s.requireOnly(id, "~-000001", `{"n":2}`)
	}
	s.requireOnly("unpiped", "~-000001", withSecret)
}

func TestCreateIsNotFinishedInAFormerIndexOfItsAlias(t *testing.T) {
	s := newSite(t)
	s.do("PUT /~-000001", `{"aliases":{"~-write":{}}}`) // a rollover takes this alias off the old index
	s.init(registry.Spec{})
	s.crashCreator(s.request("a", "~-write"))
	s.rollOver()

	_, err := s.guard(guard.Config{Grace: 100 * time.Millisecond}).CreateOrLocate(t.Context(), s.request("a", "~-write"))
	require.ErrorIs(t, err, guard.ErrPending)
	require.Empty(t, s.holders())
}

// rolledOverTo stores the ID "a", and rolls its alias over to an index with these settings. Pipeline "~" removes a
// password, and pipeline "~-other" sets n to 3.
func rolledOverTo(t *testing.T, settings string) (*site, proxied) {
	needIngest(t)
	s := newSite(t)
	s.rolloverAlias()
	s.expect(s.guard(guard.Config{}), guard.Request{ID: "a", Index: s.name("~-write"), Body: `{"n":1}`}, guard.Created, "~-000001")
	s.putPipeline("~", `{"remove":{"field":"password","ignore_missing":true}}`)
	s.putPipeline("~-other", `{"set":{"field":"n","value":3}}`)
	s.do("POST /~-write/_rollover", `{"settings":`+settings+`}`)
	return s, s.serve()
}

func TestWriteInAnOlderIndexRunsTheFinalPipelineOfTheWriteIndex(t *testing.T) {
	s, p := rolledOverTo(t, `{"final_pipeline":"~"}`)
	p.do("PUT /~-write/_doc/a", withSecret)
	s.requireOnly("a", "~-000001", `{"n":2}`)
}

func TestConditionalWriteInAnOlderIndexRunsThePipelineOfTheWriteIndex(t *testing.T) {
	s, p := rolledOverTo(t, `{"default_pipeline":"~"}`)
	p.do("PUT /~-write/_doc/a?if_seq_no=0&if_primary_term=1", withSecret)
	s.requireOnly("a", "~-000001", `{"n":2}`)
}

func TestWriteThatIsRefusedForAPipelineLeavesTheClaimAsItWas(t *testing.T) {
	s, p := rolledOverTo(t, `{"default_pipeline":"~-other","final_pipeline":"~"}`)
	s.crashCreator(s.request("crashed", "~-000001"))
	before := s.source("~", "crashed")

	require.Equal(t, http.StatusServiceUnavailable, p.status("PUT /~-write/_create/crashed", withSecret))
	require.JSONEq(t, before, s.source("~", "crashed"), "a renewed claim would never expire")
}

func TestWriteThatWouldMissAPipelineInAnOlderIndexIsRefused(t *testing.T) {
	const upsert = `{"doc":` + withSecret + `,"doc_as_upsert":true}`
	for name, c := range map[string]struct{ settings, request, body, setting, want string }{
		"two pipelines":   {`{"default_pipeline":"~-other","final_pipeline":"~"}`, "PUT /~-write/_doc/a", withSecret, "final_pipeline", `{"n":3}`},
		"one of its own":  {`{"final_pipeline":"~"}`, "PUT /~-write/_doc/a?pipeline=~-other", withSecret, "final_pipeline", `{"n":3}`},
		"a single upsert": {`{"default_pipeline":"~"}`, "POST /~-write/_update/a", upsert, "default_pipeline", `{"n":2}`},
		"a single update": {`{"final_pipeline":"~"}`, "POST /~-write/_update/a", `{"doc":` + withSecret + `}`, "final_pipeline", `{"n":2}`},
	} {
		t.Run(name, func(t *testing.T) {
			s, p := rolledOverTo(t, c.settings)
			answer, body := p.ask(c.request, c.body, nil)
			require.Equal(t, http.StatusServiceUnavailable, answer.StatusCode)
			require.Contains(t, body.Get("error.reason").Str, c.setting)
			s.requireOnly("a", "~-000001", `{"n":1}`)

			s.do("PUT /~-000001/_settings", `{"`+c.setting+`":"~"}`)
			s.eventually(func() bool { return p.status(c.request, c.body) == http.StatusOK })
			s.requireOnly("a", "~-000001", c.want)
		})
	}
}

func TestPipelineThatNamesTheAliasMakesNoCopyOfAnOlderDocument(t *testing.T) {
	needIngest(t)
	for name, olderDefault := range map[string]string{"the older index lacks it": "_none", "both indices have it": "~"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.rolloverAlias()
			s.expect(s.guard(guard.Config{}), s.versioned("a", "~-write", 1), guard.Created, "~-000001")
			s.putPipeline("~", `{"set":{"field":"_index","value":"~-write"}},{"set":{"field":"v","value":7}}`)
			s.do("POST /~-write/_rollover", `{"settings":{"default_pipeline":"~"}}`)
			s.do("PUT /~-000001/_settings", `{"default_pipeline":"`+olderDefault+`"}`)

			s.expect(s.guard(guard.Config{}), s.versioned("a", "~-write", 2), guard.Replaced, "~-000001")
			s.requireOnly("a", "~-000001", `{"v":7}`)
		})
	}
}
