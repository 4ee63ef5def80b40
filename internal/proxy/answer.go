package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

// answer is what became of one action. Exactly one of its last three fields says.
type answer struct {
	status  int
	index   string
	stored  *guard.Result
	failure *failure
	raw     string // the engine's own item
}

func (a answer) retryable() bool {
	return a.status == http.StatusTooManyRequests || a.status >= http.StatusInternalServerError
}

// failure is an error in the engine's shape.
type failure struct {
	status int
	object string
}

func (f *failure) Error() string { return f.object }

func newFailure(status int, errorType, reason string) *failure {
	return &failure{status, fmt.Sprintf(`{"type":%q,"reason":%s}`, errorType, es.Quote(strings.ToValidUTF8(reason, "\ufffd")))}
}

func refuse(status int, reason string) *failure {
	if status >= http.StatusInternalServerError {
		return newFailure(status, "createonce_unavailable_exception", "createonce: "+reason)
	}
	return newFailure(status, "illegal_argument_exception", "createonce: "+reason)
}

func busy(reason string) *failure {
	return newFailure(http.StatusTooManyRequests, "es_rejected_execution_exception", "createonce: "+reason)
}

func (f *failure) writeTo(w http.ResponseWriter) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	}
	w.WriteHeader(f.status)
	_, _ = fmt.Fprintf(w, `{"error":{"root_cause":[%s],%s,"status":%d}`, f.object, f.object[1:], f.status)
}

// answerFor turns an error into a status that makes a shipper do the right thing: it drops a document
// after most 4xx, so only what can never be stored gets one, unless the engine itself gave it.
func (x *exchange) answerFor(err error) *failure {
	if own, ok := errors.AsType[*failure](err); ok {
		return own
	}
	refusal, fromEngine := errors.AsType[*es.Error](err)
	switch {
	case errors.Is(err, guard.ErrTemporary), fault.Classify(err).Transient(), errors.Is(err, context.DeadlineExceeded):
		return busy(err.Error())
	case errors.Is(err, registry.ErrNotReady):
		if x.caller != nil {
			x.callers.forget(x.caller)
		}
	case fromEngine && refusal.Status >= http.StatusBadRequest && len(refusal.Raw) > len("{}"):
		return &failure{refusal.Status, refusal.Raw}
	case fromEngine && refusal.Status >= http.StatusBadRequest:
		return refuse(refusal.Status, err.Error())
	case fromEngine && refusal.Type == "security_exception":
		return &failure{http.StatusForbidden, refusal.Raw}
	case errors.Is(err, guard.ErrRejected) && errors.Is(err, resolver.ErrIndexGone):
		return refuse(http.StatusBadRequest, err.Error()+"; serve --recreate-expired or prune lets it be stored again")
	case errors.Is(err, guard.ErrRejected), fault.Classify(err) == fault.Rejected:
		return refuse(http.StatusBadRequest, err.Error())
	}
	x.metrics.faults.Do(func() { x.config.Logger.Error("writes are failing, and a person must act", "cause", err) })
	return refuse(http.StatusServiceUnavailable, err.Error())
}

func (x *exchange) failed(a *action, err error) answer {
	f := x.answerFor(err)
	return answer{status: f.status, index: a.index, failure: f}
}

// fromResult answers a create or an index action.
func (x *exchange) fromResult(a *action, result *guard.Result) answer {
	switch {
	case result.Outcome == guard.Created:
		return answer{status: http.StatusCreated, index: result.Index, stored: result}
	case result.Outcome == guard.Replaced, result.Outcome == guard.Located && x.config.DuplicatesOK:
		return answer{status: http.StatusOK, index: result.Index, stored: result}
	case result.Outcome == guard.Located:
		object := fmt.Sprintf(`{"type":"version_conflict_engine_exception","reason":%s,"index":%s}`,
			es.Quote("["+a.id+"]: version conflict, document already exists"), es.Quote(result.Index))
		return answer{status: http.StatusConflict, index: result.Index, failure: &failure{http.StatusConflict, object}}
	}
	if errors.Is(result.Err, guard.ErrRejected) {
		if _, err := es.DocumentLine(a.body); err != nil {
			return x.failed(a, newFailure(http.StatusBadRequest, "mapper_parsing_exception", "failed to parse: "+err.Error()))
		}
	}
	return x.failed(a, result.Err)
}

var results = map[guard.Outcome]string{guard.Created: "created", guard.Replaced: "updated", guard.Located: "noop"}

// appendFields appends the action's answer as an object that lacks its status and closing brace.
func (a *action) appendFields(dst []byte, refresh guard.Refresh) []byte {
	dst = es.AppendString(append(dst, `{"_index":`...), a.answer.index)
	if a.id == "" {
		dst = append(dst, `,"_id":null`...)
	}
	dst = es.AppendField(dst, "_id", a.id)
	result := a.answer.stored
	if result == nil {
		return append(append(dst, `,"error":`...), a.answer.failure.object...)
	}
	dst = es.AppendField(dst, "result", results[result.Outcome])
	if refresh == guard.RefreshNow && result.Outcome != guard.Located {
		dst = append(dst, `,"forced_refresh":true`...)
	}
	if version := result.Version; version.PrimaryTerm > 0 {
		dst = es.AppendNumber(dst, "_version", version.Number)
		dst = es.AppendNumber(dst, "_seq_no", version.SeqNo)
		dst = es.AppendNumber(dst, "_primary_term", version.PrimaryTerm)
	}
	dst = append(dst, `,"_shards":{"total":`...)
	dst = strconv.AppendInt(dst, int64(result.Shards.Total), 10)
	dst = es.AppendNumber(dst, "successful", int64(result.Shards.Successful))
	return append(es.AppendNumber(dst, "failed", int64(result.Shards.Failed)), '}')
}

// setHeaders gives a reply of the proxy's own the headers that the engine's has.
func (x *exchange) setHeaders() {
	header, accept := x.w.Header(), x.r.Header.Get("Accept")
	if !strings.HasPrefix(accept, "application/vnd.") || !strings.Contains(accept, "+json") || strings.Contains(accept, ",") {
		accept = ""
	}
	header.Set("Content-Type", cmp.Or(accept, "application/json; charset=UTF-8"))
	if id := x.r.Header.Get("X-Opaque-Id"); id != "" {
		header.Set("X-Opaque-Id", id)
	}
	if x.caller == nil {
		return
	}
	for _, name := range []string{"X-Elastic-Product", "X-OpenSearch-Version"} {
		if value := x.caller.headers.last().Get(name); value != "" {
			header.Set(name, value)
		}
	}
}

func (x *exchange) reply(status int, body []byte) error {
	x.setHeaders()
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // nobody is left to tell
	return nil
}
