package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// locate returns the place that is claimed for id, or nil, and whether the document is there.
func (c *caller) locate(ctx context.Context, id string) (place *resolver.Location, present bool, err error) {
	found, err := c.resolver.Locate(ctx, id)
	switch {
	case err == nil:
		return &found, true, nil
	case errors.Is(err, resolver.ErrIndexGone):
		return nil, false, nil
	case !errors.Is(err, resolver.ErrNotFound):
		return nil, false, err
	}
	claim, err := c.claims.Read(ctx, id)
	if claim == nil || err != nil {
		return nil, false, err
	}
	return &resolver.Location{ID: id, Index: claim.Index, Routing: claim.Routing}, false, nil
}

// forwarder sends one request's actions upstream, with that request's parameters.
type forwarder struct {
	client  es.Client
	params  url.Values
	batcher batch.Batcher[forwarded, delivery]
}

type forwarded struct {
	id   string
	text []byte
}

// delivery is the engine's answer to one action, or why there is none.
type delivery struct {
	answer
	err error
}

func newForwarder(client es.Client, params url.Values) *forwarder {
	f := &forwarder{client: client, params: params}
	f.batcher.Limits, f.batcher.Send = batch.DefaultLimits, f.sendPlaced
	f.batcher.Size = func(a *forwarded) int { return len(a.text) }
	return f
}

// send forwards an action to place, or with none to where the client aimed it.
func (f *forwarder) send(ctx context.Context, a *action, place *resolver.Location, body []byte) (answer, error) {
	if place == nil {
		place = &resolver.Location{Index: a.index, Routing: a.routing}
	}
	text := es.AppendString(fmt.Appendf(nil, `{%q:{"_id":`, a.verb), a.id)
	text = es.AppendField(es.AppendField(text, "_index", place.Index), "routing", place.Routing)
	if a.verb == verbIndex {
		text = es.AppendField(text, "pipeline", a.pipeline)
	}
	if text = append(append(text, a.carried...), "}}\n"...); a.verb != verbDelete {
		text = append(append(text, body...), '\n')
	}
	got, err := f.batcher.Do(ctx, forwarded{a.id, text}, nil)
	return got.answer, cmp.Or(err, got.err)
}

// sendPlaced matches answers by ID, as a pipeline can reorder them. No ID is here twice: its actions take turns.
func (f *forwarder) sendPlaced(ctx context.Context, actions []forwarded) ([]delivery, error) {
	params := url.Values{}
	for name, values := range f.params {
		if name != "routing" && name != "require_alias" { // those were about the name that the client used
			params[name] = values
		}
	}
	deliveries := f.deliver(ctx, "/_bulk", params, actions)
	byID := make(map[string]delivery, len(deliveries))
	for _, got := range deliveries {
		byID[gjson.Get(got.raw, "_id").Str] = got
	}
	for i, a := range actions {
		if got, ok := byID[a.id]; ok {
			deliveries[i] = got
		} else if deliveries[i].err == nil {
			deliveries[i] = delivery{err: refuse(http.StatusServiceUnavailable, es.ErrRenamed.Error())}
		}
	}
	return deliveries, nil
}

// sendAsTheyAre forwards actions in order, as the client wrote them.
func (f *forwarder) sendAsTheyAre(ctx context.Context, path string, actions []*action) []delivery {
	all := make([]forwarded, len(actions))
	for i, a := range actions {
		all[i].text = a.text
	}
	return f.deliver(ctx, path, f.params, all)
}

// deliver halves a bulk that the engine refuses whole, which stores nothing. Otherwise one malformed
// action would give its neighbours a 400, and their shippers would drop them.
func (f *forwarder) deliver(ctx context.Context, path string, params url.Values, actions []forwarded) []delivery {
	answers, err := f.bulk(ctx, path, params, actions)
	refusedWhole := es.HasStatus(err, http.StatusBadRequest) || es.HasStatus(err, http.StatusRequestEntityTooLarge)
	if half := len(actions) / 2; half > 0 && refusedWhole {
		return append(f.deliver(ctx, path, params, actions[:half]), f.deliver(ctx, path, params, actions[half:])...)
	}
	deliveries := make([]delivery, len(actions))
	for i := range deliveries {
		if deliveries[i].err = err; err == nil {
			deliveries[i].answer = answers[i]
		}
	}
	return deliveries
}

func (f *forwarder) bulk(ctx context.Context, path string, params url.Values, actions []forwarded) ([]answer, error) {
	var body strings.Builder
	for _, a := range actions {
		body.Write(a.text)
	}
	reply, err := f.client.Do(ctx, es.Request{Method: http.MethodPost, Path: path, Params: params, Body: body.String(), Lines: true})
	if err != nil {
		return nil, err
	}
	answers := make([]answer, 0, len(actions))
	for _, wrapper := range gjson.Get(reply, "items").Array() {
		for _, item := range wrapper.ForEach {
			answers = append(answers, answer{status: int(item.Get("status").Int()), raw: item.Raw})
		}
	}
	if len(answers) != len(actions) {
		return nil, fault.Uncertain(fmt.Errorf("the reply to a bulk of %d items has %d", len(actions), len(answers)))
	}
	return answers, nil
}
