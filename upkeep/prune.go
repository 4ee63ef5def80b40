package upkeep

import (
	"context"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
)

// PruneOptions say which claims Prune releases.
type PruneOptions struct {
	Scope      string // the only one to prune, if set
	Apply      bool   // release them; otherwise they are only counted
	Deleted    bool   // also those of deleted documents, which takes a read for every claim
	SkipClosed bool   // go on although a closed index cannot be searched for the IDs
	TrustRole  bool   // as in [registry.Spec]
	// OnProgress, if set, hears how many claims have been read, of about how many.
	OnProgress func(read, total int64)
}

// PruneReport counts claims.
type PruneReport struct {
	Claims    int64            `json:"claims"`    // all that the registry held
	Expired   int64            `json:"expired"`   // those whose index was deleted, and whose IDs have no document
	Recreated int64            `json:"recreated"` // of the expired, those whose index has been made again
	Deleted   int64            `json:"deleted"`   // others with no document, if they were asked for
	Released  int64            `json:"released"`  // of the expired and the deleted
	TooYoung  int64            `json:"too_young"` // of the expired and the deleted, those that are not yet as old as the horizon
	Moved     int64            `json:"moved"`     // those that are kept because their document lives on in another index
	Indices   map[string]int64 `json:"indices"`   // the expired and the deleted, by index
}

type pruner struct {
	*admin
	PruneOptions
	pruned    PruneReport
	uncovered uncoveredIndices
	heads     map[string][]es.Head // of the covered indices, as far as the role may ask
}

// Prune releases the claims of indices that were deleted, whether or not they have been made again.
// It keeps a claim whose document lives on in another index, as after a reindex, and never deletes a document.
// Unlike [Run], it does not wait, and it forgets the deletes that such claims remember.
func Prune(ctx context.Context, r *registry.Registry, options PruneOptions) (PruneReport, error) {
	a, err := openToRead(ctx, r, limits{options.Scope, options.SkipClosed, options.TrustRole})
	if err != nil {
		return PruneReport{}, public(err)
	}
	p := pruner{PruneOptions: options, pruned: PruneReport{Indices: map[string]int64{}}, uncovered: uncoveredIndices{}}
	p.heads, err = a.readHeads(ctx)
	if fault.Classify(err).Transient() {
		return PruneReport{}, public(err)
	}
	err = a.eachClaims(ctx, func(within *admin, page []protocol.Claim) error {
		p.admin = within
		ids, err := p.suspects(ctx, page)
		if err != nil {
			return err
		}
		if err := p.pruneIDs(ctx, ids); err != nil {
			return err
		}
		p.pruned.Claims += int64(len(page))
		if p.OnProgress != nil {
			p.OnProgress(p.pruned.Claims, a.claims)
		}
		return nil
	})
	return p.pruned, public(err)
}

// suspects returns the IDs whose claims are of a kind to prune, and lead to no document.
func (p *pruner) suspects(ctx context.Context, page []protocol.Claim) (ids []string, _ error) {
	var unsure []store.Lookup
	for _, claim := range page {
		index, err := p.indexOf(ctx, claim, p.uncovered)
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
	absent, err := p.absent(ctx, unsure)
	if err != nil {
		return nil, err
	}
	return append(ids, absent...), nil
}

// uncoveredIndices are by the name in a claim.
type uncoveredIndices map[string]names.Settings

// indexOf returns the settings of a claim's index, which are zero if that is gone or its pattern was removed.
func (a *admin) indexOf(ctx context.Context, claim protocol.Claim, uncovered uncoveredIndices) (names.Settings, error) {
	if index := a.covered.Find(claim.Index); index.Exists() {
		return index.Settings, nil
	}
	if disowned, err := a.isDisowned(ctx, claim.Place); disowned || err != nil {
		return names.Settings{}, err
	}
	if settings, known := uncovered[claim.Index]; known {
		return settings, nil
	}
	settings, err := a.store.Settings(ctx, claim.Index)
	// A grant on a stream does not reach an index that has left it. Examining the ID shows whether it has.
	leftStream := claim.Stream != "" && access.Forbidden(err)
	if err != nil && !leftStream {
		return names.Settings{}, access.Explain(err, claim.Index)
	}
	uncovered[strings.Clone(claim.Index)] = settings
	return settings, nil
}

// isRecreated reports whether a claim that has no document is for an earlier index of the same name.
func (p *pruner) isRecreated(claim *protocol.Claim) bool {
	if !claim.Predates(p.covered.Find(claim.Index).Created) {
		return false
	}
	if isAsItsWriterLeftIt := claim.Rewritten().Owner != claim.Owner; isAsItsWriterLeftIt {
		return true // and a writer makes the index first
	}
	// A claim that was adopted, or has followed its document, can be older than its index. But then the document
	// was there, and an index that still has every write cannot have lost it.
	heads := p.heads[claim.Index]
	return len(heads) > 0 && !slices.ContainsFunc(heads, func(head es.Head) bool { return head.Documents != head.Next })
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
func (p *pruner) count(f *evidence) bool {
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
	p.pruned.Indices[strings.Clone(f.Claim.Index)]++
	return true
}
