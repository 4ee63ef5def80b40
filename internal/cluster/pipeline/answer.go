package pipeline

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// errSetsMore means that a pipeline sets something which a resolved write cannot carry.
var errSetsMore = fmt.Errorf("%w", ErrUnfollowable)

// read returns the result that a simulation's answer for one document stands for.
func (s simulation) read(answer gjson.Result) Result {
	if answer.Type == gjson.Null {
		return Result{Err: es.ErrDropped}
	}
	var result Result
	var version string
	for key, value := range answer.Get("doc").ForEach {
		switch key.Str {
		case "_id":
			result.ID = strings.Clone(value.Str)
		case "_index":
			result.Index = strings.Clone(value.Str)
		case "_routing":
			result.Routing = strings.Clone(value.Str)
		case "_source":
			result.Source = value.Raw
		case "_version":
			version = value.String()
		case "_version_type":
			result.VersionType = strings.ToLower(strings.Clone(value.Str))
		case "_if_seq_no", "_if_primary_term", "_dynamic_templates":
			result.Err = fmt.Errorf("%s %w: it sets %s", s.subject, errSetsMore, key.Str)
		}
	}
	if result.Source == "" {
		return Result{Err: s.failure(answer.Get("error"))}
	}
	if result.VersionType == "" || result.VersionType == "internal" {
		result.VersionType = "" // the version is then a placeholder
		return result
	}
	var err error
	result.Version, err = strconv.ParseInt(version, 10, 64)
	if err != nil || result.Version < 0 {
		return Result{Err: fault.Reject(fmt.Errorf("%s gives the _version %.80q, and an external one is a whole number from 0", s.subject, version))}
	}
	return result
}

func (s simulation) failure(detail gjson.Result) error {
	if !detail.IsObject() {
		return fault.Uncertain(fmt.Errorf("the simulation of %s gave neither a document nor an error", s.subject))
	}
	cause := es.ParseError(statusOf(detail.Get("type").Str), detail)
	return fault.Mark(classOf(cause), fmt.Errorf("%s: %w", s.subject, cause))
}

// statusOf returns the status that a write gets for an exception of a processor.
func statusOf(errorType string) int {
	if badRequest.MatchString(errorType) {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// A simulation gives a document's error no status, so its type must say whose fault it is.
var (
	// passingCause matches at any depth.
	passingCause = regexp.MustCompile(`"type":"[a-z_]*(rejected_execution|circuit_breaking|timeout|node_|no_shard_available|connect_transport)`)
	badRequest   = regexp.MustCompile(`^(illegal_argument|number_format|script|(x_content_|json_)?parse|parsing)_exception$`)
	// setUpReason matches only the start, because the rest of a reason can quote the document.
	setUpReason = regexp.MustCompile(`^(Pipeline processor configured for non-existent|pipeline with id \[|Cycle detected for pipeline|No processor type exists)`)
)

// classOf blames the document only for a failure that it knows, because a rejected document is dropped.
func classOf(refusal *es.Error) fault.Class {
	switch {
	case refusal.Type == "script_exception": // also when a limit on the script's work is the cause
		return fault.Rejected
	case passingCause.MatchString(refusal.Raw):
		return fault.Unknown
	case es.IsProcessorFailure(refusal.Type) && !setUpReason.MatchString(refusal.Reason):
		return fault.Rejected
	default:
		return fault.Refused
	}
}
