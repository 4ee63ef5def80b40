package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store/scope"
)

// Copies returns, for each ID, the places in which a search of its space's open indices finds it,
// in order of index and routing. A search sees only what has been refreshed.
func (s *Store) Copies(ctx context.Context, space string, ids []string) ([][]protocol.Place, error) {
	spaces, err := s.listScope(ctx, space)
	if err != nil {
		return nil, err
	}
	return s.copiesIn(ctx, spaces[space], ids)
}

// listScope is never cached: a document is looked for just when its index has changed.
func (s *Store) listScope(ctx context.Context, space string) (scope.Spaces, error) {
	state, err := s.state(ctx)
	if err != nil {
		return nil, err
	}
	own, _ := state.Scopes.Find(space)
	spaces, err := scope.List{own}.ListSpaces(ctx, s.client)
	if access.Forbidden(err) {
		// OpenSearch refuses a pattern of which the role has only a part. The role check says that best.
		if limit := s.CheckRoleInScope(ctx, space); limit != nil {
			return nil, limit
		}
	}
	return spaces, err
}

func (s *Store) copiesIn(ctx context.Context, covered names.Indices, ids []string) ([][]protocol.Place, error) {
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

// Search gives, for each key, the first of its Copies that a realtime read confirms, other than at except(i).
func (s *Store) Search(ctx context.Context, keys []Key, except func(i int) protocol.Place, detail protocol.Detail) []Found {
	hits := s.newChoice(ctx, len(keys), detail)
	hits.lenient = false // a hit whose index has gone since may have moved again
	positions, ids := map[string][]int{}, map[string][]string{}
	for i, key := range keys {
		positions[key.Space], ids[key.Space] = append(positions[key.Space], i), append(ids[key.Space], key.ID)
	}
	scopes := once[string, scope.Spaces]{ask: func(name string) (scope.Spaces, error) { return s.listScope(ctx, name) }}
	for _, space := range slices.Sorted(maps.Keys(positions)) {
		var copies [][]protocol.Place
		spaces, err := scopes.get(scope.NameOf(space))
		if err == nil {
			copies, err = s.copiesIn(ctx, spaces[space], ids[space])
		}
		for n, i := range positions[space] {
			if err != nil {
				hits.found[i] = Found{Err: err}
				continue
			}
			for _, place := range copies[n] {
				if place != except(i) {
					hits.add(ctx, i, keys[i].ID, place)
				}
			}
		}
	}
	hits.flush(ctx)
	return hits.found
}
