package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// apply carries out what plan has decided.
func (a *Admin) apply(ctx context.Context, backup Backup, mendings []*Mending) error {
	hasLosers := func(m *Mending) bool { return len(m.losers) > 0 }
	if err := saveLosers(backup, those(mendings, hasLosers)); err != nil {
		return err
	}
	if err := a.releaseOrphans(ctx, those(mendings, func(m *Mending) bool { return m.Problem == Orphan })); err != nil {
		return err
	}
	a.settleMoves(ctx, those(mendings, func(m *Mending) bool { return m.Problem == Moving }))
	// The claim goes first, so that no reader is led to a deleted copy.
	if err := a.pointClaims(ctx, those(mendings, func(m *Mending) bool { return m.Kept != nil })); err != nil {
		return err
	}
	deleting := those(mendings, hasLosers)
	for round := 0; ; round++ {
		next := those(deleting, func(m *Mending) bool { return round < len(m.losers) })
		if len(next) == 0 {
			break
		}
		if err := a.deleteLosers(ctx, next, round); err != nil {
			return err
		}
	}
	a.restoreAges(ctx, deleting)
	return nil
}

// settleMoves finishes or abandons each move, as the next writer of its ID would.
func (a *Admin) settleMoves(ctx context.Context, moving []*Mending) {
	request := func(i int) protocol.Request {
		return protocol.Request{Kind: protocol.Mend, Space: a.space, ID: moving[i].ID}
	}
	for i, result := range a.driver.RunAll(ctx, len(moving), request) {
		if result.Outcome == protocol.Failed {
			moving[i].Left = result.Err
		}
	}
}

func saveLosers(backup Backup, mendings []*Mending) error {
	var hits [][]byte
	for _, m := range mendings {
		for _, loser := range m.losers {
			source, err := es.DocumentLine(loser.Source)
			if err != nil {
				return fmt.Errorf("save the copy of %q in %q: %w", m.ID, loser.place.Index, err)
			}
			hit := es.AppendString([]byte(`{"_index":`), loser.place.Index)
			hit = es.AppendField(es.AppendField(hit, "_id", m.ID), "_routing", loser.place.Routing)
			hits = append(hits, slices.Concat(hit, []byte(`,"_source":`), source, []byte("}")))
		}
	}
	if len(hits) == 0 {
		return nil
	}
	return backup.Save(hits)
}

func (a *Admin) releaseOrphans(ctx context.Context, orphans []*Mending) error {
	ids := make([]string, len(orphans))
	for i, m := range orphans {
		ids[i] = m.ID
	}
	released, err := a.release(ctx, ids)
	for i := range released {
		if !released[i] {
			orphans[i].Left = errChanged
		}
	}
	return err
}

// pointClaims points each claim at the kept copy. A release and a new claim are one conditional write
// here, since between two a creator could claim the ID for a third place.
func (a *Admin) pointClaims(ctx context.Context, mendings []*Mending) error {
	writes := make([]store.ClaimWrite, len(mendings))
	for i, m := range mendings {
		m.mended = protocol.Claim{ID: m.ID, Place: *m.Kept}
		if m.Claim != nil {
			m.mended = m.Claim.PointedAt(*m.Kept)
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
			mendings[i].Left = errChanged
		default:
			return written.Err
		}
	}
	return nil
}

// restoreAges may fail, since a claim grows old by itself.
func (a *Admin) restoreAges(ctx context.Context, mendings []*Mending) {
	writes := make([]store.ClaimWrite, len(mendings))
	for i, m := range mendings {
		writes[i] = store.ClaimWrite{Space: a.space, Claim: &m.mended}
	}
	a.store.WriteClaims(ctx, writes)
}

// deleteLosers deletes one loser of each ID, if its keeper is still as it was.
func (a *Admin) deleteLosers(ctx context.Context, mendings []*Mending, nth int) error {
	keepers := make([]store.Lookup, len(mendings))
	for i, m := range mendings {
		keepers[i] = store.Lookup{ID: m.ID, Place: m.keeper.place}
	}
	var (
		deleting []*Mending
		deletes  []es.Write
	)
	for i, found := range a.store.ReadIndices(ctx, keepers, protocol.WithRouting) {
		m := mendings[i]
		switch loser := m.losers[nth]; {
		case found.Err != nil:
			return found.Err
		case !found.IsAt(m.keeper.place) || found.Version != m.keeper.Version:
			m.Left = errChanged
		default:
			deleting = append(deleting, m)
			deletes = append(deletes, es.Write{Action: es.Delete, Index: loser.place.Index, ID: m.ID, Routing: loser.place.Routing, If: loser.Version})
		}
	}
	for i, written := range (es.Bulk{}).SendAll(ctx, a.client, deletes) {
		switch m := deleting[i]; fault.Classify(written.Err) {
		case fault.OK:
			m.Deleted++
		case fault.Conflict, fault.NoIndex:
			m.Left = fmt.Errorf("the copy in %q changed meanwhile, and is spared", deletes[i].Index)
		case fault.Blocked:
			m.Left = fmt.Errorf("index %q is write-blocked; lift the block, or keep its copy", deletes[i].Index)
		default:
			return written.Err
		}
	}
	return nil
}
