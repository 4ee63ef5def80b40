package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// trial is one upsert's document on its way through ingest processors, in a simulation that stores nothing.
type trial struct {
	action     *action
	processors string // JSON objects, with commas between them
	source     []byte // what goes in, and then what came out
	err        error
}

// simulate runs trials. Those with the same processors share a request.
func (w *work) simulate(ctx context.Context, trials []*trial) {
	const atOnce = 4
	alike := map[string][]*trial{}
	for _, t := range trials {
		alike[t.processors] = append(alike[t.processors], t)
	}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for _, group := range alike {
		running.Go(func() error {
			w.simulateAlike(ctx, group)
			return nil
		})
	}
	_ = running.Wait() // each trial has its own error
}

// simulateAlike halves a group that is too large, or that the engine refuses whole, as it does for one repeated key.
func (w *work) simulateAlike(ctx context.Context, trials []*trial) {
	size := 0
	for _, t := range trials {
		size += len(t.source)
	}
	half := len(trials) / 2
	if half == 0 || size <= es.BatchBytes && len(trials) <= es.BatchItems {
		err := w.retry(ctx, func() error { return w.caller.simulate(ctx, trials) })
		if err == nil {
			return
		}
		if half == 0 || fault.Classify(err) != fault.Rejected {
			for _, t := range trials {
				t.err = err
			}
			return
		}
	}
	w.simulateAlike(ctx, trials[:half])
	w.simulateAlike(ctx, trials[half:])
}

// simulate sends one request, and fills in the trials unless it fails.
func (c *caller) simulate(ctx context.Context, trials []*trial) error {
	body := []byte(`{"pipeline":{"processors":[` + trials[0].processors + `]},"docs":[`)
	for i, t := range trials {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(append(body, `{"_source":`...), t.source...)
		body = es.AppendField(body, "_index", t.action.index)
		body = es.AppendField(body, "_id", t.action.id)
		body = es.AppendField(body, "_routing", t.action.routing)
		body = append(body, '}')
	}
	reply, err := c.client.Do(ctx, es.Request{Method: http.MethodPost, Path: "/_ingest/pipeline/_simulate", Body: string(body) + "]}"})
	if err != nil {
		return simulationFailure(err)
	}
	answers := gjson.Get(reply, "docs").Array()
	if len(answers) != len(trials) {
		return fault.Uncertain(fmt.Errorf("the reply to a simulation of %d documents has %d", len(trials), len(answers)))
	}
	for i, answer := range answers {
		trials[i].take(answer)
	}
	return nil
}

func (t *trial) take(answer gjson.Result) {
	source, detail := answer.Get("doc._source"), answer.Get("error")
	switch {
	case answer.Type == gjson.Null:
		t.err = es.ErrDropped
	case source.Exists():
		t.source = []byte(source.Raw)
	default:
		refusal := &es.Error{Status: http.StatusBadRequest, Type: detail.Get("type").Str, Reason: detail.Get("reason").Str, Raw: strings.Clone(detail.Raw)}
		t.err = simulationFailure(refusal)
	}
}

// A simulation answers nearly everything with 400. These types and reasons are no fault of the document.
var (
	passingFault = regexp.MustCompile(`"type":"[a-z_]*(rejected_execution|circuit_breaking|timeout|node_|no_shard_available)`)
	setUpFault   = regexp.MustCompile(`non-existent pipeline|No processor type exists|no ingest nodes|unable to find script`)
)

func simulationFailure(err error) error {
	refusal, fromEngine := errors.AsType[*es.Error](err)
	err = fmt.Errorf("simulate an upsert's script or ingest pipeline: %w", access.Explain(err, ""))
	switch {
	case !fromEngine:
		return err
	case passingFault.MatchString(refusal.Raw):
		return fault.Uncertain(err)
	case setUpFault.MatchString(refusal.Reason):
		return fault.Mark(fault.Refused, err)
	case refusedWhole(err), refusal.Type == "exception": // this one is a 500 for a script that cannot be read
		return fault.Reject(err)
	default:
		return err
	}
}
