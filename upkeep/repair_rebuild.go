package upkeep

// This file recognises the middle of a rebuild. Between a reindex and the drop of the old index, every document is a duplicate.
// A repair would then empty the new index, and the drop would take the only copies.

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/protocol"
)

// fewestShared keeps a handful of duplicates from passing for a rebuild, as they can be most of a new index.
// Fewer count only if the two indices hold the same documents and nothing else.
const fewestShared = 5

// sharing has, for each index, its documents that have a copy in another.
type sharing map[string]shared

type shared struct {
	documents int64
	with      string // one such other index
}

func (s sharing) add(copies []protocol.Place) {
	counts := map[string]int{}
	for _, own := range copies {
		counts[own.Index]++
	}
	for _, own := range copies {
		// Nobody rebuilds one generation of a data stream into another.
		other := slices.IndexFunc(copies, func(p protocol.Place) bool { return p.WriteName() != own.WriteName() })
		if here := counts[own.Index]; other >= 0 && here > 0 {
			// A rebuild makes one copy of each document, so several here and one elsewhere count as one.
			s[own.Index] = shared{s[own.Index].documents + int64(min(here, len(copies)-here)), copies[other].Index}
			counts[own.Index] = 0
		}
	}
}

func (s sharing) refuseRebuild(ctx context.Context, client es.Client) error {
	for _, index := range slices.Sorted(maps.Keys(s)) {
		found := s[index]
		if found.documents == 1 {
			continue // that is how any replay into a new index begins
		}
		extent, err := es.Measure(ctx, client, index)
		if err != nil {
			return fmt.Errorf("read index %q: %w", index, err)
		}
		isRebuild := 2*found.documents > extent.Documents
		if isRebuild && found.documents < fewestShared {
			isRebuild, err = s.isWholeCopy(ctx, client, index, extent.Documents)
			if err != nil {
				return err
			}
		}
		if isRebuild {
			return fmt.Errorf("%d of the %d documents in %q have a copy in another index, such as %q. That looks like the middle of a rebuild, "+
				"in which a repair could empty the index that you mean to keep, so nothing has changed. "+
				"Finish the rebuild and drop the old index first. If both are to stay, pass --confirm (Confirm in Go)",
				found.documents, extent.Documents, index, found.with)
		}
	}
	return nil
}

// isWholeCopy reports whether a small index, of so many documents, holds just what the index that it shares them with does.
func (s sharing) isWholeCopy(ctx context.Context, client es.Client, index string, documents int64) (bool, error) {
	other := s[index].with
	if s[index].documents < documents {
		return false, nil
	}
	extent, err := es.Measure(ctx, client, other)
	if err != nil {
		return false, fmt.Errorf("read index %q: %w", other, err)
	}
	if extent.Documents != documents {
		return false, nil
	}
	ours, err := sortedSources(ctx, client, index)
	if err != nil {
		return false, err
	}
	theirs, err := sortedSources(ctx, client, other)
	return slices.Equal(ours, theirs), err
}

func sortedSources(ctx context.Context, client es.Client, index string) (sources []string, _ error) {
	err := es.EachPage(ctx, client, es.Search{Indices: []string{index}, Source: true}, func(page []es.Hit) error {
		for _, hit := range page {
			sources = append(sources, hit.Source)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read index %q: %w", index, err)
	}
	slices.Sort(sources)
	return sources, nil
}
