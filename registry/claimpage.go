package registry

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/places"
)

// Conflict is a document whose ID is claimed for another place. Init leaves both as they are.
type Conflict struct {
	ID      string
	Index   string
	Routing string
	// ClaimedIndex is where the registry says that the ID lives.
	ClaimedIndex string
	// Duplicate is true if the claimed place holds a document too.
	Duplicate bool
}

// adoptPage gives each document of a page a claim, or reports why it has another's.
func (b *backfill) adoptPage(ctx context.Context, index names.Index, page []es.Hit) (err error) {
	// These claims have no time, as they authorise no write.
	wanted := make([]claims.Claim, len(page))
	for i, hit := range page {
		wanted[i] = claims.Claim{ID: hit.ID, Place: claims.Place{Index: index.Name, Routing: hit.Routing, Stream: index.Stream}}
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

// create returns the claims whose IDs were taken.
func (b *backfill) create(ctx context.Context, wanted []claims.Claim) (refused []claims.Claim, err error) {
	taken, err := b.claims.WriteAll(ctx, wanted)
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
func (b *backfill) dropClaimed(ctx context.Context, wanted []claims.Claim) (free []claims.Claim, err error) {
	ids := make([]string, len(wanted))
	for i, claim := range wanted {
		ids[i] = claim.ID
	}
	stored, err := b.claims.ReadAll(ctx, ids)
	if err == nil {
		err = b.confirm(ctx, stored)
	}
	if err != nil {
		return nil, err
	}
	var elsewhere, holders []claims.Claim
	for i, claim := range stored {
		switch {
		case claim == nil:
			free = append(free, wanted[i])
		case claim.Place != wanted[i].Place && b.spec.OnConflict != nil:
			elsewhere, holders = append(elsewhere, wanted[i]), append(holders, *claim)
		}
	}
	sightings, err := b.places.ReadAll(ctx, holders)
	if err != nil {
		return nil, err
	}
	for i, seen := range sightings {
		b.report(elsewhere[i], holders[i], seen)
	}
	return free, nil
}

// confirm rewrites, unchanged, each claim that is not known to be old: one that was only read may not be
// replicated yet, and a failover would undo it. It sets those that have changed since the read to nil.
func (b *backfill) confirm(ctx context.Context, stored []*claims.Claim) error {
	var (
		unsure    []claims.Claim
		positions []int
	)
	for i, claim := range stored {
		if claim != nil && (claim.At.IsZero() || time.Since(claim.At) < b.registry.horizon) {
			unsure, positions = append(unsure, *claim), append(positions, i)
		}
	}
	changed, err := b.claims.WriteAll(ctx, unsure)
	for i := range changed {
		if changed[i] {
			stored[positions[i]] = nil
		}
	}
	return err
}

func (b *backfill) report(document, holder claims.Claim, seen places.Sighting) {
	present := seen.Presence == places.Present
	if present && seen.Routing == document.Routing && b.indices.SameData(seen.Index, document.Index) {
		return
	}
	b.spec.OnConflict(Conflict{
		ID: strings.Clone(document.ID), Index: document.Index, Routing: strings.Clone(document.Routing),
		ClaimedIndex: holder.Index, Duplicate: present,
	})
}
