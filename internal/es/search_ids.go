package es

import (
	"context"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/fault"
)

// IDsQuery matches the documents with these IDs.
func IDsQuery(ids []string) string { return `{"ids":{"values":` + quoteAll(ids) + `}}` }

// FindIDs returns every refreshed document of the indices that has one of the IDs, whatever its routing,
// in no order and without its source. It passes over indices that are missing or closed.
// It holds no scroll context, of which a node has few, so it works over any number of shards.
func FindIDs(ctx context.Context, c Client, indices []string, ids []string) ([]Hit, error) {
	f := idFinder{searcher: newSearcher(c)}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, group := range inGroups(slices.Compact(slices.Sorted(slices.Values(indices)))) {
		if err := f.find(ctx, Search{Indices: group}, ids); err != nil {
			return nil, err
		}
	}
	return f.hits, nil
}

type idFinder struct {
	*searcher
	hits []Hit
}

// find halves the IDs, and then the indices, until each reply holds all of its hits.
func (f *idFinder) find(ctx context.Context, s Search, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	if len(ids) > f.window {
		return f.findHalves(ctx, s, ids)
	}
	s.Query = IDsQuery(ids)
	found, err := f.search(ctx, s, s.pageOptions(f.window), nil)
	switch {
	case f.narrowed(err):
		return f.find(ctx, s, ids)
	case !s.Loose && (fault.Classify(err) == fault.NoIndex || HasType(err, "index_closed_exception")):
		// Not from the start, since Elasticsearch then also passes over what the role may not read.
		s.Loose = true
		return f.find(ctx, s, ids)
	case err != nil:
		return err
	case int64(len(found.hits)) < found.total:
		return f.findHalves(ctx, s, ids)
	}
	f.hits = append(f.hits, found.hits...)
	return found.reached(s)
}

func (f *idFinder) findHalves(ctx context.Context, s Search, ids []string) error {
	first, second := s, s
	firstIDs, secondIDs := ids, ids
	switch {
	case len(ids) > 1:
		firstIDs, secondIDs = halves(ids)
	case len(s.Indices) > 1:
		first.Indices, second.Indices = halves(s.Indices)
	default:
		return fmt.Errorf("index %q has more than %d copies of ID %.80q; raise its index.max_result_window", s.Indices[0], f.window, ids[0])
	}
	if err := f.find(ctx, first, firstIDs); err != nil {
		return err
	}
	return f.find(ctx, second, secondIDs)
}

func halves(all []string) (first, second []string) { return all[:len(all)/2], all[len(all)/2:] }

// inGroups splits names so that each group fits the engine's request line of 4 KB.
func inGroups(names []string) (groups [][]string) {
	const pathBytes = 3000
	room := 0
	for _, name := range names {
		size := len(Path(name + ","))
		if size > room {
			groups = append(groups, nil)
			room = pathBytes
		}
		last := len(groups) - 1
		groups[last] = append(groups[last], name)
		room -= size
	}
	return groups
}
