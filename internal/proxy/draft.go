package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/pipeline"
)

// draft is what a simulation has made of an action's document. The engine never sees an upsert as one,
// since that could make a second copy, so the steps that it would take with the document are simulated.
type draft struct {
	source []byte // the document to create or, if the ID has one, the partial document to merge
	piped  bool   // its first pipeline has run
}

// draftUpserts drafts anew in each round, because a draft depends on whether the document exists.
func (w *work) draftUpserts(ctx context.Context, actions []*action) {
	var toMerge, toPipe, toScript, toCreate []*action
	for _, a := range actions {
		a.draft = draft{}
		if a.answered() || a.upsert == nil {
			continue
		}
		if a.place.found {
			if a.docAsUpsert {
				toMerge = append(toMerge, a)
			}
			continue
		}
		toCreate = append(toCreate, a)
		if a.docAsUpsert || a.upsertScript != "" || w.config.ResolvePipelines {
			toPipe = append(toPipe, a)
		}
		if a.upsertScript != "" {
			toScript = append(toScript, a)
		}
	}
	w.takeDrafts(toMerge, w.caller.pipelines.PrepareMerge(ctx, upsertDocuments(toMerge)))
	w.takeDrafts(toPipe, w.caller.pipelines.Prepare(ctx, upsertDocuments(toPipe)))
	w.scriptUpserts(ctx, toScript)
	if w.config.ResolvePipelines {
		w.refuseRenames(ctx, toCreate)
	}
}

func upsertDocuments(actions []*action) []pipeline.Document {
	docs := make([]pipeline.Document, len(actions))
	for i, a := range actions {
		docs[i] = pipeline.Document{ID: a.id, Index: a.index, Routing: a.routing, Pipeline: a.pipeline, Source: string(a.document())}
		if a.place.found {
			docs[i].Index = a.place.index
		}
	}
	return docs
}

func (w *work) takeDrafts(actions []*action, results []pipeline.Result) {
	for i, a := range actions {
		result := &results[i]
		switch {
		case result.Err != nil:
			w.failSimulated(a, result.Err)
		case result.Pipeline == pipeline.None:
			a.draft = draft{source: []byte(result.Source), piped: true}
		}
	}
}

// scriptUpserts runs the scripts of scripted upserts. Equal scripts share a request.
func (w *work) scriptUpserts(ctx context.Context, actions []*action) {
	const atOnce = 4
	alike := map[string][]*action{}
	for _, a := range actions {
		if !a.answered() {
			alike[a.upsertScript] = append(alike[a.upsertScript], a)
		}
	}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for script, group := range alike {
		running.Go(func() error {
			w.runScript(ctx, script, group)
			return nil
		})
	}
	_ = running.Wait() // each action has its own answer
}

// runScript gives a script what it expects, by running it on documents in the shape of an update's ctx.
func (w *work) runScript(ctx context.Context, script string, actions []*action) {
	docs := upsertDocuments(actions)
	for i := range docs {
		docs[i].Source = fmt.Sprintf(`{"op":"create","_now":%d,"_source":%s}`, time.Now().UnixMilli(), docs[i].Source)
	}
	for i, result := range w.caller.pipelines.RunScript(ctx, script, docs) {
		a := actions[i]
		switch {
		case fault.Classify(result.Err) == fault.Rejected:
			w.failAction(a, scriptFailure(result.Err))
		case result.Err != nil:
			w.failSimulated(a, result.Err)
		case gjson.Get(result.Source, "op").Str != "create":
			a.answer = noop(a)
		default:
			a.draft.source = []byte(gjson.Get(result.Source, "_source").Raw)
		}
	}
}

// refuseRenames keeps back the upserts that a final pipeline would store where no claim leads.
// The engine lets no pipeline move an update, but the guard's write is a create.
func (w *work) refuseRenames(ctx context.Context, actions []*action) {
	actions = slices.DeleteFunc(actions, (*action).answered)
	docs := upsertDocuments(actions)
	for i := range docs {
		docs[i].Pipeline = pipeline.None
	}
	for i, result := range w.caller.pipelines.Resolve(ctx, docs) {
		a := actions[i]
		switch {
		case result.Err != nil:
			w.failSimulated(a, result.Err)
		case result.ID != a.id || result.Routing != a.routing:
			w.failAction(a, fmt.Errorf("the final pipeline of %q changes an upsert's _id or _routing, so the write cannot be guarded", a.index))
		}
	}
}

func scriptFailure(err error) *failure {
	cause := inEngineWords(http.StatusBadRequest, err)
	return &failure{cause.status, `{"type":"illegal_argument_exception","reason":"failed to execute script","caused_by":` + cause.object + `}`}
}
