package upkeep

// This file decides what a repair keeps and deletes, or why it leaves a finding alone. It changes nothing.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

func (a *admin) plan(ctx context.Context, keep keepRule, mendings []*mending) error {
	duplicates := those(mendings, func(m *mending) bool { return m.Problem == Duplicate })
	if err := a.chooseKeepers(ctx, keep, duplicates); err != nil {
		return err
	}
	for _, m := range mendings {
		switch m.Problem {
		case Moving:
			continue
		case Expired:
			m.left = errors.New("its index is gone; upkeep or prune releases such claims")
		case Unclaimed, Misclaimed:
			m.kept = &m.Copies[0]
		}
		mayChangeClaim := a.mayLoseClaim(&m.evidence) || m.kept != nil && a.mayMoveClaim(&m.evidence)
		if m.left == nil && !m.keeper.claimed && !mayChangeClaim {
			m.left = fmt.Errorf("its claim is younger than the horizon of %v; run again after %s", a.registry.Horizon(), a.expiry(m.Claim))
		}
	}
	return nil
}

func (m *mending) idOf(nth int) string {
	if m.ids != nil {
		return m.ids[nth]
	}
	return m.ID
}

// chooseKeepers reads every copy in realtime, and as it is stored: a search may round its numbers.
func (a *admin) chooseKeepers(ctx context.Context, keep keepRule, duplicates []*mending) error {
	var lookups []store.Lookup
	for _, m := range duplicates {
		for i, place := range m.Copies {
			lookups = append(lookups, store.Lookup{ID: m.idOf(i), Place: place})
		}
	}
	copies := a.store.ReadIndices(ctx, lookups, protocol.WithSource)
	for _, found := range copies {
		if found.Err != nil {
			return found.Err
		}
	}
	for _, m := range duplicates {
		m.left = a.chooseKeeper(keep, m, copies[:len(m.Copies)])
		copies = copies[len(m.Copies):]
	}
	return a.sparePartialSources(ctx, duplicates)
}

// chooseKeeper returns the reason to leave the finding alone, if there is one.
func (a *admin) chooseKeeper(keep keepRule, m *mending, found []store.Found) (err error) {
	copies := make([]stored, len(m.Copies))
	for i, place := range m.Copies {
		isTwin := func(other names.Index) bool {
			return other.Name != place.Index && a.covered.SameData(other.Name, place.Index)
		}
		switch {
		case slices.ContainsFunc(a.covered, isTwin):
			return fmt.Errorf("index %q is being shrunk, split or cloned", place.Index)
		case !found[i].IsAt(place), !a.covered.Find(place.Index).Exists():
			return errChanged
		case found[i].Source == "":
			return fmt.Errorf("index %q keeps no _source, so its copy cannot be saved", place.Index)
		}
		copies[i] = stored{id: m.idOf(i), place: place, claimed: i == m.claimed, Version: found[i].Version, Source: []byte(found[i].Source)}
	}
	m.differs = differences(copies)
	m.keeper, err = keep.choose(copies)
	if err != nil {
		return err
	}
	m.losers = slices.DeleteFunc(copies, func(s stored) bool { return s.place == m.keeper.place && s.id == m.keeper.id })
	// Elasticsearch forgets what an index was shrunk from. But a shrink keeps versions and blocks its source.
	isExactTwin := func(s stored) bool {
		return s.id == m.keeper.id && s.Version == m.keeper.Version && bytes.Equal(s.Source, m.keeper.Source)
	}
	if a.covered.Find(m.keeper.place.Index).Blocked && slices.ContainsFunc(m.losers, isExactTwin) {
		return fmt.Errorf("index %q is write-blocked and has an exact twin, so it may be the source of a shrink", m.keeper.place.Index)
	}
	m.kept = &m.keeper.place
	return nil
}

// sparePartialSources leaves a copy that has fields which no read shows. They could differ, and its backup would lack them.
func (a *admin) sparePartialSources(ctx context.Context, duplicates []*mending) (err error) {
	sources := map[string]names.SourceMapping{}
	for _, m := range those(duplicates, (*mending).hasLosers) {
		for _, loser := range m.losers {
			index := loser.place.Index
			if _, known := sources[index]; !known {
				if sources[index], err = names.ReadSourceMapping(ctx, a.client, index); err != nil {
					return fmt.Errorf("read the mapping of %q: %w", index, err)
				}
			}
			if sources[index].Partial {
				m.left = fmt.Errorf("index %q leaves fields out of _source, so its copy cannot be saved whole", index)
			}
		}
	}
	return nil
}
