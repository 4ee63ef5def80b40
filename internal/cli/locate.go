package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/resolver"
)

type locateCommand struct {
	IDs []string `arg:"" name:"id" help:"IDs to find."`
}

type locateLine struct {
	ID      string  `json:"id"`
	Index   *string `json:"index"`
	Routing string  `json:"routing,omitempty"`
}

func (c *locateCommand) Run(ctx context.Context, env *environment) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	r := resolver.New(reg)
	found := make([]resolver.Location, len(c.IDs))
	errs := forEachID(c.IDs, func(i int, id string) (err error) {
		found[i], err = r.Locate(ctx, id)
		return err
	})
	var outcome error
	for i, id := range c.IDs {
		text := strings.TrimSuffix(column(id)+"\t"+found[i].Index+"\t"+column(found[i].Routing), "\t")
		switch err := errs[i]; {
		case errors.Is(err, resolver.ErrNotFound), errors.Is(err, resolver.ErrIndexGone):
			text, outcome = column(id)+"\tnot found: "+err.Error(), exit{code: exitNotFound}
		case err != nil:
			return fmt.Errorf("ID %.80q: %w", id, err)
		}
		if err := result(env.console, locateLine{id, nullIfEmpty(found[i].Index), found[i].Routing}, text); err != nil {
			return err
		}
	}
	return outcome
}

// forEachID works on many IDs at once, so that their requests are shared.
func forEachID(ids []string, do func(i int, id string) error) []error {
	const atOnce = 1000
	errs := make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, id := range ids {
		group.Go(func() error {
			errs[i] = do(i, id)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
