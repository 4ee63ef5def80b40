package proxy

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
)

// parseUpdate checks an update's body, and finds the document that it would make.
func parseUpdate(a *action) (err error) {
	a.body, err = documentLine(a.body)
	if err != nil {
		return err
	}
	var doc, upsert, script gjson.Result
	scripted, conditional := false, a.conditional
	for key, value := range gjson.ParseBytes(a.body).ForEach {
		switch key.Str {
		case "doc":
			doc = value
		case "upsert":
			upsert = value
		case "script":
			script = value
		case "doc_as_upsert":
			a.docAsUpsert = value.Bool()
		case "scripted_upsert":
			scripted = value.Bool()
		case "_source":
			a.setSource(value)
		case "if_seq_no":
			conditional = true
		case "if_primary_term", "detect_noop":
		default:
			return newFailure(http.StatusBadRequest, "x_content_parse_exception", "[UpdateRequest] unknown field ["+key.Str+"]")
		}
	}
	if a.docAsUpsert {
		upsert = doc
		a.pipeline = "" // the engine gives a request's pipeline only to an upsert field
	}
	switch {
	case doc.Exists() && script.Exists():
		return failedValidation("can't provide both script and doc")
	case !doc.IsObject() && !script.Exists():
		return failedValidation("script or doc is missing")
	case a.docAsUpsert && !doc.Exists():
		return failedValidation("doc must be specified if doc_as_upsert is enabled")
	case upsert.Type == gjson.Null:
		return nil
	case conditional:
		return failedValidation("compare and write operations can not be used with upsert")
	}
	a.upsert = a.body[upsert.Index:][:len(upsert.Raw)]
	if scripted {
		a.upsertScript = script.Raw
	}
	return nil
}

// withoutUpsert returns an update's body so that it cannot make a document.
func withoutUpsert(a *action) string {
	body := gjson.ParseBytes(a.body)
	if a.draft.source == nil {
		return address.Without(body, "upsert", "doc_as_upsert")
	}
	rest := address.Without(body, "upsert", "doc_as_upsert", "doc")
	if rest != "{}" {
		rest = "{," + rest[1:]
	}
	return `{"doc":` + string(a.draft.source) + rest[1:]
}

// repeatUpsert leaves an upsert for the next round, after its document appeared or vanished.
// holder is where the guard found one.
func (w *work) repeatUpsert(a *action, holder string) {
	const attempts = 3
	a.upserts++
	switch {
	case a.upserts < attempts:
	case w.config.Guard.Confine && holder != "" && !a.target.standsFor(holder):
		a.answer = failed(a, errOtherIndex)
	default:
		a.answer = failed(a, busy("the document keeps being created and deleted"))
	}
}

// fetchUpserted reads back the documents that upserts made and asked for, so that the engine filters them.
// They are stored whatever becomes of the read, so a failure only leaves them out of the reply.
func (w *work) fetchUpserted(ctx context.Context, actions []*action) {
	var asking []*action
	body := []byte(`{"docs":[`)
	for _, a := range actions {
		if a.verb != verbUpdate || a.source == "" || a.answer.outcome != created || !a.answered() {
			continue
		}
		if len(asking) > 0 {
			body = append(body, ',')
		}
		asking = append(asking, a)
		body = append(append(body, `{"_source":`...), a.source...)
		body = es.AppendField(body, "_id", a.id)
		body = es.AppendField(body, "_index", a.answer.index)
		body = es.AppendField(body, "routing", a.answer.stored.Routing)
		body = append(body, '}')
	}
	if len(asking) == 0 {
		return
	}
	var reply string
	_ = w.retry(ctx, func() (err error) {
		reply, err = w.caller.client.Do(ctx, es.Request{Method: http.MethodPost, Path: "/_mget", Body: string(body) + "]}"})
		return err
	})
	docs := gjson.Get(reply, "docs").Array()
	for i, a := range asking {
		if i < len(docs) && docs[i].Get("found").Bool() {
			a.answer.get = address.Without(docs[i], "_index", "_type", "_id", "_version")
		}
	}
}
