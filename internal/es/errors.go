package es

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/fault"
)

// Error is the engine's refusal of a request, or of one item in it.
type Error struct {
	Status int // zero for an item of _mget, which has none
	Type   string
	Reason string
	Index  string
	Raw    string // the engine's error object
	write  bool   // the answer to one item of _bulk
	piped  bool   // of a request on which ingest pipelines ran
	ofBulk bool   // the answer to a whole _bulk
}

func (e *Error) Error() string {
	if e.Type == "" {
		return strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", e.Status, http.StatusText(e.Status), e.Reason), ": ")
	}
	return e.Type + ": " + e.Reason
}

// HasType reports whether err is the engine's error of that type.
func HasType(err error, errorType string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Type == errorType
}

// HasStatus reports whether err is the engine's error with that status.
func HasStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

// IsTooLarge reports whether the server refused a whole request for its size, and so stored none of it.
func IsTooLarge(err error) bool { return HasStatus(err, http.StatusRequestEntityTooLarge) }

// WantsSmaller reports whether the server has stored none of a request, and may take it in parts.
func WantsSmaller(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return IsTooLarge(err) || ok && e.isAmazonsThrottle()
}

// isAmazonsThrottle knows the 403 with which Amazon's service turns requests away when memory is short, the large ones first.
func (e *Error) isAmazonsThrottle() bool {
	return e.Status == http.StatusForbidden && e.Type == "" && strings.Contains(e.Reason, "throttled")
}

// IsForbiddenBulk reports whether a whole bulk got 403, which says nothing about any one of its documents.
func IsForbiddenBulk(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.ofBulk && e.Status == http.StatusForbidden && !e.isAmazonsThrottle()
}

// IsMalformedBulk reports whether the engine refused a whole bulk for something that it holds.
func IsMalformedBulk(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusBadRequest && e.Type != "" && !e.write
}

// MayLand reports whether a write that met this error can still be stored. When the engine itself
// has throttled one, it is done with it. A gateway's 429 says no such thing.
func MayLand(err error) bool {
	e, ok := errors.AsType[*Error](err)
	class := fault.Classify(err)
	return class == fault.Unknown || class == fault.Throttled && (!ok || e.Type == "" && !e.isAmazonsThrottle())
}

// MayBeMappingRace reports whether a rejection can come from another write that mapped the same new field
// at the same moment, as another type. A document at odds with itself gets the same words.
func MayBeMappingRace(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Type == "illegal_argument_exception" && strings.Contains(e.Reason, "cannot be changed from type")
}

// Class says what the refusal means.
func (e *Error) Class() fault.Class {
	switch {
	case e.Status == http.StatusTooManyRequests, e.isAmazonsThrottle():
		return fault.Throttled
	case e.Type == "version_conflict_engine_exception", e.Type == "document_missing_exception":
		return fault.Conflict
	case e.Type == "index_not_found_exception":
		return fault.NoIndex
	case e.Type == "cluster_block_exception":
		return e.blockClass()
	case strings.HasPrefix(e.Reason, "timed out while waiting for a dynamic mapping update"):
		return fault.Unknown
	case e.Type == "illegal_state_exception" && strings.Contains(e.Reason, "non-existent pipeline"):
		return fault.Refused
	case e.write && e.rejectsDocument():
		return fault.Rejected
	case e.Status == 0 && !lastingReadFailures[e.Type]:
		return fault.Unknown
	case e.Status >= http.StatusInternalServerError, e.Status == http.StatusRequestTimeout, shardInMotion[e.Type]:
		return fault.Unknown
	default:
		return fault.Refused
	}
}

func (e *Error) blockClass() fault.Class {
	switch {
	case strings.Contains(e.Reason, "SERVICE_UNAVAILABLE"):
		return fault.Unknown
	case e.write:
		return fault.Blocked
	default:
		return fault.Refused
	}
}

func (e *Error) rejectsDocument() bool {
	if e.Type != "illegal_argument_exception" {
		return documentFailures[e.Type] || (e.piped || e.Status == http.StatusBadRequest) && IsProcessorFailure(e.Type) || gjson.Get(e.Raw, "header.processor_type").Exists()
	}
	// This one type covers mappings and processors, but also faults of the set-up.
	ownWords := quotation.ReplaceAllLiteralString(e.Reason, "[]")
	return !slices.ContainsFunc(setUpFaults, func(words string) bool { return strings.Contains(ownWords, words) })
}

// IsProcessorFailure reports whether an error's type is one that an ingest processor throws at a value which it cannot use.
// Most are Java's own, and come with status 500.
func IsProcessorFailure(errorType string) bool { return processorFailure.MatchString(errorType) }

var processorFailure = regexp.MustCompile(`^find_match$|^script_exception$|(illegal_argument|fail_processor|parse|parsing|number_format|` +
	`class_cast|null_pointer|out_of_bounds|arithmetic|date_time|no_such_element)_exception$`)

// quotation matches the parts of a reason that can be a document's text.
var quotation = regexp.MustCompile(`(?s)field value: .*|\[.*?\]|".*?"`)

var (
	documentFailures = map[string]bool{
		"mapper_parsing_exception":          true,
		"document_parsing_exception":        true,
		"strict_dynamic_mapping_exception":  true,
		"fail_processor_exception":          true,
		"find_match":                        true, // a dissect processor's
		"mapper_exception":                  true,
		"routing_missing_exception":         true,
		"document_source_missing_exception": true,
		"not_x_content_exception":           true,
	}
	setUpFaults = []string{
		"pipeline with id [", "no write index is defined", "backing ind", "in data streams", "shards open",
		"sequence numbers",
	}
	lastingReadFailures = map[string]bool{
		"index_closed_exception":     true,
		"security_exception":         true,
		"illegal_argument_exception": true,
		"routing_missing_exception":  true,
	}
	// These come with a status below 500, but pass once the shard has settled.
	shardInMotion = map[string]bool{
		"shard_not_found_exception":           true,
		"illegal_index_shard_state_exception": true,
		"index_shard_closed_exception":        true,
		"index_shard_not_started_exception":   true,
		"search_context_missing_exception":    true,
	}
)

// ReplyError reads a reply whose status is no success.
func ReplyError(status int, body string) *Error {
	if detail := gjson.Get(body, "error"); detail.IsObject() {
		return ParseError(status, detail)
	}
	// A gateway's page, or nothing at all.
	const longest = 200
	text := strings.Join(strings.Fields(body[:min(len(body), longest)]), " ")
	return &Error{Status: status, Reason: strings.ToValidUTF8(text, "")}
}

// ParseError reads one of the engine's error objects.
func ParseError(status int, detail gjson.Result) *Error {
	detail = gjson.Parse(strings.Clone(detail.Raw)) // let go of the whole reply
	e := &Error{
		Status: status,
		Type:   detail.Get("type").Str,
		Reason: detail.Get("reason").Str,
		Index:  detail.Get("index").Str,
		Raw:    detail.Raw,
	}
	if cause := detail.Get("caused_by.reason").Str; cause != "" && !strings.Contains(e.Reason, cause) {
		e.Reason += ": " + cause
	}
	return e
}

func isTLSFailure(err error) bool {
	var (
		certificate *tls.CertificateVerificationError
		header      tls.RecordHeaderError
		op          *net.OpError
	)
	return errors.As(err, &certificate) || errors.As(err, &header) || errors.Is(err, http.ErrSchemeMismatch) ||
		errors.As(err, &op) && op.Op == "remote error"
}
