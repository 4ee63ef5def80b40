package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// The engine holds a whole simulation in memory, several times over.
const (
	mostDocuments = 2500
	mostBytes     = 4 << 20
)

// entry is a document on its way into a request.
type entry struct {
	text   []byte
	result *Result
}

// simulate runs one pipeline on documents that all have an ID, or all have none.
func (r *Resolver) simulate(ctx context.Context, pipeline string, docs []Document) []Result {
	s := simulation{Resolver: r, pipeline: pipeline, hasIDs: docs[0].ID != ""}
	results := make([]Result, len(docs))
	var entries []entry
	size := 0
	for i, doc := range docs {
		text, err := encode(doc)
		if err != nil {
			results[i].Err = err
			continue
		}
		if len(entries) == mostDocuments || size+len(text) > mostBytes {
			s.run(ctx, entries)
			entries, size = nil, 0
		}
		entries = append(entries, entry{text, &results[i]})
		size += len(text)
	}
	s.run(ctx, entries)
	return results
}

func encode(doc Document) ([]byte, error) {
	if !utf8.ValidString(doc.ID) || !utf8.ValidString(doc.Routing) {
		return nil, fault.Reject(errors.New("the ID or the routing is not valid UTF-8"))
	}
	const framing = 128
	text := append(make([]byte, 0, framing+len(doc.Source)), `{"_index":`...)
	text = es.AppendString(text, doc.Index)
	text = es.AppendField(text, "_id", doc.ID)
	text = es.AppendField(text, "_routing", doc.Routing)
	if doc.VersionType != "" {
		text = es.AppendNumber(text, "_version", doc.Version)
		text = es.AppendField(text, "_version_type", doc.VersionType)
	}
	text, err := es.AppendDocumentLine(append(text, `,"_source":`...), []byte(doc.Source))
	return append(text, '}'), err
}

type simulation struct {
	*Resolver
	pipeline string
	hasIDs   bool
	works    bool // the engine has taken a request, so a later 400 is a document's fault
}

// run fills in the entries' results. One document can fail a whole request, with a repeated key for
// example, so such a request is halved until that document is alone.
func (s *simulation) run(ctx context.Context, entries []entry) {
	if len(entries) == 0 {
		return
	}
	answers, err := s.send(ctx, entries)
	switch {
	case err == nil:
		for i, answer := range answers {
			*entries[i].result = s.read(answer)
		}
		return
	case !s.isFaultOfDocument(ctx, err):
		err = fmt.Errorf("simulate ingest pipeline %q: %w", s.pipeline, access.Explain(err, ""))
	case len(entries) == 1:
		err = fault.Reject(fmt.Errorf("the engine cannot simulate ingest pipeline %q on this document: %w", s.pipeline, err))
	default:
		s.run(ctx, entries[:len(entries)/2])
		s.run(ctx, entries[len(entries)/2:])
		return
	}
	for _, e := range entries {
		e.result.Err = err
	}
}

// isFaultOfDocument tries an empty document, because a missing pipeline is a 400 too.
func (s *simulation) isFaultOfDocument(ctx context.Context, err error) bool {
	if !es.HasStatus(err, http.StatusBadRequest) && !es.IsTooLarge(err) {
		return false
	}
	if !s.works {
		_, _ = s.send(ctx, []entry{{text: []byte(`{"_source":{}}`)}}) // only s.works matters
	}
	return s.works
}

// send returns the engine's answer for each entry.
func (s *simulation) send(ctx context.Context, entries []entry) ([]gjson.Result, error) {
	request := s.request(entries)
	var reply string
	err := fault.Retry(ctx, s.retryFor, func() (err error) {
		reply, err = s.client.Do(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	answers := gjson.Get(reply, "docs").Array()
	if len(answers) != len(entries) {
		return nil, fault.Uncertain(fmt.Errorf("the reply has %d documents, and not %d", len(answers), len(entries)))
	}
	s.works = true
	return answers, nil
}

func (s *simulation) request(entries []entry) es.Request {
	path, start := es.Path("_ingest", "pipeline", s.pipeline, "_simulate"), `{"docs":[`
	if !s.hasIDs {
		// A simulation makes up an ID where a write has none, which would mislead a pipeline that looks at it.
		path = es.Path("_ingest", "pipeline", "_simulate")
		start = `{"pipeline":{"processors":[{"remove":{"field":"_id"}},{"pipeline":{"name":` + es.Quote(s.pipeline) + `}}]},"docs":[`
	}
	size := len(start) + len("]}")
	for _, e := range entries {
		size += len(e.text) + len(",")
	}
	var body strings.Builder
	body.Grow(size)
	body.WriteString(start)
	for i, e := range entries {
		if i > 0 {
			body.WriteByte(',')
		}
		body.Write(e.text)
	}
	body.WriteString("]}")
	return es.Request{Method: http.MethodPost, Path: path, Body: body.String()}
}

func (s *simulation) read(answer gjson.Result) Result {
	if answer.Type == gjson.Null {
		return Result{Err: es.ErrDropped}
	}
	var result Result
	for key, value := range answer.Get("doc").ForEach {
		switch key.Str {
		case "_id":
			result.ID = strings.Clone(value.Str)
		case "_index":
			result.Index = strings.Clone(value.Str)
		case "_routing":
			result.Routing = strings.Clone(value.Str)
		case "_source":
			result.Source = value.Raw
		case "_version":
			result.Version = value.Int()
		case "_version_type":
			result.VersionType = strings.ToLower(strings.Clone(value.Str))
		case "_if_seq_no", "_if_primary_term", "_dynamic_templates":
			return Result{Err: unfollowable(s.pipeline, "it sets "+key.Str)}
		}
	}
	if result.Source == "" {
		return Result{Err: s.failure(answer.Get("error"))}
	}
	if result.VersionType == "" || result.VersionType == "internal" {
		result.Version, result.VersionType = 0, "" // Elasticsearch shows a placeholder
	}
	return result
}

// passingFailures are parts of the error types that say nothing about the document. A simulation gives no status.
var passingFailures = []string{"rejected_execution", "circuit_breaking", "timeout", "node_", "no_shard_available"}

func (s *simulation) failure(detail gjson.Result) error {
	if !detail.IsObject() {
		return fault.Uncertain(fmt.Errorf("the simulation of ingest pipeline %q gave neither a document nor an error", s.pipeline))
	}
	detail = gjson.Parse(strings.Clone(detail.Raw)) // let go of the whole reply
	cause := &es.Error{Status: http.StatusBadRequest, Type: detail.Get("type").Str, Reason: detail.Get("reason").Str, Raw: detail.Raw}
	if deeper := detail.Get("caused_by.reason").Str; !strings.Contains(cause.Reason, deeper) {
		cause.Reason += ": " + deeper
	}
	err := fmt.Errorf("ingest pipeline %q: %w", s.pipeline, cause)
	switch {
	case strings.Contains(cause.Reason, "non-existent pipeline"):
		return fault.Mark(fault.Refused, err)
	case slices.ContainsFunc(passingFailures, func(part string) bool { return strings.Contains(cause.Type, part) }):
		return fault.Uncertain(err)
	}
	return fault.Reject(err)
}
