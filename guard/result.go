package guard

import (
	"encoding/json"
	"fmt"

	"github.com/createonce/createonce/internal/canonical"
	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/resolver"
)

// Outcome is what became of a Request.
type Outcome int

const (
	// Failed means that Result.Err is set. Keep your copy of the document.
	Failed Outcome = iota
	// Created means that this call stored the document.
	Created
	// Located means that a document with the ID exists. After a lost reply it can be this call's own.
	Located
	// Replaced means that the ID existed and this call overwrote its document.
	Replaced
	// Deleted means that a request with Delete deleted the document.
	Deleted
	// NotFound means that a request with Delete found no document.
	NotFound
	// Stale means that the ID has been stored or deleted with a version that the request's does not beat.
	Stale
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	switch o {
	case Failed:
		return "failed"
	case Created:
		return "created"
	case Located:
		return "located"
	case Replaced:
		return "replaced"
	case Deleted:
		return "deleted"
	case NotFound:
		return "not_found"
	case Stale:
		return "stale"
	default:
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
}

// Result answers one Request.
type Result struct {
	// Location is where the document lives. If the request failed, only its ID is set. For NotFound
	// and Stale it is where the ID belongs, if anywhere.
	resolver.Location
	Outcome Outcome
	// Diverted is true if the request's body was, or may have been, written to a place other than
	// the one asked for, because the ID was claimed for that place. It is set on a failed result too.
	Diverted bool
	// Unanswered is true if one of the call's writes of the document got no answer. A Located document
	// may then be this call's own, and a call that failed may have stored it.
	Unanswered bool

	// Version is set if the call wrote the document, or read it, as it always does with Request.Fetch.
	Version resolver.Version
	// Shards is set if the call wrote the document.
	Shards Shards
	// Source and Differs are set for Located with Request.Fetch. Key order, spacing and the
	// spelling of a number or string are no difference. With Config.Confine, a document outside
	// the indices that the request names has no Source.
	Source  json.RawMessage
	Differs bool

	Tag any
	Err error
}

// Shards counts the copies of the document's shard that took a write.
type Shards struct {
	Total      int
	Successful int
	Failed     int
}

var outcomes = [...]Outcome{
	protocol.Created: Created, protocol.Located: Located, protocol.Replaced: Replaced,
	protocol.Deleted: Deleted, protocol.NotFound: NotFound, protocol.Stale: Stale,
}

func newResult(j *driver.Job, from *protocol.Result) Result {
	result := Result{Outcome: outcomes[from.Outcome], Diverted: from.Diverted, Unanswered: from.Unanswered, Tag: j.Tag}
	result.ID = j.ID
	if from.Outcome == protocol.Failed {
		failed := *from
		if failed.Failure == protocol.Unknown {
			failed.Failure = protocol.Temporary // like a replace, a request to delete may be repeated
		}
		result.Err = errorOf(j.ID, &failed)
		return result
	}
	result.Index, result.Routing = from.Doc.Index, from.Doc.Routing
	result.Version, result.Shards = resolver.Version(from.Doc.Version), Shards(j.Shards)
	if j.Fetch && from.Outcome == protocol.Located {
		source := json.RawMessage(from.Doc.Source)
		result.Differs = !canonical.Equal(source, j.Body)
		if !from.Foreign {
			result.Source = source
		}
	}
	return result
}

func (r *Request) failed(err error) Result {
	return Result{Location: resolver.Location{ID: r.ID}, Tag: r.Tag, Err: newError(r.ID, nil, err)}
}
