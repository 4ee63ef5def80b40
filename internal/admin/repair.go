package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
)

// Backup keeps copies before they are deleted.
type Backup interface {
	// Save returns once the copies, which are search hits, are on disk.
	Save(hits [][]byte) error
}

// Repair says how to mend findings.
type Repair struct {
	Keep   KeepRule
	Apply  bool
	Backup Backup
}

// Mending is what was done about a finding, or without Apply what would be.
type Mending struct {
	Finding
	Kept    *claims.Place
	Deleted int
	Left    error // why the ID was left as it is, wholly or in part

	keeper stored
	losers []stored
}

// leave marks a reason to leave one ID alone, as opposed to a failure of the run.
type leave struct{ error }

// Mend mends the findings of an audit.
func (a *Admin) Mend(ctx context.Context, repair Repair, findings []Finding, each func(Mending) error) error {
	const withSources = 250 // findings whose documents are in memory together
	for chunk := range slices.Chunk(findings, withSources) {
		mendings := make([]Mending, len(chunk))
		for i, f := range chunk {
			mendings[i].Finding = f
		}
		err := forEachMending(ctx, mendings, func(ctx context.Context, m *Mending) error { return a.plan(ctx, repair.Keep, m) })
		if err == nil && repair.Apply {
			if err = saveLosers(repair.Backup, mendings); err == nil {
				err = forEachMending(ctx, mendings, a.apply)
			}
		}
		for i := 0; err == nil && i < len(mendings); i++ {
			if !repair.Apply && mendings[i].Left == nil {
				mendings[i].Deleted = len(mendings[i].losers)
			}
			err = each(mendings[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func forEachMending(ctx context.Context, mendings []Mending, do func(context.Context, *Mending) error) error {
	return concurrently(ctx, len(mendings), func(ctx context.Context, i int) error {
		if mendings[i].Left != nil {
			return nil
		}
		err := do(ctx, &mendings[i])
		if reason, ok := errors.AsType[leave](err); ok {
			mendings[i].Left, err = reason.error, nil
		}
		return err
	})
}

var errChanged = leave{errors.New("it changed meanwhile")}

func (a *Admin) plan(ctx context.Context, keep KeepRule, m *Mending) (err error) {
	switch m.Problem {
	case Expired:
		return leave{errors.New("its index is gone; prune releases such claims")}
	case Duplicate:
		if err := a.chooseKeeper(ctx, keep, m); err != nil {
			return err
		}
		m.Kept = &m.keeper.place
	case Unclaimed, Misclaimed:
		m.Kept = &m.Copies[0]
	}
	// Taking a claim from its place is release C, so no write that it authorised may still be under way.
	if m.Claim != nil && !m.keeper.claimed && m.claimRead.Sub(m.Claim.At) < a.registry.Horizon() {
		return leave{fmt.Errorf("its claim is younger than the horizon of %v; run again later", a.registry.Horizon())}
	}
	return nil
}

func (a *Admin) chooseKeeper(ctx context.Context, keep KeepRule, m *Mending) (err error) {
	copies := make([]stored, len(m.Copies))
	for i, place := range m.Copies {
		if slices.ContainsFunc(a.covered, func(other names.Index) bool {
			return other.Name != place.Index && a.covered.SameData(other.Name, place.Index)
		}) {
			return leave{fmt.Errorf("index %q is being shrunk, split or cloned", place.Index)}
		}
		copies[i] = stored{place: place, claimed: i == m.claimed}
		switch copies[i].Sighting, err = a.readCopy(ctx, m.ID, place, true); {
		case err != nil:
			return err
		case !copies[i].IsAt(place), !a.covered.Find(place.Index).Exists():
			return errChanged
		case copies[i].Source == nil:
			return leave{fmt.Errorf("index %q keeps no _source, so its copy cannot be saved", place.Index)}
		}
	}
	if m.keeper, err = keep.choose(copies); err != nil {
		return leave{err}
	}
	m.losers = slices.DeleteFunc(copies, func(s stored) bool { return s.place == m.keeper.place })
	// Elasticsearch forgets what an index was shrunk from. But a shrink keeps versions and blocks its source.
	if a.covered.Find(m.keeper.Index).Blocked && slices.ContainsFunc(m.losers, func(s stored) bool {
		return s.Version == m.keeper.Version && bytes.Equal(s.Source, m.keeper.Source)
	}) {
		return leave{fmt.Errorf("index %q is write-blocked and has an exact twin, so it may be the source of a shrink", m.keeper.Index)}
	}
	return nil
}

func saveLosers(backup Backup, mendings []Mending) error {
	var hits [][]byte
	for _, m := range mendings {
		for _, loser := range m.losers {
			if m.Left != nil {
				break
			}
			source, err := es.DocumentLine(loser.Source)
			if err != nil {
				return fmt.Errorf("save the copy of %q in %q: %w", m.ID, loser.Index, err)
			}
			hit := es.AppendString([]byte(`{"_index":`), loser.Index)
			hit = es.AppendField(es.AppendField(hit, "_id", m.ID), "_routing", loser.place.Routing)
			hits = append(hits, slices.Concat(hit, []byte(`,"_source":`), source, []byte("}")))
		}
	}
	if len(hits) == 0 {
		return nil
	}
	return backup.Save(hits)
}

func (a *Admin) apply(ctx context.Context, m *Mending) error {
	if m.Problem == Orphan {
		err := a.guard.Release(ctx, m.ID)
		if errors.Is(err, guard.ErrRejected) || errors.Is(err, guard.ErrPending) {
			return errChanged
		}
		return err
	}
	if len(m.losers) == 0 {
		_, err := a.claimFor(ctx, m, time.Time{})
		return err
	}
	// The claim goes first, so that no reader is led to a deleted copy. It is made young while the
	// deletes are under way, so that another repair cannot choose a loser as its keeper.
	claim, err := a.claimFor(ctx, m, time.Now())
	if err != nil {
		return err
	}
	err = a.deleteLosers(ctx, m)
	if _, settled := errors.AsType[leave](err); err == nil || settled {
		if claim.At = (time.Time{}); m.keeper.claimed {
			claim.At = m.Claim.At
		}
		_, _ = a.claims.Write(ctx, claim, nil) // if this fails, the claim grows old by itself
	}
	return err
}

func (a *Admin) deleteLosers(ctx context.Context, m *Mending) error {
	for _, loser := range m.losers {
		seen, err := a.readCopy(ctx, m.ID, m.keeper.place, false)
		if err != nil {
			return err
		}
		if !seen.IsAt(m.keeper.place) || seen.Version != m.keeper.Version {
			return errChanged
		}
		_, err = a.writer.Write(ctx, es.Write{Action: es.Delete, Index: loser.Index, ID: m.ID, Routing: loser.Routing, If: loser.Version}, nil)
		switch fault.Classify(err) {
		case fault.OK:
			m.Deleted++
		case fault.Conflict, fault.NoIndex:
			return leave{fmt.Errorf("the copy in %q changed meanwhile, and is spared", loser.Index)}
		case fault.Blocked:
			return leave{fmt.Errorf("index %q is write-blocked", loser.Index)}
		default:
			return err
		}
	}
	return nil
}

// claimFor points the claim at the kept copy. A release and a new claim are one conditional write
// here, since between two a creator could claim the ID for a third place.
func (a *Admin) claimFor(ctx context.Context, m *Mending, at time.Time) (claim claims.Claim, err error) {
	claim = claims.Claim{ID: m.ID, Place: *m.Kept, At: at}
	if m.keeper.claimed {
		claim.Place = m.Claim.Place
	}
	if m.Claim != nil {
		claim.Version = m.Claim.Version
	}
	claim.Version, err = a.claims.Write(ctx, claim, nil)
	if fault.Classify(err) == fault.Conflict {
		err = errChanged
	}
	return claim, err
}
