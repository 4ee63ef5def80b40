package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// guardAll offers documents to the guard in one call, which keeps their order.
func (w *work) guardAll(ctx context.Context, actions []*action) {
	if len(actions) == 0 {
		return
	}
	params := w.options.passed.Encode()
	requests := make([]guard.Request, len(actions))
	for i, a := range actions {
		requests[i] = w.request(a, params)
	}
	results, _ := w.caller.guard.CreateOrLocateAll(driver.Lingering(ctx), requests) // each result has its own error
	for i, a := range actions {
		w.takeResult(a, &results[i])
	}
}

func (a *action) document() []byte {
	if a.relayed.Body != nil {
		return a.relayed.Body
	}
	return a.body
}

func (w *work) request(a *action, params string) guard.Request {
	duplicates := w.config.Duplicates
	relayed := &a.relayed
	relayed.Body, relayed.IsSingle, relayed.Fields, relayed.Params = a.document(), w.route.kind != bulk, a.fields, params
	if a.mappingType != "" && a.mappingType != "_doc" && !w.asksForVersion7() {
		relayed.Fields += `,"_type":` + es.Quote(a.mappingType) // Elasticsearch 7 gives it to a new index
	}
	req := guard.Request{
		ID: a.id, Index: a.index, Routing: a.routing, Pipeline: a.pipeline, Body: relayed, Refresh: w.options.refresh,
		WaitForActiveShards: w.options.activeShards, DynamicTemplates: a.dynamicTemplates,
		Version: a.version, VersionType: a.versionType,
		Replace:     a.verb == verbIndex,
		Update:      a.verb == verbUpdate,
		Delete:      a.verb == verbDelete,
		SkipRouting: a.verb == verbCreate,
		Compare:     a.verb != verbDelete && !a.versioned() && duplicates == DuplicatesVerify,
		Fetch:       a.verb == verbCreate && duplicates == DuplicatesSkip && w.route.kind != bulk, // for its version
	}
	if a.conditional() {
		req.If = resolver.Version{SeqNo: *a.ifSeqNo, PrimaryTerm: *a.ifPrimaryTerm}
	}
	return req
}

func (w *work) takeResult(a *action, result *guard.Result) {
	a.id = cmp.Or(result.ID, a.id) // the guard may have met a pipeline that the proxy could not see
	stored := answer{status: http.StatusOK, index: a.indexOf(result), stored: result}
	switch result.Outcome {
	case guard.Created:
		stored.status, stored.outcome = http.StatusCreated, created
	case guard.Replaced:
		stored.outcome = replaced
		if a.verb == verbIndex && result.From.Index != "" && result.From.Index != result.Index {
			stored.status, stored.outcome = http.StatusCreated, created // as the engine would say of that index
		}
	case guard.Unchanged:
		if result.Differs {
			w.takeDuplicate(a, result)
			return
		}
		stored.outcome = unchanged
	case guard.Deleted:
		stored.outcome = deleted
	case guard.NotFound:
		stored = missing(a, result)
	case guard.Stale:
		stored = stale(a, result)
	case guard.Conflict:
		stored = conflict(a, result)
	case guard.Located:
		w.takeDuplicate(a, result)
		return
	default:
		w.takeFailure(a, result)
		return
	}
	a.answer = stored
	a.answer.moved = result.From.Index != ""
}

// missing answers a change that has reached no document, as the engine would.
func missing(a *action, result *guard.Result) answer {
	got := answer{status: http.StatusNotFound, outcome: notFound, index: a.indexOf(result)}
	switch {
	case a.verb == verbUpdate:
		got.failure = documentFailure(got.status, "document_missing_exception", a.id, "document missing", got.index)
	case a.verb == verbDelete && a.target.Missing && !a.versioned():
		got.failure = newFailure(got.status, "index_not_found_exception", "no such index ["+a.index+"]")
	case a.conditional():
		return conflict(a, result)
	default:
		got.stored = result
	}
	return got
}

func (w *work) takeDuplicate(a *action, result *guard.Result) {
	got := answer{status: http.StatusOK, outcome: located, index: result.Index}
	switch {
	case w.config.Duplicates == DuplicatesSkip && (a.verb == verbCreate || a.target.scope.Immutable):
		// Any other index action may be a client's reindex, which a success would let drop the only copy.
		got.stored = result
	case w.config.Duplicates == DuplicatesVerify && result.Differs:
		// Not 409, which shippers take for a harmless duplicate.
		got.status, got.outcome = http.StatusBadRequest, differs
		reason := "a document with this ID exists, and has other content"
		if result.Difference != "" {
			reason += " in [" + result.Difference + "]"
		}
		got.failure = documentFailure(got.status, "createonce_content_differs_exception", a.id, reason, result.Index).because(reasonDiffers)
	default:
		got.status = http.StatusConflict
		got.failure = documentFailure(got.status, "version_conflict_engine_exception", a.id, "version conflict, document already exists", result.Index)
	}
	a.answer = got
}

// documentFailure avoids fmt, because a replay makes one for each document.
func documentFailure(status int, errorType, id, reason, holder string) *failure {
	object := append(make([]byte, 0, 256), `{"type":"`...)
	object = append(object, errorType...)
	object = es.AppendString(append(object, `","reason":`...), "["+id+"]: "+reason)
	object = es.AppendField(object, "index", holder)
	// The Java clients cannot print an error that has an index and no UUID. This is the engine's "unknown".
	return &failure{status: status, object: string(append(object, `,"index_uuid":"_na_"}`...))}
}

func (w *work) takeFailure(a *action, result *guard.Result) {
	err := result.Err
	if errors.Is(err, es.ErrDropped) {
		a.answer = noop(a)
		return
	}
	if errors.Is(err, guard.ErrRejected) && a.verb != verbDelete {
		if _, malformed := documentLine(a.document()); malformed != nil {
			err = malformed
		}
	}
	w.failAction(a, err)
}

// makeStreams creates the missing targets of actions that require a data stream. The guard would settle for an index.
func (w *work) makeStreams(ctx context.Context) {
	tried := map[*target]error{}
	for _, a := range w.guarded {
		if a.answered() || !a.requireStream || !a.target.Missing || a.verb == verbDelete || w.config.Guard.RequireIndex {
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
