package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/createonce/createonce/upkeep"
)

type pruneCommand struct {
	Filter     scopeFilter `embed:""`
	Apply      bool        `env:"-" help:"Release the claims. Without this, only count them."`
	Deleted    bool        `help:"Also release the claims of deleted documents. This reads the place of every claim."`
	SkipClosed bool        `help:"Go on although a closed index cannot be searched for the IDs."`
	Role       roleFlags   `embed:""`
}

func (c *pruneCommand) Run(ctx context.Context, env *environment) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	bar := env.newProgress(1, false)
	pruned, err := upkeep.Prune(ctx, reg, upkeep.PruneOptions{
		Apply: c.Apply, Deleted: c.Deleted, Scope: c.Filter.Scope, SkipClosed: c.SkipClosed, TrustRole: c.Role.TrustRole,
		OnProgress: bar.counting("claims"),
	})
	bar.clear()
	if err != nil {
		return err
	}
	for _, index := range slices.Sorted(maps.Keys(pruned.Indices)) {
		if err := env.detail(fmt.Sprintf("%s\t%d", index, pruned.Indices[index])); err != nil {
			return err
		}
	}
	text := fmt.Sprintf("%d of %d claims are for deleted or removed indices", pruned.Expired, pruned.Claims)
	if pruned.Recreated > 0 {
		text += fmt.Sprintf(" (%d for ones that were made again)", pruned.Recreated)
	}
	if c.Deleted {
		text += fmt.Sprintf(", and %d for deleted documents", pruned.Deleted)
	}
	if c.Apply {
		text += fmt.Sprintf(": released %d", pruned.Released)
	} else {
		text += fmt.Sprintf(": --apply would release %d", pruned.Expired+pruned.Deleted-pruned.TooYoung)
	}
	if pruned.TooYoung > 0 {
		text += fmt.Sprintf("; %d are younger than the horizon", pruned.TooYoung)
	}
	if pruned.Moved > 0 {
		text += fmt.Sprintf("; %d more have their document in another index, which repair --only misclaimed mends", pruned.Moved)
	}
	return result(env.console, struct {
		upkeep.PruneReport
		Applied bool `json:"applied"`
	}{pruned, c.Apply}, text)
}
