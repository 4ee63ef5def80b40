package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/createonce/createonce/internal/admin"
)

type pruneCommand struct {
	Apply      bool `env:"-" help:"Release the claims. Without this, only count them."`
	SkipClosed bool `help:"Go on although a closed index cannot be searched for the IDs."`
}

func (c *pruneCommand) Run(ctx context.Context, env *environment) error {
	a, err := env.admin(ctx, c.SkipClosed)
	if err != nil {
		return err
	}
	bar := env.newProgress(0, false)
	pruned, err := a.Prune(ctx, c.Apply, func(p admin.Pruned) {
		bar.show(p.Claims, 0, func() string { return fmt.Sprintf("%d claims, %d expired", p.Claims, p.Expired) })
	})
	if bar.clear(); err != nil {
		return err
	}
	for _, index := range slices.Sorted(maps.Keys(pruned.Indices)) {
		if err := env.detail(fmt.Sprintf("%s\t%d", index, pruned.Indices[index])); err != nil {
			return err
		}
	}
	text := fmt.Sprintf("%d of %d claims are for deleted indices: ", pruned.Expired, pruned.Claims)
	if c.Apply {
		text += fmt.Sprintf("released %d", pruned.Released)
	} else {
		text += fmt.Sprintf("--apply would release %d", pruned.Expired-pruned.TooYoung)
	}
	if pruned.TooYoung > 0 {
		text += fmt.Sprintf("; %d are younger than the horizon", pruned.TooYoung)
	}
	if pruned.Moved > 0 {
		text += fmt.Sprintf("; %d more have their document in another index, which repair mends", pruned.Moved)
	}
	return result(env.console, struct {
		admin.Pruned
		Applied bool `json:"applied"`
	}{pruned, c.Apply}, text)
}
