package admin

import (
	"context"
	"strings"
	"time"

	"github.com/createonce/createonce/internal/access"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Prune says which claims to release.
type Prune struct {
	Apply      bool // otherwise they are only counted
	Deleted    bool // also those whose document alone is gone
	OnProgress func(sofar Pruned, total int64)
}

// Pruned counts the claims that have no document.
type Pruned struct {
	Claims    int64            `json:"claims"`    // all that the registry holds
	Expired   int64            `json:"expired"`   // those of deleted indices, whose IDs have no document
	Recreated int64            `json:"recreated"` // of the expired: their index has been made again
	Deleted   int64            `json:"deleted"`   // others with no document, if they were asked for
	Released  int64            `json:"released"`  // of the expired and the deleted
	TooYoung  int64            `json:"too_young"` // of the expired and the deleted: not yet Horizon old
	Moved     int64            `json:"moved"`     // their document is in another index
	Indices   map[string]int64 `json:"indices"`   // the expired and the deleted, by index
}

type pruner struct {
	*Admin
	Prune
	pruned       Pruned
	registryMade time.Time
	uncovered    map[string]names.Settings // by the name in a claim
}

// Prune finds the claims of indices that were deleted, whether or not they have been made again.
// It keeps a claim whose document lives on in another index, as after a reindex, and never deletes a document.
func (a *Admin) Prune(ctx context.Context, prune Prune) (Pruned, error) {
	own, err := a.store.Settings(ctx, a.registry.Alias())
	if err != nil {
		return Pruned{}, err
	}
	p := pruner{Prune: prune, registryMade: own.Created, pruned: Pruned{Indices: map[string]int64{}}, uncovered: map[string]names.Settings{}}
	err = a.eachClaims(ctx, func(within *Admin, page []protocol.Claim) error {
		p.Admin = within
		ids, err := p.suspects(ctx, page)
		if err != nil {
			return err
		}
		if err := p.pruneIDs(ctx, ids); err != nil {
			return err
		}
		p.pruned.Claims += int64(len(page))
		if p.OnProgress != nil {
			p.OnProgress(p.pruned, a.claims)
		}
		return nil
	})
	return p.pruned, err
}

// suspects returns the IDs whose claims are of a kind to prune, and lead to no document.
func (p *pruner) suspects(ctx context.Context, page []protocol.Claim) (ids []string, _ error) {
	var unsure []store.Lookup
	for _, claim := range page {
		index, err := p.indexOf(ctx, claim)
		switch {
		case err != nil:
			return nil, err
		case index.Closed:
		case !index.Exists():
			ids = append(ids, claim.ID)
		case p.Deleted, p.isRecreated(&claim):
			unsure = append(unsure, store.Lookup{ID: claim.ID, Place: claim.Place})
		}
	}
	for i, found := range p.store.ReadPlaces(ctx, unsure, protocol.Existence) {
		if found.Err != nil {
			return nil, found.Err
		}
		if found.Presence != protocol.Present {
			ids = append(ids, unsure[i].ID)
		}
	}
	return ids, nil
}

func (p *pruner) indexOf(ctx context.Context, claim protocol.Claim) (names.Settings, error) {
	if index := p.covered.Find(claim.Index); index.Exists() {
		return index.Settings, nil
	}
	if disowned, err := p.isDisowned(ctx, claim.Place); disowned || err != nil {
		return names.Settings{}, err
	}
	if settings, known := p.uncovered[claim.Index]; known {
		return settings, nil
	}
	settings, err := p.store.Settings(ctx, claim.Index)
	// A grant on a stream does not reach an index that has left it. Examining the ID shows whether it has.
	leftStream := claim.Stream != "" && access.Forbidden(err)
	if err != nil && !leftStream {
		return names.Settings{}, access.Explain(err, claim.Index)
	}
	p.uncovered[strings.Clone(claim.Index)] = settings
	return settings, nil
}

// isRecreated reports whether the claim's index is younger than the claim. An adopted claim has no time,
// and the registry's stands in. A wrong yes only releases the claim of a deleted document.
func (p *pruner) isRecreated(claim *protocol.Claim) bool {
	made := p.covered.Find(claim.Index).Created
	return claim.Predates(made) && (!claim.At.IsZero() || made.After(p.registryMade))
}

func (p *pruner) pruneIDs(ctx context.Context, ids []string) error {
	findings, err := p.examine(ctx, ids)
	if err != nil {
		return err
	}
	var old []string
	for _, f := range findings {
		switch {
		case !p.count(&f):
		case p.mayLoseClaim(&f):
			old = append(old, f.ID)
		default:
			p.pruned.TooYoung++
		}
	}
	if !p.Apply {
		return nil
	}
	released, err := p.release(ctx, old)
	for _, was := range released {
		if was {
			p.pruned.Released++
		}
	}
	return err
}

// count reports whether the finding's claim is one to release.
func (p *pruner) count(f *Finding) bool {
	switch {
	case f.Claim == nil, f.claimed >= 0, f.Problem == Moving:
		return false
	case len(f.Copies) > 0:
		p.pruned.Moved++
		return false
	case f.Problem == Expired:
		p.pruned.Expired++
	case (f.Problem == Orphan || f.Claim.Vacant && f.Claim.Tombstone == nil) && p.isRecreated(f.Claim):
		p.pruned.Expired++
		p.pruned.Recreated++
	case p.Deleted:
		p.pruned.Deleted++
	default:
		return false
	}
	p.pruned.Indices[f.Claim.Index]++
	return true
}
