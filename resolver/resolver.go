// Package resolver finds a document by its ID alone, in whichever covered index holds it.
//
// Reads are realtime, so a document is found as soon as it is stored, with no refresh.
// A resolver never writes, waits or retries. Concurrent calls share requests.
package resolver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
	"github.com/createonce/createonce/registry"
)

var (
	// ErrNotFound means that no document has the ID. A read that failed never gives it.
	ErrNotFound = errors.New("no document has this ID")
	// ErrIndexGone means that the ID is claimed for an index that has been deleted.
	ErrIndexGone = errors.New("the index that held this ID is gone")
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

// Resolver is safe for concurrent use and needs no closing.
type Resolver struct {
	registry *registry.Registry
	claims   *claims.Store
	places   *places.Reader
	finder   *places.Finder
}

// New returns a resolver for the IDs of a registry.
func New(r *registry.Registry) *Resolver {
	client := es.New(r.Client())
	return &Resolver{
		registry: r,
		claims:   claims.NewStore(client, r.Alias(), batch.DefaultLimits),
		places:   places.NewReader(client, batch.DefaultLimits),
		finder: places.NewFinder(client, func(ctx context.Context) (names.Patterns, error) {
			state, err := r.State(ctx)
			return state.Indices, err
		}),
	}
}

// Locate returns the place that holds id. It checks that the document is really there.
func (r *Resolver) Locate(ctx context.Context, id string) (Location, error) {
	doc, err := r.find(ctx, id, false)
	return doc.Location, err
}

// Get returns the document with this id.
func (r *Resolver) Get(ctx context.Context, id string) (Document, error) {
	return r.find(ctx, id, true)
}

func (r *Resolver) find(ctx context.Context, id string, withSource bool) (Document, error) {
	if err := es.CheckID(id); err != nil {
		return Document{}, err
	}
	place, err := r.placeOf(ctx, id)
	if err != nil {
		return Document{}, err
	}
	seen, err := r.places.Read(ctx, id, place, withSource)
	switch {
	case err != nil:
		return Document{}, err
	case seen.Presence == places.Absent:
		return Document{}, ErrNotFound
	case seen.Presence == places.IndexGone:
		return Document{}, fmt.Errorf("%w: %q", ErrIndexGone, place.Index)
	}
	return Document{
		Location: Location{ID: id, Index: seen.Index, Routing: place.Routing},
		Version:  Version(seen.Version),
		Source:   seen.Source,
	}, nil
}

func (r *Resolver) placeOf(ctx context.Context, id string) (claims.Place, error) {
	// The state comes first: a backfill could claim the ID and finish between the two reads.
	state, err := r.registry.State(ctx)
	if err != nil {
		return claims.Place{}, err
	}
	claim, err := r.claims.Read(ctx, id)
	switch {
	case err != nil:
		return claims.Place{}, err
	case claim != nil:
		return claim.Place, nil
	case !state.Backfilling:
		return claims.Place{}, ErrNotFound
	}
	copies, err := r.finder.Copies(ctx, id)
	if err != nil {
		return claims.Place{}, err
	}
	if len(copies) == 0 {
		return claims.Place{}, ErrNotFound
	}
	return copies[0], nil
}
