package batch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// DefaultLimits suit bulks and reads of small documents.
var DefaultLimits = Limits{Slots: 2, Items: 2000, Bytes: 5 << 20}

// Writer batches writes into _bulk requests.
type Writer struct {
	batcher Batcher[es.Write, es.Written]
}

// NewWriter returns a Writer that sends its requests as bulk describes.
func NewWriter(c es.Client, bulk es.Bulk, limits Limits) *Writer {
	w := &Writer{Batcher[es.Write, es.Written]{
		Limits: limits,
		Size:   (*es.Write).Size,
		Send: func(ctx context.Context, writes []es.Write) ([]es.Written, error) {
			return sendWrites(ctx, c, bulk, writes), nil
		},
	}}
	if bulk.Alias == "" {
		w.batcher.Key = func(w *es.Write) string { return w.ID }
	}
	return w
}

// Write sends one write, once.
func (w *Writer) Write(ctx context.Context, write es.Write, gate Gate) (es.Written, error) {
	answer, err := w.batcher.Do(ctx, write, gate)
	if err != nil {
		return answer, err
	}
	return answer, answer.Err
}

// Start is Write without waiting, as in Batcher.Start.
func (w *Writer) Start(ctx context.Context, write es.Write, gate Gate, then func(es.Written, error)) {
	w.batcher.Start(ctx, write, gate, func(answer es.Written, err error) { then(answer, cmp.Or(err, answer.Err)) })
}

// WriteAll sends each write once. Failures of single writes are in the answers.
func (w *Writer) WriteAll(ctx context.Context, writes []es.Write) ([]es.Written, error) {
	return w.batcher.DoAll(ctx, writes)
}

// sendWrites halves a request that is too large. That is no resend: a 413 has stored nothing.
func sendWrites(ctx context.Context, c es.Client, bulk es.Bulk, writes []es.Write) []es.Written {
	answers, err := bulk.Send(ctx, c, writes)
	if err == nil {
		return answers
	}
	if es.HasStatus(err, http.StatusRequestEntityTooLarge) {
		if half := len(writes) / 2; half > 0 {
			return append(sendWrites(ctx, c, bulk, writes[:half]), sendWrites(ctx, c, bulk, writes[half:])...)
		}
		err = fault.Reject(fmt.Errorf("the document's %d bytes are more than the server accepts: %w", len(writes[0].Body), err))
	}
	answers = make([]es.Written, len(writes))
	for i := range answers {
		answers[i].Err = err
	}
	return answers
}

// Reader batches realtime reads into _mget requests.
type Reader struct {
	batcher Batcher[es.Ref, es.Doc]
}

// NewReader returns a Reader that sends its requests as mget describes.
func NewReader(c es.Client, mget es.MultiGet, limits Limits) *Reader {
	return &Reader{Batcher[es.Ref, es.Doc]{
		Limits: limits,
		Send: func(ctx context.Context, refs []es.Ref) ([]es.Doc, error) {
			return sendReads(ctx, c, mget, refs)
		},
	}}
}

// Read reads one document.
func (r *Reader) Read(ctx context.Context, ref es.Ref) (es.Doc, error) {
	doc, err := r.batcher.Do(ctx, ref, nil)
	if err != nil {
		return doc, err
	}
	return doc, doc.Err
}

// Start is Read without waiting, as in Batcher.Start.
func (r *Reader) Start(ctx context.Context, ref es.Ref, then func(es.Doc, error)) {
	r.batcher.Start(ctx, ref, nil, func(doc es.Doc, err error) { then(doc, cmp.Or(err, doc.Err)) })
}

// ReadAll reads several documents. Failures of single reads are in the answers.
func (r *Reader) ReadAll(ctx context.Context, refs []es.Ref) ([]es.Doc, error) {
	return r.batcher.DoAll(ctx, refs)
}

func sendReads(ctx context.Context, c es.Client, mget es.MultiGet, refs []es.Ref) ([]es.Doc, error) {
	docs, err := mget.Send(ctx, c, refs)
	half := len(refs) / 2
	if half == 0 || !es.HasStatus(err, http.StatusRequestEntityTooLarge) {
		return docs, err
	}
	if docs, err = sendReads(ctx, c, mget, refs[:half]); err != nil {
		return nil, err
	}
	rest, err := sendReads(ctx, c, mget, refs[half:])
	return append(docs, rest...), err
}

// Shared answers questions about names. Callers that ask the same question together share one
// request, but each answer comes from a request sent after its caller asked, so none is stale.
type Shared[Out any] struct {
	batcher Batcher[string, answer[Out]]
}

type answer[Out any] struct {
	out Out
	err error
}

// NewShared returns a Shared that calls ask.
func NewShared[Out any](ask func(ctx context.Context, name string) (Out, error)) *Shared[Out] {
	send := func(ctx context.Context, names []string) ([]answer[Out], error) {
		answers, asked := make([]answer[Out], len(names)), map[string]answer[Out]{}
		for i, name := range names {
			if _, ok := asked[name]; !ok {
				out, err := ask(ctx, name)
				asked[name] = answer[Out]{out, err}
			}
			answers[i] = asked[name]
		}
		return answers, nil
	}
	return &Shared[Out]{Batcher[string, answer[Out]]{Limits: Limits{Slots: 2, Items: 1 << 16}, Send: send}}
}

// Ask returns a fresh answer.
func (s *Shared[Out]) Ask(ctx context.Context, name string) (Out, error) {
	got, err := s.batcher.Do(ctx, name, nil)
	if err != nil {
		return got.out, err
	}
	return got.out, got.err
}
