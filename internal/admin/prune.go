package admin

import (
	"context"

	"github.com/createonce/createonce/internal/protocol"
)

// Pruned counts the claims of deleted indices.
type Pruned struct {
	Claims   int64            `json:"claims"`    // all that the registry holds
	Expired  int64            `json:"expired"`   // those of deleted indices, whose IDs have no document
	Released int64            `json:"released"`  // of the expired
	TooYoung int64            `json:"too_young"` // of the expired: not yet Horizon old
	Moved    int64            `json:"moved"`     // of deleted indices, but the document is elsewhere
	Indices  map[string]int64 `json:"indices"`   // the expired, by index
}

// Prune finds the claims of deleted indices, and with apply releases them.
// It keeps a claim whose document lives on in another index, as after a reindex.
func (a *Admin) Prune(ctx context.Context, apply bool, progress func(Pruned)) (Pruned, error) {
	pruned := Pruned{Indices: map[string]int64{}}
	gone := map[string]bool{}
	err := a.eachClaims(ctx, func(page []protocol.Claim) error {
		var ids []string
		for _, claim := range page {
			if _, known := gone[claim.Index]; !known {
				settings, err := a.store.Settings(ctx, claim.Index)
				if err != nil {
					return err
				}
				gone[claim.Index] = !settings.Exists()
			}
			if gone[claim.Index] {
				ids = append(ids, claim.ID)
			}
		}
		err := a.pruneIDs(ctx, ids, apply, &pruned)
		pruned.Claims += int64(len(page))
		progress(pruned)
		return err
	})
	return pruned, err
}

func (a *Admin) pruneIDs(ctx context.Context, ids []string, apply bool, pruned *Pruned) error {
	findings, err := a.examine(ctx, ids)
	if err != nil {
		return err
	}
	var old []string
	for _, f := range findings {
		if f.Problem != Expired {
			if f.Claim != nil && f.claimed < 0 && len(f.Copies) > 0 {
				pruned.Moved++
			}
			continue
		}
		pruned.Expired++
		pruned.Indices[f.Claim.Index]++
		if a.mayLoseClaim(&f) {
			old = append(old, f.ID)
		} else {
			pruned.TooYoung++
		}
	}
	if !apply {
		return nil
	}
	released, err := a.release(ctx, old)
	for _, was := range released {
		if was {
			pruned.Released++
		}
	}
	return err
}
