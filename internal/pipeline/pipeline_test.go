package pipeline

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/olivere/elastic/v7"
	"github.com/stretchr/testify/require"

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
		"/_ingest/pipeline/p/_simulate":       `{"docs":[` + movedDocument + `,` + movedDocument + `]}`,
		"/_ingest/pipeline":                   `{}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, special := replies[r.URL.Path]
		if !special {
			answer = reply{http.StatusOK, usual[r.URL.Path]}
		}
		w.WriteHeader(answer.status)
		_, _ = w.Write([]byte(answer.body))
	}))
	defer server.Close()
	client, err := elastic.NewSimpleClient(elastic.SetURL(server.URL))
	require.NoError(t, err)
	return New(es.New(client), 0).Resolve(t.Context(), []Document{doc})[0]
}

const movedDocument = `{"doc":{"_index":"to","_id":"a","_version":"-3","_source":{"v":1}}}`

var throughP = Document{ID: "a", Index: "from", Pipeline: "p", Source: "{}"}

func TestRerouteIntoADefaultPipelineIsRefused(t *testing.T) {
	const rerouting = `"other":{"processors":[{"reroute":{}}]}`
	for processor, refused := range map[string]bool{
		`{"reroute":{}}`:                   true,
		`{"pipeline":{"name":"other"}}`:    true,
		`{"pipeline":{"name":"{{kind}}"}}`: true,
		`{"pipeline":{"name":"p"}}`:        false,
		`{"date_index_name":{}}`:           false,
	} {
		definitions := `{"p":{"processors":[` + processor + `]},` + rerouting + `}`
		result := resolveAgainst(t, throughP, map[string]reply{"/_ingest/pipeline": {http.StatusOK, definitions}})
		if refused {
			require.ErrorIs(t, result.Err, ErrUnfollowable, processor)
			require.ErrorContains(t, result.Err, `default pipeline "next"`)
			continue
		}
		require.Equal(t, Result{Document: Document{ID: "a", Index: "to", Pipeline: None, Source: `{"v":1}`}}, result, processor)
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
		{http.StatusOK, `{"docs":[` + busy + `,` + busy + `]}`}: fault.Unknown,
		{http.StatusOK, `{"docs":[` + movedDocument + `]}`}:     fault.Unknown,
		{http.StatusOK, `{"docs":[{},{}]}`}:                     fault.Unknown,
		{http.StatusTooManyRequests, busy}:                      fault.Throttled,
		{http.StatusBadRequest, "no such route"}:                fault.Refused,
	} {
		err := resolveAgainst(t, throughP, map[string]reply{"/_ingest/pipeline/p/_simulate": answer}).Err
		require.Equal(t, class, fault.Classify(err), "%v: %v", answer, err)
	}
}
