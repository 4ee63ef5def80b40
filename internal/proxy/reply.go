package proxy

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/resolver"
)

// outcome is the label under which an action is counted.
type outcome int

const (
	created outcome = iota
	located
	replaced
	unchanged
	deleted
	notFound
	outranked
	forwarded
	dropped
	differs
	rejected
	retryable
	unknown
	outcomes // their number
)

var outcomeNames = [outcomes]string{
	"created", "located", "replaced", "unchanged", "deleted", "not_found", "stale", "forwarded", "dropped", "differs", "rejected", "retryable", "unknown",
}

// answer is what became of one action. Exactly one of stored, failure and raw says.
type answer struct {
	status  int
	outcome outcome
	index   string
	moved   bool // it took the document from another index or routing

	stored  *guard.Result
	failure *failure
	raw     string // the engine's own item
}

func failed(a *action, f *failure) answer {
	got := answer{status: f.status, outcome: rejected, index: a.index, failure: f}
	if a.target != nil && a.target.Index != "" && f.reason == nil && f.status != http.StatusNotFound {
		got.index = a.target.Index // as the engine names it
	}
	switch {
	case f.mayResend(), f.status == http.StatusUnauthorized:
		got.outcome = retryable
	case f.reason == reasonUnknown:
		got.outcome = unknown
	}
	return got
}

// noop answers an action whose document a pipeline or a script chose not to store.
func noop(a *action) answer {
	return answer{status: http.StatusOK, outcome: dropped, index: a.index, stored: &guard.Result{}}
}

// unsettled reports whether the client is likely to send the action again.
func (a answer) unsettled() bool { return a.outcome == retryable || a.outcome == unknown }

// mayHaveChanged reports whether the action may have changed a document.
func (a answer) mayHaveChanged() bool {
	switch a.outcome {
	case created, replaced, deleted, unknown:
		return a.status != 0
	case forwarded:
		return a.status < http.StatusBadRequest || a.status >= http.StatusInternalServerError
	default:
		return false
	}
}

// style is how a request's answers are spelled.
type style struct {
	types, traces, forcedRefresh bool
}

var errCredentialsChanged = refuse(reasonCredentials, http.StatusServiceUnavailable, "the engine stopped accepting these credentials during the request")

// bulkReply has the fields of an error too, if the bulk fails as a whole.
func (s style) bulkReply(actions []action, took time.Duration, whole *failure) []byte {
	const typicalItem = 160
	size, hasErrors := typicalItem, false
	for i := range actions {
		a := &actions[i]
		if a.answer.status == http.StatusUnauthorized {
			a.answer = failed(a, errCredentialsChanged) // shippers drop an item that gets 401
		}
		if a.answer.raw != "" {
			size += len(a.answer.raw) + len(",")
		} else {
			size += typicalItem + len(a.answer.index) + len(a.id)
		}
		if a.answer.failure != nil {
			size += len(a.answer.failure.object)
		}
		hasErrors = hasErrors || a.answer.failure != nil || a.answer.status >= http.StatusBadRequest && gjson.Get(a.answer.raw, "*.error").Exists()
	}
	reply := append(make([]byte, 0, size), '{')
	if whole != nil {
		reply = append(reply[:0], whole.body()...)
		reply[len(reply)-1] = ','
	}
	reply = append(reply, `"took":`...)
	reply = strconv.AppendInt(reply, took.Milliseconds(), 10)
	reply = strconv.AppendBool(append(reply, `,"errors":`...), hasErrors)
	reply = append(reply, `,"items":[`...)
	for i := range actions {
		if i > 0 {
			reply = append(reply, ',')
		}
		reply = s.appendItem(reply, &actions[i])
	}
	return append(reply, "]}"...)
}

func (s style) appendItem(dst []byte, a *action) []byte {
	if a.answer.raw != "" {
		return append(dst, a.answer.raw...)
	}
	dst = append(dst, `{"`...)
	dst = append(dst, a.operation()...)
	dst = append(dst, `":`...)
	dst = s.appendFields(dst, a)
	dst = es.AppendNumber(dst, "status", int64(a.answer.status))
	return append(dst, "}}"...)
}

var resultNames = [outcomes]string{
	created: "created", replaced: "updated", deleted: "deleted", notFound: "not_found", located: "noop", unchanged: "noop", dropped: "noop",
}

// appendFields appends the action's answer as an object that lacks its status and closing brace.
func (s style) appendFields(dst []byte, a *action) []byte {
	got := &a.answer
	dst = es.AppendString(append(dst, `{"_index":`...), got.index)
	if s.types {
		dst = es.AppendField(dst, "_type", cmp.Or(a.mappingType, "_doc"))
	}
	if a.hasID {
		dst = es.AppendString(append(dst, `,"_id":`...), a.id)
	} else {
		dst = append(dst, `,"_id":null`...)
	}
	if f := got.failure; f != nil {
		if s.traces {
			f = f.withTrace()
		}
		return append(append(dst, `,"error":`...), f.object...)
	}
	dst = appendVersion(dst, a)
	dst = es.AppendField(dst, "result", resultNames[got.outcome])
	if s.forcedRefresh && resultNames[got.outcome] != "noop" {
		dst = append(dst, `,"forced_refresh":true`...)
	}
	if a.verb == verbUpdate && got.stored.Source != nil {
		dst = appendPosition(append(dst, `,"get":{"found":true`...), got.stored.Version)
		dst = append(append(append(dst, `,"_source":`...), got.stored.Source...), '}')
	}
	shards := got.stored.Shards
	dst = append(dst, `,"_shards":{"total":`...)
	dst = strconv.AppendInt(dst, int64(shards.Total), 10)
	dst = es.AppendNumber(dst, "successful", int64(shards.Successful))
	dst = es.AppendNumber(dst, "failed", int64(shards.Failed))
	return append(dst, '}')
}

func appendVersion(dst []byte, a *action) []byte {
	version := a.answer.stored.Version
	if version.PrimaryTerm == 0 && a.answer.outcome == notFound {
		// Nothing was sent to the engine. Strict clients need these fields, and the numbers are its own for "none".
		dst = es.AppendNumber(dst, "_version", max(a.version, 1))
		return appendPosition(dst, resolver.Version{SeqNo: noSeqNo, PrimaryTerm: noPrimaryTerm})
	}
	if version.PrimaryTerm == 0 {
		// Strict clients need a version. This is the engine's for a noop that read none.
		return append(dst, `,"_version":`+anyVersion...)
	}
	return appendPosition(es.AppendNumber(dst, "_version", version.Number), version)
}

func appendPosition(dst []byte, version resolver.Version) []byte {
	dst = es.AppendNumber(dst, "_seq_no", version.SeqNo)
	return es.AppendNumber(dst, "_primary_term", version.PrimaryTerm)
}
