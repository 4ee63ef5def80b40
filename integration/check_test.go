package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/registry"
)

func TestCheckReportsTheRegistryAndWhereItsClaimsPoint(t *testing.T) {
	s := newSite(t)
	s.load("~-1", 10, `{}`)
	s.do("PUT /~-old/_doc/expired", `{}`)
	s.do("PUT /~retired/_doc/left", `{}`)
	s.init(registry.Spec{Indices: []string{s.name("~-*"), s.name("~retired"), s.name("~typo")}, Shards: 2})
	s.do("PUT /~-1/_alias/~former")
	s.do("PUT /~/_doc/id-0", `{"index":"~former"}`)

	run := s.command("check", "--json").exits(0)
	require.JSONEq(t, `[12,2,false]`, run.json().Get("registry.[claims,shards,backfilling]").Raw)
	require.Positive(t, run.json().Get("registry.bytes").Int())
	require.Contains(t, run.stdout.String(), "matches no index")
	require.Empty(t, run.json().Get(`checks.#(subject=="claims")#|#(verdict!="ok")#`).Array())

	s.init(registry.Spec{Remove: []string{s.name("~retired")}})
	s.do("DELETE /~-old")
	text := s.command("check").exits(0).stdout.String()
	require.Contains(t, text, s.name("2 of 12 point at indices that were deleted or removed: ~-old, ~retired;"))
}

// The gateway stands in for a large registry, and for a role that may not ask some things.
func TestCheckWarnsOfSizeAndSaysWhatItCouldNotCheck(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	gateway := s.gateway(func(x *exchange) {
		switch path := x.request.URL.Path; {
		case strings.HasSuffix(path, "/_stats/store"):
			_, _ = fmt.Fprint(x, `{"_all":{"primaries":{"store":{"size_in_bytes":25000000000}}}}`)
		case path == "/", strings.Contains(path, "_simulate_index"):
			x.WriteHeader(http.StatusForbidden)
		default:
			x.pass()
		}
	})
	text := s.command("check", "--index", "~-new", "--url", gateway).exits(0).stdout.String()
	for _, want := range []string{"init --shards 2", "could not check its version", "could not check which pipelines"} {
		require.Contains(t, text, want)
	}
	require.NotContains(t, text, "is safe")
}

func TestCheckFindsTheMissingPipelineOfALegacyTemplate(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	s.do("PUT /_template/~", `{"index_patterns":["~-new"],"settings":{"default_pipeline":"~-missing"}}`)
	t.Cleanup(func() { s.try(http.MethodDelete, "/_template/~", "") })
	s.command("check", "--index", "~-new").refuses("~-missing", "does not exist")
}

// The gateway stands in for Elasticsearch's stock pipeline for logs, which no engine here has.
func TestScenarioStockLogs(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{})
	gateway := s.gateway(func(x *exchange) {
		switch name, _ := strings.CutPrefix(x.request.URL.Path, "/_ingest/pipeline/"); name {
		case "stock", "strict":
			_, _ = fmt.Fprintf(x, `{%q:{"processors":[{"pipeline":{"name":"logs@custom","ignore_missing_pipeline":%t}}]}}`, name, name == "stock")
		case "logs@custom":
			http.Error(x, "{}", http.StatusNotFound)
		default:
			x.pass()
		}
	})
	s.command("check", "--pipeline", "stock", "--url", gateway).exits(0)
	s.command("check", "--pipeline", "strict", "--url", gateway).refuses("logs@custom", "does not exist")
}

func TestCheckFindsWhatInitWouldRefuseToday(t *testing.T) {
	s := newSite(t)
	s.init(registry.Spec{Indices: []string{s.name("~live")}})
	s.do("PUT /~-2025.01", `{"aliases":{"~live":{}}}`)
	s.command("check").refuses("once it moves on", "--confirm")
	require.Contains(t, s.command("init").exits(0).stderr.String(), "unsafe: scope: alias")
	require.NotContains(t, s.command("init", "--indices", "~live", "--confirm").exits(0).stderr.String(), "unsafe")
	s.command("check").exits(0)

	s.command("init", "--registry", "~second", "--indices", "~other").exits(0)
	s.do("PUT /~-2025.01/_alias/~other")
	s.command("check").refuses("~second", "two registries")
	s.do("DELETE /~second")

	s.do("PUT /~-2025.01/_settings", `{"index.translog.durability":"async"}`)
	s.command("check").refuses("async translog")
}

func TestGeneratedIDsAreNoSignOfABypassInAnyIndexMode(t *testing.T) {
	needElasticsearch(t, "index modes")
	s := newSite(t)
	s.init(registry.Spec{})
	for index, body := range map[string]string{
		"~-logs": `{"settings":{"index.mode":"logsdb"}}`,
		"~-metrics": `{"settings":{"index.mode":"time_series","index.routing_path":["host"]},
			"mappings":{"properties":{"@timestamp":{"type":"date"},"host":{"type":"keyword","time_series_dimension":true}}}}`,
	} {
		if status, reply := s.try(http.MethodPut, "/"+index, body); status != http.StatusOK {
			t.Skipf("the engine lacks an index mode: %s", reply)
		}
		s.generate(index, 1, `{"@timestamp":"2024-05-06T07:08:09Z","host":"a"}`)
	}
	require.Contains(t, s.command("check").exits(0).stdout.String(), "a sample of 2 documents", s.documents(false))
}
