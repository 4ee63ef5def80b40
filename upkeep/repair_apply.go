package upkeep

import (
	"context"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// apply carries out what plan has decided.
func (a *admin) apply(ctx context.Context, backup string, mendings []*mending) error {
	if err := saveLosers(backup, those(mendings, (*mending).hasLosers)); err != nil {
		return err
	}
	if err := a.releaseOrphans(ctx, those(mendings, func(m *mending) bool { return m.Problem == Orphan })); err != nil {
		return err
	}
	a.settleMoves(ctx, those(mendings, func(m *mending) bool { return m.Problem == Moving }))
	// The claim goes first, so that no reader is led to a deleted copy.
	if err := a.pointClaims(ctx, those(mendings, func(m *mending) bool { return m.kept != nil })); err != nil {
		return err
	}
	deleting := those(mendings, (*mending).hasLosers)
	if err := a.deleteLosers(ctx, deleting, a.deleteCopies); err != nil {
		return err
	}
	a.restoreAges(ctx, deleting)
	return nil
}

// settleMoves finishes or abandons each move, as the next writer of its ID would.
func (a *admin) settleMoves(ctx context.Context, moving []*mending) {
	for i, result := range a.runAll(ctx, protocol.Mend, idsOfMendings(moving)) {
		if result.Outcome == protocol.Failed {
			moving[i].left = result.Err
		}
	}
}

func idsOfMendings(mendings []*mending) []string {
	ids := make([]string, len(mendings))
	for i, m := range mendings {
		ids[i] = m.ID
	}
	return ids
}

func (a *admin) releaseOrphans(ctx context.Context, orphans []*mending) error {
	released, err := a.release(ctx, idsOfMendings(orphans))
	for i := range released {
		if !released[i] {
			orphans[i].left = errChanged
		}
	}
	return err
}

// pointClaims points each claim at the kept copy. A release and a new claim are one conditional write
// here, since between two a creator could claim the ID for a third place.
func (a *admin) pointClaims(ctx context.Context, mendings []*mending) error {
	writes := make([]store.ClaimWrite, len(mendings))
	for i, m := range mendings {
		m.mended = protocol.Claim{ID: m.ID, Place: *m.kept}
		if m.Claim != nil {
			m.mended = m.Claim.PointedAt(*m.kept)
		}
		if m.keeper.claimed {
			m.mended.Place = m.Claim.Place
		}
		written := m.mended
		writes[i] = store.ClaimWrite{Space: a.space, Claim: &written}
		if len(m.losers) > 0 {
			// It is young while the deletes are under way, so that another repair cannot choose a loser as its keeper.
			written.At = time.Now()
		}
	}
	for i, written := range a.store.WriteClaims(ctx, writes) {
		switch fault.Classify(written.Err) {
		case fault.OK:
			mendings[i].mended.Version = written.Version
		case fault.Conflict:
			mendings[i].left = errChanged
		default:
			return written.Err
		}
	}
	return nil
}

// restoreAges may fail, since a claim grows old by itself.
func (a *admin) restoreAges(ctx context.Context, mendings []*mending) {
	writes := make([]store.ClaimWrite, len(mendings))
	for i, m := range mendings {
		writes[i] = store.ClaimWrite{Space: a.space, Claim: &m.mended}
	}
	a.store.WriteClaims(ctx, writes)
}

// deleteLosers deletes one loser of each mending at a time, each time that it has seen the keeper still as it was.
func (a *admin) deleteLosers(ctx context.Context, mendings []*mending, remove func(context.Context, []stored) []error) error {
	for nth := 0; ; nth++ {
		mendings = those(mendings, func(m *mending) bool { return nth < len(m.losers) })
		if len(mendings) == 0 {
			return nil
		}
		if err := a.confirmKeepers(ctx, mendings); err != nil {
			return err
		}
		mendings = those(mendings, (*mending).hasLosers)
		losers := make([]stored, len(mendings))
		for i, m := range mendings {
			losers[i] = m.losers[nth]
		}
		for i, err := range remove(ctx, losers) {
			switch m, index := mendings[i], losers[i].place.Index; fault.Classify(err) {
			case fault.OK:
				m.deleted++
			case fault.Conflict, fault.NoIndex:
				m.left = fmt.Errorf("the copy in %q changed meanwhile, and is spared", index)
			case fault.Blocked:
				m.left = errBlocked(index)
			default:
				return err
			}
		}
	}
}

func errBlocked(index string) error {
	return fmt.Errorf("index %q is write-blocked; lift the block, or keep its copy", index)
}

func (a *admin) confirmKeepers(ctx context.Context, mendings []*mending) error {
	keepers := make([]store.Lookup, len(mendings))
	for i, m := range mendings {
		keepers[i] = store.Lookup{ID: m.keeper.id, Place: m.keeper.place}
	}
	for i, found := range a.store.ReadIndices(ctx, keepers, protocol.WithRouting) {
		m := mendings[i]
		switch {
		case found.Err != nil:
			return found.Err
		case !found.IsAt(m.keeper.place) || found.Version != m.keeper.Version:
			m.left = errChanged
		}
	}
	return nil
}

// deleteCopies goes around the protocol, since the claim of each ID is to stay with its keeper.
func (a *admin) deleteCopies(ctx context.Context, copies []stored) []error {
	deletes := make([]es.Write, len(copies))
	for i, s := range copies {
		deletes[i] = es.Write{Action: es.Delete, Index: s.place.Index, ID: s.id, Routing: s.place.Routing, If: s.Version}
	}
	errs := make([]error, len(copies))
	for i, written := range (es.Bulk{}).SendAll(ctx, a.client, deletes) {
		errs[i] = written.Err
	}
	return errs
}
