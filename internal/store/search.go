package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
)

// Copies returns, for each ID, the places in which a search of the open, covered indices finds it,
// in order of index and routing. A search sees only what has been refreshed.
func (s *Store) Copies(ctx context.Context, ids []string) ([][]protocol.Place, error) {
	state, err := s.state(ctx)
	if err != nil {
		return nil, err
	}
	// The list is never cached: a document is looked for just when its index has changed.
	covered, err := names.List(ctx, s.client, state.Indices)
	if access.Forbidden(err) {
		// OpenSearch refuses a pattern of which the role has only a part. The role check says that best.
		if limit := s.CheckRole(ctx, ""); limit != nil {
			return nil, limit
		}
	}
	if err != nil {
		return nil, err
	}
	// Concrete names, because an alias can have a filter or a routing that hides documents.
	var open []string
	for _, index := range covered {
		if !index.Closed {
			open = append(open, index.Name)
		}
	}
	hits, err := es.FindIDs(ctx, s.client, open, ids)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(hits, func(a, b es.Hit) int { return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Routing, b.Routing)) })
	byID := map[string][]protocol.Place{}
	for _, hit := range hits {
		place := protocol.Place{Index: strings.Clone(hit.Index), Stream: covered.Find(hit.Index).Stream, Routing: strings.Clone(hit.Routing)}
		byID[hit.ID] = append(byID[hit.ID], place)
	}
	copies := make([][]protocol.Place, len(ids))
	for i, id := range ids {
		copies[i] = byID[id]
	}
	return copies, nil
}

// IsBeyondRole reports whether a search failed because the role is granted only part of the covered indices.
func IsBeyondRole(err error) bool { return access.Forbidden(err) || errors.Is(err, access.ErrLimited) }

// Search gives, for each ID, the first of its Copies that a realtime read confirms, other than at except(i).
func (s *Store) Search(ctx context.Context, ids []string, except func(i int) protocol.Place, detail protocol.Detail) []Found {
	hits := s.newChoice(ctx, len(ids), detail)
	hits.lenient = false // a hit whose index has gone since may have moved again
	copies, err := s.Copies(ctx, ids)
	for i, id := range ids {
		if err != nil {
			hits.found[i] = Found{Err: err}
			continue
		}
		for _, place := range copies[i] {
			if place != except(i) {
				hits.add(ctx, i, id, place)
			}
		}
	}
	hits.flush(ctx)
	return hits.found
}
