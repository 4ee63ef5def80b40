package proxy

import (
	"errors"
	"maps"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// effects say what pipelines may do, for the routes on which they may do anything.
type effects map[pipeline.Route]pipeline.Effect

func (e effects) of(a *action) pipeline.Effect {
	if len(e) == 0 || !a.offersDocument() {
		return 0
	}
	return e[a.pipelineRoute()]
}

func (a *action) pipelineRoute() pipeline.Route {
	return pipeline.Route{Index: a.index, Pipeline: a.pipeline}
}

// pipelineEffects asks about uncovered names too, because a pipeline can send a document anywhere.
func (w *work) pipelineEffects() (found effects, err error) {
	var routes []pipeline.Route
	for i := range w.actions {
		a := &w.actions[i]
		if a.offersDocument() && a.index != "" && (len(routes) == 0 || routes[len(routes)-1] != a.pipelineRoute()) {
			routes = append(routes, a.pipelineRoute())
		}
	}
	if len(routes) == 0 {
		return nil, nil
	}
	err = w.retry(w.r.Context(), func() error {
		found, err = w.caller.pipelines.Effects(w.r.Context(), routes)
		return err
	})
	maps.DeleteFunc(found, func(_ pipeline.Route, effect pipeline.Effect) bool { return !effect.Has(pipeline.Readdresses) })
	return found, err
}

// mayEndGuarded reports whether pipelines with this effect can give the action an address that the guard must know.
func (a *action) mayEndGuarded(effect pipeline.Effect) bool {
	return effect.Has(pipeline.Moves) || a.target.covered && effect.Has(pipeline.Readdresses)
}

// resolvePipelines turns each action that needs it into the write that its pipelines make of it.
// An action keeps its text. If it ends up outside the registry or with no ID, it passes on as it came.
func (w *work) resolvePipelines() error {
	var (
		offers []*action
		docs   []pipeline.Document
	)
	for i := range w.actions {
		a := &w.actions[i]
		if a.needsPipelines && w.readyForPipeline(a) {
			offers = append(offers, a)
			docs = append(docs, pipeline.Document{
				ID: a.id, Index: a.index, Routing: a.routing, Pipeline: a.pipeline, Source: string(a.body),
				Version: a.version, VersionType: string(a.versionType),
			})
		}
	}
	if len(offers) == 0 {
		return nil
	}
	results := w.caller.pipelines.Resolve(w.r.Context(), docs)
	for i, result := range results {
		a := offers[i]
		a.relayed.IsResolved = true
		switch {
		case fault.Classify(result.Err).Transient():
			return result.Err // its ID is not known, so any later action might overtake it
		case errors.Is(result.Err, pipeline.ErrRandomID):
			a.id, a.hasID, a.hasRandomID = "", false, true
		case errors.Is(result.Err, es.ErrDropped):
			a.answer = noop(a)
		case result.Err != nil && !errors.Is(result.Err, pipeline.ErrUnfollowable):
			w.failAction(a, result.Err)
		case result.Document != docs[i]:
			w.readdress(a, result.Document)
		}
	}
	err := w.findTargets(w.actions, func(a *action) bool { return a.target == nil && !a.answered() && w.mayConcernGuard(a) })
	for i, a := range offers {
		if errors.Is(results[i].Err, pipeline.ErrUnfollowable) && !a.passes() {
			w.failAction(a, results[i].Err)
		}
	}
	return err
}

// readyForPipeline derives an ID first, because --id-hash is of the document as it was sent.
func (w *work) readyForPipeline(a *action) bool {
	switch {
	case a.findFlaw() != "":
		return false
	case a.hasID || a.passes():
		return true
	}
	err := w.deriveID(a)
	if err != nil {
		w.failAction(a, err)
	}
	return err == nil
}

func (w *work) readdress(a *action, doc pipeline.Document) {
	if !a.hasID && w.route.kind == write && !w.route.params.Has("op_type") {
		a.createOnly = true // as POST /{index}/_doc is for the engine
	}
	if doc.ID != a.id {
		a.id, a.hasID = doc.ID, doc.ID != ""
	}
	if doc.Index != a.index {
		a.index, a.target = doc.Index, nil
	}
	if doc.VersionType != "" {
		a.setVersionType(doc.VersionType)
		a.version, a.hasVersion = doc.Version, true
	}
	a.routing, a.pipeline = doc.Routing, doc.Pipeline
	a.relayed.Body = []byte(doc.Source)
	if doc.Source != string(a.body) {
		a.relayed.Original = string(a.body)
	}
}
