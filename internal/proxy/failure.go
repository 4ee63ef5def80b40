package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// failure is an error in the engine's shape.
type failure struct {
	status int
	object string
	reason *reason // nil if it is the engine's own answer about a document
	isAway bool    // there was no connection to the engine
}

// reason is why createonce has refused something.
type reason struct {
	label   string // in metrics
	level   slog.Level
	message string // in the log
}

var (
	reasonMalformed   = &reason{"malformed", slog.LevelWarn, "a request was refused as malformed"}
	reasonUnsupported = &reason{"unsupported", slog.LevelWarn, "a request was refused, because it cannot be guarded"}
	reasonTooLarge    = &reason{"too_large", slog.LevelWarn, "a request was refused as too large"}
	reasonBusy        = &reason{"busy", slog.LevelWarn, "writes must be sent again"}
	reasonAway        = &reason{"engine_away", slog.LevelWarn, "the engine did not answer"}
	reasonUnknown     = &reason{"unknown_outcome", slog.LevelWarn, "the outcome of a write is unknown"}
	reasonCredentials = &reason{"credentials", slog.LevelWarn, "the engine refused a client's credentials"}
	reasonDiffers     = &reason{"differs", slog.LevelWarn, "a document was refused, because one with its ID exists and has other content"}
	reasonMove        = &reason{"move", slog.LevelError, "a document may not be moved"}
	reasonGrant       = &reason{"grant", slog.LevelError, "a client lacks a grant on the registry"}
	reasonRegistry    = &reason{"registry", slog.LevelError, "the registry cannot be used, and a person must act"}
	reasonSetUp       = &reason{"set_up", slog.LevelError, "writes are failing, and a person must act"}

	reasons = []*reason{
		reasonMalformed, reasonUnsupported, reasonTooLarge, reasonBusy, reasonAway, reasonUnknown,
		reasonCredentials, reasonDiffers, reasonMove, reasonGrant, reasonRegistry, reasonSetUp,
	}
)

// because returns the failure with a reason.
func (f failure) because(why *reason) *failure {
	f.reason = why
	return &f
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
	traced := *f
	traced.object = `{"stack_trace":` + trace + "," + f.object[1:]
	return &traced
}

func newFailure(status int, errorType, text string) *failure {
	return &failure{status: status, object: fmt.Sprintf(`{"type":%q,"reason":%s}`, errorType, es.Quote(strings.ToValidUTF8(text, "\ufffd")))}
}

// invalid is for the engine's own words, which clients match.
func invalid(text string) *failure {
	return newFailure(http.StatusBadRequest, "illegal_argument_exception", text).because(reasonMalformed)
}

func refuse(why *reason, status int, text string) *failure {
	if status >= http.StatusInternalServerError {
		return newFailure(status, "createonce_unavailable_exception", "createonce: "+text).because(why)
	}
	return newFailure(status, "illegal_argument_exception", "createonce: "+text).because(why)
}

func unsupported(what string) *failure {
	return refuse(reasonUnsupported, http.StatusBadRequest, what+" cannot be honoured on a guarded index")
}

func busy(text string) *failure {
	return newFailure(http.StatusTooManyRequests, "es_rejected_execution_exception", "createonce: "+text).because(reasonBusy)
}

// unknownOutcome answers a write that may have been applied.
func unknownOutcome(err error) *failure {
	status := http.StatusBadGateway
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, es.ErrTimeout) || es.HasStatus(err, http.StatusGatewayTimeout) {
		status = http.StatusGatewayTimeout
	}
	f := newFailure(status, "createonce_unknown_outcome_exception", "createonce: the write may or may not have been applied: "+err.Error())
	f.reason, f.isAway = reasonUnknown, errors.Is(err, es.ErrNoConnection)
	return f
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
	forbidden := refusal.Type == "security_exception" || refusal.Status == http.StatusForbidden && refusal.Type == "" && !es.WantsSmaller(err)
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
	case forbidden && (refusal.Type == "" || es.IsForbiddenBulk(err) || errors.Is(err, pipeline.ErrNotSimulated)):
		return theSetUp // no grant on the document's index is missing, so its shipper must not drop it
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
			x.alarms.say(slog.LevelWarn, "a client lacks a grant on an index, and its shipper may drop the document", 1,
				slog.String("cause", access.Explain(err, "").Error()))
		}
		return rejection(err)
	case theMoment:
		f := busy(err.Error())
		if errors.Is(err, es.ErrNoConnection) {
			f.reason, f.isAway = reasonAway, true
		}
		return f
	case theCredentials:
		x.callers.forget(x.caller)
		if refusal, ok := errors.AsType[challenged](err); ok {
			x.w.Header()["Www-Authenticate"] = refusal.header
		}
		return inEngineWords(reasonCredentials, http.StatusUnauthorized, err)
	case theGrant:
		x.callers.forget(x.caller)
		err = access.Explain(err, x.config.Registry)
		return refuse(reasonGrant, http.StatusServiceUnavailable, "these credentials lack a privilege on the registry: "+err.Error())
	case theRegistry:
		if errors.Is(err, registry.ErrNotReady) {
			x.callers.forget(x.caller)
		}
		x.alarms.lastRegistryFault.Store(&datedError{err, time.Now()})
		return refuse(reasonRegistry, http.StatusServiceUnavailable, err.Error())
	default:
		return setUpFailure(err)
	}
}

func setUpFailure(err error) *failure {
	switch {
	case errors.Is(err, guard.ErrMoveRefused):
		return refuse(reasonMove, http.StatusServiceUnavailable, err.Error())
	case es.HasType(err, "cluster_block_exception"): // the engine's words would leave out the way out
		return newFailure(http.StatusServiceUnavailable, "cluster_block_exception", "createonce: "+err.Error()).because(reasonSetUp)
	case access.Forbidden(err):
		return refuse(reasonSetUp, http.StatusServiceUnavailable, err.Error())
	default:
		return inEngineWords(reasonSetUp, http.StatusServiceUnavailable, err)
	}
}

// rejection gives a document the engine's own answer, if the engine has refused it.
func rejection(err error) *failure {
	refusal, fromEngine := errors.AsType[*es.Error](err)
	switch {
	case fromEngine && refusal.Type == "security_exception":
		return inEngineWords(nil, http.StatusForbidden, err)
	case fromEngine && refusal.Status >= http.StatusBadRequest:
		return inEngineWords(nil, refusal.Status, err)
	case errors.Is(err, guard.ErrMoveRefused):
		return refuse(reasonMove, http.StatusBadRequest, err.Error())
	default:
		return inEngineWords(reasonUnsupported, http.StatusBadRequest, err)
	}
}

// inEngineWords keeps the engine's own error object, if err has one.
func inEngineWords(why *reason, status int, err error) *failure {
	refusal, ok := errors.AsType[*es.Error](err)
	if ok && refusal.Type != "" && strings.HasPrefix(refusal.Raw, "{") {
		return &failure{status: status, object: es.Without(gjson.Parse(refusal.Raw), "root_cause"), reason: why}
	}
	return refuse(why, status, err.Error())
}
