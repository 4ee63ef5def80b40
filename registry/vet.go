package registry

// This file looks at the cluster before new patterns are covered, for set-ups in which the guard would do harm or no good.

import (
	"context"
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/store/scope"
)

// vet runs once the covered indices have been refreshed.
func (s Spec) vet(ctx context.Context, c es.Client, found index) error {
	before, _ := found.scopes().Find(s.Scope)
	added, after := without(s.Indices, before.Indices), s.after(before)
	if len(added) == 0 {
		return nil
	}
	if err := asError(scope.FindOtherRegistry(ctx, c, added, found.meta.Alias)); err != nil || s.Confirm {
		return err
	}
	spaces, err := scope.List{after}.ListSpaces(ctx, c)
	if err != nil {
		return err
	}
	if err := asError(scope.FindMovingAlias(ctx, c, added, after.Indices, spaces.All())); err != nil {
		return err
	}
	for _, space := range spaces.Names() {
		open, _ := spaces[space].Open(true) // it passes over the closed ones
		pair, err := scope.FindUnrelated(ctx, c, open)
		if err != nil {
			return err
		}
		if pair != nil {
			return errUnrelated(*pair, len(before.Indices) == 0)
		}
	}
	return nil
}

func errUnrelated(pair scope.Unrelated, isNewScope bool) error {
	apart := "cover each under its own --scope, or leave them uncovered"
	if isNewScope && !pair.OfOneSeries() {
		apart = "pass --each-series, or cover each under its own --scope"
	}
	return fmt.Errorf("%v. In one ID space only one of them could keep each ID, so nothing has changed. "+
		"If their IDs mean different things, %s. If they are duplicates, %s", pair, apart, scope.ConfirmAdvice)
}

func asError(flaw string, err error) error {
	if flaw != "" {
		return errors.New(flaw)
	}
	return err
}
