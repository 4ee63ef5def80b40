package places

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/memo"
	"github.com/createonce/createonce/internal/names"
)

// Finder searches the covered indices for IDs, whatever their routing. It sees what has been refreshed.
type Finder struct {
	client   es.Client
	searches batch.Batcher[string, []claims.Place]
	covered  memo.Memo[names.Indices]
	patterns func(context.Context) (names.Patterns, error)
}

// NewFinder returns a Finder over whatever patterns returns at the time of a search.
func NewFinder(c es.Client, patterns func(context.Context) (names.Patterns, error)) *Finder {
	f := &Finder{client: c, patterns: patterns}
	f.searches.Limits = batch.Limits{Slots: 2, Items: 1000}
	f.searches.Send = f.search
	f.covered.Lifetime = time.Second
	f.covered.Load = f.list
	return f
}

// Copies returns every place that holds id, in order of index and routing.
func (f *Finder) Copies(ctx context.Context, id string) ([]claims.Place, error) {
	return f.searches.Do(ctx, id, nil)
}

// CopiesOfAll is Copies for several IDs.
func (f *Finder) CopiesOfAll(ctx context.Context, ids []string) ([][]claims.Place, error) {
	return f.searches.DoAll(ctx, ids)
}

func (f *Finder) list(ctx context.Context, _ string) (names.Indices, error) {
	patterns, err := f.patterns(ctx)
	if err != nil {
		return nil, err
	}
	return names.List(ctx, f.client, patterns)
}

// search names concrete indices, because an alias can have a filter or a routing that hides documents.
func (f *Finder) search(ctx context.Context, ids []string) ([][]claims.Place, error) {
	covered, err := f.covered.Get(ctx, "")
	if err != nil {
		return nil, err
	}
	byID := map[string][]claims.Place{}
	for _, group := range inGroups(covered) {
		for page, err := range es.Scan(ctx, f.client, es.Search{Indices: group, Query: es.IDsQuery(ids), Loose: true}) {
			if err != nil {
				return nil, err
			}
			for _, hit := range page {
				place := claims.Place{Index: strings.Clone(hit.Index), Stream: covered.Find(hit.Index).Stream, Routing: strings.Clone(hit.Routing)}
				byID[hit.ID] = append(byID[hit.ID], place)
			}
		}
	}
	copies := make([][]claims.Place, len(ids))
	for i, id := range ids {
		copies[i] = slices.SortedFunc(slices.Values(byID[id]), func(a, b claims.Place) int {
			return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Routing, b.Routing))
		})
	}
	return copies, nil
}

// inGroups splits the indices' names so that each group fits a request line.
func inGroups(indices names.Indices) (groups [][]string) {
	const pathBytes = 3000
	room := 0
	for _, index := range indices {
		size := len(es.Path(index.Name + ","))
		if size > room {
			groups, room = append(groups, nil), pathBytes
		}
		groups[len(groups)-1], room = append(groups[len(groups)-1], index.Name), room-size
	}
	return groups
}
