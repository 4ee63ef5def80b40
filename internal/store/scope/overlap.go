package scope

// This file finds set-ups in which the guard would do no good. Init refuses them, and check reports those that have come about since.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/createonce/createonce/internal/cluster/glob"
	"github.com/createonce/createonce/internal/cluster/names"
	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store/ownindex"
)

// ConfirmAdvice says how to go on in spite of a finding.
const ConfirmAdvice = "pass --confirm (Confirm in Go)"

// ConfirmedMark names the registry's mark that is "true" if a pattern was confirmed.
func ConfirmedMark(pattern string) string { return "confirmed " + pattern }

// Coverage is some patterns, and the indices that they cover now, each with all its names.
type Coverage struct {
	patterns []string
	indices  []names.Resolved
}

// Describe asks the engine what the patterns cover.
func Describe(ctx context.Context, c es.Client, patterns []string) (Coverage, error) {
	covered, err := names.List(ctx, c, patterns)
	if err != nil {
		return Coverage{}, err
	}
	var holders []string
	for _, index := range covered {
		holders = append(holders, cmp.Or(index.Stream, index.Name))
	}
	slices.Sort(holders)
	indices := names.ResolveAll(ctx, c, slices.Compact(holders))
	for _, index := range indices {
		if fault.Classify(index.Err).Transient() {
			return Coverage{}, index.Err
		}
	}
	return Coverage{patterns, indices}, nil
}

// SharedWith describes a pattern or an index that other patterns have too, if there is any.
func (c Coverage) SharedWith(others []string) string {
	for _, own := range c.patterns {
		for _, other := range others {
			if glob.Overlap(own, other) && (own[0] == '.') == (other[0] == '.') {
				return fmt.Sprintf("pattern %q, which overlaps %q", other, own)
			}
		}
	}
	for _, index := range c.indices {
		if index.CoveredBy(others) {
			return fmt.Sprintf("index %q", index.Index)
		}
	}
	return ""
}

// FindOtherRegistry describes one that covers some of the same, if the role can see any.
// Two registries would each let its own writers store an ID.
func FindOtherRegistry(ctx context.Context, c es.Client, patterns []string, ownAlias string) (flaw string, _ error) {
	type registry struct {
		ownindex.Header
		Indices []string `json:"indices"`
	}
	stored, err := ownindex.Registry.ReadAllMeta(ctx, c)
	if fault.Classify(err).Transient() {
		return "", err
	}
	var others []registry
	for _, text := range stored {
		var other registry
		if json.Unmarshal(text, &other) == nil && other.Alias != ownAlias {
			others = append(others, other)
		}
	}
	if len(others) == 0 {
		return "", nil
	}
	ours, err := Describe(ctx, c, patterns)
	if err != nil {
		return "", err
	}
	for _, other := range others {
		if shared := ours.SharedWith(other.Indices); shared != "" {
			return fmt.Sprintf("registry %q already has %s, and two registries would each store an ID once; "+
				"use that one with --registry, or first take the pattern out of it with init --remove", other.FirstName(), shared), nil
		}
	}
	return "", nil
}

// FindMovingAlias describes an alias among the suspects that covers only the newest index of a series, if there is one.
// A replay comes after it has moved on.
func FindMovingAlias(ctx context.Context, c es.Client, suspects, all names.Patterns, covered names.Indices) (flaw string, _ error) {
	for _, index := range covered {
		if all.Match(index.Name, index.Stream) || index.Stream != "" {
			continue
		}
		aliases, err := names.ReadAliases(ctx, c, index.Name)
		if err != nil {
			return "", err
		}
		aliases = slices.DeleteFunc(aliases, func(alias names.Alias) bool { return !all.Match(alias.Name) })
		if len(aliases) != 1 || !suspects.Match(aliases[0].Name) || !aliases[0].Sole {
			continue
		}
		moves, err := aliasMoves(ctx, c, aliases[0], index.Name)
		if err != nil {
			return "", err
		}
		if moves {
			return fmt.Sprintf("alias %q holds only %q, and once it moves on, the IDs in that index would be stored again. Cover %q as well. "+
				"If the alias is swapped only to a full copy of its index, name it to init with --indices, and %s",
				aliases[0].Name, index.Name, patternToCover(index.Name), ConfirmAdvice), nil
		}
	}
	return "", nil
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
