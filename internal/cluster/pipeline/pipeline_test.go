package pipeline

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

type reply struct {
	status int
	body   string
}

// resolveAgainst gives the answers that the engines under test cannot be made to give. In it,
// pipeline p moves a document to the missing index "to", whose template has a default pipeline.
func resolveAgainst(t *testing.T, doc Document, replies map[string]reply) Result {
	usual := map[string]string{
		"/_resolve/index/to":                  `{}`,
		"/_index_template/_simulate_index/to": `{"template":{"settings":{"index":{"default_pipeline":"next"}}}}`,
		"/_ingest/pipeline/p/_simulate":       `{"docs":[` + movedDocument + `]}`,
		"/_ingest/pipeline/next/_simulate":    `{"docs":[{"doc":{"_index":"to","_id":"a","_source":{"v":2}}}]}`,
		"/_ingest/pipeline":                   `{}`,
	}
	resolver := resolverOf(t, func(path string) reply {
		answer, special := replies[path]
		if !special {
			answer = reply{http.StatusOK, usual[path]}
		}
		return answer
	})
	return resolver.Resolve(t.Context(), []Document{doc})[0]
}

func resolverOf(t *testing.T, engine func(path string) reply) *Resolver {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := engine(r.URL.Path)
		w.WriteHeader(answer.status)
		_, _ = w.Write([]byte(answer.body))
	}))
	t.Cleanup(server.Close)
	client, err := elastic.NewSimpleClient(elastic.SetURL(server.URL))
	require.NoError(t, err)
	return New(es.New(client), 0, slog.New(slog.DiscardHandler))
}

const movedDocument = `{"doc":{"_index":"to","_id":"a","_version":"-3","_source":{"v":1}}}`

var throughP = Document{ID: "a", Index: "from", Pipeline: "p", Source: "{}"}

func TestOnlyARerouteRunsTheNextDefaultPipeline(t *testing.T) {
	const rerouting = `"other":{"processors":[{"reroute":{}}]}`
	for processor, source := range map[string]string{
		`{"reroute":{}}`:                        `{"v":2}`,
		`{"pipeline":{"name":"other"}}`:         `{"v":2}`,
		`{"pipeline":{"name":"{{kind}}"}}`:      `{"v":2}`,
		`{"pipeline":{"name":"p"}}`:             `{"v":1}`,
		`{"date_index_name":{}}`:                `{"v":1}`,
		`{"date_index_name":{}},{"reroute":{}}`: "",
	} {
		definitions := `{"p":{"processors":[` + processor + `]},` + rerouting + `}`
		result := resolveAgainst(t, throughP, map[string]reply{"/_ingest/pipeline": {http.StatusOK, definitions}})
		if source == "" {
			require.ErrorIs(t, result.Err, ErrUnfollowable, processor)
			require.ErrorContains(t, result.Err, `default pipeline "next"`)
			continue
		}
		require.Equal(t, Result{Document: Document{ID: "a", Index: "to", Pipeline: None, Source: source}}, result, processor)
	}
}

func TestEffects(t *testing.T) {
	for processor, want := range map[string]Effect{
		`{"set":{"field":"user_id","value":"{{_id}}"}}`:                0,
		`{"fingerprint":{"fields":["a"],"target_field":"_id"}}`:        SetsID,
		`{"csv":{"field":"a","target_fields":["b","_routing"]}}`:       SetsRouting,
		`{"foreach":{"processor":{"rename":{"field":"_index"}}}}`:      SetsIndex,
		`{"grok":{"field":"a","patterns":["%{WORD:_id}"]}}`:            SetsID,
		`{"script":{"source":"ctx.user_id = 1"}}`:                      Unsteady,
		`{"script":{"source":"ctx['_id'] = 1"}}`:                       SetsID | Unsteady,
		`{"script":{"id":"stored"}}`:                                   anyAddress | Unsteady,
		`{"json":{"field":"a","add_to_root":true}}`:                    anyAddress,
		`{"set":{"field":"_index","value":"x-{{_ingest.timestamp}}"}}`: SetsIndex | Unsteady,
	} {
		require.Equal(t, want, Inspect(gjson.Parse(`{"processors":[`+processor+`]}`)).Effect, processor)
	}
}

func TestUnknownDefaultPipelineIsRefused(t *testing.T) {
	forbidden := map[string]reply{
		"/_index_template/_simulate_index/to": {http.StatusForbidden, `{"error":{"type":"security_exception","reason":"no"}}`},
	}
	err := resolveAgainst(t, Document{ID: "a", Index: "to", Source: "{}"}, forbidden).Err
	require.ErrorContains(t, err, `the new index "to"`)
	require.Equal(t, fault.Refused, fault.Classify(err))
	require.NoError(t, resolveAgainst(t, throughP, forbidden).Err, "a pipeline that is asked for takes the default one's place")
}

func TestEnginesFaultIsNotTheDocuments(t *testing.T) {
	const busy = `{"error":{"type":"es_rejected_execution_exception","reason":"queue is full"}}`
	for answer, class := range map[reply]fault.Class{
		{http.StatusOK, `{"docs":[` + busy + `]}`}: fault.Unknown,
		{http.StatusOK, `{"docs":[]}`}:             fault.Unknown,
		{http.StatusOK, `{"docs":[{}]}`}:           fault.Unknown,
		{http.StatusTooManyRequests, busy}:         fault.Throttled,
		{http.StatusBadRequest, "no such route"}:   fault.Refused,
	} {
		err := resolveAgainst(t, throughP, map[string]reply{"/_ingest/pipeline/p/_simulate": answer}).Err
		require.Equal(t, class, fault.Classify(err), "%v: %v", answer, err)
	}
}

func TestOnlyAKnownFailureRejectsADocument(t *testing.T) {
	const breaker = `"caused_by":{"type":"circuit_breaking_exception"}`
	for detail, class := range map[string]fault.Class{
		`"type":"general_script_exception",` + breaker:                                     fault.Unknown,  // too many compilations
		`"type":"script_exception",` + breaker:                                             fault.Rejected, // a regular expression's limit
		`"type":"resource_not_found_exception","reason":"unable to find script [s]"`:       fault.Refused,
		`"type":"index_not_found_exception","reason":"no such index [.enrich-p]"`:          fault.Refused,
		`"type":"status_exception","reason":"the model is not deployed"`:                   fault.Refused,
		`"type":"illegal_argument_exception","reason":"pipeline with id [p] is not there"`: fault.Refused,
	} {
		failure := `{"error":{` + detail + `}}`
		answer := reply{http.StatusOK, `{"docs":[` + failure + `]}`}
		err := resolveAgainst(t, throughP, map[string]reply{"/_ingest/pipeline/p/_simulate": answer}).Err
		require.Equal(t, class, fault.Classify(err), detail)
	}
}

func TestPipelineDeletedBetweenRequestsRejectsNothing(t *testing.T) {
	var requests atomic.Int64
	resolver := resolverOf(t, func(path string) reply {
		if strings.HasSuffix(path, "/_simulate") && requests.Add(1) == 1 {
			return reply{http.StatusOK, `{"docs":[` + movedDocument + `]}`}
		}
		return reply{http.StatusBadRequest, `{"error":{"type":"illegal_argument_exception","reason":"pipeline [p] does not exist"}}`}
	})
	large := throughP
	large.Source = `{"v":"` + strings.Repeat("x", mostBytes/2) + `"}`
	err := resolver.Resolve(t.Context(), []Document{large, large})[1].Err
	require.Equal(t, fault.Refused, fault.Classify(err), err)
}

func TestAnOutageIsWaitedOutOnceForABatch(t *testing.T) {
	var requests atomic.Int64
	resolver := resolverOf(t, func(string) reply {
		requests.Add(1)
		return reply{http.StatusServiceUnavailable, ""}
	})
	for _, result := range resolver.Resolve(t.Context(), slices.Repeat([]Document{{Index: "to", Source: "{}"}}, 50)) {
		require.Equal(t, fault.Unknown, fault.Classify(result.Err))
	}
	require.EqualValues(t, 1, requests.Load())
}

func TestAForbiddenIndexFailsOnlyItsOwnDocuments(t *testing.T) {
	resolver := resolverOf(t, func(path string) reply {
		switch {
		case strings.HasPrefix(path, "/_resolve/"):
			return reply{http.StatusOK, `{"indices":[{"name":"allowed"},{"name":"secret"}]}`}
		case strings.Contains(path, "secret"):
			return reply{http.StatusForbidden, `{"error":{"type":"security_exception","reason":"no"}}`}
		default:
			return reply{http.StatusOK, `{"allowed":{"settings":{"index.uuid":"u"}}}`}
		}
	})
	results := resolver.Resolve(t.Context(), []Document{{Index: "secret", Source: "{}"}, {Index: "allowed", Source: "{}"}})
	require.ErrorContains(t, results[0].Err, `the settings of "secret"`)
	require.NoError(t, results[1].Err)
}
