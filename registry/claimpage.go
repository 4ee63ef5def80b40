package registry

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Conflict is a document whose ID is claimed for another place. Init leaves both as they are.
type Conflict struct {
	ID      string
	Index   string
	Routing string
	// ClaimedIndex is where the registry says that the ID lives.
	ClaimedIndex string
	// Duplicate is true if the claimed place is covered, and holds a document too.
	Duplicate bool
}

// adoptPage gives each document of a page a claim, or reports why it has another's.
func (b *backfill) adoptPage(ctx context.Context, index names.Index, page []es.Hit) (err error) {
	// These claims have no time, as they authorise no write.
	wanted := make([]protocol.Claim, len(page))
	for i, hit := range page {
		wanted[i] = protocol.Claim{ID: hit.ID, Place: protocol.Place{Index: index.Name, Routing: hit.Routing, Stream: index.Stream}}
	}
	before := b.progress.Claimed
	if b.readFirst {
		if wanted, err = b.dropClaimed(ctx, wanted); err != nil {
			return err
		}
	}
	// Further rounds are for claims that are released meanwhile, or confirmed by another backfill.
	const rounds = 10
	for round := 0; len(wanted) > 0; round++ {
		if round == rounds {
			return fault.Uncertain(errors.New("claims keep changing under the backfill"))
		}
		if wanted, err = b.create(ctx, wanted); err != nil {
			return err
		}
		if wanted, err = b.dropClaimed(ctx, wanted); err != nil {
			return err
		}
	}
	b.readFirst = b.progress.Claimed-before < int64(len(page)/2)
	return nil
}

// write returns which of the claims met a conflict.
func (b *backfill) write(ctx context.Context, claims []protocol.Claim) (conflicts []bool, _ error) {
	writes := make([]store.ClaimWrite, len(claims))
	for i := range claims {
		writes[i] = store.ClaimWrite{Space: b.space, Claim: &claims[i]}
	}
	for _, written := range b.store.WriteClaims(ctx, writes) {
		conflict := fault.Classify(written.Err) == fault.Conflict
		if written.Err != nil && !conflict {
			return nil, written.Err
		}
		conflicts = append(conflicts, conflict)
	}
	return conflicts, nil
}

// create returns the claims whose IDs were taken.
func (b *backfill) create(ctx context.Context, wanted []protocol.Claim) (refused []protocol.Claim, err error) {
	taken, err := b.write(ctx, wanted)
	for i := range taken {
		if taken[i] {
			refused = append(refused, wanted[i])
		} else {
			b.progress.Claimed++
		}
	}
	return refused, err
}

// dropClaimed returns the claims whose IDs are not surely claimed, and reports conflicts among the others.
func (b *backfill) dropClaimed(ctx context.Context, wanted []protocol.Claim) (free []protocol.Claim, err error) {
	ids := make([]string, len(wanted))
	for i, claim := range wanted {
		ids[i] = claim.ID
	}
	stored := b.store.ReadClaims(ctx, store.KeysIn(b.space, ids))
	if err := b.confirm(ctx, stored); err != nil {
		return nil, err
	}
	var (
		elsewhere []protocol.Claim
		holders   []store.Lookup
	)
	for i, claim := range stored {
		switch {
		case !claim.Exists():
			free = append(free, wanted[i])
		case claim.Place != wanted[i].Place && claim.Move == nil && b.spec.OnConflict != nil:
			elsewhere, holders = append(elsewhere, wanted[i]), append(holders, store.Lookup{ID: claim.ID, Place: claim.Place})
		}
	}
	for i, found := range b.store.ReadPlaces(ctx, holders, protocol.WithRouting) {
		if found.Err != nil {
			return nil, found.Err
		}
		b.report(elsewhere[i], holders[i].Place, found.Sighting)
	}
	return free, nil
}

// confirm rewrites each claim that is not known to be old: one that was only read may not be
// replicated yet, and a failover would undo it. It forgets those that have changed since the read.
func (b *backfill) confirm(ctx context.Context, stored []store.ClaimRead) error {
	var (
		unsure    []protocol.Claim
		positions []int
	)
	now := time.Now()
	for i, read := range stored {
		if read.Err != nil {
			return read.Err
		}
		if read.Exists() && (read.At.IsZero() || !read.Expired(b.registry.horizon, now)) {
			unsure, positions = append(unsure, read.Rewritten()), append(positions, i)
		}
	}
	changed, err := b.write(ctx, unsure)
	for i := range changed {
		if changed[i] {
			stored[positions[i]] = store.ClaimRead{}
		}
	}
	return err
}

func (b *backfill) report(document protocol.Claim, holder protocol.Place, seen protocol.Sighting) {
	present := seen.Presence == protocol.Present
	if present && seen.Routing == document.Routing && b.indices.SameData(seen.Index, document.Index) {
		return
	}
	b.spec.OnConflict(Conflict{
		ID: strings.Clone(document.ID), Index: document.Index, Routing: strings.Clone(document.Routing),
		ClaimedIndex: holder.Index, Duplicate: present && b.indices.Find(seen.Index).Exists(),
	})
}
