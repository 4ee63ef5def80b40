package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/records"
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

var updateFields = []string{"doc", "script", "upsert", "doc_as_upsert", "scripted_upsert", "detect_noop", "_source"}

// withoutUpsert returns a body that cannot make a document, and the document that an update would have made.
// It refuses what would fail the whole bulk that the action joins.
func withoutUpsert(a *action) (body, upsert []byte, err error) {
	if a.verb == verbDelete {
		return nil, nil, nil
	}
	if body, err = es.DocumentLine(a.body); err != nil || a.verb != verbUpdate {
		return body, nil, err
	}
	update := gjson.ParseBytes(body)
	for key := range update.ForEach {
		if !slices.Contains(updateFields, key.Str) {
			return nil, nil, unsupported("[" + key.Str + "] in an update")
		}
	}
	doc, made := update.Get("doc"), update.Get("upsert")
	if update.Get("doc_as_upsert").Bool() {
		made = doc
	}
	source := update.Get("_source")
	switch {
	case update.Get("scripted_upsert").Bool():
		return nil, nil, unsupported("[scripted_upsert]")
	case doc.Exists() == update.Get("script").Exists(), doc.Exists() && !doc.IsObject():
		return nil, nil, newFailure(http.StatusBadRequest, "action_request_validation_exception", "an update needs either a script or a doc")
	case !made.Exists() || made.Type == gjson.Null:
	case a.conditional:
		return nil, nil, unsupported("[if_seq_no] with an upsert")
	case a.wantsSource || source.Exists() && source.Type != gjson.False:
		return nil, nil, unsupported("[_source] with an upsert")
	default:
		upsert = []byte(made.Raw)
	}
	return []byte(records.Without(update, "upsert", "doc_as_upsert")), upsert, nil
}

// forwarder sends one request's actions upstream, with that request's parameters.
type forwarder struct {
	client  es.Client
	params  url.Values
	batcher batch.Batcher[forwarded, answer]
}

type forwarded struct {
	id   string
	text []byte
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
	return f.batcher.Do(ctx, forwarded{a.id, text}, nil)
}

// sendPlaced matches answers by ID, as a pipeline can reorder them. No ID is here twice: its actions take turns.
func (f *forwarder) sendPlaced(ctx context.Context, actions []forwarded) ([]answer, error) {
	var body strings.Builder
	for _, a := range actions {
		body.Write(a.text)
	}
	params := url.Values{}
	for name, values := range f.params {
		if name != "routing" && name != "require_alias" { // those were about the name that the client used
			params[name] = values
		}
	}
	answers, err := f.bulk(ctx, "/_bulk", params, body.String(), len(actions))
	if err != nil {
		return nil, err
	}
	byID := make(map[string]answer, len(answers))
	for _, got := range answers {
		byID[gjson.Get(got.raw, "_id").Str] = got
	}
	for i, a := range actions {
		var ok bool
		if answers[i], ok = byID[a.id]; !ok {
			renamed := refuse(http.StatusServiceUnavailable, es.ErrRenamed.Error())
			answers[i] = answer{status: renamed.status, failure: renamed}
		}
	}
	return answers, nil
}

// sendAsTheyAre forwards actions in one bulk, in order, as the client wrote them.
func (f *forwarder) sendAsTheyAre(ctx context.Context, path string, actions []*action) ([]answer, error) {
	var body strings.Builder
	for _, a := range actions {
		body.Write(a.text)
	}
	return f.bulk(ctx, path, f.params, body.String(), len(actions))
}

func (f *forwarder) bulk(ctx context.Context, path string, params url.Values, body string, count int) ([]answer, error) {
	reply, err := f.client.Do(ctx, es.Request{Method: http.MethodPost, Path: path, Params: params, Body: body, Lines: true})
	if err != nil {
		return nil, err
	}
	answers := make([]answer, 0, count)
	for _, wrapper := range gjson.Get(reply, "items").Array() {
		for _, item := range wrapper.ForEach {
			answers = append(answers, answer{status: int(item.Get("status").Int()), raw: item.Raw})
		}
	}
	if len(answers) != count {
		return nil, es.Uncertain(fmt.Errorf("the reply to a bulk of %d items has %d", count, len(answers)))
	}
	return answers, nil
}
