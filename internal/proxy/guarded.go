package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/pipeline"
)

// guardAll offers documents to the guard in one call, which keeps their order.
func (w *work) guardAll(ctx context.Context, actions []*action) {
	if len(actions) == 0 {
		return
	}
	requests := make([]guard.Request, len(actions))
	for i, a := range actions {
		requests[i] = w.request(a)
	}
	results, _ := w.caller.guard.CreateOrLocateAll(ctx, requests) // each result has its own error
	for i, a := range actions {
		w.takeResult(a, &results[i])
	}
	w.fetchUpserted(ctx, actions)
}

func (a *action) document() []byte {
	switch {
	case a.draft.source != nil:
		return a.draft.source
	case a.verb == verbUpdate:
		return a.upsert
	default:
		return a.body
	}
}

func (w *work) request(a *action) guard.Request {
	duplicates, ingest := w.config.Duplicates, a.pipeline
	if a.draft.piped {
		ingest = pipeline.None
	}
	return guard.Request{
		ID: a.id, Index: a.index, Routing: a.routing, Pipeline: ingest, Body: a.document(), Refresh: w.options.refresh,
		WaitForActiveShards: w.options.activeShards, DynamicTemplates: a.dynamicTemplates,
		Version: a.version, VersionType: a.versionType,
		Replace:     a.verb == verbIndex,
		Delete:      a.verb == verbDelete,
		SkipRouting: a.verb == verbCreate || a.verb == verbUpdate,
		Fetch:       a.verb == verbCreate && (duplicates == DuplicatesVerify || duplicates == DuplicatesOK && w.route.kind != bulk),
	}
}

func (w *work) takeResult(a *action, result *guard.Result) {
	if result.Unanswered && result.Outcome != guard.Created && a.isScriptedUpdate() {
		// The stored document may be this upsert's own, and the script must not run on top of it.
		a.answer = failed(a, unknownOutcome(errors.New("the engine did not answer the write of the upsert")))
		return
	}
	switch result.Outcome {
	case guard.Created:
		a.answer = answer{status: http.StatusCreated, outcome: created, index: result.Index, stored: result}
	case guard.Replaced:
		a.answer = answer{status: http.StatusOK, outcome: replaced, index: result.Index, stored: result}
	case guard.Deleted:
		a.answer = answer{status: http.StatusOK, outcome: deleted, index: result.Index, stored: result}
	case guard.NotFound:
		a.answer = answer{status: http.StatusNotFound, outcome: notFound, index: a.indexOf(result), stored: result}
		return
	case guard.Stale:
		a.answer = stale(a, result)
		return
	case guard.Located:
		w.takeDuplicate(a, result)
		return
	default:
		w.takeFailure(a, result)
		return
	}
	a.place = place{result.Index, result.Routing, true}
	a.answer.diverted = result.Diverted && a.leavesName()
}

func (w *work) takeDuplicate(a *action, result *guard.Result) {
	got := answer{status: http.StatusOK, outcome: located, index: result.Index}
	switch {
	case a.verb == verbUpdate:
		w.repeatUpsert(a, result.Index)
		return
	case w.config.Duplicates == DuplicatesOK:
		got.stored = result
	case w.config.Duplicates == DuplicatesVerify && result.Differs:
		// Not 409, which shippers take for a harmless duplicate.
		got.status, got.outcome = http.StatusBadRequest, differs
		got.failure = duplicate(got.status, "createonce_content_differs_exception", a.id, "a document with this ID exists, and has other content", result.Index)
	default:
		got.status = http.StatusConflict
		got.failure = duplicate(got.status, "version_conflict_engine_exception", a.id, "version conflict, document already exists", result.Index)
	}
	a.answer = got
}

// duplicate avoids fmt, because a replay makes one for each document.
func duplicate(status int, errorType, id, reason, holder string) *failure {
	object := append(make([]byte, 0, 256), `{"type":"`...)
	object = append(object, errorType...)
	object = es.AppendString(append(object, `","reason":`...), "["+id+"]: "+reason)
	object = es.AppendField(object, "index", holder)
	// The Java clients cannot print an error that has an index and no UUID. This is the engine's "unknown".
	return &failure{status, string(append(object, `,"index_uuid":"_na_"}`...))}
}

func (w *work) takeFailure(a *action, result *guard.Result) {
	err := result.Err
	if errors.Is(err, es.ErrDropped) {
		a.answer = noop(a)
		return
	}
	if errors.Is(err, guard.ErrConfined) {
		err = confinement(err)
	}
	if errors.Is(err, guard.ErrRejected) && a.verb != verbDelete {
		if _, malformed := documentLine(a.document()); malformed != nil {
			err = malformed
		}
	}
	w.failAction(a, err)
	a.answer.diverted = result.Diverted
}

// makeStreams creates the missing targets of actions that require a data stream. The guard would settle for an index.
func (w *work) makeStreams(ctx context.Context, turn []*action) {
	tried := map[*target]error{}
	for _, a := range turn {
		if !a.requireStream || !a.target.Missing || !a.offersDocument() && a.upsert == nil || a.answered() || w.config.Guard.RequireIndex {
			continue
		}
		err, known := tried[a.target]
		if !known {
			err = w.retry(ctx, func() error { return w.caller.makeStream(ctx, a.target.Index) })
			tried[a.target] = err
		}
		if err != nil {
			w.failAction(a, err)
		}
	}
}

func (c *caller) makeStream(ctx context.Context, name string) error {
	_, err := c.client.Do(ctx, es.Request{Method: http.MethodPut, Path: es.Path("_data_stream", name)})
	switch {
	case err == nil, es.HasType(err, "resource_already_exists_exception"):
		return nil
	case es.HasType(err, "illegal_argument_exception") && strings.Contains(err.Error(), "template"):
		return noSuchIndex(name, "require_data_stream", "a data stream")
	case fault.Classify(err).Transient():
		return err
	default:
		return fmt.Errorf("create data stream %q: %w", name, err)
	}
}

func (a *action) isScriptedUpdate() bool {
	return a.verb == verbUpdate && gjson.GetBytes(a.body, "script").Exists()
}
