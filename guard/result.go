package guard

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/es/canonical"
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
	// Replaced means that the ID existed and this call overwrote or updated its document.
	Replaced
	// Deleted means that a request with Delete deleted the document.
	Deleted
	// NotFound means that a delete, an update or a conditional write reached no document.
	NotFound
	// Stale means that the ID has been stored or deleted with a version that the request's does not beat.
	Stale
	// Unchanged means that an update had nothing to change, or that a replace left a document that is
	// immutable, or that says the same and cannot be changed.
	Unchanged
	// Conflict means that the document does not have the version in Request.If.
	Conflict
	// Moved is the outcome of Guard.Move.
	Moved
)

var outcomeNames = [...]string{"failed", "created", "located", "replaced", "deleted", "not_found", "stale", "unchanged", "conflict", "moved"}

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o < 0 || int(o) >= len(outcomeNames) {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return outcomeNames[o]
}

// Result answers one Request.
type Result struct {
	// Location is where the document lives. If the request failed or found none, only its ID is sure to be set.
	resolver.Location
	Outcome Outcome
	// From is where the document was before this call moved it. Otherwise it is the zero value.
	From resolver.Location
	// Unanswered is true if one of the call's writes of the document got no answer. A Located document
	// may then be this call's own, and a call that failed may have stored it.
	Unanswered bool
	// Superseded is true if the write was not sent, because a later replace of the same ID was already waiting and has been stored.
	// The result is then as if it had been applied just before that one.
	Superseded bool

	// Version is set if the call wrote the document, or read it, as it always does with Request.Fetch.
	Version resolver.Version
	// Shards is set if the call wrote the document.
	Shards Shards
	// Source is the stored document, for Located with Request.Fetch. Under registry.MovesNever, a document
	// that the request does not reach has none. An Update has one if its body asks for _source.
	Source json.RawMessage

	// Differs answers Request.Compare. It means that Body is neither the stored document nor the body
	// with which that was created. Key order, spacing and the spelling of a number or string are no difference.
	Differs bool
	// Difference is then the dotted path of a field that differs, if the caller may know of one.
	Difference string
	// Uncompared means that there is no telling: the first body is not known, as after adoption, and a
	// pipeline, a mapping or an update may have changed the stored one.
	Uncompared bool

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
	protocol.Unchanged: Unchanged, protocol.Conflict: Conflict, protocol.Moved: Moved,
}

func newResult(j *driver.Job, from *protocol.Result) Result {
	result := Result{Outcome: outcomes[from.Outcome], Unanswered: from.Unanswered, Superseded: from.Superseded, Tag: j.Tag, Err: errorOf(j.ID, from)}
	result.ID = j.ID
	if from.From.Index != "" {
		result.From = resolver.Location{ID: j.ID, Index: from.From.Index, Routing: from.From.Routing}
	}
	if from.Outcome == protocol.Failed {
		return result
	}
	doc := &from.Doc
	result.Index, result.Routing, result.Version = doc.Index, doc.Routing, resolver.Version(doc.Version)
	result.Shards = Shards{int(doc.Shards.Total), int(doc.Shards.Successful), int(doc.Shards.Failed)}
	result.Differs, result.Uncompared = from.Likeness == protocol.Different, from.Likeness == protocol.Uncompared
	if from.Private || doc.Source == "" {
		return result
	}
	if result.Differs {
		result.Difference = strings.Clone(canonical.Difference(j.BodyText(), doc.Source))
	}
	if j.Fetch && from.Outcome == protocol.Located || j.Patch != nil {
		result.Source = json.RawMessage(doc.Source)
	}
	return result
}

func (r *Request) failed(err error) Result {
	return Result{Location: resolver.Location{ID: r.ID}, Tag: r.Tag, Err: newError(r.ID, protocol.Stop, err)}
}
