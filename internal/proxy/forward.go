package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// passOn forwards the actions that do not concern the guard, in order, as the client wrote them.
// It returns the engine's reply if that refuses them as a whole, for good.
func (w *work) passOn(ctx context.Context) (refusal *response) {
	var body []byte
	for _, a := range w.untouched {
		body = append(body, a.text...)
	}
	params := maps.Clone(w.route.params)
	params.Del("filter_path")
	params.Del("pretty")
	params.Set("format", "json")

	var reply response
	err := w.retry(ctx, func() (err error) {
		request := w.withBody(w.route.bulkPath(), params.Encode(), body)
		if w.caller.transport.compresses {
			compress(request)
		}
		reply, err = w.fetch(request)
		if err == nil && reply.status != http.StatusOK {
			err = es.ReplyError(reply.status, string(reply.body))
		}
		// A 503 says that the request was not taken, and a client would send it again directly too.
		if es.MayLand(err) && !es.HasStatus(err, http.StatusServiceUnavailable) {
			return unknownOutcome(err)
		}
		if es.HasStatus(err, http.StatusServiceUnavailable) {
			return w.failureOf(err)
		}
		return err
	})
	if err == nil {
		err = w.takeItems(reply)
	}
	if _, isOwn := errors.AsType[*failure](err); err != nil && !isOwn && !fault.Classify(err).Transient() && reply.status != 0 {
		refusal, err = &reply, busy("the engine has refused this bulk as a whole: "+err.Error())
	}
	if err != nil {
		w.failAll(w.untouched, err)
	}
	return refusal
}

func (w *work) takeItems(reply response) error {
	items := gjson.GetBytes(reply.body, "items").Array()
	if len(items) != len(w.untouched) {
		return unknownOutcome(fmt.Errorf("the reply to a bulk of %d items has %d", len(w.untouched), len(items)))
	}
	for i, a := range w.untouched {
		a.answer = answer{status: int(items[i].Get("*.status").Int()), outcome: forwarded, raw: items[i].Raw}
	}
	return nil
}
