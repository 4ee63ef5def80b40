package proxy

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/pipeline"
)

// prepareUpdate puts into an update's body what the client may also say outside it. The body has the last word.
func prepareUpdate(a *action) (err error) {
	a.body, err = documentLine(a.body)
	if err != nil {
		return err
	}
	if a.source != "" && !gjson.GetBytes(a.body, "_source").Exists() {
		a.body = withField(a.body, "_source", a.source)
	}
	switch inBody := gjson.GetBytes(a.body, "doc_as_upsert"); {
	case inBody.Exists():
		a.docAsUpsert = inBody.Bool()
	case a.docAsUpsert:
		a.body = withField(a.body, "doc_as_upsert", "true")
	}
	if a.docAsUpsert {
		a.pipeline = "" // the engine gives a request's pipeline only to an upsert field
	}
	return nil
}

// withField adds a field to a JSON object.
func withField(object []byte, name, value string) []byte {
	field := `{"` + name + `":` + value
	for range gjson.ParseBytes(object).ForEach {
		return append([]byte(field+","), object[1:]...)
	}
	return []byte(field + "}")
}

// pipePartialDocuments does a step of the engine's for doc_as_upsert.
func (w *work) pipePartialDocuments(ctx context.Context) {
	actions := slices.DeleteFunc(slices.Clone(w.guarded), func(a *action) bool {
		return a.answered() || a.verb != verbUpdate || !a.docAsUpsert || !gjson.GetBytes(a.body, "doc").IsObject()
	})
	updates := make([]pipeline.Document, len(actions))
	for i, a := range actions {
		updates[i] = pipeline.Document{ID: a.id, Index: a.target.Index, Routing: a.routing, Source: string(a.body)}
	}
	for i, result := range w.caller.pipelines.PrepareUpserts(ctx, updates) {
		switch {
		case result.Err != nil:
			w.failSimulated(actions[i], result.Err)
		case result.Source != updates[i].Source:
			actions[i].body = []byte(result.Source)
		}
	}
}
