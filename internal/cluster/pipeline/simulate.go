package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// The engine holds a whole simulation in memory, several times over.
const (
	mostDocuments = 2500
	mostBytes     = 4 << 20
)

// ErrNotSimulated marks a failure of the simulate API itself, which says nothing about the document.
var ErrNotSimulated = errors.New("cannot simulate")

// entry is a document on its way into a request.
type entry struct {
	text   []byte
	result *Result
}

// simulation is one use of the simulate API.
type simulation struct {
	client   es.Client
	retryFor time.Duration
	subject  string // what it runs, for messages
	path     string
	start    string // of each request's body
}

// A simulation makes up an ID where a write has none, which would mislead a pipeline that looks at it.
// It is moved away first, because OpenSearch does not let a processor remove it beside an external version.
const withoutID = `{"rename":{"field":"_id","target_field":"_ingest.made_up_id"}},{"remove":{"field":"_ingest.made_up_id"}}`

// simulate runs one pipeline on documents that all have an ID, or all have none.
func (r *Resolver) simulate(ctx context.Context, pipeline string, docs []Document) []Result {
	if len(docs) == 0 {
		return nil
	}
	subject := fmt.Sprintf("ingest pipeline %q", pipeline)
	if docs[0].ID == "" {
		return r.inlineSimulation(subject, withoutID+`,{"pipeline":{"name":`+es.Quote(pipeline)+`}}`).runAll(ctx, docs)
	}
	path := es.Path("_ingest", "pipeline", pipeline, "_simulate")
	return simulation{client: r.client, retryFor: r.retryFor, subject: subject, path: path, start: `{"docs":[`}.runAll(ctx, docs)
}

// inlineSimulation runs processors that each request carries.
func (r *Resolver) inlineSimulation(subject, processors string) simulation {
	start := `{"pipeline":{"processors":[` + processors + `]},"docs":[`
	return simulation{client: r.client, retryFor: r.retryFor, subject: subject, path: "/_ingest/pipeline/_simulate", start: start}
}

func (s simulation) runAll(ctx context.Context, docs []Document) []Result {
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

// run fills in the entries' results. One document can fail a whole request, with a repeated key for
// example, so such a request is halved until that document is alone.
func (s simulation) run(ctx context.Context, entries []entry) {
	if len(entries) == 0 {
		return
	}
	answers, err := s.send(ctx, entries)
	if err == nil {
		for i, answer := range answers {
			*entries[i].result = s.read(answer)
		}
		return
	}
	shared := s.sharedFault(ctx, err)
	switch {
	case shared != nil:
		err = fmt.Errorf("%w %s: %w", ErrNotSimulated, s.subject, access.Explain(shared, ""))
	case len(entries) == 1:
		err = fault.Reject(fmt.Errorf("the engine cannot simulate %s on this document: %w", s.subject, err))
	default:
		s.run(ctx, entries[:len(entries)/2])
		s.run(ctx, entries[len(entries)/2:])
		return
	}
	for _, e := range entries {
		e.result.Err = err
	}
}

// sharedFault returns why any document would fail, or nil if one of those sent is the cause of err.
// It tries an empty document each time, because a pipeline that has just been deleted is a 400 too.
func (s simulation) sharedFault(ctx context.Context, err error) error {
	mayBeDocuments := es.HasStatus(err, http.StatusBadRequest) || es.IsTooLarge(err)
	if !mayBeDocuments || fault.Classify(err).Transient() {
		return err
	}
	_, err = s.send(ctx, []entry{{text: []byte(`{"_source":{}}`)}})
	return err
}

// send returns the engine's answer for each entry.
func (s simulation) send(ctx context.Context, entries []entry) ([]gjson.Result, error) {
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
	return answers, nil
}

func (s simulation) request(entries []entry) es.Request {
	size := len(s.start) + len("]}")
	for _, e := range entries {
		size += len(e.text) + len(",")
	}
	var body strings.Builder
	body.Grow(size)
	body.WriteString(s.start)
	for i, e := range entries {
		if i > 0 {
			body.WriteByte(',')
		}
		body.Write(e.text)
	}
	body.WriteString("]}")
	return es.Request{Method: http.MethodPost, Path: s.path, Body: body.String()}
}
