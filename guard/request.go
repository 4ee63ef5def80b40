package guard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// Request offers one document.
type Request struct {
	// ID is unique across the registry's indices: valid UTF-8, at most 512 bytes.
	ID string
	// Index is where the document goes if its ID is new: an index, alias, data stream or date-math name.
	Index   string
	Routing string
	// Pipeline is an ingest pipeline to run. No pipeline may change _id, _index or _routing. The
	// first two are errors, but the engine's reply hides the third: only `createonce check` finds it.
	Pipeline string
	// Body is a JSON object. A json.RawMessage, []byte or string is stored as given, apart from
	// whitespace, and anything else is marshalled. The guard keeps its own copy.
	Body any

	// Replace overwrites the document, wherever it lives, if the ID exists.
	Replace bool
	// Fetch makes a Located result carry the stored document, and say whether it differs from Body.
	Fetch bool
	// Refresh says when a write becomes visible to searches. Reads by ID never need it.
	Refresh Refresh
	// Tag comes back in the Result.
	Tag any
}

// Refresh is the engine's refresh policy for a write.
type Refresh string

// The refresh policies.
const (
	RefreshNone    Refresh = ""
	RefreshNow     Refresh = "true"
	RefreshWaitFor Refresh = "wait_for"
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
	default:
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
}

// Result answers one Request.
type Result struct {
	// Location is where the document lives. If the request failed, only its ID is set.
	resolver.Location
	Outcome Outcome
	// Diverted is true if the request's body was, or may have been, written to a place other than
	// the one asked for, because the ID was claimed for that place.
	Diverted bool

	// Version is set for Created and Replaced, and for Located with Request.Fetch.
	Version resolver.Version
	// Shards is set for Created and Replaced.
	Shards Shards
	// Source and Differs are set for Located with Request.Fetch. Key order, spacing and the
	// spelling of a number or string are no difference.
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

func (r Request) failed(err error) Result {
	return Result{Location: resolver.Location{ID: r.ID}, Tag: r.Tag, Err: failure(r.ID, err)}
}

// check refuses what would fail a whole bulk, or change on its way into one.
func (r Request) check() error {
	switch {
	case !utf8.ValidString(r.Routing):
		return fault.Reject(errors.New("the routing is not valid UTF-8"))
	case !utf8.ValidString(r.Pipeline):
		return fault.Reject(errors.New("the pipeline's name is not valid UTF-8"))
	case r.Refresh != RefreshNone && r.Refresh != RefreshNow && r.Refresh != RefreshWaitFor:
		return fault.Reject(fmt.Errorf("%q is not a refresh policy", r.Refresh))
	}
	return es.CheckID(r.ID)
}

// encodeBody returns JSON that may still be the caller's own memory.
func encodeBody(body any) ([]byte, error) {
	switch raw := body.(type) {
	case nil:
		return nil, nil
	case json.RawMessage:
		return raw, nil
	case []byte:
		return raw, nil
	case string:
		return []byte(raw), nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(body); err != nil {
		return nil, fault.Reject(fmt.Errorf("marshal the body: %w", err))
	}
	return text.Bytes(), nil
}
