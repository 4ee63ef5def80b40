package admin

import (
	"context"
	"errors"
	"sync"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/claims"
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
	var (
		mu     sync.Mutex
		pruned = Pruned{Indices: map[string]int64{}}
		gone   = map[string]bool{}
	)
	err := a.eachClaims(ctx, func(page []claims.Claim) error {
		var ids []string
		for _, claim := range page {
			if _, known := gone[claim.Index]; !known {
				settings, err := a.places.Settings(ctx, claim.Index)
				if err != nil {
					return err
				}
				gone[claim.Index] = !settings.Exists()
			}
			if gone[claim.Index] {
				ids = append(ids, claim.ID)
			}
		}
		err := concurrently(ctx, len(ids), func(ctx context.Context, i int) error {
			f, err := a.examine(ctx, ids[i])
			if err != nil {
				return err
			}
			expired := f.Problem == Expired
			young := expired && f.claimRead.Sub(f.Claim.At) < a.registry.Horizon()
			release := expired && !young && apply
			if release {
				if err = a.guard.Release(ctx, f.ID); errors.Is(err, guard.ErrRejected) || errors.Is(err, guard.ErrPending) {
					return nil // a writer got there first
				}
			}
			mu.Lock()
			defer mu.Unlock()
			pruned.count(f, young, release && err == nil)
			return err
		})
		pruned.Claims += int64(len(page))
		progress(pruned)
		return err
	})
	return pruned, err
}

func (p *Pruned) count(f Finding, young, released bool) {
	switch {
	case f.Problem == Expired:
		p.Expired++
		p.Indices[f.Claim.Index]++
	case f.Claim != nil && f.claimed < 0 && len(f.Copies) > 0:
		p.Moved++
	}
	if young {
		p.TooYoung++
	}
	if released {
		p.Released++
	}
}
