package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/createonce/createonce/guard"
)

type releaseCommand struct {
	IDs []string `arg:"" name:"id" help:"IDs that have no document."`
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
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		return err
	}
	var refused, failed error
	for i, err := range forEachID(c.IDs, func(_ int, id string) error { return g.Release(ctx, id) }) {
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
