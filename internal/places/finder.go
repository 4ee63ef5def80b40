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

func (f *Finder) list(ctx context.Context, patterns string) (names.Indices, error) {
	return names.List(ctx, f.client, strings.Split(patterns, ","))
}

func (f *Finder) search(ctx context.Context, ids []string) ([][]claims.Place, error) {
	patterns, err := f.patterns(ctx)
	if err != nil {
		return nil, err
	}
	var hits []es.Hit
	for page, err := range es.Scan(ctx, f.client, es.Search{Indices: patterns, Query: es.IDsQuery(ids), Loose: true}) {
		if err != nil {
			return nil, err
		}
		hits = append(hits, page...)
	}
	covered, err := f.coveredAmong(ctx, strings.Join(patterns, ","), hits)
	if err != nil {
		return nil, err
	}
	byID := map[string][]claims.Place{}
	for _, hit := range hits {
		if index := covered.Find(hit.Index); index.Exists() {
			byID[hit.ID] = append(byID[hit.ID], claims.Place{Index: index.Name, Stream: index.Stream, Routing: strings.Clone(hit.Routing)})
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

// coveredAmong lists the covered indices, afresh if a hit is in one that the cached list lacks.
func (f *Finder) coveredAmong(ctx context.Context, patterns string, hits []es.Hit) (names.Indices, error) {
	if len(hits) == 0 {
		return nil, nil
	}
	covered, err := f.covered.Get(ctx, patterns)
	if err == nil && slices.ContainsFunc(hits, func(hit es.Hit) bool { return !covered.Find(hit.Index).Exists() }) {
		return f.list(ctx, patterns)
	}
	return covered, err
}
