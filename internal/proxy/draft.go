package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

// draft is what the engine would make of an upsert's document before it used it. The engine never sees
// the upsert, since that could make a second copy, so those steps are taken in a simulation.
type draft struct {
	source []byte // the document to create or, if the ID has one, the partial document to merge
	piped  bool   // its first pipeline has run
}

// draftUpserts drafts anew in each round, because a draft depends on whether the document exists.
func (w *work) draftUpserts(ctx context.Context, actions []*action) {
	var toPipe, toScript []*action
	for _, a := range actions {
		a.draft = draft{}
		if a.answered() || a.upsert == nil {
			continue
		}
		scripted := a.upsertScript != "" && !a.place.found
		if scripted {
			toScript = append(toScript, a)
		}
		if a.docAsUpsert || scripted || w.config.ResolvePipelines && !a.place.found {
			toPipe = append(toPipe, a)
		}
	}
	w.pipeUpserts(ctx, toPipe)
	w.scriptUpserts(ctx, toScript)
}

// pipeUpserts keeps only the source that comes out: in the engine too, no pipeline moves an update.
func (w *work) pipeUpserts(ctx context.Context, actions []*action) {
	var trials []*trial
	w.persist(ctx, actions, func(actions []*action) []error {
		errs := make([]error, len(actions))
		for i, a := range actions {
			if i > 0 && fault.Classify(errs[i-1]).Transient() {
				errs[i] = errs[i-1] // in an outage, one failure speaks for all
				continue
			}
			var pipelines []string
			pipelines, errs[i] = w.caller.upsertPipelines(ctx, a)
			if len(pipelines) > 0 {
				trials = append(trials, &trial{action: a, processors: pipelineCalls(pipelines), source: a.upsert})
			}
		}
		return errs
	})
	w.simulate(ctx, trials)
	for _, t := range trials {
		if t.err != nil {
			w.failSimulated(t.action, t.err)
			continue
		}
		t.action.draft = draft{source: t.source, piped: true}
	}
}

// upsertPipelines returns the pipelines that the action's write would not run by itself.
func (c *caller) upsertPipelines(ctx context.Context, a *action) ([]string, error) {
	if a.place.found {
		settings, err := c.settings.Get(ctx, a.place.index)
		return settings.Pipelines(a.pipeline), err
	}
	if a.target.Unwritable != nil {
		return nil, nil // the guard will say why
	}
	settings, err := c.settings.Get(ctx, a.index)
	if err != nil {
		return nil, err
	}
	// No create can skip the final pipeline.
	return names.Settings{Default: settings.Default}.Pipelines(a.pipeline), nil
}

func pipelineCalls(pipelines []string) string {
	calls := make([]string, len(pipelines))
	for i, name := range pipelines {
		calls[i] = `{"pipeline":{"name":` + es.Quote(name) + `}}`
	}
	return strings.Join(calls, ",")
}

// scriptUpserts runs the scripts of scripted upserts in a script processor. There ctx is the document,
// so a document in the shape of an update's ctx gives a script what it expects.
func (w *work) scriptUpserts(ctx context.Context, actions []*action) {
	var trials []*trial
	for _, a := range actions {
		if !a.answered() {
			scope := fmt.Appendf(nil, `{"op":"create","_now":%d,"_source":%s}`, time.Now().UnixMilli(), a.document())
			trials = append(trials, &trial{action: a, processors: `{"script":` + a.upsertScript + `}`, source: scope})
		}
	}
	w.simulate(ctx, trials)
	for _, t := range trials {
		a := t.action
		switch {
		case fault.Classify(t.err) == fault.Rejected:
			w.failAction(a, scriptFailure(t.err))
		case t.err != nil:
			w.failSimulated(a, t.err)
		case gjson.GetBytes(t.source, "op").Str != "create":
			a.answer = noop(a)
		default:
			a.draft.source = []byte(gjson.GetBytes(t.source, "_source").Raw)
		}
	}
}

func scriptFailure(err error) *failure {
	cause := inEngineWords(http.StatusBadRequest, err)
	return &failure{cause.status, `{"type":"illegal_argument_exception","reason":"failed to execute script","caused_by":` + cause.object + `}`}
}
