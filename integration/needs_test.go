package integration

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/testing/devcluster"
)

// Elasticsearch's test distribution lacks most modules. A test that needs one says so with these, and skips by name.

var askFacts = sync.OnceValues(func() (devcluster.Facts, error) { return started.Facts(context.Background()) })

func engineFacts(t testing.TB) devcluster.Facts {
	t.Helper()
	engineURL(t)
	facts, err := askFacts()
	require.NoError(t, err)
	return facts
}

func needModule(t testing.TB, module string) {
	t.Helper()
	if !engineFacts(t).Has(module) {
		t.Skipf("the engine lacks the module %s", module)
	}
}

func needScripts(t testing.TB) { t.Helper(); needModule(t, "lang-painless") }

// needIngest is for processors. A pipeline with none works everywhere.
func needIngest(t testing.TB) { t.Helper(); needModule(t, "ingest-common") }

// needReindex is also for _delete_by_query and _update_by_query.
func needReindex(t testing.TB) { t.Helper(); needModule(t, "reindex") }

// hasStreamRoutes reports whether /_data_stream exists. Elasticsearch 8 has streams even without it.
func hasStreamRoutes(t testing.TB) bool {
	facts := engineFacts(t)
	return !facts.Elasticsearch || facts.Has("data-streams", "x-pack-data-streams")
}

// needStreamRoutes is for a test in which createonce makes a stream, or in which one is deleted.
func needStreamRoutes(t testing.TB) {
	t.Helper()
	if !hasStreamRoutes(t) {
		t.Skip("the engine lacks the module data-streams, which serves /_data_stream")
	}
}

func needStreams(t testing.TB) {
	t.Helper()
	if !hasStreamRoutes(t) && engineFacts(t).Version[0] == '7' {
		t.Skip("the engine lacks the module x-pack-data-streams")
	}
}

// needRoot is for GET /, with which most clients and shippers begin.
func needRoot(t testing.TB) {
	t.Helper()
	res, _ := send(t, http.MethodGet, engineURL(t), "", nil)
	if res.StatusCode != http.StatusOK {
		t.Skip("the engine lacks the module rest-root, which serves GET /")
	}
}

func needOpenSearch(t testing.TB, feature string) {
	t.Helper()
	if engineFacts(t).Elasticsearch {
		t.Skip("only OpenSearch has " + feature)
	}
}

func needElasticsearch(t testing.TB, feature string) {
	t.Helper()
	if !engineFacts(t).Elasticsearch {
		t.Skip("only Elasticsearch has " + feature)
	}
}

// makeStream makes an empty data stream, and a template for that name alone.
func (s *site) makeStream(name string) {
	s.t.Helper()
	needStreams(s.t)
	s.do("PUT /_index_template/"+name, `{"index_patterns":["`+name+`"],"data_stream":{}}`)
	s.startStream(name)
}

// startStream makes an empty data stream for which there is a template already.
func (s *site) startStream(name string) {
	s.t.Helper()
	if hasStreamRoutes(s.t) {
		s.do("PUT /_data_stream/" + name)
		return
	}
	backing := s.do("PUT /"+name+"/_create/first", `{"@timestamp":"2024-05-06T07:08:09Z"}`).Get("_index").Str
	s.do("DELETE /" + backing + "/_doc/first?refresh=true")
}
