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
		if found.documents < fewestShared {
			continue
		}
		extent, err := es.Measure(ctx, client, index)
		if err != nil {
			return fmt.Errorf("read index %q: %w", index, err)
		}
		if 2*found.documents > extent.Documents {
			return fmt.Errorf("%d of the %d documents in %q have a copy in another index, such as %q. That looks like the middle of a rebuild, "+
				"in which a repair could empty the index that you mean to keep, so nothing has changed. "+
				"Finish the rebuild and drop the old index first. If both are to stay, pass --confirm (Confirm in Go)",
				found.documents, extent.Documents, index, found.with)
		}
	}
	return nil
}
