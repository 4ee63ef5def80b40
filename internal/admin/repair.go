package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Backup keeps copies before they are deleted.
type Backup interface {
	// Save returns once the copies, which are search hits, are on disk.
	Save(hits [][]byte) error
}

// Repair says how to mend findings.
type Repair struct {
	Only   []Problem // the kinds to mend; all if empty
	Keep   KeepRule  // needed if duplicates are among them
	Apply  bool
	Backup Backup
}

// Mends reports whether the repair is for this kind of finding.
func (r Repair) Mends(problem Problem) bool {
	return len(r.Only) == 0 || slices.Contains(r.Only, problem)
}

// Mending is what was done about a finding, or without Apply what would be.
type Mending struct {
	Finding
	Kept    *protocol.Place
	Deleted int
	Left    error // why the ID was left as it is, wholly or in part

	keeper stored
	losers []stored
	mended protocol.Claim // as this repair has written it
}

var errChanged = errors.New("it changed meanwhile")

// Mend mends the findings of an audit.
func (a *Admin) Mend(ctx context.Context, repair Repair, findings []Finding, each func(Mending) error) error {
	bySpace := map[string][]Finding{}
	for _, f := range findings {
		if repair.Mends(f.Problem) {
			bySpace[f.Space] = append(bySpace[f.Space], f)
		}
	}
	for _, space := range slices.Sorted(maps.Keys(bySpace)) {
		if err := a.in(space).mend(ctx, repair, bySpace[space], each); err != nil {
			return err
		}
	}
	return nil
}

// mend makes each step one request for a whole chunk of findings.
func (a *Admin) mend(ctx context.Context, repair Repair, findings []Finding, each func(Mending) error) error {
	const withSources = 250 // findings whose documents are in memory together
	for chunk := range slices.Chunk(findings, withSources) {
		mendings := make([]*Mending, len(chunk))
		for i, f := range chunk {
			mendings[i] = &Mending{Finding: f}
		}
		if err := a.plan(ctx, repair.Keep, mendings); err != nil {
			return err
		}
		if repair.Apply {
			if err := a.apply(ctx, repair.Backup, mendings); err != nil {
				return err
			}
		}
		for _, m := range mendings {
			if !repair.Apply && m.Left == nil {
				m.Deleted = len(m.losers)
			}
			if err := each(*m); err != nil {
				return err
			}
		}
	}
	return nil
}

// those returns the mendings that have not been left, and that fit.
func those(mendings []*Mending, fits func(*Mending) bool) []*Mending {
	return slices.DeleteFunc(slices.Clone(mendings), func(m *Mending) bool { return m.Left != nil || !fits(m) })
}

func (a *Admin) plan(ctx context.Context, keep KeepRule, mendings []*Mending) error {
	var lookups []store.Lookup
	for _, m := range those(mendings, func(m *Mending) bool { return m.Problem == Duplicate }) {
		for _, place := range m.Copies {
			lookups = append(lookups, store.Lookup{ID: m.ID, Place: place})
		}
	}
	copies := a.store.ReadIndices(ctx, lookups, protocol.WithSource)
	for _, found := range copies {
		if found.Err != nil {
			return found.Err
		}
	}
	for _, m := range mendings {
		switch m.Problem {
		case Moving:
			continue
		case Expired:
			m.Left = errors.New("its index is gone; prune releases such claims")
		case Duplicate:
			m.Left = a.chooseKeeper(keep, m, copies[:len(m.Copies)])
			copies = copies[len(m.Copies):]
		case Unclaimed, Misclaimed:
			m.Kept = &m.Copies[0]
		}
		mayChangeClaim := a.mayLoseClaim(&m.Finding) || m.Kept != nil && a.mayMoveClaim(&m.Finding)
		if m.Left == nil && !m.keeper.claimed && !mayChangeClaim {
			m.Left = fmt.Errorf("its claim is younger than the horizon of %v; run again after %s", a.registry.Horizon(), a.expiry(m.Claim))
		}
	}
	return nil
}

// chooseKeeper returns the reason to leave the ID alone, if there is one.
func (a *Admin) chooseKeeper(keep KeepRule, m *Mending, found []store.Found) (err error) {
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
		copies[i] = stored{place: place, claimed: i == m.claimed, Version: found[i].Version, Source: []byte(found[i].Source)}
	}
	m.keeper, err = keep.choose(copies)
	if err != nil {
		return err
	}
	m.losers = slices.DeleteFunc(copies, func(s stored) bool { return s.place == m.keeper.place })
	// Elasticsearch forgets what an index was shrunk from. But a shrink keeps versions and blocks its source.
	isExactTwin := func(s stored) bool { return s.Version == m.keeper.Version && bytes.Equal(s.Source, m.keeper.Source) }
	if a.covered.Find(m.keeper.place.Index).Blocked && slices.ContainsFunc(m.losers, isExactTwin) {
		return fmt.Errorf("index %q is write-blocked and has an exact twin, so it may be the source of a shrink", m.keeper.place.Index)
	}
	m.Kept = &m.keeper.place
	return nil
}
