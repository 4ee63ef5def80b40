package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/pipeline"
)

// resolvePipelines turns each create and index action into the write that its pipelines make of it.
// It takes those for uncovered names too, because a pipeline can send a document anywhere.
//
// An action keeps its text. If it ends up outside the registry or with no ID, it passes on as it came.
func (w *work) resolvePipelines() error {
	var (
		offers []*action
		docs   []pipeline.Document
	)
	for i := range w.actions {
		a := &w.actions[i]
		if w.readyForPipeline(a) {
			offers = append(offers, a)
			docs = append(docs, pipeline.Document{
				ID: a.id, Index: a.index, Routing: a.routing, Pipeline: a.pipeline, Source: string(a.body),
				Version: a.version, VersionType: string(a.versionType),
			})
		}
	}
	ctx, cancel := context.WithTimeout(w.r.Context(), 3*w.config.Guard.RetryFor)
	defer cancel()
	for i, result := range w.caller.pipelines.Resolve(ctx, docs) {
		a := offers[i]
		switch {
		case fault.Classify(result.Err).Transient():
			return result.Err // its ID is not known, so any later action might overtake it
		case result.Err != nil:
			w.failSimulated(a, result.Err)
		case result.Document != docs[i]:
			w.readdress(a, result.Document)
		}
		if !w.mayConcernGuard(a) {
			a.target = nil
		}
	}
	return w.findTargets(w.actions, func(a *action) bool { return a.target == nil && !a.answered() && w.mayConcernGuard(a) })
}

// readyForPipeline derives an ID first, so that it is the same with and without --resolve-pipelines.
func (w *work) readyForPipeline(a *action) bool {
	switch {
	case !a.offersDocument(), a.target != nil && a.target.Err != nil, checkVersion(a) != nil:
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
	a.piped = []byte(doc.Source) // the body stays, because --id-hash is of the document as it was sent
}

// failSimulated answers an action that a simulation has failed or dropped.
func (w *work) failSimulated(a *action, err error) {
	switch {
	case errors.Is(err, es.ErrDropped):
		a.answer = noop(a)
	case es.HasStatus(err, http.StatusForbidden), es.HasType(err, "security_exception") && !es.HasStatus(err, http.StatusUnauthorized):
		// The client could make this write directly, so it must not drop the document.
		w.alarms.failingWrites(err)
		a.answer = failed(a, refuse(http.StatusServiceUnavailable, err.Error()))
	default:
		w.failAction(a, err)
	}
}
