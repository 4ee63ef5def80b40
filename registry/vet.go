package registry

// This file looks at the cluster before new patterns are covered, for set-ups in which the guard would do harm or no good.

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/names"
	"github.com/createonce/createonce/internal/scope"
	"github.com/createonce/createonce/internal/series"
)

const confirmAdvice = "pass --confirm (Confirm in Go)"

// vet runs once the covered indices have been refreshed.
func (s Spec) vet(ctx context.Context, c es.Client, found index) error {
	before, _ := found.scopes().Find(s.Scope)
	added, after := without(s.Indices, before.Indices), s.after(before)
	if len(added) == 0 {
		return nil
	}
	if err := checkOtherRegistries(ctx, c, added, found.meta.Alias); err != nil || s.Confirm {
		return err
	}
	spaces, err := scope.List{after}.ListSpaces(ctx, c)
	if err != nil {
		return err
	}
	if err := checkAliasesStay(ctx, c, added, after.Indices, spaces.All()); err != nil {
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
		"If their IDs mean different things, %s. If they are duplicates, %s", pair, apart, confirmAdvice)
}

// checkOtherRegistries passes over those that the role cannot see. Two registries would each let its own writers store an ID.
func checkOtherRegistries(ctx context.Context, c es.Client, patterns []string, ownAlias string) error {
	stored, err := kind.ReadAllMeta(ctx, c)
	if fault.Classify(err).Transient() {
		return err
	}
	var others []meta
	for _, text := range stored {
		var other meta
		if json.Unmarshal(text, &other) == nil && other.Alias != ownAlias {
			others = append(others, other)
		}
	}
	if len(others) == 0 {
		return nil
	}
	ours, err := describePatterns(ctx, c, patterns)
	if err != nil {
		return err
	}
	for _, other := range others {
		if shared := ours.sharedWith(other.Indices); shared != "" {
			return fmt.Errorf("registry %q already has %s, and two registries would each store an ID once; "+
				"use that one with --registry, or first take the pattern out of it with init --remove", other.FirstName(), shared)
		}
	}
	return nil
}

// checkAliasesStay refuses an alias that covers only the newest index of a series, since a replay comes after it has moved on.
func checkAliasesStay(ctx context.Context, c es.Client, added, all names.Patterns, covered names.Indices) error {
	for _, index := range covered {
		if all.Match(index.Name, index.Stream) || index.Stream != "" {
			continue
		}
		aliases, err := names.ReadAliases(ctx, c, index.Name)
		if err != nil {
			return err
		}
		aliases = slices.DeleteFunc(aliases, func(alias names.Alias) bool { return !all.Match(alias.Name) })
		if len(aliases) != 1 || !added.Match(aliases[0].Name) || !aliases[0].Sole {
			continue
		}
		moves, err := aliasMoves(ctx, c, aliases[0], index.Name)
		if err != nil {
			return err
		}
		if moves {
			return fmt.Errorf("alias %q holds only %q, and once it moves on, the IDs in that index would be stored again. Cover %q as well. "+
				"If the alias is swapped only to a full copy of its index, %s", aliases[0].Name, index.Name, patternToCover(index.Name), confirmAdvice)
		}
	}
	return nil
}

// aliasMoves judges an alias that has one index. With is_write_index, a rollover leaves it on the old index too.
func aliasMoves(ctx context.Context, c es.Client, alias names.Alias, index string) (bool, error) {
	if series.Of(index) == index {
		return !alias.Writes && strings.Contains(alias.Name, "write"), nil
	}
	if !alias.Writes {
		return true, nil
	}
	matching, err := names.List(ctx, c, names.Patterns{series.Of(index)})
	return slices.ContainsFunc(matching, func(other names.Index) bool { return other.Name != index && series.Same(other.Name, index) }), err
}

func patternToCover(index string) string {
	if pattern := series.Of(index); pattern != index {
		return pattern
	}
	return strings.TrimRight(index, "0123456789") + "*"
}
