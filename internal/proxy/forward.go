package proxy

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// passOn forwards the actions that do not concern the guard, in order, as the client wrote them.
// It repeats only a request that the engine has certainly not stored.
func (w *work) passOn(ctx context.Context) {
	hasTypes, _ := w.engineHasTypes() // if the engine is away, the actions will hear of it
	writes := make([]es.Write, len(w.untouched))
	for i, a := range w.untouched {
		writes[i] = es.Write{Verbatim: true, Body: a.text}
		if w.asksForVersion7() && !hasTypes {
			writes[i].Body = untypedText(a)
		}
	}
	for i, got := range w.deliver(ctx, writes) {
		a := w.untouched[i]
		switch {
		case got.Raw != "" && got.Status == http.StatusTooManyRequests:
			a.answer = answer{status: got.Status, outcome: retryable, raw: got.Raw}
		case got.Raw != "":
			a.answer = answer{status: got.Status, outcome: forwarded, raw: got.Raw}
		case refusedWhole(got.Err):
			w.failAction(a, fault.Reject(got.Err)) // it was sent alone
		default:
			w.failAction(a, got.Err)
		}
	}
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
func (w *work) deliver(ctx context.Context, writes []es.Write) (answers []es.Written) {
	bulk := es.Bulk{Index: w.route.index, Params: w.options.upstream, InOrder: true}
	err := w.retry(ctx, func() (err error) {
		answers, err = bulk.Send(ctx, w.caller.client, writes)
		if es.MayLand(err) {
			return unknownOutcome(err)
		}
		return err
	})
	if err == nil {
		return answers
	}
	if half := len(writes) / 2; half > 0 && refusedWhole(err) {
		return append(w.deliver(ctx, writes[:half]), w.deliver(ctx, writes[half:])...)
	}
	return slices.Repeat([]es.Written{{Err: err}}, len(writes))
}

func refusedWhole(err error) bool {
	return es.HasStatus(err, http.StatusBadRequest) || es.IsTooLarge(err)
}
