package proxy

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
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

// pipePartialDocuments does a step of the engine's for doc_as_upsert: its pipelines run on the partial
// document even if that is then merged. The guard sends a merge without its upsert, so they would not.
func (w *work) pipePartialDocuments(ctx context.Context) {
	actions := slices.DeleteFunc(slices.Clone(w.guarded), func(a *action) bool {
		return a.answered() || a.verb != verbUpdate || !a.docAsUpsert || !gjson.GetBytes(a.body, "doc").IsObject()
	})
	docs := make([]pipeline.Document, len(actions))
	for i, a := range actions {
		docs[i] = pipeline.Document{ID: a.id, Index: a.target.Index, Routing: a.routing, Source: gjson.GetBytes(a.body, "doc").Raw}
	}
	for i, result := range w.caller.pipelines.PrepareMerge(ctx, docs) {
		a := actions[i]
		switch {
		case result.Err != nil:
			w.failSimulated(a, result.Err)
		case result.Pipeline == pipeline.None:
			// The engine runs the pipelines on the upsert by itself.
			rest := address.Without(gjson.ParseBytes(a.body), "doc", "doc_as_upsert", "upsert")
			a.body = withField(withField([]byte(rest), "upsert", docs[i].Source), "doc", result.Source)
		}
	}
}
