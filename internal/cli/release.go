package cli

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/guard"
)

type releaseCommand struct {
	IDs  []string    `arg:"" name:"id" help:"IDs that have no document."`
	In   scopeChoice `embed:""`
	Role roleFlags   `embed:""`
}

type releaseLine struct {
	ID       string `json:"id"`
	Released bool   `json:"released"`
	Error    string `json:"error,omitempty"`
}

func (c *releaseCommand) Run(ctx context.Context, env *environment) error {
	reg, err := env.openRegistry(ctx)
	if err != nil {
		return err
	}
	g, err := guard.New(reg, guard.Config{TrustRole: c.Role.TrustRole})
	if err != nil {
		return err
	}
	var refused, failed error
	for i, err := range forEachID(c.IDs, func(_ int, id string) error { return g.In(c.In.Scope).Release(ctx, id) }) {
		line, text := releaseLine{ID: c.IDs[i], Released: err == nil}, "released"
		if err != nil {
			line.Error = errors.Unwrap(err).Error()
			text = "not released: " + line.Error
		}
		if errors.Is(err, guard.ErrRejected) {
			refused = exit{code: exitFindings}
		} else if err != nil && failed == nil {
			failed = exit{code: exitCode(err)}
		}
		if err := result(env.console, line, column(line.ID)+"\t"+text); err != nil {
			return err
		}
	}
	return cmp.Or(failed, refused)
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
