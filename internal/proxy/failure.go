package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// failure is an error in the engine's shape.
type failure struct {
	status int
	object string
}

func (f *failure) Error() string { return f.object }

// mayResend reports whether the client should send the action again, and can safely do so.
func (f *failure) mayResend() bool {
	return f.status == http.StatusTooManyRequests || f.status == http.StatusServiceUnavailable
}

func (f *failure) body() []byte {
	return fmt.Appendf(nil, `{"error":{"root_cause":[%s],%s,"status":%d}`, f.object, f.object[1:], f.status)
}

// withTrace answers error_trace. Where the engine gave no trace, it is the chain of causes.
func (f *failure) withTrace() *failure {
	detail := gjson.Parse(f.object)
	if detail.Get("stack_trace").Exists() {
		return f
	}
	var causes []string
	for cause := detail; cause.Exists(); cause = cause.Get("caused_by") {
		causes = append(causes, cause.Get("type").Str+": "+cause.Get("reason").Str)
	}
	trace := es.Quote(strings.Join(causes, "\nCaused by: "))
	return &failure{f.status, `{"stack_trace":` + trace + "," + f.object[1:]}
}

func newFailure(status int, errorType, reason string) *failure {
	return &failure{status, fmt.Sprintf(`{"type":%q,"reason":%s}`, errorType, es.Quote(strings.ToValidUTF8(reason, "\ufffd")))}
}

// invalid and failedValidation are for the engine's own words, which clients match.
func invalid(reason string) *failure {
	return newFailure(http.StatusBadRequest, "illegal_argument_exception", reason)
}

func failedValidation(flaw string) *failure {
	return newFailure(http.StatusBadRequest, "action_request_validation_exception", "Validation Failed: 1: "+flaw+";")
}

func refuse(status int, reason string) *failure {
	if status >= http.StatusInternalServerError {
		return newFailure(status, "createonce_unavailable_exception", "createonce: "+reason)
	}
	return newFailure(status, "illegal_argument_exception", "createonce: "+reason)
}

func unsupported(what string) *failure {
	return refuse(http.StatusBadRequest, what+" cannot be honoured on a guarded index")
}

func busy(reason string) *failure {
	return newFailure(http.StatusTooManyRequests, "es_rejected_execution_exception", "createonce: "+reason)
}

// unknownOutcome answers a write that may have been applied, and that is not safe to apply twice.
func unknownOutcome(err error) *failure {
	status := http.StatusBadGateway
	if errors.Is(err, context.DeadlineExceeded) || es.HasStatus(err, http.StatusGatewayTimeout) {
		status = http.StatusGatewayTimeout
	}
	return newFailure(status, "createonce_unknown_outcome_exception", "createonce: the write may or may not have been applied: "+err.Error())
}

// registryFault marks an error of reading the registry's own description.
type registryFault struct{ error }

func (f registryFault) Unwrap() error { return f.error }

// blame says whose fault an error is, which decides its status.
type blame int

const (
	theDocument    blame = iota // a final 4xx
	theMoment                   // 429
	theCredentials              // 401
	theGrant                    // 503: the caller may not use the registry
	theRegistry                 // 503
	theSetUp                    // 503: a closed or blocked index, a missing pipeline
)

func blameFor(err error) blame {
	refusal, fromEngine := errors.AsType[*es.Error](err)
	if !fromEngine {
		refusal = &es.Error{}
	}
	forbidden := refusal.Type == "security_exception" || refusal.Status == http.StatusForbidden && refusal.Type == ""
	temporary := errors.Is(err, guard.ErrTemporary) || fault.Classify(err).Transient() || errors.Is(err, context.DeadlineExceeded)
	// An engine that is away or overloaded says nothing about the registry. A block or a lost shard does.
	sick := !temporary || refusal.Type == "unavailable_shards_exception" || refusal.Type == "no_shard_available_action_exception" ||
		refusal.Type == "cluster_block_exception" && !strings.Contains(refusal.Reason, "SERVICE_UNAVAILABLE")
	switch {
	case refusal.Status == http.StatusUnauthorized:
		return theCredentials
	case fromRegistry(err) && (forbidden || errors.Is(err, access.ErrLimited)):
		return theGrant
	case fromRegistry(err) && sick:
		return theRegistry
	case temporary, errors.Is(err, store.ErrUncovered): // the name or the patterns have changed since the proxy looked
		return theMoment
	case forbidden, errors.Is(err, guard.ErrRejected), fault.Classify(err) == fault.Rejected:
		return theDocument
	default:
		return theSetUp
	}
}

func fromRegistry(err error) bool {
	_, marked := errors.AsType[registryFault](err)
	return marked || errors.Is(err, store.ErrRegistry) || errors.Is(err, registry.ErrNotReady)
}

// failureOf turns an error into a status that makes a shipper do the right thing. A shipper drops
// a document after most 4xx, so only an error that is about the document gets one.
func (x *exchange) failureOf(err error) *failure {
	if own, ok := errors.AsType[*failure](err); ok {
		return own
	}
	if errors.Is(err, guard.ErrUnknown) {
		return unknownOutcome(err)
	}
	switch blameFor(err) {
	case theDocument:
		if access.Forbidden(err) {
			x.alarms.forbiddenWrite(access.Explain(err, ""))
		}
		return rejection(err)
	case theMoment:
		return busy(err.Error())
	case theCredentials:
		x.callers.forget(x.caller)
		return inEngineWords(http.StatusUnauthorized, err)
	case theGrant:
		x.callers.forget(x.caller)
		err = access.Explain(err, x.config.Registry)
		x.alarms.missingGrant(err)
		return refuse(http.StatusServiceUnavailable, "these credentials lack a privilege on the registry: "+err.Error())
	case theRegistry:
		if errors.Is(err, registry.ErrNotReady) {
			x.callers.forget(x.caller)
		}
		x.alarms.sickRegistry(err)
		return refuse(http.StatusServiceUnavailable, err.Error())
	default:
		if errors.Is(err, es.ErrRenamed) && !x.config.ResolvePipelines {
			err = fmt.Errorf("%w; serve --resolve-pipelines guards such writes", err)
		}
		x.alarms.failingWrites(err)
		if es.HasType(err, "cluster_block_exception") { // the engine's words would leave out the way out
			return newFailure(http.StatusServiceUnavailable, "cluster_block_exception", "createonce: "+err.Error())
		}
		return inEngineWords(http.StatusServiceUnavailable, err)
	}
}

func rejection(err error) *failure {
	refusal, fromEngine := errors.AsType[*es.Error](err)
	switch {
	case fromEngine && refusal.Type == "security_exception":
		return inEngineWords(http.StatusForbidden, err)
	case fromEngine && refusal.Status >= http.StatusBadRequest && refusal.Status < http.StatusInternalServerError:
		return inEngineWords(refusal.Status, err)
	default:
		return inEngineWords(http.StatusBadRequest, err) // the engine gives 500 for a processor that fails
	}
}

// inEngineWords keeps the engine's own error object, if err has one.
func inEngineWords(status int, err error) *failure {
	refusal, ok := errors.AsType[*es.Error](err)
	if ok && refusal.Type != "" && strings.HasPrefix(refusal.Raw, "{") {
		return &failure{status, refusal.Raw}
	}
	return refuse(status, err.Error())
}
