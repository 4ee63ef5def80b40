package resolver

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/createonce/createonce/internal/driver"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/registry"
)

var (
	// ErrNotFound means that no document has the ID. A read that failed never gives it.
	ErrNotFound = protocol.ErrNotFound
	// ErrIndexGone means that no document has the ID, and that the index which held it has been deleted.
	ErrIndexGone = protocol.ErrIndexGone
)

// Every error of this package matches exactly one of these.
var (
	// ErrRejected is matched by ErrNotFound and ErrIndexGone, and by the error for an invalid ID.
	ErrRejected = fault.ErrRejected
	// ErrTemporary means that the engine was busy or away, the context ended, or a move is half done. Repeat the call.
	ErrTemporary = fault.ErrTemporary
	// ErrStop means that a person must act.
	ErrStop = fault.ErrStop
)

// Location is where a document lives.
type Location struct {
	ID      string
	Index   string // a concrete index; for a data stream, a backing index
	Routing string
}

// Version identifies one write of a document.
type Version struct {
	SeqNo       int64 // for if_seq_no
	PrimaryTerm int64 // for if_primary_term
	Number      int64 // the engine's _version
}

// Document is a stored document.
type Document struct {
	Location
	Version Version
	Source  json.RawMessage // as stored; nil if the index keeps no _source
}

// Result answers one ID of LocateAll or GetAll.
type Result struct {
	// Document has only its ID if Err is set, and no Source from LocateAll.
	Document
	Err error
}

// Resolver is safe for concurrent use and needs no closing.
type Resolver struct {
	driver *driver.Driver
	scope  string
}

// New returns a resolver for the IDs of a registry.
func New(r *registry.Registry) *Resolver {
	config := driver.Defaults()
	config.RetryFor = 0
	return &Resolver{driver: driver.New(r, config)}
}

// In returns the same resolver for the IDs of one scope. A registry with one scope needs none, and neither does LocateIn.
// For a scope with EachSeries, add a slash and any index of the series, as in "orders/orders-acme-2025.01".
func (r *Resolver) In(scope string) *Resolver { return &Resolver{driver: r.driver, scope: scope} }

// Locate returns the place that holds id. It checks that the document is really there.
func (r *Resolver) Locate(ctx context.Context, id string) (Location, error) {
	doc, err := r.findOne(ctx, id, false)
	return doc.Location, err
}

// Get returns the document with this id.
func (r *Resolver) Get(ctx context.Context, id string) (Document, error) {
	return r.findOne(ctx, id, true)
}

// LocateAll is Locate for many IDs. It returns one result for each, in order. The error is the
// first that is neither ErrNotFound nor ErrIndexGone, so with none, every ID has a true answer.
func (r *Resolver) LocateAll(ctx context.Context, ids []string) ([]Result, error) {
	return r.find(ctx, anywhere(ids...), false)
}

// GetAll is LocateAll with the documents.
func (r *Resolver) GetAll(ctx context.Context, ids []string) ([]Result, error) {
	return r.find(ctx, anywhere(ids...), true)
}

// LocateIn is LocateAll within a part of the registry. Each question's Index is an index, alias, data
// stream or pattern. A document outside it, or under another routing than one that is given, is not found.
func (r *Resolver) LocateIn(ctx context.Context, questions []Location) ([]Result, error) {
	return r.find(ctx, questions, false)
}

func anywhere(ids ...string) []Location {
	questions := make([]Location, len(ids))
	for i, id := range ids {
		questions[i].ID = id
	}
	return questions
}

func (r *Resolver) findOne(ctx context.Context, id string, withSource bool) (Document, error) {
	results, _ := r.find(ctx, anywhere(id), withSource)
	if err := results[0].Err; err != nil {
		return Document{}, err
	}
	return results[0].Document, nil
}

func (r *Resolver) find(ctx context.Context, questions []Location, withSource bool) (results []Result, firstErr error) {
	request := func(i int) protocol.Request {
		q := questions[i]
		return protocol.Request{Kind: protocol.Locate, ID: q.ID, Name: q.Index, Routing: q.Routing, Scope: r.scope, Fetch: withSource}
	}
	results = make([]Result, len(questions))
	for i, found := range r.driver.RunAll(ctx, len(questions), request) {
		result := &results[i]
		result.ID, result.Err = questions[i].ID, found.Err
		if found.Outcome == protocol.Failed {
			result.Err = fault.Only(found.Failure.Public(), found.Err)
			firstErr = cmp.Or(firstErr, result.Err)
		}
		if found.Outcome != protocol.Located {
			continue
		}
		result.Index, result.Routing, result.Version = found.Doc.Index, found.Doc.Routing, Version(found.Doc.Version)
		if found.Doc.Source != "" {
			result.Source = json.RawMessage(found.Doc.Source)
		}
	}
	return results, firstErr
}
