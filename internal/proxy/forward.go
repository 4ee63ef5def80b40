package proxy

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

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
		errs := make([]error, 0, len(actions))
		for len(errs) < len(actions) {
			batch := firstBatch(actions[len(errs):])
			answers := w.deliver(ctx, es.Bulk{Params: params}, batch, placedText)
			for i, a := range batch {
				errs = append(errs, w.takeDelivery(a, &answers[i]))
			}
		}
		return errs
	})
}

// firstBatch returns as many actions as one request should copy.
func firstBatch(actions []*action) []*action {
	size := 0
	for i, a := range actions {
		size += len(a.text)
		if i > 0 && size > es.BatchBytes {
			return actions[:i]
		}
	}
	return actions
}

// placedText spells an action for its place, so that it cannot make a document.
func placedText(a *action) []byte {
	const framing = 64
	text := make([]byte, 0, framing+len(a.id)+len(a.place.index)+len(a.place.routing)+len(a.carried)+len(a.body))
	text = append(text, `{"`...)
	text = append(text, a.verb...)
	text = es.AppendString(append(text, `":{"_id":`...), a.id)
	text = es.AppendField(text, "_index", a.place.index)
	text = es.AppendField(text, "routing", a.place.routing)
	if a.verb == verbIndex {
		text = es.AppendField(text, "pipeline", a.pipeline)
	}
	text = append(text, a.carried...)
	text = append(text, "}}\n"...)
	switch a.verb {
	case verbDelete:
		return text
	case verbUpdate:
		text = append(text, withoutUpsert(a)...)
	default:
		text = append(text, a.body...)
	}
	return append(text, '\n')
}

// takeDelivery answers a forwarded action, leaves it for the next round, or returns its error.
func (w *work) takeDelivery(a *action, got *es.Written) error {
	if got.Raw == "" {
		return undelivered(got.Err, a.verb == verbDelete && !a.conditional)
	}
	switch class := fault.Classify(got.Err); {
	case a.upsert != nil && got.Status == http.StatusNotFound:
		w.repeatUpsert(a, "")
		return nil
	case class == fault.Throttled, class == fault.Rejected && got.Status >= http.StatusInternalServerError:
		return got.Err
	case class == fault.Unknown:
		return undelivered(got.Err, a.verb == verbDelete && !a.conditional)
	case class == fault.Blocked && a.place.index == a.target.Index, es.HasType(got.Err, "index_closed_exception"):
		return got.Err // no fault of this document, unlike a correction to a read-only past
	case class == fault.Refused && es.HasType(got.Err, "illegal_argument_exception"):
		return got.Err // a fault of the set-up, such as a missing pipeline
	}
	a.answer = answer{status: got.Status, outcome: forwarded, raw: got.Raw}
	if got.Status < http.StatusMultipleChoices && a.place.found && a.leavesName() {
		a.answer.diverted, a.answer.index = true, a.place.index
	}
	return nil
}

// undelivered says what it means for an action that the engine did not answer it.
func undelivered(err error, repeatable bool) error {
	switch {
	case fault.Classify(err) == fault.Unknown && !repeatable:
		return unknownOutcome(err)
	case refusedWhole(err):
		return fault.Reject(err) // deliver has sent it alone
	default:
		return err
	}
}

// passOn forwards the actions that do not concern the guard, in order, as the client wrote them.
func (w *work) passOn(ctx context.Context) {
	text := func(a *action) []byte { return a.text }
	hasTypes, _ := w.engineHasTypes() // if the engine is away, the actions will hear of it
	if w.asksForVersion7() && !hasTypes {
		text = untypedText
	}
	bulk := es.Bulk{Index: w.route.index, Params: w.options.upstream, InOrder: true}
	w.persist(ctx, w.untouched, func(actions []*action) []error {
		errs := make([]error, len(actions))
		for i, got := range w.deliver(ctx, bulk, actions, text) {
			switch {
			case got.Raw == "":
				errs[i] = undelivered(got.Err, false)
			case got.Status == http.StatusTooManyRequests:
				actions[i].answer = answer{status: got.Status, outcome: retryable, raw: got.Raw}
			default:
				actions[i].answer = answer{status: got.Status, outcome: forwarded, raw: got.Raw}
			}
		}
		return errs
	})
}

// untypedText leaves out the _type that Elasticsearch 8 ignores for this client, and refuses from the proxy.
func untypedText(a *action) []byte {
	if !a.hasType {
		return a.text
	}
	line, rest, _ := bytes.Cut(a.text, newline)
	fields := address.Without(gjson.GetBytes(line, string(a.verb)), "_type")
	return fmt.Appendf(nil, "{%q:%s}\n%s", a.verb, fields, rest)
}

// deliver halves a bulk that the engine refuses whole. Otherwise one malformed action would give its
// neighbours a 400, and their shippers would drop them.
//
// Such a refusal stores nothing, except on Elasticsearch with rest.incremental_bulk, under memory pressure.
// Its reply does not show that, and a 502 would only make the client repeat the same bulk without end.
func (w *work) deliver(ctx context.Context, bulk es.Bulk, actions []*action, spell func(*action) []byte) []es.Written {
	writes := make([]es.Write, len(actions))
	for i, a := range actions {
		writes[i] = es.Write{Verbatim: true, ID: a.id, Body: spell(a)}
	}
	answers, err := bulk.Send(ctx, w.caller.client, writes)
	if err == nil {
		return answers
	}
	half := len(actions) / 2
	if half > 0 && refusedWhole(err) {
		first := w.deliver(ctx, bulk, actions[:half], spell)
		return append(first, w.deliver(ctx, bulk, actions[half:], spell)...)
	}
	return slices.Repeat([]es.Written{{Err: err}}, len(actions))
}

func refusedWhole(err error) bool {
	return es.HasStatus(err, http.StatusBadRequest) || es.IsTooLarge(err)
}
