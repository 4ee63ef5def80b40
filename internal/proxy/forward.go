package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// forward sends updates, deletes and conditional index actions to their places.
func (w *work) forward(ctx context.Context, actions []*action) {
	params := maps.Clone(w.options.upstream)
	for _, name := range []string{"routing", "require_alias", "require_data_stream"} {
		params.Del(name) // it was about the name that the client used
	}
	w.persist(ctx, actions, func(actions []*action) []error {
		deliveries := w.deliver(ctx, "/_bulk", params, actions, placedText)
		matchByID(actions, deliveries)
		errs := make([]error, len(actions))
		for i, a := range actions {
			errs[i] = w.takeDelivery(a, deliveries[i])
		}
		return errs
	})
}

// placedText spells an action for its place, so that it cannot make a document.
func placedText(dst []byte, a *action) []byte {
	dst = append(append(append(dst, `{"`...), a.verb...), `":{"_id":`...)
	dst = es.AppendString(dst, a.id)
	dst = es.AppendField(dst, "_index", a.place.index)
	dst = es.AppendField(dst, "routing", a.place.routing)
	if a.verb == verbIndex {
		dst = es.AppendField(dst, "pipeline", a.pipeline)
	}
	dst = append(append(dst, a.carried...), "}}\n"...)
	switch a.verb {
	case verbDelete:
		return dst
	case verbUpdate:
		return append(append(dst, withoutUpsert(a.body)...), '\n')
	default:
		return append(append(dst, a.body...), '\n')
	}
}

// takeDelivery answers a forwarded action, leaves it for the next round, or returns its error.
func (w *work) takeDelivery(a *action, got delivery) error {
	if got.raw == "" {
		return undelivered(got.err, a.verb == verbDelete && !a.conditional)
	}
	switch class := fault.Classify(got.err); {
	case a.upsert != nil && got.status == http.StatusNotFound:
		w.repeatUpsert(a, "")
		return nil
	case class == fault.Throttled, class == fault.Rejected && got.status >= http.StatusInternalServerError:
		return got.err
	case class == fault.Unknown:
		return undelivered(got.err, a.verb == verbDelete && !a.conditional)
	case class == fault.Blocked && a.place.index == a.target.Index, es.HasType(got.err, "index_closed_exception"):
		return got.err // no fault of this document, unlike a correction to a read-only past
	}
	a.answer = answer{status: got.status, outcome: forwarded, raw: got.raw}
	if got.status < http.StatusMultipleChoices && a.place.found && a.leaves(a.place.index, a.place.routing) {
		a.answer.diverted, a.answer.index = true, a.place.index
	}
	return nil
}

// undelivered says what it means for an action that the engine did not answer it.
func undelivered(err error, repeatable bool) error {
	switch {
	case fault.Classify(err) == fault.Unknown && !repeatable:
		return unknownOutcome(err)
	case es.HasStatus(err, http.StatusBadRequest), es.HasStatus(err, http.StatusRequestEntityTooLarge):
		return fault.Reject(err) // deliver has sent it alone
	default:
		return err
	}
}

// passOn forwards the actions that do not concern the guard, in order, as the client wrote them.
func (w *work) passOn(ctx context.Context) {
	text := func(dst []byte, a *action) []byte { return append(dst, a.text...) }
	if hasTypes, _ := w.engineHasTypes(); w.asksForVersion7() && !hasTypes {
		text = untypedText
	}
	w.persist(ctx, w.untouched, func(actions []*action) []error {
		errs := make([]error, len(actions))
		for i, got := range w.deliver(ctx, w.route.bulkPath(), w.options.upstream, actions, text) {
			switch {
			case got.raw == "":
				errs[i] = undelivered(got.err, false)
			case got.status == http.StatusTooManyRequests:
				actions[i].answer = answer{status: got.status, outcome: retryable, raw: got.raw}
			default:
				actions[i].answer = answer{status: got.status, outcome: forwarded, raw: got.raw}
			}
		}
		return errs
	})
}

// untypedText leaves out the _type that Elasticsearch 8 ignores for this client, and refuses from the proxy.
func untypedText(dst []byte, a *action) []byte {
	if !a.hasType {
		return append(dst, a.text...)
	}
	line, rest, _ := bytes.Cut(a.text, newline)
	fields := address.Without(gjson.GetBytes(line, string(a.verb)), "_type")
	return fmt.Appendf(dst, "{%q:%s}\n%s", a.verb, fields, rest)
}

// delivery is the engine's item for one action, or why there is none.
type delivery struct {
	status int
	raw    string
	err    error
}

// matchByID undoes what a pipeline does to the order of answers. No ID is here twice: its actions take turns.
func matchByID(actions []*action, deliveries []delivery) {
	byID := make(map[string]delivery, len(deliveries))
	for _, got := range deliveries {
		byID[gjson.Get(got.raw, "_id").Str] = got
	}
	for i, a := range actions {
		if got, ok := byID[a.id]; ok {
			deliveries[i] = got
		} else if deliveries[i].raw != "" {
			deliveries[i] = delivery{err: es.ErrRenamed}
		}
	}
}

// deliver halves a bulk that the engine refuses whole, which stores nothing. Otherwise one malformed
// action would give its neighbours a 400, and their shippers would drop them.
func (w *work) deliver(ctx context.Context, path string, params url.Values, actions []*action, text func([]byte, *action) []byte) []delivery {
	var body strings.Builder
	var line []byte
	for _, a := range actions {
		line = text(line[:0], a)
		body.Write(line)
	}
	reply, err := w.caller.client.Do(ctx, es.Request{Method: http.MethodPost, Path: path, Params: params, Body: body.String(), Lines: true})
	refusedWhole := es.HasStatus(err, http.StatusBadRequest) || es.HasStatus(err, http.StatusRequestEntityTooLarge)
	if half := len(actions) / 2; half > 0 && refusedWhole {
		return append(w.deliver(ctx, path, params, actions[:half], text), w.deliver(ctx, path, params, actions[half:], text)...)
	}
	deliveries := make([]delivery, 0, len(actions))
	for _, wrapper := range gjson.Get(reply, "items").ForEach {
		for _, item := range wrapper.ForEach {
			got := delivery{status: int(item.Get("status").Int()), raw: item.Raw}
			if e := item.Get("error"); e.Exists() {
				got.err = &es.Error{Status: got.status, Type: e.Get("type").Str, Reason: e.Get("reason").Str, Raw: e.Raw}
			}
			deliveries = append(deliveries, got)
		}
	}
	if err == nil && len(deliveries) != len(actions) {
		err = fault.Uncertain(errors.New("short reply"))
	}
	if err != nil {
		deliveries = make([]delivery, len(actions))
		for i := range deliveries {
			deliveries[i].err = err
		}
	}
	return deliveries
}
