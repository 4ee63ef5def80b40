package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/createonce/createonce/resolver"
)

type locateCommand struct {
	IDs []string    `arg:"" name:"id" help:"IDs to find."`
	In  scopeChoice `embed:""`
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
	found, _ := resolver.New(reg).In(c.In.Scope).LocateAll(ctx, c.IDs) // each result has its own error
	var outcome error
	for i, id := range c.IDs {
		at := found[i]
		text := strings.TrimSuffix(column(id)+"\t"+at.Index+"\t"+column(at.Routing), "\t")
		switch {
		case errors.Is(at.Err, resolver.ErrNotFound), errors.Is(at.Err, resolver.ErrIndexGone):
			text = column(id) + "\tnot found: " + at.Err.Error()
			outcome = exit{exitNotFound, errors.New("explain says why an ID is not found")}
		case at.Err != nil:
			return fmt.Errorf("ID %.80q: %w", id, at.Err)
		}
		if err := result(env.console, locateLine{id, nullIfEmpty(at.Index), at.Routing}, text); err != nil {
			return err
		}
	}
	return outcome
}
